"""The record of the files that were written for the user: their checksums, and the map in each."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import mkdtemp

from ...core.errors import DamagedFileError
from ...core.files import checksum, read_whole_json, sealed, write_json
from ...core.folder import RunFolder
from ...core.records import JsonModel
from ...models.bundle import WEIGHTS
from ..workflow import Result

Checksums = dict[str, int]
"""The CRC-32 of each file of an output, by its path within that output. A lone file's is `.`."""

log = logging.getLogger("mapmend")


class Edition(JsonModel, frozen=True):
    """One state of the map: the result of some work, with the review up to some decision."""

    result: str
    """The key of the work that was exported."""
    review_bytes: int
    """The size that the review had. Its file only grows, so this identifies the decisions."""

    @classmethod
    def of(cls, result: Result) -> "Edition":
        """Return the edition of a result, with the review as the result has read it."""
        return cls(result=result.export.folder.name, review_bytes=result.review.size)


class Output(JsonModel, frozen=True):
    """A file or a folder as mapmend wrote it."""

    edition: Edition
    checksums: Checksums


class Outputs:
    """A run folder's `outputs.json`. An output is a file or folder in it, or in its `exports/`."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        stored = read_whole_json(folder.outputs) or {}
        self._outputs = {folder.root / name: Output.model_validate(stored[name]) for name in stored}

    def knows(self, path: Path) -> bool:
        """Return whether an output has been recorded."""
        return path in self._outputs

    def is_edited(self, path: Path) -> bool:
        """Return whether a recorded output has a file that mapmend did not write so."""
        return self.knows(path) and self._has_other_bytes(path)

    def exports(self) -> list[Path]:
        """Return all that is in `exports/`."""
        return sorted(self.folder.exports.glob("[!.]*"))

    def stale_exports(self, edition: Edition) -> list[str]:
        """Return the names of the exports that do not hold an edition of the map.

        Of one without a record, only its time tells whether it is older than the review.
        """
        review = self.folder.review

        def is_stale(path: Path) -> bool:
            if self.knows(path):
                return self._outputs[path].edition != edition
            return review.exists() and path.stat().st_mtime_ns < review.stat().st_mtime_ns

        return [path.name for path in self.exports() if is_stale(path)]

    def record(self, paths: Iterable[Path], edition: Edition) -> None:
        """Record the outputs that hold some paths, as they have just been written."""
        root, homes = self.folder.root, (self.folder.exports, self.folder.root)
        tops = {next(p for p in (path, *path.parents) if p.parent in homes) for path in paths}
        self._outputs |= {top: Output(edition=edition, checksums=_checksums(top)) for top in tops}
        stored = {
            path.relative_to(root).as_posix(): output.to_json()
            for path, output in sorted(self._outputs.items())
            if path.exists()
        }
        write_json(self.folder.outputs, sealed(stored))

    @contextmanager
    def keeping_edits(self, paths: Iterable[Path]) -> Iterator[None]:
        """Keep in `edited/` each of some outputs that the block replaces, unless it was unedited.

        The copies are made first, so a crash loses no edit either.
        """
        edited = [path for path in paths if path.exists() and self._has_other_bytes(path)]
        copies, recorded = self._copy(edited) if edited else {}, {*self._outputs}
        try:
            yield
        finally:
            for path, copy in copies.items():
                if _checksums(copy).items() <= _checksums(path).items():
                    _remove(copy, up_to=self.folder.edited)
                else:
                    verb = "was" if path in recorded else "has no checksum and may have been"
                    log.warning("%s %s edited, so it is kept as %s.", path, verb, copy)

    def _has_other_bytes(self, path: Path) -> bool:
        written = self._outputs[path].checksums if self.knows(path) else {}
        return not _checksums(path).items() <= written.items()

    def _copy(self, paths: list[Path]) -> dict[Path, Path]:
        """Copy some outputs into a new folder in `edited/`, and return where each copy lies."""
        self.folder.edited.mkdir(exist_ok=True)
        aside = Path(mkdtemp(prefix=f"{datetime.now():%Y-%m-%d-%H%M%S}-", dir=self.folder.edited))
        shutil.copymode(self.folder.edited, aside)
        copies = {path: aside / path.relative_to(self.folder.root) for path in paths}
        for path, copy in copies.items():
            copy.parent.mkdir(exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copy2)(path, copy)
        return copies

    def has_damaged_weights(self) -> bool:
        """Return whether the folder's bundle has other weights than those that were published."""
        model, weights = self.folder.model, self.folder.model / WEIGHTS
        if not (self.knows(model) and weights.exists()):
            return False
        return checksum(weights) != self._outputs[model].checksums[WEIGHTS]


def require_whole_bundle(bundle: Path) -> None:
    """Refuse a bundle that lies in its run folder, if its weights fail their checksum there."""
    folder = RunFolder(bundle.absolute().parent)
    is_published = folder.marker.exists() and folder.model.name == bundle.name
    if is_published and Outputs(folder).has_damaged_weights():
        raise DamagedFileError(
            f"{bundle / WEIGHTS} is damaged: it does not match its checksum. "
            f"Run `mapmend export {folder.root}` to restore it."
        )


def _checksums(output: Path) -> Checksums:
    files = filter(Path.is_file, (output, *output.rglob("*")))
    return {file.relative_to(output).as_posix(): checksum(file) for file in sorted(files)}


def _remove(path: Path, up_to: Path) -> None:
    """Delete a file or a folder, and the folders that this leaves empty, as far as `up_to`."""
    (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    for parent in path.parents:
        if parent.is_relative_to(up_to):
            with suppress(OSError):
                parent.rmdir()
