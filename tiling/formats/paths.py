"""Paths that pyogrio takes as they are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

URL_SIGNS = re.compile(r"[!;\t\r\n]")
"""pyogrio parses every path as a URL, and drops one of these with what precedes or follows it."""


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
