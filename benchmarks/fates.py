"""Simulated faults: what a footprint would be in a map that is wrong about it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import shapely

from mapmend.pipeline.topology import buffered

SMALLEST_CHANGE_M2 = 40
"""A smaller wing cannot be told from the way in which another mapper would draw the roof."""
SMALLEST_SHARE = 0.3
"""Of the larger of the two outlines: the least that a wing changes."""
MISPLACED_M = 4, 10
"""How far a misplaced footprint lies from where its neighbours would have it."""
FARTHEST_M = 70
"""No fault reaches farther than this from the label that it is made of."""
MERGED_GAP_M = 1.5, 10
"""How far apart two buildings stand that are drawn as one."""


class Fate(IntEnum):
    """What has become of a mapped footprint."""

    RIGHT = 0
    GONE = 1
    EXTENDED = 2
    REDUCED = 3
    SPLIT = 4
    MISPLACED = 5


class Fault(NamedTuple):
    """A wrong footprint, and the indexes of the labels that it stands in place of."""

    footprint: shapely.Geometry
    replaces: tuple[int, ...]


def simulate(
    fate: Fate, index: int, labels: shapely.STRtree, rng: np.random.Generator, scale: float
) -> Fault | None:
    """Return a random fault made from one label, or None if this draw gives no plausible one.

    Args:
        fate: What mending should say of the fault. An `EXTENDED` one lacks a part of the building.
        index: The label, which is taken to be right.
        labels: All of its class around it, in metres.
        rng: Draws the size, the side and the direction.
        scale: The class's.
    """
    footprint = labels.geometries[index]
    if fate is Fate.GONE:
        phantom = _displaced(footprint, scale * rng.uniform(15, FARTHEST_M), rng)
        is_clear = not len(labels.query(phantom, "dwithin", distance=scale * rng.uniform(1, 6)))
        return Fault(phantom, ()) if is_clear else None
    if fate is Fate.MISPLACED:
        return Fault(_displaced(footprint, scale * rng.uniform(*MISPLACED_M), rng), (index,))
    if fate is Fate.EXTENDED:
        fault = Fault(footprint - _end(footprint, -0.05, rng.uniform(0.3, 0.7), rng), (index,))
    elif fate is Fate.REDUCED:
        fault = Fault(footprint | _end(footprint, -rng.uniform(0.4, 1.3), 0.2, rng), (index,))
    elif merged := _merged(index, labels, rng, scale):
        fault = merged
    else:
        return None
    if fault.footprint.geom_type != "Polygon":
        return None
    smaller, larger = sorted([footprint.area, fault.footprint.area])
    is_plain = larger - smaller > max(SMALLEST_CHANGE_M2 * scale**2, SMALLEST_SHARE * larger)
    struck = {*labels.query(fault.footprint, "intersects")} - {*fault.replaces}
    is_possible = fate is Fate.EXTENDED or not struck
    return fault if is_plain and is_possible and smaller > larger / 4 else None


def _displaced(
    footprint: shapely.Geometry, metres: float, rng: np.random.Generator
) -> shapely.Geometry:
    angle = rng.uniform(0, 2 * np.pi)
    step = metres * np.array([np.cos(angle), np.sin(angle)])
    return shapely.transform(footprint, lambda xy: xy + step)


def _end(
    footprint: shapely.Geometry, start: float, end: float, rng: np.random.Generator
) -> shapely.Polygon:
    """Return a rectangle at a random side of a footprint, as wide as that side or narrower.

    `start` and `end` are shares of the footprint's depth, counted inwards from that side.
    """
    corners = shapely.get_coordinates(shapely.oriented_envelope(footprint))[:4]
    corners = np.roll(corners, rng.integers(4), 0)
    axes = rng.permutation([corners[1] - corners[0], corners[3] - corners[0]])
    width = min(rng.uniform(0.5, 1.8), 1.01)
    shares = np.array([(start, -0.01), (end, -0.01), (end, width), (start, width)])
    return shapely.Polygon(corners[0] + shares @ axes)


def _merged(
    index: int, labels: shapely.STRtree, rng: np.random.Generator, scale: float
) -> Fault | None:
    """Return a label and a neighbour of like size as one outline, drawn in one of three ways."""
    footprint, (least, most) = labels.geometries[index], scale * np.array(MERGED_GAP_M)
    near = np.sort(labels.query(footprint, "dwithin", distance=most))
    ratios = shapely.area(labels.geometries[near]) / footprint.area
    near = near[(footprint.distance(labels.geometries[near]) > least) & (abs(np.log(ratios)) < 1.1)]
    if not len(near):
        return None
    pair = index, int(rng.choice(near))
    both = shapely.union_all(labels.geometries[[*pair]])
    bridged = buffered(both, 0.6 * most, -0.6 * most)
    return Fault(
        (both.convex_hull, shapely.oriented_envelope(both), bridged)[rng.integers(3)], pair
    )
