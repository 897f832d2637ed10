"""Reading the user's labels: classified, with ids, in the grid's CRS."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from ...core.classes import FeatureClass, tagged
from ...core.status import Obstacle
from ...tiling.grid import WGS84, project
from ...tiling.heights import split_heights
from .. import vectors
from ..formats.layer import Layer
from . import osm
from .since import first_day
from .tags import Classification, as_class, classify, is_outline

OUR_PROPERTIES = {"id", "status", "confidence", "dx_m", "dy_m", "scene", "imagery_date"}
"""The properties that every feature has in a map that mapmend wrote."""
OUR_OTHER_PROPERTIES = {"area_m2", "length_m", "width_m", "class", "review", "tags", "other_tags"}
"""Those that only some of its layers or formats have."""
OUR_VALUES = {"reason": (None, *Obstacle), "reshaped": (None, True), "routine": (True, False)}
"""Properties that are ours only with these values, as a user's column keeps the same name."""


def geometry_id(geometry: shapely.Geometry | None) -> str:
    """Return an id of 16 hexadecimal digits that depends on a geometry's coordinates alone."""
    coordinates = shapely.get_coordinates(geometry).round(7) + 0.0  # turns -0.0 into 0.0
    return hashlib.sha256(coordinates.astype("<f8").tobytes()).hexdigest()[:16]


def read_labels(
    path: Path,
    crs: str,
    classes: Sequence[FeatureClass],
    near: shapely.Geometry | None = None,
    layers: Sequence[Layer] | None = None,
) -> Iterator[gpd.GeoDataFrame]:
    """Yield a file's labels in batches, as `to_labels` gives them.

    Args:
        path: A vector or OpenStreetMap file.
        crs: The CRS of the frames, and of `near`.
        classes: The job's classes, into which `classify` sorts the labels.
        near: If given, labels that lie well outside its bounds are left out.
        layers: The file's layers to read. By default, all.
    """
    bounds = near and search_bounds(near, crs)
    for _, batch in label_batches(path, classes, layers):
        wanted = batch.where(batch.is_near(bounds)) if bounds else batch
        if wanted.rows:
            yield to_labels(wanted, crs, classes)


def search_bounds(area: shapely.Geometry, crs: str) -> shapely.Geometry:
    """Return a box in degrees that holds an area with a margin, for `Batch.is_near`."""
    return project(area.envelope.buffer(100).segmentize(1000), crs, WGS84)


def label_batches(
    path: Path, classes: Sequence[FeatureClass], layers: Sequence[Layer] | None = None
) -> Iterator[tuple[str, vectors.Batch]]:
    """Yield the batches of some of a file's layers, by default all, each with its layer's name."""
    if osm.is_osm(path):
        yield from (("", batch) for batch in osm.read_osm(path, tagged(classes)))
        return
    for layer in vectors.find_layers(path) if layers is None else layers:
        yield from ((layer.name, batch) for batch in vectors.read_layer(layer))


def to_labels(
    batch: vectors.Batch, crs: str, classes: Sequence[FeatureClass], id_column: str | None = None
) -> gpd.GeoDataFrame:
    """Return a batch's features classified, repaired and in a CRS.

    Returns:
        A frame of `kind`, `visible`, `width_m`, `id` (not yet unique), `tags`, `heights` and
        `since`, as in `schema.LABELS`, and `problem`. That is empty, or says why a feature cannot
        be used; such a feature has no geometry.
    """
    rows = [_user_columns(row) for row in batch.rows]
    in_degrees = _fill_outlines(batch.geometries, rows, classes)
    geometries = vectors.repair(project(in_degrees, WGS84, crs, keep_heights=True))
    geometries, heights = split_heights(geometries)
    dimensions = shapely.get_dimensions(geometries)
    own = next((one for one in classes if one.name == batch.own_class), None)
    classified = [
        as_class(own, row) if own else classify(row, dimension == 2, classes)
        for row, dimension in zip(rows, dimensions)
    ]
    is_misfit = dimensions != (own.geometry if own else dimensions)
    known = np.array(batch.problems or [""] * len(rows), str)
    problems = np.select(
        [known != "", dimensions < 0, dimensions == 0, is_misfit],
        [known, "no usable geometry", "a point", "a line among polygons, or the reverse"],
        "",
    )
    geometries[problems != ""] = None
    frame = gpd.GeoDataFrame(classified, columns=Classification._fields, geometry=geometries)
    return frame.astype({"visible": bool, "width_m": float}).assign(
        id=label_ids(batch, id_column),
        tags=[json.dumps(plain(row), ensure_ascii=False) for row in rows],
        heights=heights,
        since=[*map(first_day, rows, batch.created or [""] * len(rows))],
        problem=problems,
    )


def label_ids(batch: vectors.Batch, id_column: str | None = None) -> list[str]:
    """Return each feature's id, which need not be unique.

    It is from `id_column` if the layer has that; else from `id` or `osm_id`; else the layer's own
    key. A feature without any is named by its coordinates. OpenStreetMap's objects keep theirs.
    """
    if batch.ids:
        return batch.ids
    if uses_keys(batch, id_column):
        return [str(key) for key in batch.keys or ()]
    names = id_columns(batch, id_column)
    return [
        own_id(row, names) or geometry_id(shape) for row, shape in zip(batch.rows, batch.geometries)
    ]


def uses_keys(batch: vectors.Batch, id_column: str | None) -> bool:
    """Return whether a batch's ids are its layer's own key, which other layers repeat."""
    return batch.keys is not None and not id_columns(batch, id_column)


def id_columns(batch: vectors.Batch, id_column: str | None) -> list[str]:
    """Return the names of the columns that give a batch's ids, the preferred one first."""
    names = [*batch.rows[0]] if batch.rows else []
    if id_column and (own := [name for name in names if name.lower() == id_column.lower()]):
        return sorted(own, key=lambda name: name != id_column)
    if batch.keys is not None and (id_column or "").lower() == "fid":
        return []
    return [name for wanted in ("id", "osm_id") for name in names if name.lower() == wanted]


def own_id(row: Mapping[str, Any], names: Sequence[str]) -> str | None:
    """Return as text the value of the first of some columns that has one."""
    for value in (plain(row[name]) for name in names):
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
    for name, values in OUR_VALUES.items():
        if f"mapmend_{name}" in row:
            ours |= {f"mapmend_{name}"}
        elif row.get(name) in values:
            ours |= {name}
    return tags | {name: value for name, value in row.items() if name not in ours}


def _fill_outlines(
    geometries: np.ndarray, rows: list[dict[str, Any]], classes: Sequence[FeatureClass]
) -> np.ndarray:
    """Return the geometries, with a polygon for each closed line that is tagged as one."""
    geometries = geometries.copy()
    lines = shapely.get_type_id(geometries) == shapely.GeometryType.LINESTRING
    closed = lines & (shapely.get_num_points(geometries) > 2) & shapely.is_closed(geometries)
    rings = [index for index in np.flatnonzero(closed) if is_outline(rows[index], classes)]
    for index in rings:
        geometries[index] = shapely.Polygon(geometries[index])
    return geometries


def plain(value: Any) -> Any:
    """Return the value as JSON can hold it. `exports/values.py` turns it back."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, bytes):
        return value.hex()
    return value if isinstance(value, str | int | float | None) else str(value)
