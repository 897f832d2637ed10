"""Which geometries are connected, and where lines end."""

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

TOUCHING_M = 0.1
"""Geometries this near each other are connected."""


def clusters(geometries: np.ndarray) -> np.ndarray:
    """Return the number of each geometry's connected component, where touching connects."""
    pairs = shapely.STRtree(geometries).query(geometries, "dwithin", distance=TOUCHING_M)
    graph = coo_array((np.ones(pairs.shape[1]), pairs), shape=(len(geometries),) * 2)
    return connected_components(graph)[1]


def without_scraps(lines: np.ndarray, shortest_m: float) -> np.ndarray:
    """Return the lines of the connected components that are at least so long."""
    piece = clusters(lines)
    return lines[np.bincount(piece, shapely.length(lines))[piece] >= shortest_m]


def merge_lines(lines: np.ndarray) -> np.ndarray:
    """Join lines wherever just two of them end."""
    if not len(lines):
        return lines
    return shapely.normalize(shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines))))


def segments(lines: np.ndarray) -> np.ndarray:
    """Return each straight piece of some lines once, as a line of two points."""
    xy, line = shapely.get_coordinates(lines, return_index=True)
    points = xy.view(complex)[:, 0]
    ends = np.sort(np.c_[points[:-1], points[1:]][np.diff(line) == 0])
    ends = np.unique(ends[ends[:, 0] != ends[:, 1]], axis=0)
    return shapely.linestrings(ends.real, ends.imag)


def end_points(lines: np.ndarray) -> np.ndarray:
    """Return (lines, 2, 2): the x and y where each line starts, and where it ends."""
    return np.stack([shapely.get_coordinates(shapely.get_point(lines, end)) for end in (0, -1)], 1)


def loose_ends(lines: np.ndarray) -> np.ndarray:
    """Return boolean (lines, 2): whether no other line ends at each one's start, and at its end."""
    _, node, degree = np.unique(
        end_points(lines).reshape(-1, 2), axis=0, return_inverse=True, return_counts=True
    )
    return (degree[node] == 1).reshape(-1, 2)


def longest_sides(geometries: np.ndarray) -> np.ndarray:
    """Return the longer side of each geometry's bounding box."""
    return np.ptp(shapely.bounds(geometries).reshape(-1, 2, 2), axis=1).max(1)


def buffered(polygon: shapely.Geometry, *metres: float) -> shapely.Geometry:
    """Return a polygon grown by each distance in turn, with sharp corners, and valid."""
    for distance in metres:
        polygon = polygon.buffer(distance, join_style="mitre")
        if not polygon.is_valid:
            polygon = shapely.make_valid(polygon, method="structure", keep_collapsed=False)
    return polygon
