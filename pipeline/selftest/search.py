"""Looking for the planted faults, by the rules that find a map's real changes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.status import Change, Status
from ...tiling.schema import LabelFrame
from ...tiling.stores import shapes
from ..changes.calibration import Calibration
from ..changes.inputs import Evidence
from ..doubts import FAINT, POSSIBLE_ROOF
from ..evidence import is_in_view
from ..mend.block import unjudged
from ..mend.moving import move
from ..mend.polygons import judge_polygons
from ..mend.rules import ADD_ABOVE
from ..metrics import Recall, Size
from .faults import with_faults

NEIGHBOURS_M = 20
"""The labels this near a fault are judged with it, as they may claim its roof."""
COVERED = 1 / 3
"""A hidden label is found by an addition if they share this much of the smaller of the two."""


class Finding(NamedTuple):
    """What one round made of one fault.

    Attributes:
        kind: The name of its class.
        id: Its own, among the faults of its class.
        change: `new` for a hidden label, and `gone` for an invented one.
        size: Its size group.
        is_doubted: Whether the probabilities contradict the faulty map there.
        is_found: Whether it would be in the list of changes, as its `change`.
    """

    kind: str
    id: str
    change: Change
    size: Size
    is_doubted: bool
    is_found: bool


def search_faults(
    feature_class: FeatureClass,
    labels: LabelFrame,
    faults: LabelFrame,
    evidence: Evidence,
    calibration: Calibration,
) -> list[Finding]:
    """Judge the faulty map around a block's faults of one class. Those out of view are left out.

    Args:
        feature_class: A trained class of polygons.
        labels: Its labels in and around the block, as given.
        faults: Its faults there. Those that the block owns are looked for.
        evidence: The round's.
        calibration: The class's.
    """
    placed = move(faults[faults.is_owner], evidence.offsets)
    placed = placed[is_in_view(shapes(placed), evidence.image)]
    if placed.empty:
        return []
    faulty = move(with_faults(labels, faults), evidence.offsets)
    is_hidden, polygons = (placed.change == Change.NEW).to_numpy(), shapes(placed)
    detections = evidence.detections.assign(
        is_owner=_near(evidence.detections, polygons[is_hidden])
    )
    subjects = np.r_[polygons, shapes(detections[detections.is_owner])]
    faulty = unjudged(faulty[_near(faulty, subjects, NEIGHBOURS_M)])
    ground = shapely.box(*shapely.total_bounds(polygons))
    evidence = replace(evidence, detections=detections)
    judged, _, unmapped = judge_polygons(feature_class, faulty, ground, evidence, calibration)
    is_added = _is_covered(polygons, shapes(unmapped[unmapped.chance >= ADD_ABOVE]))
    is_found = np.where(
        is_hidden, is_added, placed.id.isin(judged.id[judged.status == Status.UNSEEN])
    )
    presence = evidence.presence(placed)
    is_doubted = is_found | np.where(is_hidden, presence > POSSIBLE_ROOF, presence < FAINT)
    names = placed[["kind", "id", "change", "size_group"]].itertuples(index=False)
    return [
        Finding(*name, *flags)
        for name, *flags in zip(names, is_doubted.tolist(), is_found.tolist())
    ]


def recalls(findings: Iterable[Finding]) -> dict[Change, dict[Size, Recall]]:
    """Return by change and size how many faults there were, and how many were found."""
    counts = Counter((one.change, one.size, one.is_found) for one in findings)
    result: dict[Change, dict[Size, Recall]] = {}
    for change, size, _ in sorted(counts, reverse=True):
        missed, found = counts[change, size, False], counts[change, size, True]
        result.setdefault(change, {})[size] = Recall(planted=missed + found, found=found)
    return result


def _near(features: LabelFrame, polygons: np.ndarray, reach_m: float = 0) -> np.ndarray:
    """Return whether each feature lies within some metres of one of the polygons."""
    pairs = shapely.STRtree(shapes(features)).query(polygons, "dwithin", distance=reach_m)
    return np.isin(np.arange(len(features)), pairs[1])


def _is_covered(polygons: np.ndarray, additions: np.ndarray) -> np.ndarray:
    """Return whether each polygon shares `COVERED` of the smaller of the two with an addition."""
    ours, theirs = shapely.STRtree(additions).query(polygons, "intersects")
    shared = shapely.area(shapely.intersection(polygons[ours], additions[theirs]))
    smaller = np.minimum(shapely.area(polygons[ours]), shapely.area(additions[theirs]))
    return np.isin(np.arange(len(polygons)), ours[shared > COVERED * smaller])
