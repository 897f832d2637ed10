"""What a map's own labels tell of how likely its changes are."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from ...core.records import JsonModel
from ...models.classifier import Classifier, fit_classifier
from .examples import Example, Survey
from .suspicions import Fault, prior

FEWEST_HIDDEN, FEWEST_UNMAPPED = 60, 20
"""With fewer examples there is no classifier, and fixed rules decide what is added."""
NEGLECTED, RAISED = 0.12, 0.62
"""A map that lacks the first share of its polygons lacks typical ones. One that lacks fewer lacks
the harder ones, of which few are clear cases. Its odds are raised by the ratio to this power."""


class Calibration(JsonModel, frozen=True):
    """How changes of one class are told from the model's errors.

    Attributes:
        additions: From an unmapped detection's descriptors to the log odds that it is real.
        priors: By fault of a footprint, what this map adds to its log odds.
    """

    additions: Classifier | None = None
    priors: dict[Fault, float] = Field({})


def calibrate_class(examples: Sequence[Example], surveys: Sequence[Survey]) -> Calibration:
    """Return a class's calibration from what some blocks gave. The order does not matter."""
    footprints = sum(survey.footprints for survey in surveys)
    clear = sum((Counter(survey.clear) for survey in surveys), Counter[Fault]())
    priors = {fault: prior(clear[fault], footprints) for fault in Fault} if footprints else {}
    examples = sorted(examples)
    is_hidden = np.array([example.is_hidden for example in examples], bool)
    if is_hidden.sum() < FEWEST_HIDDEN or (~is_hidden).sum() < FEWEST_UNMAPPED:
        return Calibration(priors=priors)
    additions, missing = fit_classifier(np.array([one.descriptors for one in examples]), is_hidden)
    raised = RAISED * np.log(max(NEGLECTED * footprints / missing, 1))
    return Calibration(additions=additions.shifted(raised), priors=priors)
