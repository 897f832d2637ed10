"""Moving labels onto the imagery, and detections back into the labels' frame."""

import numpy as np
import pandas as pd
import shapely

from ...core.status import Status
from ...tiling.schema import FeatureFrame, LabelFrame
from ...tiling.stores import shapes
from ..align.offsets import OffsetField
from ..topology import clusters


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


def into_map_frame(geometries: np.ndarray, offsets: OffsetField) -> np.ndarray:
    """Return geometries that lie on the imagery, moved to where the labels would have them."""
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    centres = shapely.get_coordinates(shapely.centroid(geometries))
    is_rigid = shapely.get_dimensions(geometries) == 2
    anchors = np.where(is_rigid[owner, None], centres[owner], xy)
    steps = offsets.at(anchors - offsets.at(anchors))
    return shapely.set_coordinates(geometries.copy(), xy - steps)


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
