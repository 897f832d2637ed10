"""The classifiers that a map's own examples give for each class."""

from collections.abc import Sequence

import numpy as np

from ...core.records import JsonModel
from ...models.classifier import Classifier, fit_classifier
from .damage import Fate
from .examples import Example
from .footprints import presence

FEWEST_REAL_FOOTPRINTS = 80
FEWEST_HIDDEN, FEWEST_UNMAPPED = 60, 20
"""With fewer examples there is no classifier, and fixed rules decide."""


class Calibration(JsonModel, frozen=True):
    """How changes of one class are told from the model's errors.

    Attributes:
        gone: From a label's `presence` to the chance that no building stands there.
        footprints: From a label's descriptors to the chance of each `Fate`.
        additions: From an unmapped detection's descriptors to the chance that it is real.
        hidden: The chance that each hidden label on held-out ground got; 0 if it was not detected.
    """

    gone: Classifier | None = None
    footprints: Classifier | None = None
    additions: Classifier | None = None
    hidden: tuple[float, ...] = ()


def calibrate_class(examples: Sequence[Example]) -> Calibration:
    """Return the classifiers for which there are enough examples. Their order does not matter."""
    examples = sorted(examples)
    footprints = [example for example in examples if not example.is_addition]
    additions = [example for example in examples if example.is_addition and example.descriptors]
    real_footprints = sum(not example.simulated for example in footprints)
    found = sum(example.simulated for example in additions)
    for_gone = for_footprints = for_additions = None
    hidden = []
    if real_footprints >= FEWEST_REAL_FOOTPRINTS:
        for_footprints = _fit(footprints, len(Fate))
        some = [example for example in footprints if example.simulated <= Fate.GONE]
        descriptors = presence(np.array([example.descriptors for example in some]))
        for_gone = fit_classifier(descriptors, np.array([one.simulated for one in some]), 2)
    if found >= FEWEST_HIDDEN and len(additions) - found >= FEWEST_UNMAPPED:
        for_additions = _fit(additions, 2)
        for example in examples:
            if example.is_addition and example.is_held_out:
                row = np.array([example.descriptors])
                hidden.append(round(for_additions.chances(row)[0, 1], 3) if row.size else 0.0)
    return Calibration(
        gone=for_gone,
        footprints=for_footprints,
        additions=for_additions,
        hidden=tuple(sorted(hidden)),
    )


def _fit(examples: Sequence[Example], classes: int) -> Classifier:
    descriptors = np.array([example.descriptors for example in examples])
    return fit_classifier(descriptors, np.array([one.simulated for one in examples]), classes)
