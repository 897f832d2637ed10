"""A block's labels moved onto the imagery, judged, and completed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.status import Obstacle, Proposal, Status
from ...models.classifier import expit
from ...tiling.grid import Block
from ...tiling.schema import FeatureFrame, LabelFrame
from ...tiling.stores import join, meets, shapes
from ..changes.calibration import Calibration
from ..changes.inputs import Evidence
from ..changes.unmapped import describe_lines, roofs_against, unmapped_lines, unmapped_parts
from ..evidence import is_in_view, widths
from ..topology import covers
from ..untaught import with_street_widths
from ..vectorise.detections import new_features
from .joining import ISOLATED_M, extended, joined_lines, traced_ids
from .moving import into_map_frame, move, moved_by
from .polygons import judge_polygons
from .rules import ADD_ABOVE, UNSEEN_BELOW, beyond_the_map, chance_by_rule, chance_of_being_gone

HALO_M = ISOLATED_M + 50
"""How far around a block `mend` needs labels and detections."""
CANDIDATE_ABOVE = 0.1
"""A detection with a lower chance is not even a candidate."""


class Policy(NamedTuple):
    """What the user decides about the map. The rounds train on the default.

    Attributes:
        moves: If false, labels are judged where they belong but stay where they are.
        trusts_map: Labels stay where they are, and what is new is carried into their frame.
        add_above: The chance that an addition needs.
    """

    moves: bool = True
    trusts_map: bool = False
    add_above: float = ADD_ABOVE


class Mended(NamedTuple):
    """A block's map, and the changes to it that are only proposed."""

    features: FeatureFrame
    proposals: FeatureFrame


def mend(
    labels: LabelFrame,
    block: Block,
    evidence: Evidence,
    calibrations: Mapping[str, Calibration],
    policy: Policy,
) -> Mended:
    """Return the features that cross a block or that it owns: labels, then each class's additions.

    Every round decides afresh from the user's labels. No status is `moved` yet: see `mark_moved`.

    Args:
        labels: The user's, unshifted, as far as `HALO_M` around the block.
        block: The block to mend.
        evidence: The round's, as far around it.
        calibrations: By class name. Fixed rules decide for a class that has none.
        policy: The user's choices.
    """
    grid = evidence.image.grid
    square, given = grid.polygon(grid.box(block)), labels.geometry
    labels = unjudged(move(with_street_widths(labels), evidence.offsets))
    stays = policy.trusts_map or not policy.moves
    additions, proposals = [], []
    for feature_class in evidence.bundle.trained_classes:
        members = labels[labels.kind == feature_class.name]
        placed = (given[members.index] if stays else members.geometry).to_numpy()
        calibration = calibrations.get(feature_class.name, Calibration())
        if feature_class.is_polygon:
            members, reshapes, unmapped = judge_polygons(
                feature_class, members, square, evidence, calibration
            )
            labels.loc[members.index] = members
            unmapped = _measured(unmapped, evidence)
            reshapes = _measured(reshapes[reshapes.is_owner], evidence)
            if stays:
                reshapes = _unmoved(reshapes)
            if policy.trusts_map:
                unmapped = _fitted_in(unmapped, placed, evidence, feature_class.scale)
            is_sure = unmapped.chance >= policy.add_above
            added, candidates = unmapped[is_sure], unmapped[~is_sure]
            proposals.append(reshapes)
        else:
            roofs = roofs_against(feature_class, labels)
            lines = unmapped_lines(evidence.detected(feature_class), members, roofs)
            added, candidates = _new_lines(
                feature_class, lines, members, placed, square, evidence, calibration, policy
            )
        additions.append(added)
        candidates = candidates[candidates.chance >= CANDIDATE_ABOVE]
        proposals.append(candidates.assign(proposal=Proposal.CANDIDATE.value))

    placed = (given if stays else labels.geometry).to_numpy()
    in_block = labels.is_owner.to_numpy() | meets(placed, square)
    kept = _without_imagery(_measured(labels[in_block], evidence), evidence)
    kept = _with_unseen_lines(kept, evidence).set_geometry(placed[in_block])
    return Mended(join([kept, *additions]), join(proposals))


def unjudged(labels: LabelFrame) -> FeatureFrame:
    """Return moved labels with the columns of a verdict, as if nothing were wrong with any."""
    return labels.assign(status=Status.KEPT.value, chance=np.nan, is_misplaced=False, reason="")


def _measured(features: FeatureFrame, evidence: Evidence) -> FeatureFrame:
    """Return features that lie on the imagery with their mean probability and predicted width."""
    bundle, probabilities = evidence.bundle, evidence.probabilities
    is_judged = features.visible & features.kind.isin(bundle.classes)
    means = evidence.mean_probability(features)
    return features.assign(
        confidence=np.where(is_judged, means, np.nan),
        predicted_width_m=np.where(is_judged, widths(features, probabilities, bundle), np.nan),
    )


def _without_imagery(labels: FeatureFrame, evidence: Evidence) -> FeatureFrame:
    """Return measured labels with the `reason` `no_data` on those that could not be checked.

    They lie mostly off the imagery, or at its edge where the model sees nothing of them.
    """
    labels, faint = labels.copy(), labels[labels.confidence < UNSEEN_BELOW]
    labels.loc[faint.index[~is_in_view(shapes(faint), evidence.image)], "confidence"] = np.nan
    is_judged = labels.visible & labels.kind.isin(evidence.bundle.classes)
    is_unchecked = is_judged & labels.confidence.isna()
    return labels.assign(reason=labels.reason.mask(is_unchecked, Obstacle.NO_DATA.value))


def _with_unseen_lines(labels: FeatureFrame, evidence: Evidence) -> FeatureFrame:
    """Return measured labels with the lines `unseen` that the model sees nothing of.

    A faint line that is newer than the photo is kept instead, with that `reason`.
    """
    is_line = shapely.get_dimensions(shapes(labels)) == 1
    labels, lines = labels.copy(), labels[is_line & labels.confidence.notna()]
    newer = lines[evidence.is_newer(lines)]
    labels.loc[newer.index[evidence.is_faint(newer)], "reason"] = Obstacle.NEWER.value
    chances = chance_of_being_gone(labels.confidence.to_numpy())
    is_gone = is_line & (chances > 0) & (labels.reason == "")
    return labels.assign(
        status=labels.status.mask(is_gone, Status.UNSEEN.value),
        chance=labels.chance.mask(is_gone, chances),
    )


def _unmoved(reshapes: FeatureFrame) -> FeatureFrame:
    """Return new outlines moved back by their labels' offsets, so that the kept walls coincide."""
    steps = reshapes[["dx", "dy"]].to_numpy(float)
    return reshapes.set_geometry(moved_by(shapes(reshapes), -steps))


def _fitted_in(
    polygons: FeatureFrame, labels: np.ndarray, evidence: Evidence, scale: float
) -> FeatureFrame:
    """Return unmapped polygons in the labels' frame, less any sliver that then lies on a label."""
    moved = into_map_frame(shapes(polygons), evidence.offsets)
    rest, covered = unmapped_parts(moved, covers(moved, shapely.STRtree(labels), "overlaps"), scale)
    return polygons.set_geometry(np.where((covered < 0.5) & (shapely.area(rest) > 0), rest, moved))


def _new_lines(
    feature_class: FeatureClass,
    lines: np.ndarray,
    labels: LabelFrame,
    placed: np.ndarray,
    square: shapely.Polygon,
    evidence: Evidence,
    calibration: Calibration,
    policy: Policy,
) -> tuple[FeatureFrame, FeatureFrame]:
    """Return the `unmapped_lines` that a block adds, joined to the `placed` labels, and others."""
    stretches = _measured(new_features(feature_class, lines), evidence)
    if calibration.additions:
        descriptors = describe_lines(feature_class, lines, labels, evidence)
        chances = expit(calibration.additions.log_odds(descriptors))
    else:
        chances = chance_by_rule(feature_class, stretches, evidence)
    chances = beyond_the_map(feature_class, stretches, chances, evidence)
    stretches, is_sure = stretches.assign(chance=chances), chances >= policy.add_above
    if policy.trusts_map:
        lines, labels = into_map_frame(lines, evidence.offsets), labels.set_geometry(placed)

    def features(pieces: np.ndarray, among: np.ndarray) -> FeatureFrame:
        """Each piece takes the figures of the stretch that it was made from, and its id."""
        middles = shapely.line_interpolate_point(pieces, 0.5, normalized=True)
        nearest = shapely.STRtree(lines[among]).nearest(middles) if len(pieces) else []
        figures = stretches[among].iloc[nearest][["confidence", "predicted_width_m", "chance"]]
        new = new_features(feature_class, pieces).assign(id=traced_ids(pieces, lines))
        return new.assign(**figures.reset_index(drop=True))

    added = joined_lines(feature_class, lines[is_sure], labels, placed, square)
    is_candidate = ~is_sure & (shapely.length(lines) >= feature_class.smallest_addition)
    others, _ = extended(lines[is_candidate], labels, placed)
    others = shapely.get_parts(shapely.clip_by_rect(others, *square.bounds))
    return features(added, is_sure), features(others, is_candidate)
