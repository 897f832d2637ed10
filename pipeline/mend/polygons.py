"""Deciding about one class of polygons in a block: which are gone, misplaced, reshaped or new."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from ...core.classes import FeatureClass
from ...core.status import Obstacle, Proposal, Status
from ...models.classifier import expit
from ...tiling.schema import FeatureFrame
from ...tiling.stores import meets, shapes
from ..changes.calibration import Calibration
from ..changes.inputs import Evidence
from ..changes.reshape import reshaped
from ..changes.suspicions import Fault, Suspicions, suspect
from ..changes.unmapped import SLIVER, describe_polygons, unmapped_polygons
from ..changes.visibility import obstacles
from ..evidence import share_near
from ..parts import hosts
from ..untaught import footprints
from ..vectorise.detections import new_features
from .groups import is_attached
from .moving import moved_by
from .rules import beyond_the_map, chance_by_rule

NEEDED = {Fault.GONE: 0.3, Fault.MISPLACED: 0.2, Fault.WING: 0.5, Fault.CUT: 0.5}
"""The confidence from which a footprint's fault is listed."""
NEAR_M = 40
"""A label this near a block is judged too, as it may claim one of the block's detections."""
VERDICT = "status", "chance", "reason", "is_misplaced", "dx", "dy", "max_offset_m"
"""The columns that judging a label sets."""
Chances = dict[Fault, np.ndarray]
"""By fault, each label's confidence if that is as high as `NEEDED`, and else 0."""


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
    is_imaged = np.isfinite(evidence.mean_probability(visible.iloc[near]))
    judged = near[is_imaged & ~evidence.is_planted(feature_class, polygons[near])]
    suspicions = suspect(polygons, judged, feature_class, evidence, calibration.priors)
    chances = {fault: expit(odds) for fault, odds in suspicions.log_odds.items()}
    chances = {fault: chances[fault] * (chances[fault] >= NEEDED[fault]) for fault in Fault}
    visible = _with_verdicts(feature_class, visible, chances, suspicions.moves, evidence)
    reshapes = _reshapes(feature_class, visible, chances, suspicions)
    cover = np.r_[shapes(visible), shapes(reshapes), footprints(untaught)]
    newer = _newer(visible.iloc[near], reshapes, evidence)
    if len(newer):
        visible.loc[newer] = labels.loc[newer].assign(reason=Obstacle.NEWER.value)
        reshapes = reshapes[~reshapes.index.isin(newer)]
        # What the photo shows in a newer label's place has since made way for it.
        owned = owned[share_near(owned, shapes(visible.loc[newer]), 0) <= SLIVER]
    unmapped = _unmapped(feature_class, owned, cover, evidence, calibration)
    followers = _following(labels[is_part], visible.loc[labels.index[host[is_part]]])
    labels = labels.copy()
    labels.loc[visible.index], labels.loc[followers.index] = visible, followers
    return Verdicts(labels, reshapes, unmapped)


def _unmapped(
    feature_class: FeatureClass,
    detections: np.ndarray,
    cover: np.ndarray,
    evidence: Evidence,
    calibration: Calibration,
) -> FeatureFrame:
    """Return the parts of some detections outside the polygons `cover`, each with its `chance`."""
    parts, covered = unmapped_polygons(feature_class, detections, cover)
    unmapped = new_features(feature_class, parts)
    if calibration.additions:
        descriptors = describe_polygons(feature_class, parts, covered, evidence)
        chance = expit(calibration.additions.log_odds(descriptors))
    else:
        chance = chance_by_rule(feature_class, unmapped, evidence) * (covered <= SLIVER)
    chance = beyond_the_map(feature_class, unmapped, chance, evidence)
    return unmapped.assign(chance=chance * ~evidence.is_planted(feature_class, parts))


def _newer(labels: FeatureFrame, reshapes: FeatureFrame, evidence: Evidence) -> pd.Index:
    """Return the index of the judged labels that are newer than the photo, and differ from it."""
    labels = labels[evidence.is_newer(labels) & (labels.reason != Obstacle.NO_DATA)]
    differs = (labels.status == Status.UNSEEN) | (labels.reason != "") | labels.is_misplaced
    differs |= labels.index.isin(reshapes.index) | evidence.is_faint(labels)
    return labels.index[differs]


def _following(parts: FeatureFrame, judged: FeatureFrame) -> FeatureFrame:
    """Return copies and parts with the verdict and the move of each one's host, row by row."""
    steps = judged[["dx", "dy"]].to_numpy(float) - parts[["dx", "dy"]].to_numpy(float)
    verdicts = {name: judged[name].to_numpy() for name in VERDICT}
    return parts.set_geometry(moved_by(shapes(parts), steps)).assign(**verdicts)


def _with_verdicts(
    feature_class: FeatureClass,
    labels: FeatureFrame,
    chances: Chances,
    moves: np.ndarray,
    evidence: Evidence,
) -> FeatureFrame:
    """Return the labels with the gone ones `unseen`, if in sight, and the misplaced put back.

    One that shares a wall is not moved on its own. Nor is one that is likelier to be gone, or far
    likelier to have only a wing or only a cut: a misplaced one has both. Where two would move
    onto one roof, the surer does.
    """
    polygons, gone, misplaced = shapes(labels), chances[Fault.GONE], chances[Fault.MISPLACED]
    wing, cut = chances[Fault.WING], chances[Fault.CUT]
    is_misplaced = misplaced > np.maximum(gone, abs(wing - cut) / 2)
    astray = np.flatnonzero(is_misplaced)
    is_misplaced[astray] = ~is_attached(polygons, astray, feature_class.scale)
    astray = np.flatnonzero(is_misplaced)
    is_misplaced[astray] = ~_is_outbid(moved_by(polygons[astray], moves[astray]), misplaced[astray])
    is_faint, reasons = (gone > 0) & ~is_misplaced, np.full(len(labels), "", object)
    photo = evidence.image, evidence.bundle.false_colour
    reasons[is_faint] = obstacles(polygons[is_faint], *photo, feature_class.scale)
    is_gone = is_faint & (reasons == "")
    moves = moves * is_misplaced[:, None]
    dx, dy = labels.dx + moves[:, 0], labels.dy + moves[:, 1]
    return labels.set_geometry(moved_by(polygons, moves)).assign(
        status=np.where(is_gone, Status.UNSEEN.value, Status.KEPT.value),
        chance=np.select([is_gone, is_misplaced], [gone, misplaced], np.nan),
        reason=reasons,
        is_misplaced=is_misplaced,
        dx=dx,
        dy=dy,
        max_offset_m=np.where(is_misplaced, np.hypot(dx, dy), labels.max_offset_m),
    )


def _is_outbid(places: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Return which of some moved footprints overlap a surer one by more than a sliver."""
    one, other = shapely.STRtree(places).query(places, "intersects")
    shared = shapely.area(shapely.intersection(places[one], places[other]))
    loses = (shared > SLIVER * shapely.area(places[one])) & (chances[other] > chances[one])
    return np.isin(np.arange(len(places)), one[loses])


def _reshapes(
    feature_class: FeatureClass, labels: FeatureFrame, chances: Chances, suspicions: Suspicions
) -> FeatureFrame:
    """Return the labels that have a wing or a cut, with their new outlines.

    Where two could grow onto one roof, the surer takes it.
    """
    chance, polygons = np.maximum(chances[Fault.WING], chances[Fault.CUT]), shapes(labels)
    is_open = (labels.status == Status.KEPT) & (labels.reason == "") & ~labels.is_misplaced
    suspects, outlines = np.flatnonzero(is_open & (chance > 0)), dict[int, shapely.Geometry]()
    claims, tree = polygons.copy(), shapely.STRtree(polygons)
    for index in suspects[np.argsort(-chance[suspects], kind="stable")].tolist():
        wing, cut = (
            suspicions.parts[fault][index] if chances[fault][index] else shapely.Polygon()
            for fault in (Fault.WING, Fault.CUT)
        )
        beside = np.setdiff1d(tree.query(wing | polygons[index], "dwithin", distance=3), index)
        others = shapely.union_all(claims[beside])
        if outline := reshaped(polygons[index], wing, cut, others, feature_class.scale):
            outlines[index], claims[index] = outline, outline | polygons[index]
    old, new = polygons[[*outlines]], np.array([*outlines.values()], object)
    is_split = shapely.get_num_geometries(new) > shapely.get_num_geometries(old)
    is_larger = shapely.area(new) > shapely.area(old)
    kinds = np.select(
        [is_split, is_larger],
        [Proposal.SPLIT.value, Proposal.EXTENDED.value],
        Proposal.REDUCED.value,
    )
    reshapes = labels.iloc[[*outlines]].set_geometry(new)
    return reshapes.assign(chance=chance[[*outlines]], proposal=kinds, heights="")
