"""Polygons from the probabilities of a polygon class, such as buildings."""

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...models.bundle import Bundle
from ...tiling.grid import Block, Grid, ground_axes
from ...tiling.stores import RasterStore
from ..topology import buffered, longest_sides
from .outlines import SMALLEST_M2, STRAY, traced_outlines
from .walls import straighten

TOLERANCE_M = 0.4
"""How far a polygon that is not squared may lie from its traced outline."""
GAP_M = 0.05
"""What is left between two polygons that overlapped."""
WELD = 2
"""Pixels: half of the widest gap that fitting the walls may open between attached polygons."""
MANY_VERTICES = 1000
"""An outline with more is long. A house has about 60."""
GRAIN_M, SLIVER_M = 0.005, 0.05
"""Edges this near each other are one, and a part that is thinner than twice the second is none."""


def trace_footprints(
    probabilities: RasterStore, block: Block, bundle: Bundle, feature_class: FeatureClass
) -> np.ndarray:
    """Return a class's polygons whose representative point lies in a block, in the grid's CRS."""
    grid, scale = probabilities.grid, feature_class.scale
    traced = traced_outlines(probabilities, block, bundle, feature_class)
    if feature_class.squared:
        polygons = _squared(traced, grid, scale)
    else:
        polygons = _simplified(traced, scale)
    if feature_class.attached:
        polygons = _with_shared_walls(polygons, traced, grid.resolution)
    else:
        polygons = _without_overlaps(polygons)
    polygons = polygons[shapely.area(polygons) >= SMALLEST_M2 * scale**2]
    is_owned = (grid.owners(polygons) == block).all(1)
    # No block sees all of what is as long as a block, such as a river, so each takes its own part.
    sides = longest_sides(polygons)
    is_long = sides > (grid.block_size - 2 * STRAY) * grid.resolution
    parts = shapely.get_parts(
        shapely.intersection(polygons[is_long], grid.polygon(grid.box(block)))
    )
    return np.r_[polygons[is_owned & ~is_long], parts[shapely.area(parts) > 0]]


def _squared(traced: np.ndarray, grid: Grid, scale: float) -> np.ndarray:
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
    close = _are_close(walls, traced, STRAY * grid.coarse.resolution)
    unfit = ~(shapely.is_valid(walls) & close)
    walls[unfit] = _simplified(traced[unfit], scale)
    return walls


def _simplified(traced: np.ndarray, scale: float) -> np.ndarray:
    """Return the outlines with fewer vertices, and valid.

    Preserving the topology takes time by the square of the vertices. So a long outline is repaired
    afterwards instead, and loses any scrap that was pinched off.
    """
    is_long, tolerance = shapely.get_num_coordinates(traced) > MANY_VERTICES, TOLERANCE_M * scale
    polygons = traced.copy()
    polygons[~is_long] = shapely.simplify(traced[~is_long], tolerance)
    for index in np.flatnonzero(is_long):
        rough = traced[index].simplify(tolerance, preserve_topology=False)
        polygons[index] = max(shapely.get_parts(rough), key=shapely.area, default=rough)
    return polygons


def _are_close(walls: np.ndarray, traced: np.ndarray, reach_m: float) -> np.ndarray:
    """Return whether the Hausdorff distance between each pair of outlines is under `reach_m`.

    GEOS compares each vertex with every edge, so long outlines go through a spatial index instead.
    """
    is_long = shapely.get_num_coordinates(traced) > MANY_VERTICES
    close = np.zeros(len(traced), bool)
    close[~is_long] = shapely.hausdorff_distance(walls[~is_long], traced[~is_long]) < reach_m
    for index in np.flatnonzero(is_long & ~shapely.is_missing(walls)):
        pair = shapely.boundary([walls[index], traced[index]])
        shapely.prepare(pair)
        close[index] = all(
            shapely.dwithin(one, shapely.points(shapely.get_coordinates(other)), reach_m).all()
            for one, other in (pair, pair[::-1])
        )
    return close


def _with_shared_walls(polygons: np.ndarray, traced: np.ndarray, pixel_m: float) -> np.ndarray:
    """Return the polygons without overlaps, and with one wall between two that were traced as one.

    The larger keeps its wall, and the smaller is cut back to it or drawn up to it.
    """
    polygons, reach = polygons.copy(), WELD * pixel_m
    rank = _size_ranks(traced)
    tree = shapely.STRtree(traced)
    for index in rank.argsort()[::-1]:
        near = tree.query(traced[index], "dwithin", distance=4 * STRAY * pixel_m)
        near = near[rank[near] > rank[index]]
        near = near[rank[near].argsort()]
        polygon = polygons[index]
        for other in polygons[near[shapely.dwithin(traced[near], traced[index], pixel_m)]]:
            gaps = shapely.get_parts(buffered(polygon | other, reach, -reach) - polygon - other)
            gaps = gaps[
                shapely.dwithin(gaps, polygon, GRAIN_M) & shapely.dwithin(gaps, other, GRAIN_M)
            ]
            polygon = shapely.union_all([polygon, *(buffered(gap, 2 * GRAIN_M) for gap in gaps)])
        rest = polygon.simplify(5 * GRAIN_M) - shapely.union_all(polygons[near])
        rest &= buffered(rest, -SLIVER_M, SLIVER_M + GRAIN_M)
        polygons[index] = max(shapely.get_parts(rest), key=shapely.area, default=rest)
    return polygons


def _size_ranks(polygons: np.ndarray) -> np.ndarray:
    """Return each polygon's place in the order of size, which no block's edge changes."""
    return np.lexsort((*shapely.bounds(polygons).T, shapely.area(polygons))).argsort()


def _without_overlaps(polygons: np.ndarray) -> np.ndarray:
    """Return the polygons with the smaller of any two that overlap cut back."""
    rank, apart = _size_ranks(polygons), polygons.copy()
    pairs = shapely.STRtree(polygons).query(polygons, "dwithin", distance=GAP_M / 2)
    pairs = pairs[:, rank[pairs[0]] < rank[pairs[1]]]
    for small, large in pairs[:, rank[pairs[1]].argsort()].T:
        beside = polygons[large]
        if shapely.get_num_coordinates(beside) > MANY_VERTICES:
            beside = shapely.clip_by_rect(beside, *polygons[small].envelope.buffer(1).bounds)
        rest = apart[small] - beside.buffer(GAP_M, join_style="mitre")
        apart[small] = max(shapely.get_parts(rest), key=shapely.area, default=rest)
    return apart
