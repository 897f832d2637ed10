"""The chance that a feature is in one photo alone.

Three things bear on it, and their log odds are added: what the model sees in each photo, how alike
the photos are there, and how much has changed around it.
"""

from typing import NamedTuple

import numpy as np
import shapely

from ...models.classifier import expit, logit
from ...tiling.schema import FeatureFrame
from ...tiling.stores import RasterStore, shapes
from ..changes.inputs import Evidence
from .similarity import ALIKE, mean_similarity

SEEN, SEEN_SOFTNESS, CLEAREST = 0.4, 0.07, 3.5
"""From this `presence` on, a photo speaks for a feature: by a factor of e for each step of the
softness, by at most these log odds."""
MISSED, MISSED_IF_FAINT = 0.002, 0.7
"""The chance that the model misses an unchanged feature that it sees clearly in the other photo,
and one that it does not see there either."""
ALIKE_SOFTNESS, LEAST_ALIKE = 0.05, 2.0
"""A similarity so much higher divides the odds by e. A low one adds at most these log odds."""
RARE, FORESEEN, UNMAPPED = 0.01, 0.0002, 0.1
"""The chance, before the photos are looked at, that a label is gone, that a label is new, and that
what the map lacks is either."""
NEAR_M, QUIET_NEIGHBOURS = 40, 1.0
"""The sigma within which changed neighbours raise that chance, and how many unchanged ones are
assumed beside them."""


class Dates(NamedTuple):
    """All that a round knows of the two photos in and around a block."""

    earlier: Evidence
    later: Evidence
    similarity: RasterStore

    def reversed(self) -> "Dates":
        """Return the dates swapped. What is lost between those is new."""
        return Dates(self.later, self.earlier, self.similarity)


def presence(features: FeatureFrame, evidence: Evidence) -> np.ndarray:
    """Return each feature's mean probability as a share of a clear example's, from 0 to 1."""
    return np.nan_to_num(evidence.presence(features)).clip(0, 1)


def chance_of_loss(features: FeatureFrame, dates: Dates, prior: np.ndarray) -> np.ndarray:
    """Return the chance that each feature is in the earlier photo and not in the later.

    Args:
        features: On the imagery.
        dates: The evidence.
        prior: Each one's chance where nothing around it has changed.
    """
    around = _lost_around(features, dates) ** 2  # a small share may be the model's errors
    return expit(logit(np.maximum(prior, around)) + _log_odds(features, dates))


def _log_odds(features: FeatureFrame, dates: Dates) -> np.ndarray:
    """Return how much likelier the two photos are if a feature is lost than if it is not."""
    before, after = presence(features, dates.earlier), presence(features, dates.later)
    still_there = np.exp(((after - SEEN) / SEEN_SOFTNESS).clip(max=CLEAREST))
    missed = MISSED + (MISSED_IF_FAINT - MISSED) * (1 - before) ** 3
    unlike = (ALIKE - mean_similarity(shapes(features), dates.similarity)) / ALIKE_SOFTNESS
    return np.minimum(unlike, LEAST_ALIKE) - np.log(missed + (1 - missed) * still_there)


def _lost_around(features: FeatureFrame, dates: Dates) -> np.ndarray:
    """Return the share that is lost of the earlier photo's polygons around each of its class.

    Storms and builders change whole streets. Lines get 0.
    """
    shares, polygons = np.zeros(len(features)), shapes(features)
    for feature_class in dates.earlier.bundle.trained_classes:
        members = np.flatnonzero(features.kind == feature_class.name)
        if not (feature_class.is_polygon and len(members)):
            continue
        detections = dates.earlier.detections
        others = detections[detections.kind == feature_class.name]
        others = others[np.isfinite(dates.later.mean_probability(others))]
        lost = expit(logit(UNMAPPED) + _log_odds(others, dates))
        ours, theirs = shapely.centroid(polygons[members]), shapely.centroid(shapes(others))
        one, other = shapely.STRtree(theirs).query(ours, "dwithin", distance=2 * NEAR_M)
        weights = np.exp(-0.5 * (shapely.distance(ours[one], theirs[other]) / NEAR_M) ** 2)
        weights *= ~shapely.intersects(shapes(others)[other], polygons[members][one])
        total, count = (np.bincount(one, w, len(members)) for w in (weights * lost[other], weights))
        shares[members] = total / (count + QUIET_NEIGHBOURS)
    return shares
