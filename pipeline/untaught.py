"""Labels that are not taught, and yet show from above: building sites, footways, plazas.

The model may take one for a building or a road. It is then mapped, and so is neither an addition
nor background. A tunnel, a proposal or a land use covers nothing: what is found there is new.
"""

import json

import numpy as np
import shapely

from ..core.classes import BASE_CLASSES, BUILDING, ROAD
from ..sources.labels.tags import BUILDING_KEY, HIGHWAY_KEY, classify, highway_of, lower
from ..tiling.schema import LabelFrame
from ..tiling.stores import shapes

STANDING = {"construction", "abandoned"}
"""The values of a building that is not taught, but stands."""
STREETS = {"pedestrian", "construction", "abandoned"}
"""The highways that are not taught, but are as wide as a road."""
NOT_PAVED = {
    *("proposed", "planned", "demolished", "razed"),
    *("corridor", "elevator", "services", "rest_area"),
}
"""The highways that are not there, are indoors, or are grounds with roads in them."""
PATH_REACH_M = 2.5
"""A path covers the ground this near its line. The middle of a road is farther from a sidewalk."""


def with_street_widths(labels: LabelFrame) -> LabelFrame:
    """Return the labels with a `width_m` for each of the `STREETS`, as a service road has one."""
    widths = labels.width_m.to_numpy(copy=True)
    for index, columns, geometry in _untaught(labels):
        if highway_of(columns) in STREETS and not _is_area(columns, geometry):
            widths[index] = classify(_as(HIGHWAY_KEY, columns), False, BASE_CLASSES).width_m
    return labels.assign(width_m=widths)


def footprints(labels: LabelFrame) -> np.ndarray:
    """Return the polygons that untaught labels without a `width_m` cover, as seen from above."""
    polygons = []
    for index, columns, geometry in _untaught(labels):
        if labels.kind.array[index] == BUILDING.name:
            stands = lower(columns).get(BUILDING_KEY) in STANDING
            if stands and classify(_as(BUILDING_KEY, columns), True, BASE_CLASSES).visible:
                polygons.append(geometry)
        elif labels.kind.array[index] == ROAD.name:
            is_paved = highway_of(columns) and highway_of(columns) not in NOT_PAVED
            if is_paved and classify(_as(HIGHWAY_KEY, columns), False, BASE_CLASSES).visible:
                polygons.append(_paving(columns, geometry))
    return np.array(polygons, object)


def _untaught(labels: LabelFrame) -> list[tuple[int, dict, shapely.Geometry]]:
    """Return the position, columns and geometry of each untaught label without a width."""
    chosen = np.flatnonzero(~labels.visible & (labels.width_m == 0))
    return list(zip(chosen, map(json.loads, labels.tags.array[chosen]), shapes(labels)[chosen]))


def _as(key: str, columns: dict) -> dict:
    """Return the columns as an ordinary building's or road's. Only where it lies can hide it."""
    others = {name: value for name, value in columns.items() if name.lower() not in (key, "area")}
    return others | dict([BUILDING.tag if key == BUILDING_KEY else ROAD.tag])


def _is_area(columns: dict, geometry: shapely.Geometry) -> bool:
    """Return whether a highway is a polygon, or the outline of one."""
    is_outline = geometry.is_closed and lower(columns).get("area") == "yes"
    return is_outline or shapely.get_dimensions(geometry) == 2


def _paving(columns: dict, geometry: shapely.Geometry) -> shapely.Geometry:
    """Return the ground that a path or a highway's area covers."""
    if not _is_area(columns, geometry):
        return geometry.buffer(PATH_REACH_M, quad_segs=2)
    is_polygon = shapely.get_dimensions(geometry) == 2
    return geometry if is_polygon else shapely.build_area(shapely.node(geometry))
