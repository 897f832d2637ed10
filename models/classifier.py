"""A small classifier that learns from positive and unlabelled examples (Elkan and Noto, 2008).

Simulated examples have a known class above 0. The others are real, and a mixture: of class 0, and
of an unknown share of each other class. Taking them all for class 0 would make every chance too
low, so their class is a latent variable, and those shares are estimated.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from ..core.records import JsonModel

HIDDEN_UNITS = 24
WEIGHT_DECAY = 25
"""The precision of the weights' Gaussian prior."""
ITERATIONS = 120
SHARPEST = 2.5
"""The most by which the logits are multiplied after the fit."""
ROUGH_DECAY = 60
"""The same for the fit that estimates the shares. It must not learn single examples by heart."""
CLEAR_SHARE = 0.75
"""The simulated examples of a class that score highest, among which few others are taken to lie."""
Matrix = list[list[float]]


class Classifier(JsonModel, frozen=True):
    """A perceptron with one hidden layer. Each matrix's last row is its bias.

    Attributes:
        mean: Of each descriptor, which is centred on it.
        deviation: Of each descriptor, which is divided by it.
        hidden: (descriptors + 1, units).
        output: (units + 1, classes), for real examples.
        shares: Of each class above 0 among the real examples that it was fitted to.
    """

    mean: list[float]
    deviation: list[float]
    hidden: Matrix
    output: Matrix
    shares: list[float]

    def chances(self, descriptors: np.ndarray) -> np.ndarray:
        """Return (examples, classes) for real (examples, descriptors): each class's chance."""
        inputs = _with_bias((descriptors - self.mean) / self.deviation)
        return _forward(inputs, np.array(self.hidden), np.array(self.output))


def fit_classifier(descriptors: np.ndarray, simulated: np.ndarray, classes: int) -> Classifier:
    """Return a classifier for real examples like these.

    Args:
        descriptors: (examples, descriptors).
        simulated: Each example's class, or 0 if it is a real one.
        classes: How many there are. One without examples gets no chance.
    """
    mean, deviation = descriptors.mean(0), descriptors.std(0) + 1e-3
    inputs = _with_bias((descriptors - mean) / deviation)
    counts = np.bincount(simulated, minlength=classes)
    rough = _fit(inputs, _possible(simulated, np.zeros(classes - 1)), ROUGH_DECAY)
    scores = _forward(inputs, *rough)
    real = np.array([_real_cases(scores[:, k], simulated, k) for k in range(1, classes)])
    real_shares = real / (real + counts[1:])
    possible = _possible(simulated, real_shares * (counts[1:] > 0))
    hidden, output = _fit(inputs, possible, WEIGHT_DECAY)
    output = _tempered(inputs, possible, hidden, output)
    output[-1, 1:] += np.where(counts[1:] > 0, np.log(real_shares), -30)
    return Classifier(
        mean=mean.round(5).tolist(),
        deviation=deviation.round(5).tolist(),
        hidden=hidden.round(5).tolist(),
        output=output.round(5).tolist(),
        shares=(real / counts[0]).round(4).tolist(),
    )


def _real_cases(scores: np.ndarray, simulated: np.ndarray, number: int) -> float:
    """Estimate how many real examples are of a class, from those that score as the simulated do."""
    if number not in simulated:
        return 0.5
    clear = scores[simulated == 0] > np.quantile(scores[simulated == number], 1 - CLEAR_SHARE)
    return min(clear.sum() / CLEAR_SHARE + 0.5, len(clear))


def _possible(simulated: np.ndarray, real_shares: np.ndarray) -> np.ndarray:
    """Return (examples, classes): how likely each is to be known as it is, if it is of a class.

    `real_shares` is, for each class above 0, the share of its examples that are real.
    """
    by_label = np.eye(len(real_shares) + 1)
    by_label[0, 1:] = real_shares
    return by_label[simulated]


def _fit(inputs: np.ndarray, possible: np.ndarray, decay: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the most probable `hidden` and `output`, for real and simulated examples together."""
    classes, split = possible.shape[1], inputs.shape[1] * HIDDEN_UNITS

    def matrices(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return weights[:split].reshape(-1, HIDDEN_UNITS), weights[split:].reshape(-1, classes)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        hidden, output = matrices(weights)
        units = _with_bias(np.tanh(inputs @ hidden))
        chances = softmax(units @ output, axis=1)
        likelihood = (chances * possible).sum(1, keepdims=True) + 1e-300
        by_logit = chances - chances * possible / likelihood
        by_unit = by_logit @ output[:-1].T * (1 - units[:, :-1] ** 2)
        gradient = np.r_[(inputs.T @ by_unit).ravel(), (units.T @ by_logit).ravel()]
        penalised = np.r_[weights[:-classes], np.zeros(classes)]  # all but the last biases
        penalty = decay * penalised @ penalised / 2
        return penalty - np.log(likelihood).sum(), gradient + decay * penalised

    start = np.random.default_rng(0).normal(0, 0.1, split + (HIDDEN_UNITS + 1) * classes)
    return matrices(minimize(loss, start, (), "L-BFGS-B", True, options={"maxiter": ITERATIONS}).x)


def _tempered(
    inputs: np.ndarray, possible: np.ndarray, hidden: np.ndarray, output: np.ndarray
) -> np.ndarray:
    """Return `output` scaled by the most likely temperature, as the decay makes chances timid."""
    logits = np.tanh(inputs @ hidden) @ output[:-1]

    def loss(values: np.ndarray) -> float:
        chances = softmax(values[0] * logits + values[1:], axis=1)
        return -np.log((chances * possible).sum(1) + 1e-300).mean()

    bounds = [(1, SHARPEST), *[(None, None)] * len(output[-1])]
    scale, *biases = minimize(loss, np.r_[1, output[-1]], method="L-BFGS-B", bounds=bounds).x
    return np.r_[scale * output[:-1], [biases]]


def _forward(inputs: np.ndarray, hidden: np.ndarray, output: np.ndarray) -> np.ndarray:
    return softmax(_with_bias(np.tanh(inputs @ hidden)) @ output, axis=1)


def _with_bias(rows: np.ndarray) -> np.ndarray:
    return np.c_[rows, np.ones(len(rows))]
