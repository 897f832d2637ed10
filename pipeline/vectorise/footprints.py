"""Polygons from the probabilities of a polygon class, such as buildings."""

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...models.bundle import Bundle
from ...tiling.grid import Block, Grid, ground_axes
from ...tiling.stores import RasterStore
from .outlines import SMALLEST_M2, STRAY, traced_outlines
from .walls import straighten

TOLERANCE_M = 0.4
"""How far a polygon that is not squared may lie from its traced outline."""
GAP_M = 0.05
"""What is left between two polygons that overlapped."""


def trace_footprints(
    probabilities: RasterStore, block: Block, bundle: Bundle, feature_class: FeatureClass
) -> np.ndarray:
    """Return a class's polygons whose representative point lies in a block, in the grid's CRS."""
    grid = probabilities.grid
    traced = traced_outlines(probabilities, block, bundle, feature_class)
    if feature_class.squared:
        polygons = _squared(traced, grid)
    else:
        polygons = shapely.simplify(traced, TOLERANCE_M)
    polygons = _without_overlaps(polygons)
    polygons = polygons[shapely.area(polygons) >= SMALLEST_M2]
    return polygons[(grid.owners(polygons) == block).all(1)]


def _squared(traced: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the outlines with straight walls; one that these do not fit is only simplified.

    They are squared on the ground, as the grid bends angles.
    """
    if not len(traced):
        return traced
    middles = shapely.get_coordinates(shapely.centroid(traced))
    to_ground = ground_axes(middles, grid.crs) / grid.coarse.resolution
    xy, owner = shapely.get_coordinates(traced, return_index=True)
    local = np.matmul(to_ground[owner], (xy - middles[owner])[..., None])[..., 0]
    walls = straighten(shapely.set_coordinates(traced.copy(), local))
    xy, owner = shapely.get_coordinates(walls, return_index=True)
    xy = np.linalg.solve(to_ground[owner], xy[..., None])[..., 0] + middles[owner]
    walls = shapely.set_coordinates(walls, xy.round(3))
    close = shapely.hausdorff_distance(walls, traced) < STRAY * grid.coarse.resolution
    unfit = ~(shapely.is_valid(walls) & close)
    walls[unfit] = shapely.simplify(traced[unfit], TOLERANCE_M)
    return walls


def _without_overlaps(polygons: np.ndarray) -> np.ndarray:
    """Return the polygons with the smaller of any two that overlap cut back."""
    area, apart = shapely.area(polygons), polygons.copy()
    rank = np.lexsort((*shapely.bounds(polygons).T, area)).argsort()
    pairs = shapely.STRtree(polygons).query(polygons, "dwithin", distance=GAP_M / 2)
    pairs = pairs[:, rank[pairs[0]] < rank[pairs[1]]]
    for small, large in pairs[:, rank[pairs[1]].argsort()].T:
        rest = apart[small] - polygons[large].buffer(GAP_M, join_style="mitre")
        apart[small] = max(shapely.get_parts(rest), key=shapely.area, default=rest)
    return apart
