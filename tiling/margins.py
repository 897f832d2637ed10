"""The ground around an area, at a cost that its outline does not decide.

GEOS's buffer takes time with the square of the vertices that lie within its distance of each other:
minutes to hours for a county's boundary.
"""

from typing import Any

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio import features

CROWDED_PAIRS = 20_000
"""An outline with so many pairs of vertices in one square, beyond a plain one's, is jagged."""
MOST_CELLS = 8192
"""A side of the largest raster on which a margin is drawn."""


def with_margin(area: shapely.Geometry, distance: float, **style: Any) -> shapely.Geometry:
    """Return a plain area's buffer, or a jagged one's cover by cells, which holds that buffer.

    The cover reaches up to about twice the distance, or more if the area is 4,000 times as wide.

    Args:
        area: Polygons.
        distance: In their units.
        **style: For `shapely.buffer`.
    """
    if not _is_jagged(area, distance):
        return area.buffer(distance, **style)
    west, south, east, north = area.bounds
    cell = max(distance / 2, max(east - west, north - south) / MOST_CELLS)
    reach = int(np.ceil(distance / cell))
    pad = (reach + 1.5) * cell
    transform = Affine(cell, 0, west - pad, 0, -cell, north + pad)
    shape = int((north - south + 2 * pad) / cell), int((east - west + 2 * pad) / cell)
    touched = features.rasterize(
        [area], shape, transform=transform, all_touched=True, dtype="uint8"
    )
    mask = cv2.dilate(touched, np.ones((2 * reach + 1,) * 2, np.uint8))
    parts = features.shapes(mask, mask > 0, transform=transform)
    return shapely.union_all([shapely.geometry.shape(part) for part, _ in parts])


def _is_jagged(area: shapely.Geometry, distance: float) -> bool:
    """Return whether an outline crowds the squares that are `distance` a side."""
    xy = shapely.get_coordinates(area.segmentize(distance))
    counts = np.unique((xy // distance).view(complex), return_counts=True)[1]
    return bool((counts**2).sum() > CROWDED_PAIRS + 4 * len(xy))
