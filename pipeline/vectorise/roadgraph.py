"""A skeleton's lines made into a graph: no spurs, few gaps, and one node at a junction."""

from collections.abc import Callable

import numpy as np
import scipy
import shapely

from ..topology import clusters, end_points, loose_ends, merge_lines, segments, without_scraps

SHORTEST_SPUR_M = 12
"""A shorter dead end or loop is an artefact of the skeleton."""
SHORTEST_PIECE_M = 80
"""A shorter connected component is dropped."""
CLEAR = 1.3
"""A dead end that is shorter than a piece needs this mean support: most are drives and roofs."""
LONGEST_GAP_M = 50
"""The longest bridge from a loose end."""
HEADING_M = 20
"""A loose end points the way that so much of its line does."""
WIDEST_TURN = np.radians(35)
"""How far a bridge may turn from that heading."""
EVIDENCE = 0.1
"""The mean probability that the longest bridge needs, as a share of the threshold."""
PROBE_M = 1.5
"""The longest step between the points at which a dead end's support is sampled."""
JUNCTION_M = 10
"""Forks that a shorter line connects are one junction."""
Support = Callable[[np.ndarray], np.ndarray]
"""Gives the probability at each of (points, 2), divided by the threshold."""


def clean_graph(lines: np.ndarray, support: Support) -> np.ndarray:
    """Return a skeleton's lines with spurs pruned, gaps bridged and junctions merged.

    Args:
        lines: From junction to junction, in metres, with a vertex at every pixel.
        support: The evidence for a line at some points.
    """
    spurs = loose_ends(lines).any(1) | shapely.is_closed(lines)
    lines = merge_lines(lines[~(spurs & (shapely.length(lines) < SHORTEST_SPUR_M))])
    lines = _pruned(_bridged(lines, support), support)
    return without_scraps(_one_node_each(lines), SHORTEST_PIECE_M)


def _pruned(lines: np.ndarray, support: Support) -> np.ndarray:
    """Drop the dead ends that are both short and faint."""
    xy, line = shapely.get_coordinates(shapely.segmentize(lines, PROBE_M), return_index=True)
    faint = np.bincount(line, support(xy)) < CLEAR * np.bincount(line)
    short = shapely.length(lines) < SHORTEST_PIECE_M
    return merge_lines(lines[~(faint & short & loose_ends(lines).any(1))])


def _bridged(lines: np.ndarray, support: Support) -> np.ndarray:
    """Extend each loose end to the best vertex ahead: near, straight on, and rather an end."""
    line, last = np.nonzero(loose_ends(lines))
    if not len(line):
        return lines
    tips = _complex(end_points(lines)[line, last])
    behind = shapely.line_interpolate_point(lines[line], np.where(last, -HEADING_M, HEADING_M))
    headings = dict(zip(tips, tips - _complex(shapely.get_coordinates(behind))))
    xy, owner = shapely.get_coordinates(lines, return_index=True)
    nearby = scipy.spatial.KDTree(xy).query_ball_point(np.c_[tips.real, tips.imag], LONGEST_GAP_M)
    vertices = _complex(xy)
    is_tip, choices = np.isin(vertices, tips), []
    for tip, near in zip(tips, nearby):
        near = np.array(near)[vertices[near] != tip]
        reach = vertices[near] - tip
        turn = abs(np.angle(reach / headings[tip])) / WIDEST_TURN
        costs = np.where(turn < 1, abs(reach) * (1 + turn**2) / (1 + is_tip[near]), np.inf)
        if np.isfinite(costs).any():
            best = costs.argmin()
            along = tip + reach[best] * np.linspace(0.25, 0.75, 16)
            needed = EVIDENCE * abs(reach[best]) / LONGEST_GAP_M
            if support(np.c_[along.real, along.imag]).clip(0, 1).mean() >= needed:
                choices.append((costs[best], tip.real, tip.imag, near[best]))
    bridges, taken, met = [], set(), np.zeros(len(lines), bool)
    for _, x, y, vertex in sorted(choices):
        if complex(x, y) not in taken:
            taken |= {complex(x, y), vertices[vertex]}
            bridges.append(shapely.LineString([(x, y), xy[vertex]]))
            met[owner[vertex]] = True
    return merge_lines(np.r_[lines[~met], segments(lines[met]), bridges])


def _one_node_each(lines: np.ndarray) -> np.ndarray:
    """Merge forks that a stub connects into one node. A skeleton draws a crossing as two."""
    stub = ~loose_ends(lines).any(1) & (shapely.length(lines) < JUNCTION_M)
    if not stub.any():
        return lines
    ends, group = _complex(end_points(lines[stub])), clusters(lines[stub])
    middles = [np.unique(ends[group == number]).mean() for number in range(group.max() + 1)]
    nodes = {end: middles[number] for pair, number in zip(ends, group) for end in pair}
    lines = lines[~stub]
    for index in np.flatnonzero(np.isin(_complex(end_points(lines)), ends).any(1)):
        first, *inner, last = _complex(shapely.get_coordinates(lines[index]))
        for node in (nodes[end] for end in (first, last) if end in nodes):
            inner = [point for point in inner if abs(point - node) > JUNCTION_M / 2]
        path = np.array([nodes.get(first, first), *inner, nodes.get(last, last)])
        lines[index] = shapely.linestrings(path.real, path.imag)
    return merge_lines(lines[shapely.length(lines) > 0])


def _complex(xy: np.ndarray) -> np.ndarray:
    """Return (..., 2) points as x + iy."""
    return xy[..., 0] + 1j * xy[..., 1]
