"""Probabilities for an image, window by window."""

from collections import defaultdict
from itertools import product

import numpy as np

from .engines import Engine

MARGIN = 32
"""Pixels of context around a window."""
STRIDE = 32
"""The deepest network's stride in pixels. A window's sides are multiples of it."""
Pair = tuple[int, int]


def predict(
    engine: Engine, image: np.ndarray, window: int, where: np.ndarray | bool = True
) -> np.ndarray:
    """Return the probabilities for an image less its `MARGIN`.

    Args:
        engine: Runs the network.
        image: uint8 (bands, rows + 2 * MARGIN, columns + 2 * MARGIN), with 0 for no data.
        window: The pixels on a side of the squares that are predicted one by one.
        where: Boolean (rows, columns), the pixels to predict.

    Returns:
        uint8 (outputs, rows, columns), from 0 to 255, and 0 at other pixels and at no data.
    """
    valid = (image[0, MARGIN:-MARGIN, MARGIN:-MARGIN] > 0) & where
    probabilities = np.zeros((engine.outputs, *valid.shape), np.uint8)
    rim, inner = 2 * MARGIN, np.s_[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    for (height, width), corners in _windows(valid, window).items():
        for first in range(0, len(corners), engine.batch_size):
            batch = corners[first : first + engine.batch_size]
            pixels = [image[:, y : y + height + rim, x : x + width + rim] for y, x in batch]
            for (y, x), predicted in zip(batch, engine.predict(np.stack(pixels))):
                probabilities[:, y : y + height, x : x + width] = predicted[inner]
    return probabilities * valid


def trimmed(image: np.ndarray) -> np.ndarray:
    """Return a window (bands, rows, columns) that has data, without the empty rim around that."""
    (top, height), (left, width) = _span(image[0].any(1)), _span(image[0].any(0))
    return image[:, top : top + height, left : left + width]


def _windows(valid: np.ndarray, window: int) -> dict[Pair, list[Pair]]:
    """Return the (top, left) of the windows with data, each trimmed to it, by (height, width)."""
    corners = defaultdict(list)
    rows, columns = valid.shape
    for top, left in product(range(0, rows, window), range(0, columns, window)):
        filled = valid[top : top + window, left : left + window]
        if filled.any():
            down, height = _span(filled.max(1))
            right, width = _span(filled.max(0))
            corners[height, width].append((top + down, left + right))
    return corners


def _span(filled: np.ndarray) -> Pair:
    """Return the start and length of what is filled, widened to the network's stride."""
    first, last = np.flatnonzero(filled)[[0, -1]] // STRIDE
    return first * STRIDE, (last + 1 - first) * STRIDE
