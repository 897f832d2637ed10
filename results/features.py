"""Rows of the feature table as RFC 7946 GeoJSON."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from ..tiling.grid import WGS84, project
from ..tiling.heights import split_heights, with_heights
from ..tiling.stores import shapes
from .layers import CANDIDATES, CHANGES, DIFFERENCES, MAP, RESHAPES
from .review import RESHAPED
from .table import Row, Table, rows

Feature = dict[str, Any]
"""A GeoJSON feature, in degrees."""
DECIMALS = 8
"""Of a degree. About a millimetre, so that rounding changes no shape."""
ONLY_IN_THE_MAP = "status", "dx_m", "dy_m"
"""The properties that the files of proposals do not have."""


def to_geojson(table: Table, grid_crs: str, layer: str = MAP) -> list[Feature]:
    """Return the rows of a measured table as the features of a layer."""
    return [
        {"type": "Feature", "properties": properties(row, layer), "geometry": geometry}
        for row, geometry in zip(rows(table), _objects(geometries(table, grid_crs)))
    ]


def geometries(table: Table, grid_crs: str, crs: str = WGS84) -> np.ndarray:
    """Return a table's geometries as every export has them, in a CRS.

    They are rounded in degrees, valid and anticlockwise, and have their heights.
    """
    degrees = project(shapes(table), grid_crs, WGS84)
    rounded = shapely.transform(degrees, lambda xy: xy.round(DECIMALS))
    rounded = with_heights(rounded, table.heights.to_numpy())
    broken = ~shapely.is_valid(rounded) & (shapely.get_dimensions(rounded) == 2)
    rounded[broken] = shapely.make_valid(rounded[broken], method="structure")
    rounded[broken] = with_heights(*split_heights(rounded[broken]))  # new vertices may lack theirs
    oriented = shapely.orient_polygons(rounded)
    return oriented if crs == WGS84 else project(oriented, WGS84, crs, keep_heights=True)


def properties(row: Row, layer: str = MAP) -> dict[str, Any]:
    """Return the properties that a measured row has in a layer. `docs/outputs.md` lists them."""
    common = _common_properties(row)
    if layer == CHANGES:
        outline = {"kind": row.proposal} if row.status == RESHAPED else {}
        return {"class": row.kind, "routine": not row.question} | common | outline
    if layer == DIFFERENCES:
        return {"class": row.kind} | common
    if layer in (CANDIDATES, RESHAPES):
        how = {"replaces": [row.id], "kind": row.proposal} if layer == RESHAPES else {}
        shared = {name: value for name, value in common.items() if name not in ONLY_IN_THE_MAP}
        return {"id": row.id, "class": row.kind} | how | shared
    return common


def _common_properties(row: Row) -> dict[str, Any]:
    values: dict[str, Any] = {"id": row.id, "status": row.status or None}
    if row.reason:
        values["reason"] = row.reason
    values["confidence"] = _number(row.confidence)
    values["dx_m"], values["dy_m"] = _number(row.dx_m), _number(row.dy_m)
    if math.isnan(row.area_m2):
        values["length_m"], values["width_m"] = _number(row.length_m), _number(row.width_m)
    else:
        values["area_m2"] = row.area_m2
    values["scene"], values["imagery_date"] = row.scene or None, row.imagery_date or None
    if row.change:
        values["change"], values["change_confidence"] = row.change, _number(row.change_confidence)
        values["earlier_date"] = row.earlier_date or None
        values["later_date"] = row.later_date or None
    values["tags"] = json.loads(row.tags)
    if row.review:
        values["review"] = row.review
    if row.reshaped:
        values["reshaped"] = True
    return values


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value


def _objects(geometries: np.ndarray) -> Iterator[dict[str, Any]]:
    """Yield GeoJSON geometries. Shapely's own way is slow, so polygons of one ring bypass it."""
    xy = shapely.get_coordinates(geometries).tolist()
    ends = shapely.get_num_coordinates(geometries).cumsum().tolist()
    plain = (shapely.get_type_id(geometries) == shapely.GeometryType.POLYGON) & (
        shapely.get_num_interior_rings(geometries) == 0
    )
    plain &= ~shapely.has_z(geometries)
    for geometry, simple, start, end in zip(geometries, plain, [0, *ends], ends):
        if simple:
            yield {"type": "Polygon", "coordinates": [xy[start:end]]}
        else:
            yield geometry.__geo_interface__
