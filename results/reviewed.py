"""What a review teaches the next run: features that are there, and features that are not."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ..core.status import Change, Status
from ..models.bundle import Bundle
from ..pipeline.vectorise.detections import new_features
from ..tiling.grid import Box, Grid, steady_wkt
from ..tiling.rasterise import OUTLINE_M, burn, surfaces
from ..tiling.schema import LabelFrame
from ..tiling.stores import join, shapes
from .review import CANDIDATE, LINE_BUFFER_M, Decision, Review, are_same


class Reviewed(NamedTuple):
    """A feature that a reviewer has looked at, by its class's name and its WKT on the grid."""

    kind: str
    is_there: bool
    wkt: str


def reviewed_features(review: Review) -> tuple[Reviewed, ...]:
    """Return a review's decided additions, candidates and unseen labels, and its outlines.

    Of several decisions on one feature, under the ids of several runs, the last counts. A rejected
    loss of what was never mapped teaches nothing: it may still stand, or never have stood.
    """
    statuses = Status.ADDED, CANDIDATE, Status.UNSEEN
    asked = [one for one in review.latest if one.name[1] in statuses or one.outline]
    kinds = np.array([entry.name[0] for entry in asked], str)
    geometries = shapely.force_2d(np.array([*map(review.shape, asked)], object))
    earlier, later = _same(kinds, geometries, kinds, geometries)
    features = []
    for number in np.setdiff1d(range(len(asked)), earlier[earlier < later]).astype(int):
        entry, shape = asked[number], geometries[number]
        (kind, status, _), decision = entry.name, entry.decision
        is_unmapped_loss = json.loads(entry.line).get("change") == Change.GONE
        if entry.outline and decision == Decision.ACCEPTED:
            shape = review.corrected(entry, shape)
        elif status not in statuses:
            continue
        if decision == Decision.ACCEPTED or (decision and not is_unmapped_loss):
            is_loss = is_unmapped_loss or status == Status.UNSEEN
            is_there = (decision == Decision.ACCEPTED) != is_loss
            features.append(Reviewed(kind, is_there, steady_wkt(shape, 2)))
    return tuple(sorted(features))


def with_reviewed(labels: LabelFrame, features: Sequence[Reviewed], bundle: Bundle) -> LabelFrame:
    """Return labels without the features that are not there, and with those that are.

    A polygon that is there takes the place of any label that it shares half of the smaller with.
    """
    if not features:
        return labels
    reviewed = _frame(features, bundle)
    ours, theirs = ((frame.kind.to_numpy(), shapes(frame)) for frame in (labels, reviewed))
    is_decided = np.isin(range(len(labels)), _same(*ours, *theirs)[0])
    there = reviewed[reviewed.is_there]
    old, new = shapely.STRtree(shapes(there)).query(shapes(labels), "intersects")
    pairs = shapes(labels)[old], shapes(there)[new]
    is_redrawn = 2 * shapely.area(shapely.intersection(*pairs)) > np.minimum(*shapely.area(pairs))
    is_decided[old[is_redrawn & (labels.kind.to_numpy()[old] == there.kind.to_numpy()[new])]] = True
    return join([labels[~is_decided], there])


def reviewed_ground(
    features: Sequence[Reviewed], bundle: Bundle, grid: Grid, box: Box
) -> np.ndarray:
    """Return boolean (outputs, rows, columns): the pixels of some features, with their outlines."""
    reviewed, known = _frame(features, bundle), np.zeros((len(bundle.outputs), *box.shape), bool)
    for feature_class in bundle.trained_classes:
        members = reviewed[reviewed.kind == feature_class.name]
        ground = surfaces(members, OUTLINE_M * feature_class.scale)
        known[bundle.planes(feature_class)] = burn(ground, grid, box)
    return known


def _frame(features: Sequence[Reviewed], bundle: Bundle) -> LabelFrame:
    """Return the features of the trained classes as labels, with the column `is_there`."""
    frames = []
    for feature_class in bundle.trained_classes:
        members = [feature for feature in features if feature.kind == feature_class.name]
        frame = new_features(feature_class, shapely.from_wkt([one.wkt for one in members]))
        frames.append(frame.assign(is_there=np.array([one.is_there for one in members], bool)))
    return join(frames)


def _same(
    kinds: np.ndarray, geometries: np.ndarray, other_kinds: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Return (2, pairs): the indexes of some features, and of others that are the same ones."""
    pairs = shapely.STRtree(others).query(geometries, "dwithin", distance=LINE_BUFFER_M)
    pairs = pairs[:, kinds[pairs[0]] == other_kinds[pairs[1]]]
    return pairs[:, are_same(geometries[pairs[0]], others[pairs[1]])]
