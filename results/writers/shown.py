"""Stored features as users are shown them, in the files and in the preview alike."""

import numpy as np

from ...core.status import Proposal, Status
from ...models.bundle import Odds
from ...pipeline.mend.moving import mark_moved
from ...pipeline.mend.polygons import is_likely
from ...pipeline.mend.reliability import calibrated
from ...tiling.schema import FeatureFrame, LabelFrame
from ..review import RESHAPED


def shown_features(features: FeatureFrame, moved_over_m: float, odds: Odds) -> FeatureFrame:
    """Return stored features with their final status and confidence, and the column `routine`.

    Args:
        features: Mended ones, or detections.
        moved_over_m: The offset above which a label is `moved`.
        odds: Calibrate the confidence of an addition that no `chance` decided.
    """
    features = calibrated(mark_moved(features, moved_over_m), odds)
    return features.assign(
        confidence=features.chance.fillna(features.confidence),
        routine=(features.status == Status.MOVED) & ~features.is_misplaced,
    )


def without_own_moves(features: FeatureFrame, moved: LabelFrame, applies: bool) -> FeatureFrame:
    """Return the misplaced ones of stored features, moved only with their neighbourhood.

    Args:
        features: Mended ones.
        moved: Their labels and more, as `move` returns them.
        applies: Whether the map takes the moves. If not, only the offsets change.
    """
    misplaced = features[features.is_misplaced & features.is_owner].set_index(["kind", "id"])
    routine = moved.set_index(["kind", "id"]).loc[misplaced.index]
    if applies:
        misplaced = misplaced.set_geometry(routine.geometry)
    offsets = routine[["dx", "dy", "max_offset_m"]]
    return misplaced.assign(**offsets, is_misplaced=False).reset_index()


def shown_proposals(proposals: FeatureFrame) -> FeatureFrame:
    """Return the candidates and the likely outlines, with a `status` that tells the two apart."""
    is_candidate = proposals.proposal == Proposal.CANDIDATE
    status = np.where(is_candidate, Proposal.CANDIDATE.value, RESHAPED)
    proposals = proposals.assign(status=status, confidence=proposals.chance, routine=False)
    return proposals[is_candidate | is_likely(proposals)]
