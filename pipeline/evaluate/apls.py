"""Average path length similarity: how alike the routes are on two road maps (Van Etten, 2018)."""

import numpy as np
import scipy
import shapely

from ..topology import merge_lines, segments

SNAP_M = 4
"""A control point counts as present on the other map if a line there is this near."""
SPACING_M = 50
"""The longest step between control points along an edge."""
SHORTEST_ROUTE_M = 10
"""Shorter routes are not compared."""
MOST_STARTS = 500
"""Routes start from this many places, evenly chosen, and end at all."""


def apls(
    predicted: np.ndarray, truth: np.ndarray, optional: np.ndarray, major: np.ndarray | None = None
) -> float:
    """Return the harmonic mean, 0 to 1, of the path length similarity in both directions.

    Args:
        predicted: Lines in metres. They meet where they share a vertex.
        truth: The lines that must be predicted.
        optional: True lines that need not be predicted, but may be.
        major: `predicted` without the lines that it marks as optional itself. Their short cuts
            then do no harm.
    """
    proposed, needed, allowed = map(_edges, (predicted, truth, np.r_[truth, optional]))
    recall, precision = _similarity(needed, proposed), _similarity(proposed, allowed)
    if major is not None and len(major) < len(predicted):
        recall = max(recall, _similarity(needed, _edges(major)))
    return 2 * recall * precision / (recall + precision) if recall and precision else 0.0


def _edges(lines: np.ndarray) -> np.ndarray:
    """Return the lines cut and joined to run from junction to junction."""
    return merge_lines(
        segments(shapely.transform(shapely.get_parts(lines), lambda xy: xy.round(2)))
    )


def _similarity(edges: np.ndarray, others: np.ndarray) -> float:
    """Return the mean score of routes between control points on `edges`, 0 if `others` lacks it."""
    if not len(edges) or not len(others):
        return 0.0
    lengths = shapely.length(edges)
    is_short = lengths < 0.75 * SPACING_M
    parts = np.where(is_short, 1, np.ceil(lengths / SPACING_M).clip(2)).astype(int)
    edge = np.repeat(np.arange(len(edges)), parts + 1)
    along = np.concatenate([np.linspace(0, *row) for row in zip(lengths, parts + 1)])
    points = shapely.line_interpolate_point(edges[edge], along)
    once = np.unique(shapely.get_coordinates(points).round(3), axis=0, return_index=True)[1]
    points, starts = points[once], np.unique(np.linspace(0, len(once) - 1, MOST_STARTS, dtype=int))

    near, nearest = shapely.STRtree(others).query_nearest(points, SNAP_M, all_matches=False)
    other_routes = np.full((len(starts), len(points)), np.inf)
    snapped = np.isin(starts, near)
    other_routes[np.ix_(snapped, near)] = _routes(
        others,
        nearest,
        shapely.line_locate_point(others[nearest], points[near]),
        np.searchsorted(near, starts[snapped]),
    )
    routes = _routes(edges, edge[once], along[once], starts)
    compared = np.isfinite(routes) & (routes >= SHORTEST_ROUTE_M)
    if not compared.any():
        return 0.0
    return float((1 - abs(other_routes[compared] / routes[compared] - 1)).clip(0).mean())


def _routes(
    edges: np.ndarray, edge: np.ndarray, along: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Return (starts, places) shortest path lengths. A place lies `along` metres on its `edge`."""
    lengths, every, places = shapely.length(edges), np.arange(len(edges)), len(edge)
    edge = np.r_[edge, every, every, every, every]  # two more inside tell parallel edges apart
    along = np.r_[along, 0 * lengths, lengths / 3, lengths / 1.5, lengths]
    xy = shapely.get_coordinates(shapely.line_interpolate_point(edges[edge], along))
    nodes, node = np.unique(xy.round(3), axis=0, return_inverse=True)
    order = np.lexsort((along, edge))
    same_edge = np.diff(edge[order]) == 0
    a, b = order[:-1][same_edge], order[1:][same_edge]
    links = along[b] - along[a], (node[a], node[b])
    graph = scipy.sparse.csr_array(links, shape=(len(nodes),) * 2)
    lengths = scipy.sparse.csgraph.dijkstra(graph, directed=False, indices=node[starts])
    return lengths[:, node[:places]]
