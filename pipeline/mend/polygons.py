"""Deciding about one class of polygons in a block: which are gone, misplaced, reshaped or new."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from ...core.classes import FeatureClass
from ...core.status import Obstacle, Proposal, Status
from ...tiling.schema import FeatureFrame
from ...tiling.stores import meets, shapes
from ..changes.calibration import Calibration
from ..changes.damage import Fate
from ..changes.footprints import Neighbourhood, can_describe, likeness, presence
from ..changes.inputs import Evidence
from ..changes.reshape import reshaped
from ..changes.unmapped import SLIVER, unmapped_polygons
from ..changes.visibility import obstacles
from ..evidence import is_in_view, share_near
from ..parts import hosts
from ..untaught import footprints
from ..vectorise.detections import new_features
from .groups import is_attached
from .moving import moved_by
from .rules import beyond_the_map, chance_by_rule, chance_of_being_gone

GONE_ABOVE, MISPLACED_ABOVE = 0.25, 0.4
"""From these chances on, a footprint is unseen, or is put back."""
LIKELY_WING, LIKELY_CUT = 0.6, 0.8
"""From these chances on, a larger or a smaller outline is proposed. Trees hide parts of roofs."""
SUSPECT = 0.2
"""From this chance on, a new outline is drawn, so that the next round does not learn the old."""
NEAR_M = 40
"""A label this near a block is judged too, as it may claim one of the block's detections."""
VERDICT = "status", "chance", "reason", "is_misplaced", "dx", "dy", "max_offset_m"
"""The columns that judging a label sets."""
RESHAPES = {
    Fate.EXTENDED: Proposal.EXTENDED,
    Fate.REDUCED: Proposal.REDUCED,
    Fate.SPLIT: Proposal.SPLIT,
}


class Verdicts(NamedTuple):
    """A class's labels as judged, new outlines for some, and its unmapped detections."""

    labels: FeatureFrame
    reshapes: FeatureFrame
    unmapped: FeatureFrame


def judge_polygons(
    feature_class: FeatureClass,
    labels: FeatureFrame,
    square: shapely.Polygon,
    evidence: Evidence,
    calibration: Calibration,
) -> Verdicts:
    """Judge the labels in and near a block, and give each of its unmapped detections a `chance`.

    Args:
        feature_class: A trained class of polygons.
        labels: Its labels in and around the block, moved onto the imagery, all `kept`.
        square: The block's outline.
        evidence: The round's.
        calibration: The class's.
    """
    owned = evidence.detected(feature_class, owned=True)
    host = hosts(labels)
    is_part = host != np.arange(len(labels))
    visible, untaught = labels[labels.visible & ~is_part], labels[~labels.visible]
    ground = shapely.box(*shapely.total_bounds([square.buffer(NEAR_M), *owned]))
    polygons = shapes(visible)
    near = np.flatnonzero(meets(polygons, ground) | visible.is_owner)
    chances, moves = np.zeros((len(polygons), len(Fate))), np.zeros((len(polygons), 2))
    means = np.full(len(polygons), np.nan)
    means[near] = evidence.mean_probability(visible.iloc[near])
    chances[:, Fate.GONE] = chance_of_being_gone(means)
    judged = np.flatnonzero(np.isfinite(means) & can_describe(polygons))
    around = Neighbourhood(np.r_[polygons[judged], ground], polygons, evidence, feature_class)
    if calibration.footprints and calibration.gone and len(judged):
        descriptions = [around.describe(polygons[index], [index]) for index in judged.tolist()]
        moves[judged] = [description.move for description in descriptions]
        descriptors = np.array([description.descriptors for description in descriptions])
        chances[judged] = calibration.footprints.chances(descriptors)
        chances[judged, Fate.GONE] = calibration.gone.chances(presence(descriptors))[:, 1]
    visible = _with_verdicts(feature_class, visible, chances, moves, evidence)
    reshapes = _reshapes(feature_class, visible, chances, evidence)
    claims = visible.geometry.copy()
    claims.update(reshapes.geometry[is_likely(reshapes)])
    for index in np.flatnonzero(~shapely.equals_exact(claims.to_numpy(), polygons)).tolist():
        around.redraw(index, claims.array[index])
    # A wing that a label has lost is no detection of anything else.
    cover = np.r_[around.labels, shapes(visible.loc[reshapes.index]), footprints(untaught)]
    newer = _newer(visible.iloc[near], reshapes, evidence)
    visible.loc[newer] = labels.loc[newer].assign(reason=Obstacle.NEWER.value)
    reshapes = reshapes[~reshapes.index.isin(newer)]
    # What the photo shows in a newer label's place has since made way for it.
    owned = owned[share_near(owned, shapes(visible.loc[newer]), 0) <= SLIVER]
    parts, covered = unmapped_polygons(feature_class, owned, cover)
    unmapped = new_features(feature_class, parts)
    chance = chance_by_rule(feature_class, unmapped, evidence) * (covered <= SLIVER)
    described = np.flatnonzero(can_describe(parts) & evidence.is_mapped(feature_class, parts))
    if calibration.additions and described.size:
        rows = [likeness(around.describe(parts[i]).descriptors, covered[i]) for i in described]
        chance[described] = calibration.additions.chances(np.array(rows))[:, 1]
    chance = beyond_the_map(feature_class, unmapped, chance, evidence)
    followers = _following(labels[is_part], visible.loc[labels.index[host[is_part]]])
    labels = labels.copy()
    labels.loc[visible.index], labels.loc[followers.index] = visible, followers
    return Verdicts(labels, reshapes, unmapped.assign(chance=chance))


def is_likely(reshapes: FeatureFrame) -> np.ndarray:
    """Return which new outlines are sure enough to be proposed."""
    is_wing = reshapes.proposal == Proposal.EXTENDED
    return (reshapes.chance >= np.where(is_wing, LIKELY_WING, LIKELY_CUT)).to_numpy()


def _newer(labels: FeatureFrame, reshapes: FeatureFrame, evidence: Evidence) -> pd.Index:
    """Return the index of the judged labels that are newer than the photo, and differ from it."""
    labels = labels[evidence.is_newer(labels) & (labels.reason != Obstacle.NO_DATA)]
    differs = (labels.status == Status.UNSEEN) | (labels.reason != "") | labels.is_misplaced
    differs |= labels.index.isin(reshapes.index[is_likely(reshapes)]) | evidence.is_faint(labels)
    return labels.index[differs]


def _following(parts: FeatureFrame, judged: FeatureFrame) -> FeatureFrame:
    """Return copies and parts with the verdict and the move of each one's host, row by row."""
    steps = judged[["dx", "dy"]].to_numpy(float) - parts[["dx", "dy"]].to_numpy(float)
    verdicts = {name: judged[name].to_numpy() for name in VERDICT}
    return parts.set_geometry(moved_by(shapes(parts), steps)).assign(**verdicts)


def _with_verdicts(
    feature_class: FeatureClass,
    labels: FeatureFrame,
    chances: np.ndarray,
    moves: np.ndarray,
    evidence: Evidence,
) -> FeatureFrame:
    """Return the labels with the gone ones `unseen`, if in sight, and the misplaced put back.

    One that shares a wall is not moved on its own, nor is one at the imagery's edge.
    """
    polygons, is_faint = shapes(labels), chances[:, Fate.GONE] >= GONE_ABOVE
    reasons = np.full(len(labels), "", object)
    photo = evidence.image, evidence.bundle.false_colour
    reasons[is_faint] = obstacles(polygons[is_faint], *photo, feature_class.scale)
    is_gone = is_faint & (reasons == "")
    is_misplaced = ~is_faint & (chances[:, Fate.MISPLACED] >= MISPLACED_ABOVE)
    astray = np.flatnonzero(is_misplaced)
    is_free = ~is_attached(polygons, astray, feature_class.scale)
    is_misplaced[astray] = is_free & is_in_view(polygons[astray], evidence.image)
    moves = moves * is_misplaced[:, None]
    dx, dy = labels.dx + moves[:, 0], labels.dy + moves[:, 1]
    return labels.set_geometry(moved_by(polygons, moves)).assign(
        status=np.where(is_gone, Status.UNSEEN.value, Status.KEPT.value),
        chance=np.select([is_gone, is_misplaced], chances.T[[Fate.GONE, Fate.MISPLACED]], np.nan),
        reason=reasons,
        is_misplaced=is_misplaced,
        dx=dx,
        dy=dy,
        max_offset_m=np.where(is_misplaced, np.hypot(dx, dy), labels.max_offset_m),
    )


def _reshapes(
    feature_class: FeatureClass, labels: FeatureFrame, chances: np.ndarray, evidence: Evidence
) -> FeatureFrame:
    """Return the labels that are `SUSPECT` of another shape, with their new outlines.

    Where two could grow onto one roof, the surer takes it.
    """
    fates = [*RESHAPES]
    total, polygons = chances[:, fates].sum(1), shapes(labels)
    is_open = (labels.status == Status.KEPT) & (labels.reason == "") & ~labels.is_misplaced
    tree, detections = shapely.STRtree(polygons), shapely.STRtree(evidence.detected(feature_class))
    suspects = np.flatnonzero(is_open & (total >= SUSPECT))
    suspects = suspects[is_in_view(polygons[suspects], evidence.image)]
    claims, rows, outlines, kinds = polygons.copy(), [], [], []
    for index in suspects[np.argsort(-total[suspects], kind="stable")]:
        fate, polygon = fates[chances[index, fates].argmax()], polygons[index]
        met = detections.geometries[np.sort(detections.query(polygon, "intersects"))]
        others = np.setdiff1d(tree.query(met, "dwithin", distance=3)[1], index)
        if outline := reshaped(fate, polygon, met, claims[others], feature_class.scale):
            claims[index] = outline if fate is Fate.EXTENDED else polygon
            rows.append(index)
            outlines.append(outline)
            kinds.append(RESHAPES[fate].value)
    reshapes = labels.iloc[rows].set_geometry(np.array(outlines, object))
    return reshapes.assign(chance=total[rows], proposal=np.array(kinds, str), heights="")
