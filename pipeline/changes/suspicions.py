"""The log odds that a footprint is gone, is misplaced, lacks a wing or has a part too many.

Each is a fixed linear rule on a few descriptors. `docs/benchmarks.md` says how they were fitted.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...models.classifier import Classifier
from ..evidence import is_in_view
from .descriptors import inside, log_odds, log_size
from .inputs import Evidence
from .misplaced import slides
from .reshape import Difference, describe_cuts, describe_wings, differences


class Fault(StrEnum):
    """What may be wrong with a footprint."""

    GONE = "gone"
    MISPLACED = "misplaced"
    WING = "wing"
    CUT = "cut"


RULES = {
    Fault.GONE: Classifier(weights=(-1, 2), bias=-3.4),
    Fault.MISPLACED: Classifier(weights=(6.5, -4.6, 1.2), bias=-5),
    Fault.WING: Classifier(weights=(0.8, 2.7, 5.8, -4.3, -3.5), bias=-3.75),
    Fault.CUT: Classifier(weights=(2.8, -0.65, 7.5), bias=-3.4),
}
"""For a map on which `USUAL_SHARE` of the footprints, or more, clearly have the fault."""
CLEAR, USUAL_SHARE = 1, 0.01
"""A footprint clearly has a fault from these log odds on."""
LOWEST_PRIOR = -1.5
"""The most by which a map with few clear faults lowers their log odds."""
BLANK = 0.001
"""A footprint with a lower mean probability than this is no likelier to be gone."""


class Suspicions(NamedTuple):
    """What the rules say of some footprints. Each field has an entry for every footprint.

    Attributes:
        log_odds: By fault. They are minus infinity where nothing suggests it.
        moves: (footprints, 2), in metres, to where else each fits best.
        parts: By `WING` and `CUT`, and by the footprint's index, the ground in question.
    """

    log_odds: dict[Fault, np.ndarray]
    moves: np.ndarray
    parts: dict[Fault, dict[int, shapely.Geometry]]


def suspect(
    labels: np.ndarray,
    chosen: np.ndarray,
    feature_class: FeatureClass,
    evidence: Evidence,
    priors: Mapping[Fault, float],
) -> Suspicions:
    """Apply the rules to some footprints. One at the imagery's edge can only be gone.

    Args:
        labels: A class's polygons, moved onto the imagery.
        chosen: The indexes of those to judge. They lie on the imagery.
        feature_class: The class.
        evidence: The round's.
        priors: By fault, what this map adds to the log odds. See `prior`.
    """
    where, polygons = (feature_class, evidence), labels[chosen]
    in_view = chosen[is_in_view(polygons, evidence.image)]
    presence = log_odds(inside(polygons, *where), BLANK)
    slid, steps, fits = slides(labels, in_view, *where)
    wings, cuts = differences(
        labels, in_view, evidence.detected(feature_class), feature_class.scale
    )
    described = {
        Fault.GONE: (chosen, np.c_[presence, log_size(polygons, feature_class)]),
        Fault.MISPLACED: (slid, fits),
        Fault.WING: (_indexes(wings), describe_wings(wings, *where)),
        Fault.CUT: (_indexes(cuts), describe_cuts(cuts, *where)),
    }
    odds, moves = (
        {fault: np.full(len(labels), -np.inf) for fault in Fault},
        np.zeros((len(labels), 2)),
    )
    for fault, (indexes, descriptors) in described.items():
        odds[fault][indexes] = RULES[fault].log_odds(descriptors) + priors.get(fault, 0)
    moves[slid] = steps
    found = {Fault.WING: wings, Fault.CUT: cuts}
    parts = {fault: {one.label: one.ground for one in some} for fault, some in found.items()}
    return Suspicions(odds, moves, parts)


def prior(clear: int, footprints: int) -> float:
    """Return what a map adds to a fault's log odds, if so many of its footprints clearly have it.

    A doubtful case is less likely to be real on a map with few clear ones. Some of those are the
    network's errors, so their share counts only by its square root.
    """
    ratio = (clear + 1) / (footprints * USUAL_SHARE + 1)
    return round(float(np.clip(np.log(ratio) / 2, LOWEST_PRIOR, 0)), 3)


def _indexes(found: list[Difference]) -> np.ndarray:
    return np.array([one.label for one in found], int)
