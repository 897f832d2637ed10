"""Which geometries are connected, and where lines end."""

from typing import Any

import numpy as np
import scipy
import shapely

TOUCHING_M = 0.1
"""Geometries this near each other are connected."""


def pairs_of_boxes(geometries: np.ndarray, reach_m: float = 0) -> np.ndarray:
    """Return (2, pairs): the higher and the lower index of geometries whose bounds lie so near."""
    boxes = shapely.box(*(shapely.bounds(geometries) + reach_m * np.array([-1, -1, 1, 1])).T)
    pairs = shapely.STRtree(geometries).query(boxes)
    return pairs[:, pairs[0] > pairs[1]]


def clusters(geometries: np.ndarray) -> np.ndarray:
    """Return the number of each geometry's connected component, where touching connects."""
    pairs = pairs_of_boxes(geometries, TOUCHING_M)
    pairs = pairs[:, shapely.dwithin(*geometries[pairs], TOUCHING_M)]
    graph = scipy.sparse.coo_array((np.ones(pairs.shape[1]), pairs), shape=(len(geometries),) * 2)
    return scipy.sparse.csgraph.connected_components(graph)[1]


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


def buffered(polygons: Any, *metres: float) -> Any:
    """Return a polygon, or an array of them, grown by each distance in turn: sharp, and valid."""
    grown = np.array(polygons, object, ndmin=1)
    for distance in metres:
        grown = shapely.buffer(grown, distance, join_style="mitre")
        if (invalid := ~shapely.is_valid(grown)).any():
            grown[invalid] = shapely.make_valid(
                grown[invalid], method="structure", keep_collapsed=False
            )
    return grown if np.ndim(polygons) else grown[0]


def unions(geometries: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """Return the union of each of so many groups of geometries, given their ascending numbers."""
    sizes, united = np.bincount(group, minlength=groups), np.full(groups, shapely.Polygon())
    for size in np.unique(sizes[sizes > 0]):
        members = geometries[sizes[group] == size].reshape(-1, size)
        united[sizes == size] = members[:, 0] if size == 1 else shapely.union_all(members, axis=1)
    return united


def ordered_pairs(
    geometries: np.ndarray, others: shapely.STRtree, predicate: str = "intersects"
) -> np.ndarray:
    """Return (2, pairs) as a tree's query does, but in an order that no tree's shape changes."""
    pairs = others.query(geometries, predicate)
    return pairs[:, np.lexsort(pairs[::-1])]


def covers(
    geometries: np.ndarray, others: shapely.STRtree, predicate: str = "intersects"
) -> np.ndarray:
    """Return, for each geometry, the union of those in a tree that it meets by a predicate."""
    one, other = ordered_pairs(geometries, others, predicate)
    return unions(others.geometries[other], one, len(geometries))


def largest_parts(geometries: np.ndarray) -> np.ndarray:
    """Return each geometry's largest part. An empty one stays as it is."""
    parts, owner = shapely.get_parts(geometries, return_index=True)
    order, largest = np.lexsort((-shapely.area(parts), owner)), geometries.copy()
    order = order[np.diff(owner[order], prepend=-1) > 0]
    largest[owner[order]] = parts[order]
    return largest
