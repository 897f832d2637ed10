"""Building polygons from probabilities."""

import numpy as np
import shapely

from ...models.bundle import Thresholds
from ...tiling.grid import Block, Grid, ground_axes
from ...tiling.stores import RasterStore
from .outlines import SMALLEST_M2, STRAY, traced_outlines
from .walls import straighten

TOLERANCE_M = 0.4
GAP_M = 0.05


def trace_footprints(seen: RasterStore, block: Block, thresholds: Thresholds) -> np.ndarray:
    """The buildings whose representative point lies in a block."""
    grid = seen.grid
    found = _apart(_drawn(traced_outlines(seen, block, thresholds), grid))
    found = found[shapely.area(found) >= SMALLEST_M2]
    return found[(grid.owners(found) == block).all(1)]


def _drawn(traced: np.ndarray, grid: Grid) -> np.ndarray:
    """With straight walls, squared on the ground, as the grid bends angles."""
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


def _apart(polygons: np.ndarray) -> np.ndarray:
    """Where two overlap, the smaller gives way."""
    area, apart = shapely.area(polygons), polygons.copy()
    rank = np.lexsort((*shapely.bounds(polygons).T, area)).argsort()
    pairs = shapely.STRtree(polygons).query(polygons, "dwithin", distance=GAP_M / 2)
    pairs = pairs[:, rank[pairs[0]] < rank[pairs[1]]]
    for small, large in pairs[:, rank[pairs[1]].argsort()].T:
        rest = apart[small] - polygons[large].buffer(GAP_M, join_style="mitre")
        apart[small] = max(shapely.get_parts(rest), key=shapely.area, default=rest)
    return apart
