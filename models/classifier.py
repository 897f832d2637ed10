"""A logistic regression that learns from positive and unlabelled examples (Elkan and Noto, 2008).

The unlabelled examples hold an unknown share of positives. Taking them all for negatives would make
every probability too low, so their class is a latent variable, and that share is estimated.
"""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..core.records import JsonModel

DECAY_BY_EXAMPLE, MOST_DECAY = 0.02, 40
"""The penalty on the squared weights of the standardised descriptors: for each example, and in all.
Known positives are clearer than unlabelled ones, so a sharper fit ranks those worse."""
CLEAR_SHARE = 0.75
"""The known positives that score highest, among which few negatives are taken to lie."""


@np.errstate(invalid="ignore")
def expit(log_odds: ArrayLike) -> np.ndarray:
    """Return the probabilities that have some log odds. SciPy's is slow to import."""
    return np.exp(-np.logaddexp(0, np.negative(log_odds)))


@np.errstate(divide="ignore")
def logit(probabilities: ArrayLike) -> np.ndarray:
    """Return the log odds of probabilities between 0 and 1."""
    return np.log(probabilities) - np.log1p(np.negative(probabilities))


class Classifier(JsonModel, frozen=True):
    """A linear function from an example's descriptors to the log odds that it is a positive."""

    weights: tuple[float, ...]
    bias: float

    def log_odds(self, descriptors: np.ndarray) -> np.ndarray:
        """Return those of each row of (examples, descriptors)."""
        return descriptors @ self.weights + self.bias

    def shifted(self, log_odds: float) -> "Classifier":
        """Return the classifier for examples whose prior log odds are so much higher."""
        return Classifier(weights=self.weights, bias=round(self.bias + log_odds, 5))


def fit_classifier(descriptors: np.ndarray, is_known: np.ndarray) -> tuple[Classifier, float]:
    """Return a classifier for the unlabelled examples, and about how many of them are positives.

    Args:
        descriptors: (examples, descriptors).
        is_known: Whether each example is a known positive. If not, it is unlabelled.
    """
    mean, deviation = descriptors.mean(0), descriptors.std(0) + 1e-3
    inputs = np.c_[(descriptors - mean) / deviation, np.ones(len(descriptors))]
    scores = inputs @ _fit(inputs, is_known, 0)
    is_clear = scores[~is_known] > np.quantile(scores[is_known], 1 - CLEAR_SHARE)
    positives = min(is_clear.sum() / CLEAR_SHARE + 0.5, len(is_clear))
    unlabelled_share = positives / (positives + is_known.sum())
    *weights, bias = _fit(inputs, is_known, unlabelled_share)
    scaled = (weights / deviation).round(5)
    classifier = Classifier(weights=scaled.tolist(), bias=bias - scaled @ mean)
    return classifier.shifted(np.log(unlabelled_share)), float(positives)


def _fit(inputs: np.ndarray, is_known: np.ndarray, unlabelled_share: float) -> np.ndarray:
    """Return the most probable weights for all examples, if so many positives are unlabelled."""
    decay = min(DECAY_BY_EXAMPLE * len(inputs), MOST_DECAY)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        positive = expit(inputs @ weights)
        likelihood = np.where(is_known, positive, 1 - (1 - unlabelled_share) * positive) + 1e-300
        slope = np.where(is_known, 1, unlabelled_share - 1) * positive * (1 - positive)
        penalised = np.r_[weights[:-1], 0]
        value = decay * penalised @ penalised / 2 - np.log(likelihood).sum()
        return value, decay * penalised - inputs.T @ (slope / likelihood)

    return scipy.optimize.minimize(loss, np.zeros(inputs.shape[1]), jac=True).x
