"""Telling polygons that divide up the ground, such as parcels or a boundary, from buildings.

Attached houses touch as parcels do, but their rows are narrow: they leave yards and lanes.
"""

import json

import numpy as np
import shapely

from ...core.classes import BUILDING
from ...tiling.schema import LabelFrame
from ...tiling.stores import shapes
from ..labels.tags import BUILDING_KEY, lower

GROUND = "its polygons tile the ground, as parcels or a boundary do, and cannot be buildings"
REMEDY = "Give footprints. If these are solid blocks of buildings, add a column `building`: `yes`."
GAP_M = 1
"""Polygons this near each other form one patch."""
VAST_M = 250
"""Hardly a building is so wide."""
BLOCK_M = 36
"""A city block is wider, and a row of houses is not."""
MOST = 0.8
"""The share that must lie in patches of such a width."""
DENSE = 0.65
"""Blocks that do not touch cover more of their convex hull, and warehouses less."""
FEWEST, NEAREST = 10, 300
"""How many polygons it takes to tell blocks, and how many are looked at in one place."""


def tiles_the_ground(labels: LabelFrame) -> bool:
    """Return whether the visible buildings among labels, in metres, cannot be buildings.

    Up to three places are looked at. Solid blocks are believed if the column `building` holds
    words, such as `yes`; a parcel's holds a number or a letter.
    """
    buildings = labels[labels.visible & (labels.kind == BUILDING.name)]
    values = [lower(json.loads(tags)).get(BUILDING_KEY, "") for tags in buildings.tags[:NEAREST]]
    tagged = sum(value[:3].isalpha() and len(value) > 2 for value in values) > MOST * len(values)
    polygons = shapes(buildings)
    is_large = shapely.area(polygons) > VAST_M**2 / 2
    if tagged and is_large.sum() < FEWEST:  # a factory may be as wide as a boundary
        polygons = polygons[~is_large]
    if len(polygons) <= NEAREST:
        return bool(len(polygons)) and _is_ground(polygons, tagged)
    places = shapely.point_on_surface(polygons[np.arange(1, 6, 2) * len(polygons) // 6])
    nearest = (np.argsort(shapely.distance(polygons, place))[:NEAREST] for place in places)
    return sum(_is_ground(polygons[indexes], tagged) for indexes in nearest) > 1


def _is_ground(polygons: np.ndarray, tagged: bool) -> bool:
    grown = shapely.buffer(shapely.simplify(polygons, GAP_M / 4), GAP_M / 2, join_style="mitre")
    patches = shapely.union_all(grown)
    vast = _wider_than(patches, VAST_M)
    if vast.area > MOST * patches.area and shapely.intersects(vast, polygons).mean() >= 0.5:
        return True
    if tagged or len(polygons) < FEWEST:
        return False
    in_blocks = shapely.intersects(_wider_than(patches, BLOCK_M), shapely.centroid(polygons))
    touch = shapely.get_num_geometries(patches) <= len(polygons) / 3
    return in_blocks.mean() > MOST and (touch or patches.area > DENSE * patches.convex_hull.area)


def _wider_than(patches: shapely.Geometry, metres: float) -> shapely.Geometry:
    """Return the parts of polygons that are at least so wide."""
    return patches.buffer(-metres / 2, join_style="mitre").buffer(metres / 2, join_style="mitre")
