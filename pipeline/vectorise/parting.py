"""Parting a patch of attached polygons, such as a row of houses, along the predicted walls.

A shared wall is seldom predicted without a gap, so the outlines leave no separate cores. The patch
is cut into too many basins instead, which are joined again across the faintest walls.
"""

import heapq
from collections import defaultdict

import cv2
import numpy as np
import skimage

SMOOTHING = 1.0
"""Pixels: the sigma of the Gaussian that keeps noise from making basins."""
WALL = 1.1
"""A border is a wall if its mean probability is so many times the outline's threshold."""
SMALLEST_M2 = 70
"""A smaller basin needs a clearer wall, in proportion."""


def part_attached(
    mask: np.ndarray, outline: np.ndarray, threshold: float, pixel_m2: float
) -> np.ndarray:
    """Return (rows, columns): the number, from 1, of the polygon that each pixel of a patch is in.

    Args:
        mask: Boolean (rows, columns): the patch.
        outline: Likewise, the outline's probability from 0 to 255.
        threshold: The outline's, from 0 to 1.
        pixel_m2: A pixel's area, over the square of the class's scale.
    """
    relief = cv2.GaussianBlur(outline.astype(np.float32), (0, 0), SMOOTHING)
    basins = skimage.segmentation.watershed(np.where(mask, relief, 256), mask=mask)
    sizes = np.bincount(basins.ravel()) * pixel_m2
    borders = _borders(basins, outline / (255 * threshold))

    def strength(one: int, other: int) -> float:
        total, length = borders[one][other]
        return total / length * min(sizes[one] / SMALLEST_M2, sizes[other] / SMALLEST_M2, 1)

    queue = sorted((strength(a, b), a, b) for a in borders for b in borders[a] if a < b)
    joined_to = np.arange(len(sizes))
    while queue and queue[0][0] < WALL:
        was, kept, lost = heapq.heappop(queue)
        if lost not in borders[kept] or was != strength(kept, lost):
            continue  # one of the two has grown since
        del borders[kept][lost], borders[lost][kept]
        for other, border in borders.pop(lost).items():
            del borders[other][lost]
            borders[kept][other] = borders[other][kept] = borders[kept].get(other, 0) + border
        sizes[kept] += sizes[lost]
        joined_to[lost] = kept
        for other in borders[kept]:
            heapq.heappush(queue, (strength(kept, other), kept, other))
    while (joined_to != joined_to[joined_to]).any():
        joined_to = joined_to[joined_to]
    return skimage.segmentation.relabel_sequential(joined_to[basins])[0]


def _borders(basins: np.ndarray, walls: np.ndarray) -> dict[int, dict[int, np.ndarray]]:
    """Return, by two basins' numbers in either order, their border's sum of `walls` and length."""
    steps = (np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])
    pairs = np.hstack([[basins[a].ravel(), basins[b].ravel()] for a, b in steps])
    heights = np.hstack([np.maximum(walls[a], walls[b]).ravel() for a, b in steps])
    is_border = (pairs[0] != pairs[1]) & pairs.all(0)
    pairs, number = np.unique(np.sort(pairs[:, is_border], 0), axis=1, return_inverse=True)
    figures = np.c_[np.bincount(number, heights[is_border]), np.bincount(number)]
    borders: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for (one, other), border in zip(pairs.T.tolist(), figures):
        borders[one][other] = borders[other][one] = border
    return borders
