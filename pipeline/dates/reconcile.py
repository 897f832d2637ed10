"""Making one map of what mending says of each photo, and giving every feature its `change`."""

import numpy as np
import pandas as pd
import shapely

from ...core.status import Change, Obstacle, Proposal, Status
from ...tiling.schema import FeatureFrame
from ...tiling.stores import join, shapes
from ..align.offsets import OffsetField
from ..doubts import is_absent
from ..mend.block import Mended, Policy
from ..mend.rules import tempered
from .hidden import hidden
from .verdicts import FORESEEN, RARE, SEEN, UNMAPPED, Dates, chance_of_loss, presence

CHANGED, DOUBTFUL = 0.5, 0.25
"""From the first chance on, a feature has changed. From the second, it is unsure."""
NAME = ["kind", "id"]


def reconcile(before: Mended, after: Mended, dates: Dates, policy: Policy) -> Mended:
    """Return the map of the later date, with all that either photo adds to it.

    A label that is gone is `unseen`. An unmapped polygon that is gone or hidden is still `added`.

    Args:
        before: A block as `mend` has it from the earlier photo, which places the labels.
        after: The same from the later photo.
        dates: The evidence for both.
        policy: The one that they were mended with.
    """

    def judged(features: FeatureFrame) -> FeatureFrame:
        placed = _on_imagery(features, dates.earlier.offsets, policy)
        return features.assign(**_verdicts(placed, dates))

    (labels, old), (later_labels, additions) = _split(before.features), _split(after.features)
    labels = _with_statuses(judged(labels), is_absent(labels), later_labels)
    is_candidate = after.proposals.proposal == Proposal.CANDIDATE
    labels, reshapes = _with_reshapes(labels, after.proposals[~is_candidate], dates, policy)
    vanished = judged(old[_is_undetected(_on_imagery(old, dates.earlier.offsets, policy), dates)])
    is_listed = (vanished.change == Change.GONE) | (vanished.reason != "")
    unmapped = judged(additions), vanished[is_listed]
    proposals = [reshapes, _as_unmapped(judged(after.proposals[is_candidate]))]
    return Mended(join([labels, *map(_as_unmapped, unmapped)]), join(proposals))


def _split(features: FeatureFrame) -> tuple[FeatureFrame, FeatureFrame]:
    """Return the labels, and the additions."""
    is_added = features.status == Status.ADDED
    return features[~is_added], features[is_added]


def _on_imagery(features: FeatureFrame, offsets: OffsetField, policy: Policy) -> FeatureFrame:
    """Return features where the photos show them, which the user's choices may have undone."""
    if policy.moves and not policy.trusts_map:
        return features
    geometries = shapes(features)
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    own, field = features[["dx", "dy"]].to_numpy(float)[owner], offsets.at(xy)
    is_added, is_line = np.isnan(own), (shapely.get_dimensions(geometries) == 1)[owner, None]
    steps = np.select([is_added, is_line], [field * policy.trusts_map, field], own)
    return features.set_geometry(shapely.set_coordinates(geometries, xy + steps))


def _verdicts(features: FeatureFrame, dates: Dates) -> dict[str, np.ndarray]:
    """Return the columns `change`, `change_chance` and `reason` for features on the imagery."""
    is_added = (features.status == Status.ADDED).to_numpy()
    gone = chance_of_loss(features, dates, np.where(is_added, UNMAPPED, RARE))
    # The map vouches for the earlier date, so only the model can say that a label came later.
    is_there = is_added | (presence(features, dates.later) >= SEEN)
    new = chance_of_loss(features, dates.reversed(), np.where(is_added, UNMAPPED, FORESEEN))
    new *= is_there
    is_judged = (features.visible & features.kind.isin(dates.earlier.bundle.classes)).to_numpy()
    changed, reasons = np.maximum(gone, new), np.where(is_judged, hidden(features, dates), "")
    # The model misses a shed in any photo, but its ground and its neighbours can still tell.
    reasons[(reasons == Obstacle.TOO_SMALL) & (changed >= CHANGED)] = ""
    is_newer = is_judged & dates.later.is_newer(features) & (reasons != Obstacle.NO_DATA)
    reasons[is_newer & (~is_there | (gone >= DOUBTFUL))] = Obstacle.NEWER.value
    is_open = is_judged & (reasons == "")
    verdicts = {
        Change.UNSURE: ~is_open | ((changed >= DOUBTFUL) & (changed < CHANGED)),
        Change.SAME: changed < DOUBTFUL,
        Change.GONE: gone >= new,
    }
    change = np.select([*verdicts.values()], [one.value for one in verdicts], Change.NEW.value)
    chance = tempered(np.where(change == Change.SAME, 1 - changed, changed))
    return {"change": change, "change_chance": np.where(is_open, chance, np.nan), "reason": reasons}


def _with_statuses(
    labels: FeatureFrame, was_absent: np.ndarray, later: FeatureFrame
) -> FeatureFrame:
    """Return judged labels that are `unseen` if they are gone, or if neither photo shows them.

    Args:
        labels: As the earlier photo has them, with their `change`.
        was_absent: Which of them the earlier photo does not show.
        later: The same labels as the later photo has them.
    """
    later = later.set_index(NAME).reindex(pd.MultiIndex.from_frame(labels[NAME]))
    is_gone, is_same = labels.change == Change.GONE, labels.change == Change.SAME
    is_neither = is_same & was_absent & (later.status.to_numpy() == Status.UNSEEN)
    chance = labels.chance.where(labels.status == Status.UNSEEN, later.chance.to_numpy())
    return labels.assign(
        status=np.where(is_gone | is_neither, Status.UNSEEN.value, Status.KEPT.value),
        chance=labels.change_chance.where(
            is_gone, chance.where(is_neither, labels.chance.where(labels.is_misplaced))
        ),
        confidence=later.confidence.to_numpy(),
        is_misplaced=labels.is_misplaced & ~is_gone,
    )


def _with_reshapes(
    labels: FeatureFrame, reshapes: FeatureFrame, dates: Dates, policy: Policy
) -> tuple[FeatureFrame, FeatureFrame]:
    """Return the labels, and the later photo's outlines for those that are still there.

    Both are `reshaped` if the part that an outline adds or cuts off is in one photo alone.
    Otherwise the map was wrong at both dates.
    """
    standing = labels[(labels.change == Change.SAME) & (labels.status == Status.KEPT)]
    names = pd.MultiIndex.from_frame(standing[NAME][~standing.is_misplaced])
    rows = names.get_indexer(pd.MultiIndex.from_frame(reshapes[NAME]))
    reshapes, old = reshapes[rows >= 0], standing[~standing.is_misplaced].iloc[rows[rows >= 0]]
    is_wing = (reshapes.proposal == Proposal.EXTENDED).to_numpy()
    parts = reshapes.set_geometry(shapely.symmetric_difference(shapes(reshapes), shapes(old)))
    parts, prior = _on_imagery(parts, dates.earlier.offsets, policy), np.full(len(old), UNMAPPED)
    chances = [chance_of_loss(parts, way, prior) for way in (dates.reversed(), dates)]
    chance = np.where(is_wing, *chances) * reshapes.chance.to_numpy()
    is_real = (chance >= CHANGED) & (hidden(parts, dates) == "")
    labels = labels.copy()
    labels.loc[old.index[is_real], "change"] = Change.RESHAPED.value
    labels.loc[old.index[is_real], "change_chance"] = chance[is_real]
    verdicts = labels.loc[old.index, ["change", "change_chance"]].set_index(reshapes.index)
    return labels, reshapes.assign(**verdicts)


def _is_undetected(features: FeatureFrame, dates: Dates) -> np.ndarray:
    """Return which features are polygons that meet no later detection of their class."""
    detections, is_met = dates.later.detections, np.zeros(len(features), bool)
    ours, theirs = shapely.STRtree(shapes(detections)).query(shapes(features), "intersects")
    is_met[ours[features.kind.to_numpy()[ours] == detections.kind.to_numpy()[theirs]]] = True
    return ~is_met & (shapely.get_dimensions(shapes(features)) == 2)


def _as_unmapped(features: FeatureFrame) -> FeatureFrame:
    """Return judged detections whose `change_chance` allows that they may be nothing at all."""
    return features.assign(change_chance=features.change_chance * features.chance)
