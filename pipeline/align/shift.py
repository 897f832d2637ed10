"""The shift that all labels share. A model trained on them learns it, so the photo must tell."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np
from scipy import ndimage

from ...tiling.grid import WINDOW, Block
from ...tiling.rasterise import burn
from ...tiling.stores import RasterStore, shapes
from .correlate import correlate, peaks

REACH_M = 15
CELL = 128
FEWEST_M2 = 600
"""Of buildings in a cell, for it to have a say."""
FEWEST_CELLS = 5
SMALLEST_M = 1.0
"""Shadows and leaning walls move edges this much, so a smaller shift is no evidence."""


def edge_peaks(labels: gpd.GeoDataFrame, image: RasterStore, block: Block) -> np.ndarray:
    """For each built-up cell, the move on the grid that best lays its walls on image edges."""
    grid, cell = image.grid.coarse, min(CELL, WINDOW // image.grid.thinning)
    box = grid.box(block)
    buildings = burn(shapes(labels[labels.visible & (labels.kind == "building")]), grid, box.pad(4))
    if not buildings.any():
        return np.empty((0, 2))
    photo = image.read_coarse(box.pad(grid.pixels(REACH_M)))[:3]
    inner = ndimage.minimum_filter(photo[0] > 0, 7)
    edges = _directions(photo.mean(0, dtype=np.float32), 0.7, 10) * inner
    walls = _directions(buildings.astype(np.float32), 0.8, 0.3)[:, 4:-4, 4:-4]
    cells = grid.block_size // cell
    built = (buildings[4:-4, 4:-4] & (image.read_coarse(box)[0] > 0)).reshape(
        cells, cell, cells, cell
    )
    enough = built.sum((1, 3)) * grid.resolution**2 >= FEWEST_M2
    moves = peaks(correlate(walls, edges, cell)[enough])
    return grid.from_pixels(moves[np.isfinite(moves).all(1)]).round(2)


def common_shift(moves: Sequence[Sequence[float]]) -> np.ndarray:
    """The median of the cells' moves, if it is both large enough and sure enough."""
    if len(moves) < FEWEST_CELLS:
        return np.zeros(2)
    shift = np.median(moves, axis=0)
    error = 2 * np.median(np.hypot(*(moves - shift).T)) / np.sqrt(len(moves))
    return shift.round(2) if np.hypot(*shift) > max(SMALLEST_M, 2 * error) else np.zeros(2)


def _directions(values: np.ndarray, blur: float, strong: float) -> np.ndarray:
    """Edges as vectors at twice their angle: parallel ones agree, whichever side is brighter."""
    x, y = (ndimage.gaussian_filter(values, blur, order) for order in ((0, 1), (1, 0)))
    return np.stack([x * x - y * y, 2 * x * y]) / (x * x + y * y + strong**2)
