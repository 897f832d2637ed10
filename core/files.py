"""Files that are either whole or absent, and the keys that name them."""

import glob
import hashlib
import json
import os
import re
import uuid
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from .errors import DamagedFileError, InputError
from .nfs import fresh_stat, refresh

PARTIAL = ".partial"
MARKER = "mapmend.json"
URL_SIGNS = re.compile(r"[!;\t\r\n]")
"""pyogrio parses every path as a URL, and drops one of these with what precedes or follows it."""
SEAL = "_digest"
"""The member of a sealed JSON object that holds a digest of its other members."""
_written: ContextVar[set[Path]] = ContextVar("written")


@contextmanager
def atomic(path: Path, sync: bool = True) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` only once it is complete.

    Args:
        path: Its folder is made if need be.
        sync: Whether to wait for the disk. If not, a power cut may leave the file cut short.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
        _written.get(set()).add(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def built(path: Path) -> Iterator[Path]:
    """Yield where a library may build a file or folder that appears at `path` once complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        with plain_path(draft := Path(scratch) / path.name) as plain:
            yield plain
        if path.is_dir():
            path.rename(draft.with_name("old"))
        draft.replace(path)


@contextmanager
def plain_path(path: Path) -> Iterator[Path]:
    """Yield a path under which pyogrio reads or writes the named file, and no other.

    pyogrio reads `map.gpkg` when it is given `!map.gpkg`, and has no escape for the sign. Such a
    path is reached through temporary links: to its folder, or to the file and its sidecars. So a
    file that does not exist yet may lie in any folder, but needs a plain name.
    """
    path = path.absolute()
    if not URL_SIGNS.search(str(path)):
        yield path
        return
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / "folder"
        if URL_SIGNS.search(path.name):
            folder.mkdir()
            for file in path.parent.iterdir():
                if file.name.startswith(path.stem):
                    (folder / _escaped(file.name)).symlink_to(file)
        else:
            folder.symlink_to(path.parent, target_is_directory=True)
        yield folder / _escaped(path.name)


def _escaped(name: str) -> str:
    return URL_SIGNS.sub(lambda sign: f"%{ord(sign[0]):02x}", name)


@contextmanager
def noting_writes() -> Iterator[set[Path]]:
    """Yield a set that gains each file that this thread writes through `atomic`."""
    token = _written.set(paths := set[Path]())
    try:
        yield paths
    finally:
        _written.reset(token)


def has_size(path: Path, size: int) -> bool:
    """Return whether a file exists and has so many bytes. Only the file's server can say no."""
    with suppress(OSError):
        if path.stat().st_size == size:
            return True
    refresh(path.parent.parent, path.parent)
    try:
        return fresh_stat(path).st_size == size
    except FileNotFoundError:
        return False


def write_bytes(path: Path, data: bytes) -> None:
    """Write a file atomically, making its folder if need be."""
    with atomic(path) as file:
        file.write(data)


def write_json(path: Path, value: Any, sync: bool = True) -> None:
    """Write a JSON file through `atomic`."""
    with atomic(path, sync) as file:
        file.write(json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def sealed(members: dict[str, Any]) -> dict[str, Any]:
    """Return a JSON object with a digest of itself, by which `read_json` notices any damage."""
    return members | {SEAL: key(members)}


def read_json(path: Path) -> Any:
    """Return the value in a JSON file that mapmend wrote. A sealed one must match its seal."""
    try:
        value = json.loads(path.read_bytes())
        if isinstance(value, dict) and SEAL in value and value.pop(SEAL) != key(value):
            raise ValueError("its seal is broken")
        return value
    except ValueError as error:
        raise DamagedFileError(
            f"{path} is cut short or damaged. Delete it, and give the job to `mapmend run` again."
        ) from error


def read_whole_json(path: Path) -> Any:
    """Return the value in a JSON file, or None if the file is missing or damaged."""
    try:
        return read_json(path)
    except (FileNotFoundError, DamagedFileError):
        return None


def key(*values: Any) -> str:
    """Return a digest of JSON-like values, as 12 hexadecimal digits."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def checksum(path: Path) -> int:
    """Return the CRC-32 of a file's bytes."""
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            crc = zlib.crc32(chunk, crc)
    return crc


def stamp(path: Path) -> str:
    """Return a digest that changes when a file or folder is edited, and not when it is moved."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return key([(status.st_size, status.st_mtime_ns) for status in map(fresh_stat, files)])


def expand(source: str, suffixes: Collection[str], what: str) -> list[Path]:
    """Return the files that a source stands for, less those in run folders below it.

    Args:
        source: A file's name, a folder or a glob.
        suffixes: In lower case, the endings that count in a folder or a glob.
        what: What the files are, for the message when there are none.
    """
    path = Path(source).expanduser().absolute()
    refresh(path.parent)
    if path.is_file():
        return [path]
    matches = [path] if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files: list[Path] = []
    for match in matches:
        files += match.rglob("*") if match.is_dir() else [match]
    files = sorted(
        file
        for file in files
        if file.name.lower().endswith(tuple(suffixes))
        and not file.name.startswith(".")
        and not _is_in_run_folder(file, below=path)
    )
    if not files:
        raise InputError(
            f"No {what} found at {source}. Name an existing file, or a folder or glob of "
            f"{', '.join(suffixes)} files."
        )
    return files


def _is_in_run_folder(file: Path, below: Path) -> bool:
    folders = set(file.parents) - {below, *below.parents}
    return any((folder / MARKER).exists() for folder in folders)
