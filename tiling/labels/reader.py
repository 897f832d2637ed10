"""The user's features as buildings and roads, with ids, in the grid's CRS."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from ...core.files import key, stamp
from .. import vectors
from ..grid import WGS84, project
from . import osm
from .tags import Look, is_outline, look

SUFFIXES = (*vectors.SUFFIXES, *osm.FORMATS)
QUICK_BYTES = 10_000_000
OUR_PROPERTIES = {"id", "status", "confidence", "dx_m", "dy_m", "scene", "imagery_date"}


def label_stamp(path: Path) -> str:
    """Changes when the labels do, in whichever of a Shapefile's files."""
    sidecars = [".dbf", ".prj", ".cpg"] if path.suffix.lower() == ".shp" else []
    files = [path, *(path.with_suffix(suffix) for suffix in sidecars)]
    files.append(path.with_name(f"{path.name}-wal"))  # a GeoPackage's edits while it is open
    return key([stamp(file) for file in files if file.exists() and file.stat().st_size])


def label_date(path: Path) -> str:
    """The day that the labels describe; failing that, the day when their file was saved."""
    saved = date.fromtimestamp(path.stat().st_mtime)
    return (osm.is_osm(path) and osm.timestamp(path)) or f"{saved} (file date)"


def geometry_id(geometry: shapely.Geometry | None) -> str:
    coordinates = shapely.get_coordinates(geometry).round(7) + 0.0
    return hashlib.sha256(coordinates.astype("<f8").tobytes()).hexdigest()[:16]


def is_quick(path: Path) -> bool:
    """Whether the first features come at once. OpenStreetMap's come after all of the nodes."""
    return not osm.is_osm(path) or path.stat().st_size <= QUICK_BYTES


def read_labels(
    path: Path, crs: str, near: shapely.Geometry | None = None
) -> Iterator[gpd.GeoDataFrame]:
    """Batches of the features around an area. One that cannot be used has a `problem` alone."""
    near = near and project(near.envelope.buffer(100).segmentize(1000), crs, WGS84)
    for batch in osm.read_osm(path) if osm.is_osm(path) else vectors.read_batches(path):
        if not (batch := batch.near(near) if near else batch).rows:
            continue
        ids = batch.ids or [
            _own_id(row) or geometry_id(shape) for row, shape in zip(batch.rows, batch.geometries)
        ]
        rows = [_user_columns(row) for row in batch.rows]
        geometries = vectors.repair(project(_close_buildings(batch.geometries, rows), WGS84, crs))
        dimensions = shapely.get_dimensions(geometries)
        looks = [look(row, dimension == 2) for row, dimension in zip(rows, dimensions)]
        known = np.array(batch.problems or [""] * len(rows))
        problems = np.select(
            [known != "", dimensions < 0, dimensions == 0],
            [known, "no usable geometry", "a point"],
            "",
        )
        geometries[problems != ""] = None
        frame = gpd.GeoDataFrame(looks, columns=Look._fields, geometry=geometries)
        yield frame.astype({"visible": bool, "width_m": float}).assign(
            id=ids,
            tags=[json.dumps(_plain(row), ensure_ascii=False) for row in rows],
            problem=problems,
        )


def _own_id(row: Mapping[str, Any]) -> str | None:
    columns = {name.lower(): _plain(value) for name, value in row.items()}
    for value in columns.get("id"), columns.get("osm_id"):
        if value not in (None, ""):
            return str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return None


def _user_columns(row: dict[str, Any]) -> dict[str, Any]:
    """A map that mapmend wrote keeps the user's columns in `tags`, or spread beside its own."""
    if not row.keys() >= OUR_PROPERTIES:
        return row
    tags = row.get("tags") or row.get("other_tags") or {}
    if isinstance(tags, str) and tags.startswith("{"):
        tags = json.loads(tags)
    if not isinstance(tags, dict):
        return row
    ours = OUR_PROPERTIES | {
        "area_m2",
        "length_m",
        "width_m",
        "class",
        "review",
        "tags",
        "other_tags",
    }
    return tags | {name: value for name, value in row.items() if name not in ours}


def _close_buildings(geometries: np.ndarray, rows: list[dict[str, Any]]) -> np.ndarray:
    """A closed line that is tagged as a building is its outline."""
    geometries = geometries.copy()
    lines = shapely.get_type_id(geometries) == shapely.GeometryType.LINESTRING
    rings = [
        i
        for i in np.flatnonzero(
            lines & (shapely.get_num_points(geometries) > 2) & shapely.is_closed(geometries)
        )
        if is_outline(rows[i])
    ]
    xy, owner = shapely.get_coordinates(geometries[rings], return_index=True)
    if rings:
        geometries[rings] = shapely.polygons(shapely.linearrings(xy, indices=owner))
    return geometries


def _plain(value: Any) -> Any:
    """The value as JSON can hold it."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bytes):
        return value.hex()
    return value if isinstance(value, str | int | float | None) else str(value)
