"""Straight walls for traced outlines, square to each other where the outline allows.

An outline is cut into the stretches that cost least: their squared distance from a straight line,
plus a price for each wall. A wall along the building's own axes is cheaper than a slanting one.
"""

import numpy as np
import shapely

STEP = 1.0
"""Pixels between the points that stand for an outline, up to `MOST_POINTS`."""
MOST_POINTS = 384
AT_ONCE = 256
"""Outlines that are fitted together."""
WALL_PRICE, SLANT_PRICE = 2.0, 16.0
"""In pixels cubed: a squared distance along a length."""
ALONG, ACROSS, SLANT = range(3)
CORNER_REACH = 3.0
"""Pixels. Walls that would meet farther from the outline are joined by a short one."""
ROUND, ROUND_FROM = 0.88, 80
"""An outline that fills this share of its circle, and has so many pixels, is round."""


def straighten(polygons: np.ndarray) -> np.ndarray:
    """Polygons in pixels, centred and true to angle. Round ones give None; some end invalid."""
    rings, owner = shapely.get_rings(polygons, return_index=True)
    lengths, turns = shapely.length(rings), _axes(polygons)[owner]
    counts = np.clip(lengths / STEP // 8 * 8 + 8, 16, MOST_POINTS).astype(int)
    longest_first = np.argsort(-counts)
    for start in range(0, len(rings), AT_ONCE):
        count = counts[some := longest_first[start : start + AT_ONCE]]
        points = _spread(rings[some], count) / turns[some, None]
        first = (abs(points.real) + abs(points.imag)).argmax(1)  # the farthest corner
        around = (first[:, None] + np.arange(count[0] + 1)) % count[:, None]
        points = np.take_along_axis(points, around, 1)
        corners, line = _corners(points, *_cheapest_walls(points, count, lengths[some] / count))
        enough = np.bincount(line)[line] >= 3
        corners = (corners * turns[some[line]])[enough]
        rings[some] = shapely.linearrings(
            corners.real, corners.imag, indices=line[enough], out=rings[some]
        )
    area = shapely.area(shapely.polygons(shapely.get_exterior_ring(polygons)))
    circle = np.pi * shapely.minimum_bounding_radius(polygons[area > ROUND_FROM]) ** 2
    drawn = shapely.polygons(rings, indices=owner)
    drawn[np.flatnonzero(area > ROUND_FROM)[area[area > ROUND_FROM] > ROUND * circle]] = None
    return drawn


def _spread(rings: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A row of evenly spaced points for each ring, as complex numbers. Short rows repeat."""
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    points = xy.view(complex)[:, 0]
    along = abs(np.diff(points, prepend=0)).cumsum()
    starts = along[np.searchsorted(ring, range(len(rings)))]
    shares = np.arange(counts.max()) % counts[:, None] / counts[:, None]
    return np.interp(starts[:, None] + shapely.length(rings)[:, None] * shares, along, points)


def _axes(polygons: np.ndarray) -> np.ndarray:
    """The turn of each one's walls: their main direction, with a right angle counting as none."""
    xy, owner = shapely.get_coordinates(
        shapely.simplify(shapely.get_exterior_ring(polygons), 0.3, preserve_topology=False),
        return_index=True,
    )
    sides = np.diff(xy.view(complex)[:, 0]) * (np.diff(owner) == 0)
    directions, mean = np.exp(4j * np.angle(sides)), np.ones(len(polygons), complex)
    for focus in 0, 2, 8:  # slanting walls count less each time
        closeness = np.exp(focus * (directions / mean[owner[1:]]).real)
        sums = np.zeros(len(polygons), complex)
        np.add.at(sums, owner[1:], abs(sides) ** 2 * closeness * directions)
        mean = np.exp(1j * np.angle(sums))
    return np.exp(1j * np.angle(mean) / 4)


def _cheapest_walls(points: np.ndarray, counts: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Each wall's line, first point, last point and sort, in order, by dynamic programming.

    The lines come longest first, and each closes at the point that `counts` names.
    """
    lines, count = points.shape
    x, y = (centred := points.T - points[:, 0]).real, centred.imag
    sums = np.pad(np.stack([x, y, x * x, y * y, x * y]).cumsum(1), ((0, 0), (1, 0), (0, 0)))
    prices = np.array([WALL_PRICE, WALL_PRICE, SLANT_PRICE])[:, None] / step
    before = np.zeros((3, count, lines))  # the least cost up to a point where such a wall may begin
    starts, sorts = (np.zeros((3, count, lines), int) for _ in range(2))
    barred = np.diag([np.inf, np.inf, 0])[..., None]  # no square wall follows one of its own sort
    for end in range(1, count):
        share, n = 1 / np.arange(end + 1, 1, -1)[:, None], np.count_nonzero(counts >= end)
        sx, sy, sxx, syy, sxy = sums[:, end + 1, None, :n] - sums[:, :end, :n]
        xx, yy, xy = sxx - sx * sx * share, syy - sy * sy * share, sxy - sx * sy * share
        slant = (xx + yy - np.sqrt((xx - yy) ** 2 + 4 * xy**2)) / 2
        costs = np.stack([yy, xx, slant]) + before[:, :end, :n]
        starts[:, end, :n], least = costs.argmin(1), costs.min(1) + prices[:, :n] + barred
        sorts[:, end, :n], before[:, end, :n] = least.argmin(1), least.min(1)
    line, last, sort, walls = np.arange(lines), counts, np.full(lines, SLANT), []
    while len(line):
        sort = sorts[sort, last, line]
        walls.append([line, first := starts[sort, last, line], last, sort])
        line, last, sort = line[first > 0], first[first > 0], sort[first > 0]
    found = np.hstack(walls)
    return found[:, np.lexsort(found[1::-1])]


def _corners(
    points: np.ndarray, line: np.ndarray, first: np.ndarray, last: np.ndarray, sort: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each wall meets the next, and the line that each corner belongs to."""
    sums = np.pad(np.stack([points, points**2]).cumsum(2), ((0, 0), (0, 0), (1, 0)))
    a, square = (sums[:, line, last + 1] - sums[:, line, first]) / (last + 1 - first)
    u = np.where(sort == SLANT, np.exp(0.5j * np.angle(square - a * a)), 1j**sort)
    closing = np.diff(line, append=-1) != 0
    following = np.where(closing, np.searchsorted(line, line), np.arange(len(line)) + 1)
    b, v, cut = a[following], u[following], points[line, last]
    sine = (v / u).imag
    meeting = a - u * ((b - a) / v).imag / np.where(abs(sine) > 0.1, sine, 1)
    meet = (abs(sine) > 0.1) & (abs(meeting - cut) < CORNER_REACH)
    pairs = np.c_[
        np.where(meet, meeting, a + u * ((cut - a) / u).real), b + v * ((cut - b) / v).real
    ]
    return pairs[np.c_[np.ones_like(meet), ~meet]], line.repeat(2 - meet)
