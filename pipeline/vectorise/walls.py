"""Straight walls for traced outlines, square to each other where the outline allows.

An outline is cut into the stretches that cost least: their squared distance from a straight line,
plus a price for each wall. A wall along the building's own axes is cheaper than a slanting one.
"""

from collections.abc import Iterator

import numpy as np
import shapely

from ..topology import longest_sides

STEP = 1.0
"""Pixels between the points that stand for an outline, up to `MOST_POINTS`."""
MOST_POINTS = 384
"""The most points for one ring: the fit takes time by their square."""
AT_ONCE = 12_000
"""The points of the outlines that are fitted together. They stay in the processor's cache."""
WALL_PRICE, SLANT_PRICE = 2.0, 16.0
"""The cost of a square wall and of a slanting one, in pixels cubed: a squared distance along a
length."""
ALONG, ACROSS, SLANT = range(3)
"""The sorts of wall: along the polygon's main direction, across it, or at any angle."""
CORNER_REACH = 3.0
"""Pixels. Walls that would meet farther from the outline are joined by a short one."""
ROUND, ROUND_FROM = 0.88, 80
"""An outline that fills this share of its circle, and has so many pixels, is round."""


def straighten(polygons: np.ndarray) -> np.ndarray:
    """Return the polygons with straight walls. Round ones give None, and some end invalid.

    Args:
        polygons: In pixels, each centred on the origin, in axes that are true to angle.
    """
    rings, owner = shapely.get_rings(polygons, return_index=True)
    lengths, turns = shapely.length(rings), _axes(polygons)[owner]
    counts = np.clip(lengths / STEP // 8 * 8 + 8, 16, MOST_POINTS).astype(int)
    for some in _batches(counts):
        count = counts[some]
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
    least_circle = np.pi * longest_sides(polygons) ** 2 / 4
    large = np.flatnonzero((area > ROUND_FROM) & (area > ROUND * least_circle))
    circle = np.pi * shapely.minimum_bounding_radius(polygons[large]) ** 2
    straightened = shapely.polygons(rings, indices=owner)
    straightened[large[area[large] > ROUND * circle]] = None
    return straightened


def _batches(counts: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the indexes of rings of similar length, longest first, with about `AT_ONCE` points."""
    order = np.argsort(-counts)
    while len(order):
        some, order = np.split(order, [AT_ONCE // counts[order[0]]])
        yield some


def _spread(rings: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a row of evenly spaced complex points for each ring. Short rows repeat."""
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    points = xy.view(complex)[:, 0]
    along = abs(np.diff(points, prepend=0)).cumsum()
    starts = along[np.searchsorted(ring, range(len(rings)))]
    shares = np.arange(counts.max()) % counts[:, None] / counts[:, None]
    return np.interp(starts[:, None] + shapely.length(rings)[:, None] * shares, along, points)


def _axes(polygons: np.ndarray) -> np.ndarray:
    """Return each polygon's main wall direction, modulo a right angle, as a unit complex number."""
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
    """Return (4, walls): each one's line, first point, last point and sort, by dynamic programming.

    The lines come longest first, and each closes at the point that `counts` names.
    """
    lines, count = points.shape
    centred = points.T - points[:, 0]
    x, y = centred.real, centred.imag
    sums = np.pad(np.stack([y, x, y * y, x * x, x * y]).cumsum(1), ((0, 0), (1, 0), (0, 0)))
    prices = np.array([WALL_PRICE, WALL_PRICE, SLANT_PRICE])[:, None] / step
    before = np.zeros((3, count, lines))  # the least cost up to a point where such a wall may begin
    least = np.zeros_like(before)  # and where such a wall ends
    barred = np.diag([np.inf, np.inf, 0])[..., None]  # no square wall follows one of its own sort
    for end in range(1, count):
        share, n = 1 / np.arange(end + 1, 1, -1)[:, None], np.count_nonzero(counts >= end)
        costs = _misfits(sums[:, end + 1, None, :n] - sums[:, :end, :n], share)
        costs += before[:, :end, :n]
        least[:, end, :n] = costs.min(1) + prices[:, :n]
        before[:, end, :n] = (least[:, end, :n] + barred).min(1)
    line, last, sort, walls = np.arange(lines), counts, np.full(lines, SLANT), []
    sums, before = sums.swapaxes(1, 2).copy(), before.swapaxes(1, 2).copy()
    while len(line):  # each start is found again, as keeping all of them takes longer
        sort = (least[:, last, line] + barred[sort, :, 0].T).argmin(0)
        lengths = last[:, None] + 1 - np.arange(end := last.max())
        stretches = sums[:, line, last + 1, None] - sums[:, :, :end].take(line, 1)
        costs = _misfits(stretches, 1 / np.maximum(lengths, 1))[sort, range(len(line))]
        first = np.where(lengths > 1, costs + before[sort, line, :end], np.inf).argmin(1)
        walls.append([line, first, last, sort])
        line, last, sort = line[first > 0], first[first > 0], sort[first > 0]
    table = np.hstack(walls)
    return table[:, np.lexsort((table[1], table[0]))]  # by line, then by first point


def _misfits(sums: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Return, for each sort of wall, some stretches' squared distances from their best line.

    Args:
        sums: (5, ...): each stretch's of y, x, yy, xx and xy. They are overwritten.
        share: One over its number of points.
    """
    means, (yy, xx, xy) = sums[:2] * share, sums[2:]
    xy -= means[0] * sums[1]
    sums[2:4] -= np.multiply(means, sums[:2], out=means)
    half = np.subtract(xx, yy, out=sums[0])
    half *= 0.5
    xy *= xy
    xy += np.square(half, out=sums[1])
    np.subtract(np.add(half, yy, out=half), np.sqrt(xy, out=xy), out=xy)
    return sums[2:]


def _corners(
    points: np.ndarray, line: np.ndarray, first: np.ndarray, last: np.ndarray, sort: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return where each wall meets the next, and the line that each corner belongs to."""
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
