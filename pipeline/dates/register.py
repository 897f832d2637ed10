"""Laying the later photo on the earlier one, by the edges that they share."""

from typing import NamedTuple

import cv2
import numpy as np
import scipy

from ...tiling.grid import Box, Grid
from ...tiling.stores import RasterStore
from ..align.correlate import correlate, edge_directions, peaks

REACH_M = 25
"""The longest offset between the photos that is searched for, along each axis."""
CELL = 64
"""Pixels of the coarse grid between the nodes of the offsets."""
NEAR_M, FAR_M, FAR_SHARE = 50, 150, 0.5
"""The sigmas of the two Gaussians that smooth the scores, and the weight of the wide one, which
decides where the photos share little."""
SUPPORT_M = 2 * FAR_M + 100
"""How far from a node the photos bear on it, besides a few cells."""
EDGE_SIGMA_M = 0.7
"""Edges are found at this scale, so that a sharper photo has the same ones."""
CONTRAST_M = 30
"""An edge is strong or weak beside the others in a square of this side."""
DISTINCT = 6
"""A node is matched if its best offset scores so many standard deviations above the others."""


class Registration(NamedTuple):
    """The later photo in the earlier one's frame.

    Attributes:
        image: uint8 (bands, rows, columns), with 0 where there is no imagery.
        offsets: (nodes, 2): how far the later photo lay from the earlier, in metres on the grid.
        is_matched: Which of those nodes found their offset clearly. All lie on both photos.
    """

    image: np.ndarray
    offsets: np.ndarray
    is_matched: np.ndarray


def register(earlier: RasterStore, later: RasterStore, box: Box) -> Registration:
    """Return a block's box of the later photo, warped so that it fits the earlier one."""
    grid, coarse = earlier.grid, earlier.grid.coarse
    inner = Box(*(edge // grid.thinning for edge in box))
    offsets, sharpness, shared = _nodes(earlier, later, inner.pad(CELL))
    reach = grid.pixels(REACH_M) + 4
    image = _warp(later.read(box.pad(reach)), offsets * grid.thinning, box.shape[0])
    on_both = shared[1:-1, 1:-1] > 0.25
    metres = coarse.from_pixels(offsets[1:-1, 1:-1][on_both])
    return Registration(image, metres, sharpness[1:-1, 1:-1][on_both] >= DISTINCT)


def edges(photo: np.ndarray, grid: Grid) -> np.ndarray:
    """Return float32 (2, rows, columns): `edge_directions`, whatever the light and the contrast.

    Args:
        photo: (bands, rows, columns). It has no edges near its pixels without data.
        grid: The one that it is on.
    """
    sigma = max(EDGE_SIGMA_M / grid.resolution, 0.7)
    grey = _spread(photo[:3].mean(0, dtype=np.float32))
    inner = scipy.ndimage.minimum_filter(grey > 0, 2 * round(3 * sigma) + 1).astype(np.float32)
    gradient = scipy.ndimage.gaussian_gradient_magnitude(grey, sigma) * inner
    square = (grid.pixels(CONTRAST_M) | 1,) * 2
    usual = cv2.blur(gradient, square) / (cv2.blur(inner, square) + 1e-3)
    return edge_directions(grey, sigma, 1.5 * usual + 1 / sigma) * inner


def _nodes(
    earlier: RasterStore, later: RasterStore, box: Box
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, for each cell of a box of the coarse grid, how the later photo lies there.

    Returns:
        The offsets (rows, columns, 2), right and down in pixels; how far each one's score stands
        out, in standard deviations; and the share of the cell that both photos cover.
    """
    grid = earlier.grid.coarse
    spacing, reach, context = CELL * grid.resolution, grid.pixels(REACH_M), grid.pixels(CONTRAST_M)
    halo = int(np.ceil(2 * FAR_M / spacing)) + 1
    wide = box.pad(halo * CELL)
    outer = wide.pad(reach + context)
    photos = earlier.read_coarse(outer), later.read_coarse(outer)
    before, after = (edges(photo, grid) for photo in photos)
    scores = correlate(before[wide.within(outer)], after[wide.pad(reach).within(outer)], CELL)
    cells = np.arange(len(scores))
    distances = (cells[halo - 1 : 1 - halo, None] - cells) * spacing

    def blur(sigma_m: float) -> np.ndarray:
        kernel = np.exp(-0.5 * (distances / sigma_m) ** 2) * (abs(distances) <= 2 * sigma_m)
        kernel = (kernel / kernel.sum(1, keepdims=True)).astype(np.float32)
        return np.einsum("ai,bj,ijyx->abyx", kernel, kernel, scores, optimize=True)

    volume = blur(NEAR_M) + FAR_SHARE * blur(FAR_M)
    offsets = scipy.ndimage.median_filter(np.nan_to_num(peaks(volume)), (3, 3, 1)).round(2)
    sharpness = (volume.max((2, 3)) - volume.mean((2, 3))) / (volume.std((2, 3)) + 1e-6)
    both = ((photos[0][0] > 0) & (photos[1][0] > 0))[box.within(outer)]
    side = box.shape[0] // CELL
    shared = both.reshape(side, CELL, side, CELL).mean((1, 3))
    return offsets[1:-1, 1:-1], sharpness[1:-1, 1:-1], shared


def _warp(image: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
    """Return the middle `size` pixels of an image, each taken from as far off as the nodes say.

    Args:
        image: (bands, rows, columns), with a margin for the longest offset.
        offsets: (rows, columns, 2) in its pixels. The outermost nodes lie just beyond the middle.
        size: A side of the result.
    """
    cell, margin = size // (len(offsets) - 2), (image.shape[1] - size) // 2
    field = cv2.resize(offsets.astype(np.float32), None, fx=cell, fy=cell)[cell:-cell, cell:-cell]
    places = np.arange(margin, margin + size, dtype=np.float32)
    field = (field * 32).round() / 32  # OpenCV's own steps, so no sum is rounded by its place
    x, y = field[..., 0] + places, field[..., 1] + places[:, None]
    valid = cv2.remap(image[0], x, y, cv2.INTER_NEAREST) > 0
    bands = [cv2.remap(_spread(band), x, y, cv2.INTER_CUBIC) for band in image]
    return np.stack(bands).clip(1) * valid


def _spread(band: np.ndarray) -> np.ndarray:
    """Return a band whose data reaches two pixels further, which closes the seams of a mosaic."""
    return np.where(band > 0, band, cv2.dilate(band, np.ones((5, 5), np.uint8)))
