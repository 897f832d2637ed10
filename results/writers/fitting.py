"""Fitting additions to labels that do not lie quite where the mended map has them."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...pipeline.align.offsets import OffsetField
from ...pipeline.changes.unmapped import GAP_M, unmapped_parts
from ...pipeline.mend.moving import into_map_frame
from ...pipeline.topology import end_points
from ...sources.labels.tags import is_separated
from ...tiling.schema import LabelFrame
from ...tiling.stores import shapes

SAME_M = 0.01
"""Points this near each other are one, as the map's degrees are rounded."""
NUDGE_M = 1.5
"""An end this near a line is moved onto it, and a junction this near a vertex onto that."""
DUPLICATE = 0.5
"""An addition of which the labels cover a larger share would map the same thing twice."""
Junctions = dict[int, list[np.ndarray]]
"""By the number of a line, the (x, y) of each point where an addition ends on it."""
log = logging.getLogger("mapmend")


def carried_back(geometries: np.ndarray, labels: LabelFrame, offsets: OffsetField) -> np.ndarray:
    """Return additions that lie on the imagery, moved into the frame of the labels as given.

    A line's end that is on a label already stays, as in a map that left its labels in place.
    """
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    moved = shapely.get_coordinates(into_map_frame(geometries, offsets))
    is_end = (np.diff(owner, prepend=-1) != 0) | (np.diff(owner, append=-1) != 0)
    ends = np.flatnonzero(is_end & (shapely.get_dimensions(geometries) == 1)[owner])
    tree = shapely.STRtree(shapes(labels[labels.width_m > 0]))
    held = ends[tree.query(shapely.points(xy[ends]), "dwithin", distance=SAME_M)[0]]
    moved[held] = xy[held]
    return shapely.set_coordinates(geometries.copy(), moved)


def trimmed(
    feature_class: FeatureClass, polygons: np.ndarray, names: Sequence[str], labels: LabelFrame
) -> np.ndarray:
    """Return added polygons less what the labels and earlier ones cover.

    One of which those cover more than `DUPLICATE` becomes None, and is logged by its id in `names`.
    """
    polygons, fits = polygons.copy(), np.ones(len(polygons), bool)
    mapped, added = shapely.STRtree(shapes(labels[labels.visible])), shapely.STRtree(polygons)
    for index, polygon in enumerate(polygons):
        near, others = (np.sort(t.query(polygon, "dwithin", GAP_M / 2)) for t in (mapped, added))
        cover = np.r_[mapped.geometries[near], polygons[others[(others < index) & fits[others]]]]
        labelled = np.array([shapely.union_all(cover)])
        [rest], [covered] = unmapped_parts(np.array([polygon]), labelled, feature_class.scale)
        fits[index] = covered <= DUPLICATE and rest.area > 0
        polygons[index] = rest if fits[index] else None
        if not fits[index]:
            words = "Left out the added %s %s: it lies on one that is still mapped."
            log.info(words, feature_class.name, names[index])
    return polygons


def joined(lines: np.ndarray, labels: LabelFrame, reach_m: float) -> tuple[np.ndarray, Junctions]:
    """Return added lines that end exactly on the lines that they run into, and the labels' part.

    A line that shrinks to a point becomes None.

    Args:
        lines: The additions.
        labels: Those of their class. The junctions are by this frame's index.
        reach_m: How far a loose end is extended: to a label at grade, or else to another addition.
    """
    ways = labels[labels.width_m > 0]
    ways = ways[~ways.tags.map(is_separated).to_numpy(bool)]
    tree, lines = shapely.STRtree(shapes(ways)), lines.copy()
    junctions: Junctions = defaultdict(list)
    nodes = defaultdict(list)
    for (line, at_end), xy in zip(np.ndindex(len(lines), 2), end_points(lines).reshape(-1, 2)):
        nodes[tuple(xy)].append((line, at_end))
    loose = []
    for node, ends in nodes.items():
        near = tree.query_nearest(shapely.Point(node), reach_m if len(ends) == 1 else NUDGE_M)
        if len(near):
            met = junctions[int(ways.index[near.min()])]
            met.append(_foot(tree.geometries[near.min()], node, met))
            for line, at_end in ends:
                lines[line] = _ending_at(lines[line], at_end, met[-1])
        elif len(ends) == 1:
            loose.append((node, *ends[0]))
    _join_each_other(lines, loose, reach_m)
    lines[shapely.length(lines) < SAME_M] = None
    return lines, dict(junctions)


def _join_each_other(lines: np.ndarray, loose: list[tuple], reach_m: float) -> None:
    """Extend each loose (point, line, end) to the nearest line that its own does not meet."""
    tree = shapely.STRtree(lines)
    for node, line, at_end in loose:
        tip = shapely.Point(node)
        near = np.sort(tree.query(tip, "dwithin", distance=reach_m))
        apart = near[~shapely.intersects(lines[near], lines[line])]
        if len(apart) and shapely.intersects(lines[near], tip).sum() == 1:  # it is still loose
            other = apart[shapely.distance(lines[apart], tip).argmin()]
            foot = _foot(lines[other], node, [])
            lines[other] = shapely.snap(lines[other], shapely.Point(foot), SAME_M)
            lines[line] = _ending_at(lines[line], at_end, foot)


def _foot(way: shapely.Geometry, xy: tuple, junctions: list[np.ndarray]) -> np.ndarray:
    """Return the point of a way that is nearest to (x, y), or a vertex or junction close to it."""
    foot = shapely.get_coordinates(shapely.shortest_line(way, shapely.Point(xy)))[0]
    vertices = np.vstack([shapely.get_coordinates(way), *junctions])
    distances = np.hypot(*(vertices - foot).T)
    return vertices[distances.argmin()] if distances.min() < NUDGE_M else foot


def _ending_at(line: shapely.Geometry, at_end: int, point: np.ndarray) -> shapely.LineString:
    """Return a line whose start or end is moved to a point, or extended to one that is farther."""
    step = 1 if at_end else -1
    xy = shapely.get_coordinates(line)[::step]
    if np.hypot(*(xy[-1] - point)) <= 2 * NUDGE_M:
        xy = xy[:-1]
    return shapely.LineString([*xy, point][::step])
