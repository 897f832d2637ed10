"""Reading the user's labels: classified, with ids, in the grid's CRS."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.files import key, stamp
from .. import vectors
from ..grid import WGS84, project
from . import osm
from .tags import Classification, classify, is_outline

SUFFIXES = (*vectors.SUFFIXES, *osm.FORMATS)
QUICK_BYTES = 10_000_000
"""The largest OpenStreetMap file whose first features come at once."""
OUR_PROPERTIES = {"id", "status", "confidence", "dx_m", "dy_m", "scene", "imagery_date"}
"""The properties that every feature has in a map that mapmend wrote."""
OUR_OTHER_PROPERTIES = {"area_m2", "length_m", "width_m", "class", "review", "tags", "other_tags"}
"""Those that only some of its layers or formats have."""


def label_stamp(path: Path) -> str:
    """Return a digest that changes when the labels do, in whichever of a Shapefile's files."""
    sidecars = [".dbf", ".prj", ".cpg"] if path.suffix.lower() == ".shp" else []
    files = [path, *(path.with_suffix(suffix) for suffix in sidecars)]
    files.append(path.with_name(f"{path.name}-wal"))  # a GeoPackage's edits while it is open
    return key([stamp(file) for file in files if file.exists() and file.stat().st_size])


def label_date(path: Path) -> str:
    """Return the day that the labels describe, or else the day when their file was saved."""
    saved = date.fromtimestamp(path.stat().st_mtime)
    stated = osm.timestamp(path) if osm.is_osm(path) else None
    return stated or f"{saved} (file date)"


def geometry_id(geometry: shapely.Geometry | None) -> str:
    """Return an id of 16 hexadecimal digits that depends on a geometry's coordinates alone."""
    coordinates = shapely.get_coordinates(geometry).round(7) + 0.0  # turns -0.0 into 0.0
    return hashlib.sha256(coordinates.astype("<f8").tobytes()).hexdigest()[:16]


def is_quick(path: Path) -> bool:
    """Return whether a file's first features come at once.

    OpenStreetMap's come after all of the nodes.
    """
    return not osm.is_osm(path) or path.stat().st_size <= QUICK_BYTES


def read_labels(
    path: Path, crs: str, classes: Sequence[FeatureClass], near: shapely.Geometry | None = None
) -> Iterator[gpd.GeoDataFrame]:
    """Yield a file's labels in batches, with their geometry repaired.

    Args:
        path: A vector or OpenStreetMap file.
        crs: The CRS of the frames, and of `near`.
        classes: The job's classes, into which `classify` sorts the labels.
        near: If given, labels that lie well outside its bounds are left out.

    Yields:
        Frames of `kind`, `visible`, `width_m`, `id` (not yet unique) and `tags`, as in
        `schema.LABELS`, and `problem`. That is empty, or says why a feature cannot be used; such a
        feature has no geometry.
    """
    if near:
        near = project(near.envelope.buffer(100).segmentize(1000), crs, WGS84)
    batches = osm.read_osm(path, classes) if osm.is_osm(path) else vectors.read_batches(path)
    for batch in batches:
        if near:
            batch = batch.near(near)
        if not batch.rows:
            continue
        ids = batch.ids or [
            _own_id(row) or geometry_id(shape) for row, shape in zip(batch.rows, batch.geometries)
        ]
        rows = [_user_columns(row) for row in batch.rows]
        in_degrees = _fill_outlines(batch.geometries, rows, classes)
        geometries = vectors.repair(project(in_degrees, WGS84, crs))
        dimensions = shapely.get_dimensions(geometries)
        classified = [
            classify(row, dimension == 2, classes) for row, dimension in zip(rows, dimensions)
        ]
        known = np.array(batch.problems or [""] * len(rows))
        problems = np.select(
            [known != "", dimensions < 0, dimensions == 0],
            [known, "no usable geometry", "a point"],
            "",
        )
        geometries[problems != ""] = None
        frame = gpd.GeoDataFrame(classified, columns=Classification._fields, geometry=geometries)
        yield frame.astype({"visible": bool, "width_m": float}).assign(
            id=ids,
            tags=[json.dumps(_plain(row), ensure_ascii=False) for row in rows],
            problem=problems,
        )


def _own_id(row: Mapping[str, Any]) -> str | None:
    """Return the value of a row's `id` or `osm_id` column as text, if it has one."""
    columns = {name.lower(): _plain(value) for name, value in row.items()}
    for value in columns.get("id"), columns.get("osm_id"):
        if value not in (None, ""):
            return str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return None


def _user_columns(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row without mapmend's own properties.

    A map that mapmend wrote keeps the user's columns in `tags`, or spread beside its own.
    """
    if not row.keys() >= OUR_PROPERTIES:
        return row
    tags = row.get("tags") or row.get("other_tags") or {}
    if isinstance(tags, str) and tags.startswith("{"):
        tags = json.loads(tags)
    if not isinstance(tags, dict):
        return row
    ours = OUR_PROPERTIES | OUR_OTHER_PROPERTIES
    return tags | {name: value for name, value in row.items() if name not in ours}


def _fill_outlines(
    geometries: np.ndarray, rows: list[dict[str, Any]], classes: Sequence[FeatureClass]
) -> np.ndarray:
    """Return the geometries, with a polygon for each closed line that is tagged as one."""
    geometries = geometries.copy()
    lines = shapely.get_type_id(geometries) == shapely.GeometryType.LINESTRING
    closed = lines & (shapely.get_num_points(geometries) > 2) & shapely.is_closed(geometries)
    rings = [index for index in np.flatnonzero(closed) if is_outline(rows[index], classes)]
    xy, owner = shapely.get_coordinates(geometries[rings], return_index=True)
    if rings:
        geometries[rings] = shapely.polygons(shapely.linearrings(xy, indices=owner))
    return geometries


def _plain(value: Any) -> Any:
    """Return the value as JSON can hold it."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bytes):
        return value.hex()
    return value if isinstance(value, str | int | float | None) else str(value)
