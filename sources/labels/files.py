"""The files that a source of labels stands for, and how a change to one is noticed."""

import hashlib
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from ...core.files import key, stamp
from ...core.nfs import fresh_stat
from .. import vectors
from ..formats.layer import Layer
from . import osm

MAP_SUFFIXES = (
    *(".gpkg", ".geojson", ".json", ".geojsonl", ".geojsons"),
    *(".shp", ".zip", ".parquet", ".geoparquet", ".fgb", *osm.FORMATS),
)
"""The formats that are made for maps. Such a file is one of a job's even if no layer is read."""
SIDECARS = {".shp": (".dbf", ".prj", ".cpg"), ".csv": (".prj", ".csvt")}
"""By a file's suffix, those of the files beside it that are part of it."""
EDITED_IN_PLACE = ".gpkg", ".sqlite", ".gdb", ".shp"
"""The formats into which a GIS may write when it changes no feature."""
FILE_DATE = " (file date)"
"""Ends a date that only says when a label file was saved."""
QUICK_BYTES = 10_000_000
"""The largest OpenStreetMap file whose first features come at once."""


def find_labels(source: str) -> list[Path]:
    """Return the label files that a name, a folder or a glob stands for."""
    return vectors.find_files(source, "labels", (*vectors.SUFFIXES, *osm.FORMATS))


def is_map_file(path: Path) -> bool:
    """Return whether a file's name ends in one of `MAP_SUFFIXES`."""
    return path.name.lower().endswith(MAP_SUFFIXES)


def label_stamp(path: Path) -> str:
    """Return a digest of the sizes and times of a file and its sidecars."""
    sidecars = [path.with_suffix(suffix) for suffix in SIDECARS.get(path.suffix.lower(), ())]
    files = _parts(path) if path.is_dir() else [path, *sidecars, _journal(path)]
    return key([stamp(file) for file in files if _has_bytes(file)])


def label_digest(path: Path) -> str:
    """Return a digest of the bytes of a file and its sidecars, or of a geodatabase."""
    digests = []
    for part in _parts(path):
        with part.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return key(digests)


def feature_digest(layers: Sequence[Layer]) -> str | None:
    """Return a digest of the features of some layers of one file: CRS, keys, shapes and columns.

    It is None for a large file of a format that no program changes by opening it, as that would
    be slow to read.
    """
    path = layers[0].path
    if path.suffix.lower() not in EDITED_IN_PLACE and label_bytes(path) > QUICK_BYTES:
        return None
    digest = hashlib.sha256()
    for table in (table for layer in layers for table in vectors.read_tables(layer)):
        about = table.crs, table.columns.column_names, table.columns.schema.types, table.keys
        digest.update(repr(about).encode())
        digest.update(b",".join(wkb or b"" for wkb in table.wkb.to_pylist()))
        for column in table.columns.columns:
            digest.update(repr(column.to_pylist()).encode())
    return digest.hexdigest()


def label_date(path: Path) -> str:
    """Return the day that the labels describe, or else the day when their file was saved."""
    files = _parts(path) if path.is_dir() else [path]
    saved = date.fromtimestamp(max(fresh_stat(file).st_mtime for file in files))
    stated = osm.timestamp(path) if osm.is_osm(path) else None
    return stated or f"{saved}{FILE_DATE}"


def label_bytes(path: Path) -> int:
    """Return the size of a file and its sidecars, or of a geodatabase."""
    return sum(part.stat().st_size for part in _parts(path))


def is_quick(path: Path) -> bool:
    """Return whether a file's first features come at once.

    OpenStreetMap's come after all of the nodes.
    """
    return not osm.is_osm(path) or path.stat().st_size <= QUICK_BYTES


def _journal(path: Path) -> Path:
    """Return the file that holds a GeoPackage's edits while it is open."""
    return path.with_name(f"{path.name}-wal")


def _parts(path: Path) -> list[Path]:
    """Return the files that hold a label file's data, with sidecars in either letter case."""
    if path.is_dir():  # ArcGIS writes locks and indexes here when it only looks
        return sorted(file for file in path.iterdir() if file.suffix.lower().startswith(".gdbtab"))
    suffixes = SIDECARS.get(path.suffix.lower(), ())
    sidecars = [path.with_suffix(case(end)) for end in suffixes for case in (str.lower, str.upper)]
    files = path, *sidecars, _journal(path)
    return [file for file in files if _has_bytes(file)]


def _has_bytes(file: Path) -> bool:
    try:
        return fresh_stat(file).st_size > 0
    except FileNotFoundError:
        return False
