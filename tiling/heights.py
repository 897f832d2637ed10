"""Heights, kept beside two-dimensional geometry so that only the export need know of them.

A geometry's heights are JSON text: a number for each of its coordinates, or "" if it has none.
"""

import json
from collections.abc import Iterable

import numpy as np
import shapely


def split_heights(geometries: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return geometries in two dimensions, and their heights. Unknown ones are interpolated."""
    heights = [""] * len(geometries)
    for index in np.flatnonzero(shapely.has_z(geometries)):
        xyz = shapely.get_coordinates(geometries[index], include_z=True)
        known = np.isfinite(xyz[:, 2])
        if known.any():
            along = np.r_[0, np.hypot(*np.diff(xyz[:, :2], axis=0).T).cumsum()]
            filled = np.where(known, xyz[:, 2], np.interp(along, along[known], xyz[known, 2]))
            heights[index] = json.dumps(filled.tolist())
    return shapely.force_2d(geometries), heights


def with_heights(geometries: np.ndarray, heights: Iterable[str]) -> np.ndarray:
    """Return the geometries, in three dimensions where they have heights."""
    geometries = geometries.copy()
    for index, text in enumerate(heights):
        if text:
            xyz = np.c_[shapely.get_coordinates(geometries[index]), json.loads(text)]
            geometries[index] = shapely.set_coordinates(shapely.force_3d(geometries[index]), xyz)
    return geometries
