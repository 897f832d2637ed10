"""Average path length similarity: how alike the routes are on two road maps (Van Etten, 2018)."""

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from ..topology import merge_lines, segments

SNAP_M = 4
SPACING_M = 50
SHORTEST_ROUTE_M = 10
MOST_STARTS = 500
"""Routes start from this many places, evenly chosen, and end at all."""


def apls(predicted: np.ndarray, truth: np.ndarray, optional: np.ndarray) -> float:
    """Lines meet where they share a vertex. An optional road need not be found, but may be."""
    ours, needed, allowed = map(_edges, (predicted, truth, np.r_[truth, optional]))
    found, right = _similarity(needed, ours), _similarity(ours, allowed)
    return 2 * found * right / (found + right) if found and right else 0.0


def _edges(lines: np.ndarray) -> np.ndarray:
    """From junction to junction."""
    return merge_lines(
        segments(shapely.transform(shapely.get_parts(lines), lambda xy: xy.round(2)))
    )


def _similarity(edges: np.ndarray, others: np.ndarray) -> float:
    """Over the routes between control points on `edges`; one that `others` lacks scores 0."""
    if not len(edges) or not len(others):
        return 0.0
    lengths = shapely.length(edges)
    parts = np.where(lengths < 0.75 * SPACING_M, 1, np.ceil(lengths / SPACING_M).clip(2)).astype(
        int
    )
    edge = np.repeat(np.arange(len(edges)), parts + 1)
    along = np.concatenate([np.linspace(0, *row) for row in zip(lengths, parts + 1)])
    points = shapely.line_interpolate_point(edges[edge], along)
    once = np.unique(shapely.get_coordinates(points).round(3), axis=0, return_index=True)[1]
    points, starts = points[once], np.unique(np.linspace(0, len(once) - 1, MOST_STARTS, dtype=int))

    near, nearest = shapely.STRtree(others).query_nearest(points, SNAP_M, all_matches=False)
    theirs = np.full((len(starts), len(points)), np.inf)
    snapped = np.isin(starts, near)
    theirs[np.ix_(snapped, near)] = _routes(
        others,
        nearest,
        shapely.line_locate_point(others[nearest], points[near]),
        np.searchsorted(near, starts[snapped]),
    )
    ours = _routes(edges, edge[once], along[once], starts)
    real = np.isfinite(ours) & (ours >= SHORTEST_ROUTE_M)
    return float((1 - abs(theirs[real] / ours[real] - 1)).clip(0).mean()) if real.any() else 0.0


def _routes(
    edges: np.ndarray, edge: np.ndarray, along: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """(starts, places): the shortest way between places, each some way along one of the edges."""
    lengths, every, places = shapely.length(edges), np.arange(len(edges)), len(edge)
    edge = np.r_[edge, every, every, every, every]  # two more inside tell parallel edges apart
    along = np.r_[along, 0 * lengths, lengths / 3, lengths / 1.5, lengths]
    xy = shapely.get_coordinates(shapely.line_interpolate_point(edges[edge], along))
    nodes, node = np.unique(xy.round(3), axis=0, return_inverse=True)
    order = np.lexsort((along, edge))
    a, b = order[:-1][same := np.diff(edge[order]) == 0], order[1:][same]
    graph = coo_array((along[b] - along[a], (node[a], node[b])), shape=(len(nodes),) * 2)
    return dijkstra(graph.tocsr(), directed=False, indices=node[starts])[:, node[:places]]
