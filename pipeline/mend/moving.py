"""Moving labels onto the imagery, and detections back into the labels' frame."""

import numpy as np
import pandas as pd
import shapely

from ...core.status import Status
from ...tiling.schema import FeatureFrame, LabelFrame
from ...tiling.stores import shapes
from ..align.offsets import OffsetField
from .groups import group_offsets


def move(labels: LabelFrame, offsets: OffsetField) -> LabelFrame:
    """Return the labels moved by the field, with `dx`, `dy` (the mean) and `max_offset_m`.

    Polygons move whole, and as one where those of one class touch. Lines move vertex by vertex.
    """
    geometries = shapes(labels)
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    whole = group_offsets(labels, offsets.at(shapely.get_coordinates(shapely.centroid(geometries))))
    rigid = labels.kind.isin([one.name for one in offsets.classes if one.is_polygon]).to_numpy()
    steps, is_free = whole[owner], ~rigid[owner]
    steps[is_free] = offsets.at(xy[is_free])
    dx, dy = pd.DataFrame(steps).groupby(owner).mean().to_numpy().T
    longest = pd.Series(np.hypot(*steps.T)).groupby(owner).max().to_numpy()
    moved = shapely.set_coordinates(geometries, xy + steps)
    return labels.set_geometry(moved).assign(dx=dx, dy=dy, max_offset_m=longest)


def moved_by(geometries: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the geometries, each moved whole by its row of (geometries, 2) metres."""
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    return shapely.set_coordinates(geometries.copy(), xy + steps[owner])


def into_map_frame(geometries: np.ndarray, offsets: OffsetField) -> np.ndarray:
    """Return geometries that lie on the imagery, moved to where the labels would have them."""
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    centres = shapely.get_coordinates(shapely.centroid(geometries))
    is_rigid = shapely.get_dimensions(geometries) == 2
    anchors = np.where(is_rigid[owner, None], centres[owner], xy)
    steps = offsets.at(anchors - offsets.at(anchors))
    return shapely.set_coordinates(geometries.copy(), xy - steps)


def mark_moved(features: FeatureFrame, moved_over_m: float) -> FeatureFrame:
    """Return the features with `moved` in place of `kept` where any vertex moved over so much."""
    longest = np.fmax(features.max_offset_m, np.hypot(features.dx, features.dy))
    far = (features.status == Status.KEPT) & (longest > moved_over_m)
    return features.assign(status=features.status.mask(far, Status.MOVED.value))
