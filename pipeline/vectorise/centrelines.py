"""Centre lines from the probabilities of a line class, such as roads."""

import cv2
import numpy as np
import shapely
import skimage

from ...core.classes import FeatureClass
from ...models.bundle import Bundle
from ...tiling.grid import Block, Box, Grid
from ...tiling.rasterise import extent
from ...tiling.stores import RasterStore
from ..topology import merge_lines
from .roadgraph import LONGEST_GAP_M, clean_graph

HALO_M = 192
"""How far around a block is read: further than any one step below looks, so that both sides of a
block's edge draw the same."""
SMOOTHING_M = 1.0
"""The sigma of the Gaussian that smooths the probabilities."""
CREST, CREST_M = 0.7, 3
"""A line's crest has this share of the highest probability so near. A dip parts two lines."""
FAINT = 0.6
"""A crest counts from this share of the threshold."""
SMALLEST_HOLE_M2 = 40
"""A smaller hole in the mask is filled, or the skeleton would loop round it."""
TOLERANCE_M = 1.2
"""How far a simplified line may lie from the skeleton."""


def trace_centrelines(
    probabilities: RasterStore, block: Block, bundle: Bundle, feature_class: FeatureClass
) -> np.ndarray:
    """Return a class's lines in a block, from junction to junction, in the grid's CRS.

    They are cut at the block's edge, where its neighbour's begin.
    """
    grid, threshold = probabilities.grid, bundle.threshold(feature_class)
    box = grid.box(block).pad(min(grid.pixels(HALO_M), grid.block_size))
    plane = probabilities.read(box)[bundle.planes(feature_class)[0]]
    if not (part := extent(plane > 0, box)):
        return np.array([], object)
    part = part.pad(grid.pixels(LONGEST_GAP_M)).clip(box)
    plane, box = plane[part.within(box)], part
    smooth = cv2.GaussianBlur(plane, (0, 0), SMOOTHING_M / grid.resolution)
    highest = cv2.dilate(smooth, np.ones((2 * grid.pixels(CREST_M) + 1,) * 2, np.uint8))
    crest = smooth > np.float32(CREST) * highest
    mask = (crest & (smooth > int(255 * FAINT * threshold))).view(np.uint8)
    rings, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    for ring in rings:  # a hole's area is positive
        if 0 < cv2.contourArea(ring, True) * grid.resolution**2 < SMALLEST_HOLE_M2:
            cv2.fillPoly(mask, [ring], 1)

    def support(xy: np.ndarray) -> np.ndarray:
        cols, rows = (grid.to_pixels(xy) - [box.left, box.top]).astype(int).T
        return smooth[rows, cols] / (255 * threshold)

    lines = clean_graph(_skeleton_lines(skimage.morphology.skeletonize(mask), box, grid), support)
    lines = shapely.get_parts(shapely.clip_by_rect(lines, *grid.polygon(grid.box(block)).bounds))
    return shapely.normalize(shapely.simplify(shapely.set_precision(lines, 0.001), TOLERANCE_M))


def _skeleton_lines(skeleton: np.ndarray, box: Box, grid: Grid) -> np.ndarray:
    """Return lines through neighbouring pixels, diagonal only where no corner leads round."""
    corners = skeleton[:-1, :-1], skeleton[:-1, 1:], skeleton[1:, :-1], skeleton[1:, 1:]
    rows, cols = np.divmod(np.flatnonzero(corners[0] | corners[1]), corners[0].shape[1])
    a, b, c, d = (corner[rows, cols] for corner in corners)  # of 2 x 2 pixels, in reading order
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
