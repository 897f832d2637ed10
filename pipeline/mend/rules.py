"""Fixed rules for unseen lines, and for additions where there is too little to calibrate on."""

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...models.classifier import expit, logit
from ...tiling.schema import FeatureFrame
from ...tiling.stores import shapes
from ..changes.inputs import Evidence

UNSEEN_BELOW = 0.015
"""A line with a lower mean probability is unseen."""
UNSEEN_CHANCES = 0.6, 0.4
"""The chance that such a line is gone, at a mean probability of 0 and at `UNSEEN_BELOW`. A model
also misses roads that are there."""
UNTEMPERED, SUREST = 0.9, 0.95
"""Chances above the first are squeezed under the second, as no fixed rule is ever certain."""
MUCH_MISSING = 0.2
"""From this missing share on, an addition needs only the lower of its class's two confidences."""
SOFTNESS = 0.06
"""A mean probability this much higher, as a share of a clear example's, has e times the odds."""
ADD_ABOVE = 0.4
"""The chance that an addition needs by default."""


def tempered(chances: np.ndarray) -> np.ndarray:
    """Return uncalibrated chances in the same order, but with none over `SUREST`."""
    return np.interp(chances, [0, UNTEMPERED, 1], [0, UNTEMPERED, SUREST])


def chance_of_being_gone(means: np.ndarray) -> np.ndarray:
    """Return that of lines with some mean probabilities: 0 unless it is under `UNSEEN_BELOW`."""
    return np.where(means < UNSEEN_BELOW, np.interp(means, [0, UNSEEN_BELOW], UNSEEN_CHANCES), 0)


def beyond_the_map(
    feature_class: FeatureClass, detections: FeatureFrame, chances: np.ndarray, evidence: Evidence
) -> np.ndarray:
    """Return detections' chances, with the mean probability for those where nobody has mapped.

    That the map lacks one says nothing against it there.
    """
    is_mapped = evidence.is_mapped(feature_class, shapes(detections))
    chances = chances.copy()
    chances[~is_mapped] = tempered(np.nan_to_num(evidence.mean_probability(detections[~is_mapped])))
    return chances


def chance_by_rule(
    feature_class: FeatureClass, detections: FeatureFrame, evidence: Evidence
) -> np.ndarray:
    """Return a chance for each unmapped detection, which is `ADD_ABOVE` at the class's need.

    The more complete the map is around it, the higher its mean probability must be.
    """
    centres = shapely.get_coordinates(shapely.centroid(shapes(detections)))
    missing = evidence.offsets.missing_at(feature_class, centres)
    needed = np.interp(missing, [0, MUCH_MISSING], feature_class.confidence_needed)
    means = evidence.mean_probability(detections)
    shares = np.nan_to_num(means) / evidence.bundle.clear_probability(feature_class)
    return tempered(expit((shares - needed) / SOFTNESS + logit(ADD_ABOVE)))
