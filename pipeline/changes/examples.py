"""Examples for the calibration: a block's labels as they are, hidden, and damaged on purpose."""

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
from ..untaught import footprints
from .damage import FARTHEST_M, Fate, simulate
from .footprints import Neighbourhood, can_describe, likeness
from .inputs import Evidence
from .unmapped import describe_lines, unmapped_lines, unmapped_part, unmapped_polygons

FAULTS, ATTEMPTS = 2, 3
"""How many faults of each kind are made of a label, and the most draws for each."""
FOUND_IOU = 0.3
"""A detection with this IoU is a hidden polygon come back."""
FOLLOWS, FOLLOWS_M = 0.8, 5
"""A detected line is a hidden one come back if this share of it lies so near."""
FOLDS, HIDDEN_FOLDS = 5, 2
"""Lines are hidden a fifth at a time, twice."""


class Example(NamedTuple):
    """One row for a classifier.

    Attributes:
        kind: Its class's name.
        is_addition: Whether it is an unmapped detection, and not a footprint.
        name: The same at any block size, to put the examples in order.
        simulated: 0 if it is real, 1 for a detection of a hidden label, and else its `Fate`.
        is_held_out: Whether the network was not trained on its ground.
        descriptors: Empty for a hidden label that was not detected.
    """

    kind: str
    is_addition: bool
    name: str
    simulated: int
    is_held_out: bool
    descriptors: list[float]


def draw_lots(names: np.ndarray) -> np.ndarray:
    """Return a number from 0 to 1 for each text, which looks random and depends on nothing else."""
    return np.array([zlib.crc32(name.encode()) / 2**32 for name in names])


def polygon_examples(
    feature_class: FeatureClass,
    labels: LabelFrame,
    is_chosen: np.ndarray,
    is_held_out: np.ndarray,
    detection_rate: float,
    evidence: Evidence,
) -> Iterator[Example]:
    """Yield the examples of a block for a class of polygons.

    Args:
        feature_class: The class.
        labels: All of its labels in and around the block, moved onto the imagery.
        is_chosen: Which of them are made into examples.
        is_held_out: Which lie on ground that the network was not trained on.
        detection_rate: The share of the block's unmapped detections that become examples.
        evidence: The round's.
    """
    kind = feature_class.name
    visible = labels.visible.to_numpy() & ~is_part(labels)
    polygons, untaught = shapes(labels[visible]), footprints(labels)
    names, is_held_out = labels.id.to_numpy()[visible], is_held_out[visible]
    chosen = np.flatnonzero(is_chosen[visible] & can_describe(polygons))
    subjects = labels[visible].iloc[chosen]
    is_faint = evidence.is_faint(subjects)
    # A label that came after the photo says nothing of how often the map is wrong.
    tells = is_in_view(polygons[chosen], evidence.image) & ~(is_faint & evidence.is_newer(subjects))
    chosen, is_faint = chosen[tells], is_faint[tells]
    owned = evidence.detected(feature_class, owned=True)
    owned = owned[evidence.is_mapped(feature_class, owned)]
    owned = owned[draw_lots(np.array([*map(geometry_id, owned)])) < detection_rate]
    unmapped, covered = unmapped_polygons(
        feature_class, owned[can_describe(owned)], np.r_[polygons, untaught]
    )
    if not len(chosen) + len(unmapped):
        return
    reach = shapely.buffer(shapely.envelope(polygons[chosen]), FARTHEST_M, join_style="mitre")
    around = Neighbourhood(np.r_[reach, unmapped], polygons, evidence, feature_class)
    for polygon, share in zip(unmapped, covered):
        descriptors = likeness(around.describe(polygon).descriptors, share)
        yield Example(kind, True, geometry_id(polygon), 0, False, descriptors)

    tree, detections = shapely.STRtree(polygons), shapely.STRtree(evidence.detected(feature_class))
    scale = feature_class.scale
    for index, faint, room in zip(chosen.tolist(), is_faint, reach):
        label, name, held = polygons[index], names[index], bool(is_held_out[index])
        yield Example(kind, False, name, 0, held, around.describe(label, [index]).descriptors)
        if label.area >= feature_class.smallest_addition:
            part, share = _come_back(index, tree, detections, scale)
            is_found = part and part.area >= feature_class.smallest_addition and room.contains(part)
            descriptors = likeness(around.describe(part, [index])[0], share) if is_found else []
            yield Example(kind, True, name, 1, held, descriptors)
        if not faint:
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            for fate in [*Fate][1:] * FAULTS:
                draws = (simulate(fate, index, tree, rng, scale) for _ in range(ATTEMPTS))
                fault = next((f for f in draws if f and room.contains(f.footprint)), None)
                # A footprint that is invented on a detection may be right after all.
                if fault and (
                    fault.replaces or not len(detections.query(fault.footprint, "intersects"))
                ):
                    yield Example(
                        kind, False, name, fate, held, around.describe(*fault).descriptors
                    )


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
            simulated = int(fold is not None)
            yield Example(feature_class.name, True, geometry_id(line), simulated, False, row)


def _come_back(
    index: int, labels: shapely.STRtree, detections: shapely.STRtree, scale: float
) -> tuple[shapely.Geometry | None, float]:
    """Return the `unmapped_part` that would match a label if it were hidden, if there is one."""
    label = labels.geometries[index]
    for detection in detections.geometries[np.sort(detections.query(label, "intersects"))]:
        others = np.setdiff1d(labels.query(detection, "intersects"), index)
        part, covered = unmapped_part(detection, labels.geometries[others], scale)
        if (part & label).area > FOUND_IOU * (part | label).area:
            return part, covered
    return None, 0
