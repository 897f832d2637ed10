"""How well footprints' walls lie on the photo's edges. It needs no model."""

from itertools import product

import numpy as np
import shapely

from ...tiling.grid import Box
from ...tiling.stores import RasterStore
from .correlate import edge_directions

SMALLEST_PIXELS = 50
"""A footprint with fewer pixels of the coarse grid has too little wall to tell."""
DECOYS = np.linspace(10, 38, 8) * np.exp(2.4j * np.arange(8))
"""The moves, in pixels and in all directions, to the places that a footprint is also tried at."""
MARGIN = int(2 * abs(DECOYS).max())
"""Pixels around a footprint that hold its `DECOYS`."""


def decoy_wins(footprints: np.ndarray, image: RasterStore, box: Box) -> np.ndarray:
    """Return, for each footprint that is large enough, the share of `DECOYS` where it fits better.

    It is near 0 for a footprint on its roof, and one half on average for one that lies astray.

    Args:
        footprints: Polygons, moved onto the imagery.
        image: The photo.
        box: The pixels of the coarse grid that are looked at, with a `MARGIN`.
    """
    grid = image.grid.coarse
    footprints = footprints[shapely.area(footprints) >= SMALLEST_PIXELS * grid.resolution**2]
    if not len(footprints):
        return np.empty(0)
    corners = np.clip(np.reshape(grid.bounding(footprints), (2, 2)), box[:2], box[2:])
    box = Box(*corners.ravel().tolist()).pad(MARGIN)
    grey = image.read_coarse(box)[:3].mean(0, dtype=np.float32)
    edges = edge_directions(grey, sigma=0.7, strong=10)
    rings = shapely.get_exterior_ring(shapely.get_geometry(footprints, 0))
    xy, owner = shapely.get_coordinates(
        shapely.segmentize(rings, grid.resolution), return_index=True
    )
    points = (grid.to_pixels(xy) - [box.left, box.top]).view(complex)[:, 0]
    is_wall = (np.diff(owner) == 0) & (np.diff(points) != 0)
    steps, owner = np.diff(points)[is_wall], owner[:-1][is_wall]
    middles, normals = points[:-1][is_wall] + steps / 2, -(steps**2) / abs(steps)

    height, width = grey.shape
    x, y = edges.reshape(2, -1)
    normal_x, normal_y = np.array([normals.real, normals.imag], np.float32)
    jitters = [down * width + right for down, right in product((-1, 0, 1), repeat=2)]
    firsts = np.flatnonzero(np.diff(owner, prepend=-1))

    def score(move: complex) -> np.ndarray:
        rows = (middles.imag + move.imag).astype(int).clip(1, height - 2)
        pixels = rows * width + (middles.real + move.real).astype(int).clip(1, width - 2)
        fits = (x[pixels + one] * normal_x + y[pixels + one] * normal_y for one in jitters)
        return np.max([np.add.reduceat(fit, firsts) for fit in fits], 0)

    own, *others = map(score, (0, *DECOYS))
    return np.mean(np.greater(others, own), 0)
