"""Probabilities for an image, window by window."""

from collections import defaultdict
from itertools import product

import numpy as np

from ..bundle import OUTPUTS
from .engines import Engine

MARGIN = 32
"""Pixels of context around a window."""
STRIDE = 32


def predict(engine: Engine, image: np.ndarray, window: int) -> np.ndarray:
    """Probabilities from 0 to 255 for an image less its `MARGIN`; 0 where it has no data."""
    valid = image[0, MARGIN:-MARGIN, MARGIN:-MARGIN] > 0
    out, corners = np.zeros((len(OUTPUTS), *valid.shape), np.uint8), defaultdict(list)
    for top, left in product(*(range(0, side, window) for side in valid.shape)):
        if (filled := valid[top : top + window, left : left + window]).any():
            (down, height), (right, width) = _span(filled.max(1)), _span(filled.max(0))
            corners[height, width].append((top + down, left + right))
    for (height, width), alike in corners.items():
        for first in range(0, len(alike), engine.batch):
            batch, rim = alike[first : first + engine.batch], 2 * MARGIN
            windows = [image[:, y : y + height + rim, x : x + width + rim] for y, x in batch]
            for (y, x), seen in zip(batch, engine.see(np.stack(windows))):
                out[:, y : y + height, x : x + width] = seen[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    return out * valid


def _span(filled: np.ndarray) -> tuple[int, int]:
    """The start and length of what is filled, widened to the network's stride."""
    first, last = np.flatnonzero(filled)[[0, -1]] // STRIDE
    return first * STRIDE, (last + 1 - first) * STRIDE
