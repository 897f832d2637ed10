"""Counts of what a round of mending did, and whether another round is needed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import shapely

from ...core.classes import BASE_CLASSES, FeatureClass
from ...core.status import Status
from ...tiling.schema import FeatureFrame
from ...tiling.stores import shapes
from ..doubts import is_absent
from ..metrics import Recall, SelfTest, Tally
from .moving import mark_moved

SETTLED_SHARE = 0.03
"""A round that changes no more than this share of the features is the last."""
IMPROVED_SHARE = 0.05
"""A round that finds this share of the planted faults more than the one before is not the last."""
NOTICEABLE_M = 1.0
"""A longer offset counts as a move, and so as a change in the first round."""
JUMP_M = 2.0
"""A larger difference between two rounds' offsets is a change. Smaller ones are their noise."""
SAME_ADDITION_M = 3
"""An addition whose middle is this near one of the other round is the same one."""


def tally(
    features: FeatureFrame, before: FeatureFrame | None, classes: Sequence[FeatureClass]
) -> Tally:
    """Return a block's counts by layer and status, and how many features changed.

    Args:
        features: The mended features that the block owns.
        before: Those in and around it after the round before. None compares with the labels.
        classes: Each gets a count, even if it has no feature.
    """
    status = mark_moved(features, NOTICEABLE_M).status
    layers = {
        feature_class.layer: Counter(status[features.kind == feature_class.name])
        for feature_class in classes
    }
    added, labels = _split(features)
    tolerance_m = NOTICEABLE_M if before is None else JUMP_M
    if before is None:
        before = labels.assign(dx=0.0, dy=0.0, max_offset_m=0.0, status=Status.KEPT.value)
        before["reason"] = ""
    added_before, labels_before = _split(before)
    changed = _changed_labels(labels, labels_before, tolerance_m)
    groups = [BASE_CLASSES, *([other] for other in classes if not other.is_base)]
    for group in groups:
        names = [feature_class.name for feature_class in group]
        new, old = added[added.kind.isin(names)], added_before[added_before.kind.isin(names)]
        changed += _unmatched(new, old) + _unmatched(old[old.is_owner], new)
    return Tally.model_validate({**layers, "features": len(features), "changed": changed})


def total(tallies: Iterable[Tally]) -> Tally:
    """Return the sum of blocks' tallies, with `seconds` left unset."""
    layers: defaultdict[str, Counter[Status]] = defaultdict(Counter)
    features = changed = 0
    for part in tallies:
        features += part.features
        changed += part.changed
        for layer, counts in part.layers.items():
            layers[layer].update(counts)
    return Tally.model_validate({**layers, "features": features, "changed": changed})


def is_settled(tally: Tally) -> bool:
    """Return whether a round changed so little that no further one is needed."""
    return tally.changed <= SETTLED_SHARE * tally.features


def has_improved(now: Mapping[str, SelfTest], before: Mapping[str, SelfTest]) -> bool:
    """Return whether a round found clearly more planted faults than the round before it."""

    def recalls(tests: Mapping[str, SelfTest]) -> list[Recall]:
        return [one for test in tests.values() for sizes in test.values() for one in sizes.values()]

    gain = sum(one.found for one in recalls(now)) - sum(one.found for one in recalls(before))
    return gain > IMPROVED_SHARE * sum(one.planted for one in recalls(now))


def _split(features: FeatureFrame) -> tuple[FeatureFrame, FeatureFrame]:
    """Return the additions, and the labels."""
    added = features.status == Status.ADDED
    return features[added], features[~added]


def _changed_labels(labels: FeatureFrame, before: FeatureFrame, tolerance_m: float) -> int:
    """Count the labels whose offset has changed, or which the photo shows in one round alone."""
    labels, before = (one.assign(is_absent=is_absent(one)) for one in (labels, before))
    both = labels.merge(before, on=["kind", "id"], suffixes=("", "_before"))
    distance = np.hypot(both.dx - both.dx_before, both.dy - both.dy_before)
    distance = np.fmax(distance, abs(both.max_offset_m - both.max_offset_m_before))
    return int(((both.is_absent != both.is_absent_before) | (distance > tolerance_m)).sum())


def _unmatched(additions: FeatureFrame, others: FeatureFrame) -> int:
    """Count the additions that have none of `others` near their middle."""
    middles = shapely.point_on_surface(shapes(additions))
    pairs = shapely.STRtree(shapes(others)).query(middles, "dwithin", distance=SAME_ADDITION_M)
    return len(additions) - len(set(pairs[0]))
