"""What a block gives the calibration: unmapped detections, hidden labels and clear faults."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...sources.labels.reader import geometry_id
from ...tiling.grid import Block
from ...tiling.schema import LabelFrame
from ...tiling.stores import shapes
from ..evidence import is_in_view, share_near
from ..parts import is_part
from ..topology import ordered_pairs, unions
from ..untaught import footprints
from .inputs import Evidence
from .suspicions import CLEAR, Fault, suspect
from .unmapped import (
    describe_lines,
    describe_polygons,
    unmapped_lines,
    unmapped_parts,
    unmapped_polygons,
)

FOUND_IOU = 0.3
"""A detection with this IoU is a hidden polygon come back."""
FOLLOWS, FOLLOWS_M = 0.8, 5
"""A detected line is a hidden one come back if this share of it lies so near."""
FOLDS, HIDDEN_FOLDS = 5, 2
"""Lines are hidden a fifth at a time, twice."""


class Example(NamedTuple):
    """An unmapped detection, as a row for a classifier.

    Attributes:
        kind: Its class's name.
        name: The same at any block size, to put the examples in order.
        is_hidden: Whether it is the detection of a hidden label, and so known to be real.
        descriptors: As from `describe_polygons` or `describe_lines`.
    """

    kind: str
    name: str
    is_hidden: bool
    descriptors: list[float]


class Survey(NamedTuple):
    """How many of a block's footprints of a class were sampled, and have each fault clearly."""

    kind: str
    footprints: int
    clear: dict[Fault, int]


def survey_footprints(
    feature_class: FeatureClass, labels: LabelFrame, rate: float, evidence: Evidence
) -> Survey:
    """Apply the fixed rules to a share of a block's own polygons. See `polygon_examples`."""
    labels = labels[labels.visible.to_numpy() & ~is_part(labels)]
    chosen = np.flatnonzero(labels.is_owner & (draw_lots(labels.id.to_numpy()) < rate))
    subjects = labels.iloc[chosen]
    # A label that came after the photo says nothing of how often the map is wrong.
    is_later = evidence.is_newer(subjects) & evidence.is_faint(subjects)
    chosen = chosen[is_in_view(shapes(subjects), evidence.image) & ~is_later]
    log_odds = suspect(shapes(labels), chosen, feature_class, evidence, {}).log_odds
    clear = {fault: int((odds > CLEAR).sum()) for fault, odds in log_odds.items()}
    return Survey(feature_class.name, len(chosen), clear)


def draw_lots(names: np.ndarray) -> np.ndarray:
    """Return a number from 0 to 1 for each text, which looks random and depends on nothing else."""
    return np.array([zlib.crc32(name.encode()) / 2**32 for name in names])


def polygon_examples(
    feature_class: FeatureClass,
    labels: LabelFrame,
    is_chosen: np.ndarray,
    detection_rate: float,
    evidence: Evidence,
) -> Iterator[Example]:
    """Yield the examples of a block for a class of polygons.

    Args:
        feature_class: The class.
        labels: All of its labels in and around the block, moved onto the imagery.
        is_chosen: Which of them are hidden, one at a time.
        detection_rate: The share of the block's unmapped detections that become examples.
        evidence: The round's.
    """
    visible = labels.visible.to_numpy() & ~is_part(labels)
    polygons, names = shapes(labels[visible]), labels.id.to_numpy()[visible]
    owned = evidence.detected(feature_class, owned=True)
    owned = owned[evidence.is_mapped(feature_class, owned)]
    owned = owned[draw_lots(np.array([*map(geometry_id, owned)])) < detection_rate]
    unmapped = unmapped_polygons(feature_class, owned, np.r_[polygons, footprints(labels)])
    rows = [(geometry_id(part), False, part, covered) for part, covered in zip(*unmapped)]
    chosen = np.flatnonzero(is_chosen[visible])
    chosen = chosen[is_in_view(polygons[chosen], evidence.image)]
    back = _come_back(chosen, polygons, evidence.detected(feature_class), feature_class.scale)
    for index, part, covered in zip(*back):
        if min(part.area, polygons[index].area) >= feature_class.smallest_addition:
            rows.append((names[index], True, part, covered))
    if rows:
        names, are_hidden, parts, shares = map(np.array, zip(*rows))
        descriptors = describe_polygons(feature_class, parts, shares, evidence)
        for row in zip(names.tolist(), are_hidden.tolist(), descriptors.tolist()):
            yield Example(feature_class.name, *row)


def line_examples(
    feature_class: FeatureClass,
    labels: LabelFrame,
    roofs: np.ndarray,
    block: Block,
    evidence: Evidence,
) -> Iterator[Example]:
    """Yield a block's unmapped lines, and those that would be unmapped without some of the labels.

    Few whole lines lie in the validation cells, so all ground is used.

    Args:
        feature_class: A class of lines.
        labels: All of its labels in and around the block, moved onto the imagery.
        roofs: The `roofs_against` the class there.
        block: Owns the lines that become examples.
        evidence: The round's.
    """
    detected, grid = evidence.detected(feature_class), evidence.image.grid
    folds = (draw_lots(labels.id.to_numpy()) * FOLDS).astype(int)
    for fold in None, *range(HIDDEN_FOLDS):
        is_hidden = (folds == fold) & labels.visible.to_numpy()
        lines = unmapped_lines(detected, labels[~is_hidden], roofs)
        lines = lines[(grid.owners(lines) == block).all(1)]
        lines = lines[evidence.is_mapped(feature_class, lines)]
        if fold is not None:
            lines = lines[share_near(lines, shapes(labels[is_hidden]), FOLLOWS_M) >= FOLLOWS]
        descriptors = describe_lines(feature_class, lines, labels[~is_hidden], evidence).tolist()
        for line, row in zip(lines, descriptors):
            yield Example(feature_class.name, geometry_id(line), fold is not None, row)


def _come_back(
    chosen: np.ndarray, labels: np.ndarray, detections: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Hide each of the labels with some indexes in turn.

    Returns:
        The indexes of those that a detection would then match, and its `unmapped_parts`.
    """
    hidden, seen = ordered_pairs(labels[chosen], shapely.STRtree(detections))
    hidden, seen = chosen[hidden], detections[seen]
    pairs = ordered_pairs(seen, shapely.STRtree(labels))
    one, other = pairs[:, pairs[1] != hidden[pairs[0]]]
    parts, covered = unmapped_parts(seen, unions(labels[other], one, len(seen)), scale)
    shared = shapely.area(shapely.intersection(parts, labels[hidden]))
    either = shapely.area(parts) + shapely.area(labels[hidden]) - shared
    matches = np.flatnonzero(shared > FOUND_IOU * either)
    matches = matches[np.unique(hidden[matches], return_index=True)[1]]
    return hidden[matches], parts[matches], covered[matches]
