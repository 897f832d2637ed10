"""Geometry that crosses 180° of longitude.

In degrees it is cut there into parts, as RFC 7946 asks, so that bounds, validity and overlays mean
what they do elsewhere. In a projected CRS it is whole. `grid.project` converts between the two.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

HEMISPHERES = shapely.box(0, -90, 180, 90), shapely.box(180, -90, 360, 90)
"""On either side of the antimeridian, in longitudes that run on beyond 180."""
SNAP_DEGREES = 1e-9
"""A vertex so near the antimeridian lies on it."""


def cut_crossings(geometries: Any) -> Any:
    """Return a geometry in degrees, or an array, cut wherever an edge leaps from 180° to -180°."""
    return _where_wide(geometries, _cut_crossing)


def join_cuts(geometries: Any) -> Any:
    """Return a geometry in degrees, or an array, with the parts that meet at 180° made one.

    The longitudes of such a geometry run on beyond 180.
    """
    return _where_wide(geometries, _join_cut)


def continuous(geometry: shapely.Geometry) -> shapely.Geometry:
    """Return a geometry in degrees with longitudes from 0 to 360, if that makes it narrower.

    Its bounds and its middle are then those of the short way round, such as 179.9 to 180.1.
    """
    shifted = _shifted(geometry, lambda x: np.where(x < 0, x + 360, x))
    return shifted if 0 < _width(shifted) < 180 < _width(geometry) <= 360 + 1e-6 else geometry


def cut(geometry: shapely.Geometry) -> shapely.Geometry:
    """Return a `continuous` geometry with its part beyond 180 cut off, and put at -180."""
    if not geometry.bounds[2] > 180:
        return geometry
    dimensions = shapely.get_dimensions(geometry)
    east, west = shapely.intersection(shapely.make_valid(geometry, method="structure"), HEMISPHERES)
    parts = shapely.get_parts([east, _shifted(west, lambda x: x - 360)])
    return _collected(
        parts[(shapely.get_dimensions(parts) == dimensions) & ~shapely.is_empty(parts)]
    )


def _cut_crossing(geometry: shapely.Geometry) -> shapely.Geometry:
    parts = shapely.get_parts(geometry)
    whole = [continuous(part) for part in parts]
    if all(one is part for one, part in zip(whole, parts)):
        return geometry
    return _collected(shapely.get_parts([cut(one) for one in whole]))


def _join_cut(geometry: shapely.Geometry) -> shapely.Geometry:
    west, _, east, _ = geometry.bounds
    if max(abs(west + 180), abs(east - 180)) > SNAP_DEGREES:
        return geometry
    if (whole := continuous(geometry)) is geometry:
        return geometry
    whole = _shifted(whole, lambda x: np.where(abs(x - 180) < SNAP_DEGREES, 180, x))
    if whole.geom_type == "MultiLineString":
        return shapely.line_merge(whole, directed=True)
    return shapely.make_valid(whole, method="structure")


def _where_wide(geometries: Any, change: Callable[[shapely.Geometry], shapely.Geometry]) -> Any:
    """Return a geometry, or an array, with a change made to each that spans over 180°."""
    if not (is_wide := _width(geometries) > 180).any():
        return geometries
    if isinstance(geometries, shapely.Geometry):
        return change(geometries)
    changed = np.array(geometries, object)
    changed[is_wide] = [change(geometry) for geometry in changed[is_wide]]
    return changed


def _width(geometries: Any) -> Any:
    bounds = np.nan_to_num(shapely.bounds(geometries), posinf=0, neginf=0)
    return bounds[..., 2] - bounds[..., 0]


def _shifted(
    geometry: shapely.Geometry, shift: Callable[[np.ndarray], np.ndarray]
) -> shapely.Geometry:
    """Return a geometry with a function applied to its longitudes."""
    return shapely.transform(
        geometry, lambda x, *others: (shift(x), *others), include_z=None, interleaved=False
    )


def _collected(parts: np.ndarray) -> shapely.Geometry:
    """Return single geometries as one: a multi-geometry if they are all polygons or all lines."""
    dimensions = set(shapely.get_dimensions(parts).tolist())
    if len(parts) == 1:
        return parts[0]
    if dimensions == {2}:
        return shapely.multipolygons(parts)
    return (
        shapely.multilinestrings(parts)
        if dimensions == {1}
        else shapely.GeometryCollection([*parts])
    )
