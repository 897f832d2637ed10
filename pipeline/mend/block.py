"""A block's labels moved onto the imagery, judged, and completed."""

import numpy as np
import pandas as pd
import shapely

from ...core.classes import FeatureClass
from ...core.status import Status
from ...models.bundle import Bundle
from ...tiling.grid import Block
from ...tiling.schema import FeatureFrame, LabelFrame
from ...tiling.stores import RasterStore, join, meets, shapes
from ..align.offsets import OffsetField
from ..evidence import confidence, is_in_view, widths
from ..topology import clusters
from ..untaught import with_street_widths
from ..vectorise.detections import new_features
from .additions import ISOLATED_M, confidence_needed, new_lines, new_polygons, unmapped_lines

HALO_M = ISOLATED_M + 50
"""How far around a block `mend` needs labels and detections."""
UNSEEN_BELOW = 0.015
"""A label with a lower mean probability is unseen."""


def mend(
    labels: LabelFrame,
    detections: FeatureFrame,
    block: Block,
    image: RasterStore,
    probabilities: RasterStore,
    offsets: OffsetField,
    bundle: Bundle,
    moves: bool,
) -> FeatureFrame:
    """Return the features that cross a block or that it owns: labels, then each class's additions.

    Every round decides afresh from the user's labels. No status is `moved` yet: see `mark_moved`.

    Args:
        labels: The user's, unshifted, as far as `HALO_M` around the block.
        detections: As far around it.
        block: The block to mend.
        image: Tells where there is imagery. A label that its edge cuts is never unseen.
        probabilities: The bundle's outputs, 0 to 255.
        offsets: Where the labels belong, and how many are missing.
        bundle: Only its trained classes are judged.
        moves: If false, labels are judged where they belong but stay where they are.
    """
    grid = image.grid
    square = grid.polygon(grid.box(block))
    moved = move(with_street_widths(labels), offsets)
    placed = shapes(moved if moves else labels)

    def confident(feature_class: FeatureClass, geometries: np.ndarray) -> np.ndarray:
        threshold = bundle.threshold(feature_class)
        needed = confidence_needed(feature_class, geometries, offsets, threshold)
        candidates = new_features(feature_class, geometries)
        return geometries[confidence(candidates, image, probabilities, bundle) >= needed]

    def additions(feature_class: FeatureClass) -> FeatureFrame:
        detected = detections[detections.kind == feature_class.name]
        members = (moved.kind == feature_class.name).to_numpy()
        if feature_class.is_polygon:
            polygons = confident(feature_class, shapes(detected[detected.is_owner]))
            return new_polygons(feature_class, polygons, moved[members])
        lines = confident(feature_class, unmapped_lines(shapes(detected), moved[members]))
        return new_lines(feature_class, lines, moved[members], placed[members], square)

    in_block = moved.is_owner.to_numpy() | meets(placed, square)
    kept = moved[in_block].assign(status=Status.KEPT.value)
    mended = join([kept, *map(additions, bundle.feature_classes)])

    judged = mended.visible & mended.kind.isin(bundle.classes)
    mean_probability = confidence(mended, image, probabilities, bundle)
    mended["confidence"] = np.where(judged, mean_probability, np.nan)
    mended["predicted_width_m"] = np.where(judged, widths(mended, probabilities, bundle), np.nan)
    faint = mended[(mended.status == Status.KEPT) & (mended.confidence < UNSEEN_BELOW)]
    in_view = is_in_view(shapes(faint), image)
    mended.loc[faint.index[in_view], "status"] = Status.UNSEEN.value
    mended.loc[faint.index[~in_view], "confidence"] = np.nan

    geometries = shapes(mended)
    geometries[: len(kept)] = placed[in_block]
    return mended.set_geometry(geometries)


def move(labels: LabelFrame, offsets: OffsetField) -> LabelFrame:
    """Return the labels moved by the field, with `dx`, `dy` (the mean) and `max_offset_m`.

    Polygons move whole, and as one where those of one class touch. Lines move vertex by vertex.
    """
    geometries = shapes(labels)
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    anchors = shapely.get_coordinates(shapely.centroid(geometries))
    in_train_area = labels.in_train_area.to_numpy()
    rigid = np.zeros(len(labels), bool)
    for feature_class in offsets.classes:
        if feature_class.is_polygon:
            members = (labels.kind == feature_class.name).to_numpy()
            visible = members & labels.visible.to_numpy()
            anchors[visible] = _group_centres(geometries[visible], in_train_area[visible])
            rigid |= members
    steps = offsets.at(np.where(rigid[owner, None], anchors[owner], xy))
    dx, dy = pd.DataFrame(steps).groupby(owner).mean().to_numpy().T
    longest = pd.Series(np.hypot(*steps.T)).groupby(owner).max().to_numpy()
    moved = shapely.set_coordinates(geometries, xy + steps)
    return labels.set_geometry(moved).assign(dx=dx, dy=dy, max_offset_m=longest)


def mark_moved(features: FeatureFrame, moved_over_m: float) -> FeatureFrame:
    """Return the features with `moved` in place of `kept` where any vertex moved over so much.

    Stores of version 1 have only the mean offset.
    """
    longest = np.fmax(features.max_offset_m, np.hypot(features.dx, features.dy))
    far = (features.status == Status.KEPT) & (longest > moved_over_m)
    return features.assign(status=features.status.mask(far, Status.MOVED.value))


def _group_centres(polygons: np.ndarray, in_train_area: np.ndarray) -> np.ndarray:
    """Return (polygons, 2): the centroid of each one's touching group.

    If some of a group lie in the training area, only those count.
    """
    group = clusters(polygons)
    none_in_train_area = np.bincount(group, in_train_area)[group] == 0
    weight = shapely.area(polygons) * (in_train_area | none_in_train_area)
    centres = shapely.get_coordinates(shapely.centroid(polygons))
    sums = np.stack([np.bincount(group, weight * axis) for axis in centres.T], 1)
    return (sums / np.bincount(group, weight)[:, None])[group]
