"""Features as RFC 7946 GeoJSON."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import shapely

from ...core.classes import ROAD
from ...pipeline.evidence import probes
from ...sources.imagery.scenes import Scene
from ...tiling.grid import GEOD, WGS84, ground_axes, project
from ...tiling.heights import split_heights, with_heights
from ...tiling.schema import FeatureFrame
from ...tiling.stores import RasterStore, shapes
from .finished import Feature

DECIMALS = 8
"""Of a degree. About a millimetre, so that rounding changes no shape."""


def to_geojson(
    features: FeatureFrame,
    scene_numbers: RasterStore,
    scenes: Sequence[Scene],
    heights: Iterable[str] = (),
) -> list[Feature]:
    """Return GeoJSON features in degrees, with the properties that every export has.

    Sizes and offsets are measured on the ellipsoid: the grid's north is not true north.

    Args:
        features: In the grid's CRS.
        scene_numbers: The scene that each place's pixels came from, counted from 1; else 0.
        scenes: The scenes that those numbers count.
        heights: Each feature's, if the geometry is to have them.
    """
    crs = scene_numbers.grid.crs
    geometries = _rounded(project(shapes(features), crs, WGS84), heights)
    axes = ground_axes(shapely.get_coordinates(shapely.centroid(shapes(features))), crs)
    east, north = (axes @ features[["dx", "dy"]].to_numpy(float)[..., None])[..., 0].T.tolist()
    areas = (shapely.area(shapes(features)) * abs(np.linalg.det(axes))).tolist()
    under = scenes_under(shapes(features), scene_numbers, scenes)
    reasons = features.reason.fillna("").tolist() if "reason" in features else [""] * len(features)
    out = []
    rows = zip(features.itertuples(), _objects(geometries), under)
    for index, (row, shape, scene) in enumerate(rows):
        if row.geometry.area and row.kind != ROAD.name:  # a plaza is measured as a road
            size = {"area_m2": _number(areas[index], 1)}
        else:
            size = {"length_m": _number(GEOD.geometry_length(geometries[index]), 1)}
            size["width_m"] = _number(row.predicted_width_m, 1)
        properties = {
            "id": row.id,
            "status": row.status,
            **({"reason": reasons[index]} if reasons[index] else {}),
            "confidence": _number(row.confidence, 3),
            "dx_m": _number(east[index], 2),
            "dy_m": _number(north[index], 2),
            **size,
            "scene": scene and scene.name,
            "imagery_date": scene and scene.date,
            **(_change(row, scene) if getattr(row, "change", "") else {}),
            "tags": json.loads(row.tags),
        }
        out.append({"type": "Feature", "properties": properties, "geometry": shape})
    return out


def _change(row: Any, later: Scene | None) -> dict[str, Any]:
    """Return the further properties of a feature whose two photos were compared."""
    return {
        "change": row.change,
        "change_confidence": _number(row.change_chance, 3),
        "earlier_date": row.earlier_date or None,
        "later_date": later and later.date,
    }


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


def _rounded(geometries: np.ndarray, heights: Iterable[str]) -> np.ndarray:
    """Return the geometries rounded and valid, with their heights and anticlockwise shells."""
    rounded = with_heights(shapely.transform(geometries, lambda xy: xy.round(DECIMALS)), heights)
    broken = ~shapely.is_valid(rounded) & (shapely.get_dimensions(rounded) == 2)
    rounded[broken] = shapely.make_valid(rounded[broken], method="structure")
    rounded[broken] = with_heights(*split_heights(rounded[broken]))  # new vertices may lack theirs
    return shapely.orient_polygons(rounded)


def scenes_under(
    geometries: np.ndarray, scene_numbers: RasterStore, scenes: Sequence[Scene]
) -> list[Scene | None]:
    """Return the first of the scenes under each geometry, or None if there is none."""
    xy, owner = probes(geometries)
    under = scene_numbers.sample(xy)[:, 0]
    none = np.iinfo(under.dtype).max
    numbers = np.full(len(geometries), none)
    np.minimum.at(numbers, owner[under > 0], under[under > 0])
    return [scenes[number - 1] if number else None for number in numbers % none]


def _number(value: float, decimals: int) -> float | None:
    """Return a value rounded for JSON: NaN becomes None, and -0.0 becomes 0.0."""
    return None if math.isnan(value) else round(float(value), decimals) + 0.0
