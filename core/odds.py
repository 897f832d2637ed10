"""Probabilities and log odds. SciPy has both functions, but takes long to import."""

import numpy as np
from numpy.typing import ArrayLike


def expit(log_odds: ArrayLike) -> np.ndarray:
    """Return the probabilities that have some log odds."""
    return np.exp(-np.logaddexp(0, np.negative(log_odds)))


def logit(probabilities: ArrayLike) -> np.ndarray:
    """Return the log odds of probabilities between 0 and 1."""
    return np.log(probabilities) - np.log1p(np.negative(probabilities))
