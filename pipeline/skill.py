"""Whether a model can tell the labelled features from the ground around them."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from .align.offsets import REACH_M

SQUARE_M = 256
"""The labels in a square of this side are fitted to the detections as one."""
FEWEST_M2 = 2000
"""A class with less labelled ground is not measured."""
LEAST_SKILL = 0.35
"""Below this, a class is not learned. Useless models reach 0.3, and fair ones start near 0.55."""


def pixel_counts(
    detected: np.ndarray, labelled: np.ndarray, known: np.ndarray, resolution: float
) -> np.ndarray:
    """Return the known pixels that are labelled and detected, labelled, detected, and all of them.

    Labels that lie metres off are no fault of the model's, so each square's are taken where they
    fit best.

    Args:
        detected: Boolean (rows, columns): where the model sees the class.
        labelled: Likewise, where the labels have it.
        known: Likewise, the pixels that count.
        resolution: Metres a pixel.
    """
    detected, labelled = detected & known, labelled & known
    reach, side = round(REACH_M / resolution), round(SQUARE_M / resolution)
    wide, hits = np.pad(detected, reach).astype(np.float32), 0
    for top, left in _corners(labelled.shape, side):
        labels = labelled[top : top + side, left : left + side].astype(np.float32)
        if labels.any():
            around = wide[top : top + side + 2 * reach, left : left + side + 2 * reach]
            hits += round(float(cv2.matchTemplate(around, labels, cv2.TM_CCORR).max()))
    return np.array([hits, labelled.sum(), detected.sum(), known.sum()])


def skill(counts: np.ndarray, resolution: float) -> float | None:
    """Return Youden's J from summed `pixel_counts`, or None if too little is labelled.

    It is the share of labelled pixels that are detected, less that share of the other pixels: 0 for
    a model that detects nothing, everything or at random, and 1 for a perfect one. Unlike an IoU,
    it falls little where many labels are missing.
    """
    hits, labelled, detected, known = counts.tolist()
    if min(labelled, known - labelled) * resolution**2 < FEWEST_M2:
        return None
    return round(hits / labelled - (detected - hits) / (known - labelled), 3)


def _corners(shape: tuple[int, ...], side: int) -> Iterator[tuple[int, ...]]:
    return product(*(range(0, size, side) for size in shape))
