"""Road centre lines from probabilities."""

import cv2
import numpy as np
import shapely
from skimage.morphology import skeletonize

from ...tiling.grid import Block, Box, Grid
from ...tiling.rasterise import ROAD
from ...tiling.stores import RasterStore
from ..topology import merge_lines
from .roadgraph import network

HALO_M = 192
"""Further than any one step below looks, so that both sides of a block's edge draw the same."""
SMOOTHING_M = 1.0
CREST, CREST_M = 0.7, 3
"""A road's crest has this share of the highest probability so near. A dip parts two roads."""
FAINT = 0.6
"""A crest counts from this share of the threshold."""
SMALLEST_HOLE_M2 = 40
TOLERANCE_M = 1.2


def trace_centrelines(seen: RasterStore, block: Block, threshold: float) -> np.ndarray:
    """Lines from junction to junction, cut at the block's edge, where its neighbour's begin."""
    grid = seen.grid
    box = grid.box(block).pad(min(grid.pixels(HALO_M), grid.block_size))
    smooth = cv2.GaussianBlur(seen.read(box)[ROAD], (0, 0), SMOOTHING_M / grid.resolution)
    highest = cv2.dilate(smooth, np.ones((2 * grid.pixels(CREST_M) + 1,) * 2, np.uint8))
    crest = smooth > np.float32(CREST) * highest
    road = (crest & (smooth > 255 * FAINT * threshold)).view(np.uint8)
    rings, _ = cv2.findContours(road, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    for ring in rings:  # a hole's area is positive
        if 0 < cv2.contourArea(ring, True) * grid.resolution**2 < SMALLEST_HOLE_M2:
            cv2.fillPoly(road, [ring], 1)

    def support(xy: np.ndarray) -> np.ndarray:
        cols, rows = (grid.to_pixels(xy) - [box.left, box.top]).astype(int).T
        return smooth[rows, cols] / (255 * threshold)

    lines = network(_steps(skeletonize(road), box, grid), support)
    lines = shapely.get_parts(shapely.clip_by_rect(lines, *grid.polygon(grid.box(block)).bounds))
    return shapely.normalize(shapely.simplify(shapely.set_precision(lines, 0.001), TOLERANCE_M))


def _steps(skeleton: np.ndarray, box: Box, grid: Grid) -> np.ndarray:
    """Lines through neighbouring pixels; a diagonal step only where no corner leads round."""
    corners = skeleton[:-1, :-1], skeleton[:-1, 1:], skeleton[1:, :-1], skeleton[1:, 1:]
    rows, cols = np.divmod(np.flatnonzero(corners[0] | corners[1]), len(corners[0]))
    a, b, c, d = (corner[rows, cols] for corner in corners)
    steps = [
        np.c_[cols, rows][pairs, None] + np.array(ends)
        for pairs, ends in (
            (a & b, [(0, 0), (1, 0)]),
            (a & c, [(0, 0), (0, 1)]),
            (a & d & ~b & ~c, [(0, 0), (1, 1)]),
            (b & c & ~a & ~d, [(1, 0), (0, 1)]),
        )
    ]
    xy = grid.from_pixels(np.concatenate(steps) + np.array([box.left, box.top]) + 0.5)
    return merge_lines(shapely.linestrings(xy))
