"""The lines of a CSV file that GDAL misreads: those above its header, and those with a NUL."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from pyogrio.errors import DataSourceError

GEOMETRY_COLUMNS = (
    "wkt",
    "geometry",
    "geom",
    "the_geom",
    "shape",
    "wkb_geometry",
    "*_wkt",
    "wkt_geom*",
)
"""The patterns of the names of a column that holds WKT."""
SIDECARS = ".prj", ".csvt"
WKT = re.compile(rb"(POLYGON|LINESTRING|POINT|CURVE|SURFACE|COLLECTION) ?Z?M? ?\(", re.IGNORECASE)
FIRST_LINES = 200
"""The header is looked for among so many."""


def header_offset(file: IO[bytes]) -> int:
    """Return the bytes of any title, notes or `sep=;` above the header of a table of WKT."""
    lines, offset = [*islice(file, FIRST_LINES)], 0
    for number, line in enumerate(lines):
        cells = re.split(r'["\r\n,;|\t]', line.decode("utf-8-sig", "replace").lower())
        if any(fnmatch(cell, name) for cell in cells for name in GEOMETRY_COLUMNS):
            return offset if any(map(WKT.search, lines[number + 1 :])) else 0
        offset += len(line)
    return 0


@contextmanager
def remainder(file: IO[bytes], original: Path) -> Iterator[Path]:
    """Yield a temporary copy of an open CSV file from its position on, with its sidecars."""
    with TemporaryDirectory() as folder:
        with (path := Path(folder) / "table.csv").open("wb") as copy:
            shutil.copyfileobj(file, copy)
        for sidecar in filter(Path.exists, map(original.with_suffix, SIDECARS)):
            shutil.copyfile(sidecar, path.with_suffix(sidecar.suffix))
        yield path


def require_all_rows(file: IO[bytes], features: int) -> None:
    """Raise `DataSourceError` if GDAL, which read so many features, has lost or cut a row."""
    rows = 0
    for number, line in enumerate(file, start=1):
        if b"\0" in line:
            raise DataSourceError(f"line {number} holds a NUL character, which must be deleted")
        rows += bool(WKT.search(line))
    if rows > features:
        raise DataSourceError(
            f"{rows - features} of its {rows} rows run into others, most likely as a quotation "
            "mark is not closed"
        )
