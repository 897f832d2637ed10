"""New outlines for footprints whose building has another shape."""

import numpy as np
import shapely

from ..topology import buffered
from .damage import SMALLEST_CHANGE_M2, Fate

THIN_M = 1.4
"""Half the width of the strips by which a right wall may differ from the detected one."""
BELONGS = 0.35
"""A detection is of a footprint if they share this much of the smaller of the two."""
SMALLEST_PART_M2 = 20
STRAIGHT_M = 0.3
"""A vertex this near the line between its neighbours is dropped."""


def reshaped(
    fate: Fate, footprint: shapely.Geometry, detections: np.ndarray, others: np.ndarray
) -> shapely.Geometry | None:
    """Return a footprint with a wing added, or with parts cut off; None if too little would change.

    Walls that still hold are kept, as they were traced from a finer photo than the detections.

    Args:
        fate: `EXTENDED`, `REDUCED` or `SPLIT`. Only the last may give several polygons.
        footprint: The label, moved onto the imagery.
        detections: Those that it meets.
        others: The labels around it, which it must not grow into.
    """
    shared = shapely.area(shapely.intersection(detections, footprint))
    ours = detections[shared > BELONGS * np.minimum(shapely.area(detections), footprint.area)]
    if not len(ours):
        return None
    roof = shapely.union_all(ours)
    if fate is Fate.EXTENDED:
        others = shapely.union_all(others)
        wings = _large_parts(opened(roof - footprint - others))
        wings = wings[shapely.dwithin(wings, footprint, THIN_M)]
        joined = buffered(shapely.union_all([footprint, *wings]), THIN_M, -THIN_M)
        outline = footprint | (joined - others)
    else:
        outline = opened(footprint - shapely.union_all(_large_parts(opened(footprint - roof))))
        if fate is Fate.SPLIT and len(_large_parts(outline)) < 2:  # the gap is narrow
            outline = opened(footprint & roof)
    parts = shapely.simplify(_large_parts(outline), STRAIGHT_M)
    if not len(parts):
        return None
    is_several = len(parts) > 1 and (fate is Fate.SPLIT or footprint.geom_type != "Polygon")
    outline = shapely.union_all(parts) if is_several else max(parts, key=shapely.area)
    return outline if (outline ^ footprint).area >= SMALLEST_CHANGE_M2 / 2 else None


def opened(polygon: shapely.Geometry) -> shapely.Geometry:
    """Return a polygon without its parts that are thinner than twice `THIN_M`."""
    return polygon & buffered(polygon, -THIN_M, THIN_M + 1e-3)


def _large_parts(geometry: shapely.Geometry) -> np.ndarray:
    parts = shapely.get_parts(geometry)
    return parts[shapely.area(parts) >= SMALLEST_PART_M2]
