"""Detecting mode collapse: a generator that draws the same map whatever the photo."""

import numpy as np

from ...predictions import Prediction

LEAST_VARIANCE = 0.02
"""Of the detections from crop to crop, as a share of that of the labels."""


def has_collapsed(prediction: Prediction) -> bool:
    """Return whether a class's map is alike in all crops: blank, full or one pattern."""

    def variance(masks: np.ndarray) -> float:
        return np.ma.array(masks, mask=~prediction.known).var(0).mean()

    return bool(variance(prediction.detected()) < LEAST_VARIANCE * variance(prediction.labelled))
