"""Detections that the map lacks. The more complete the map, the surer the model must be."""

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...tiling.labels.tags import is_separated
from ...tiling.rasterise import surfaces
from ...tiling.schema import FeatureFrame, LabelFrame
from ...tiling.stores import shapes
from ..align.offsets import OffsetField
from ..topology import clusters, loose_ends, merge_lines
from ..untaught import footprints
from ..vectorise.detections import new_features

MUCH_MISSING = 0.2
"""From this missing share on, an addition needs only the lower of its class's two confidences."""
SLIVER = 0.15
"""An overlap up to this share of a detected polygon is trimmed off; more means it is mapped."""
GAP_M = 0.05
"""What is left between a trimmed polygon and the label that it overlapped."""
CORRIDOR_M = 4
"""A detected line this near the edge of a mapped line's surface is that line."""
CROSSING_M = 15
"""A detected line that runs on a mapped path or plaza for no longer than this only crosses it."""
ISOLATED_M = 200
"""A piece that joins no mapped line must be a network of its own, at least this long."""
SNAP_M = 3
"""A loose end joins a corridor that is this near, and at a vertex if one is this near."""


def confidence_needed(
    feature_class: FeatureClass, geometries: np.ndarray, offsets: OffsetField, threshold: float
) -> np.ndarray:
    """Return the mean probability that each detection needs to be added.

    Args:
        feature_class: Gives the need as a share of what the model gives to a clear example.
        geometries: The detections.
        offsets: Gives the missing share at each.
        threshold: The class's. A clear example has twice this probability.
    """
    centres = shapely.get_coordinates(shapely.centroid(geometries))
    missing = offsets.missing_at(feature_class, centres)
    return 2 * threshold * np.interp(missing, [0, MUCH_MISSING], feature_class.confidence_needed)


def new_polygons(
    feature_class: FeatureClass, polygons: np.ndarray, labels: LabelFrame
) -> FeatureFrame:
    """Return the detected polygons that no label covers, with slivers of overlap trimmed off.

    Args:
        feature_class: The polygons' class.
        polygons: The detections that are confident enough.
        labels: Those of this class alone, moved onto the imagery.
    """
    rest = _outside(polygons, np.r_[shapes(labels[labels.visible]), footprints(labels)], GAP_M)
    parts, owner = shapely.get_parts(rest, return_index=True)
    least = np.maximum(
        (1 - SLIVER) * shapely.area(polygons[owner]), feature_class.smallest_addition
    )
    return new_features(feature_class, parts[shapely.area(parts) >= least])


def unmapped_lines(lines: np.ndarray, labels: LabelFrame) -> np.ndarray:
    """Return the stretches of detected lines outside the corridors of their class's labels.

    They are joined again across the blocks' edges. Those that follow a path are left out too.
    """
    corridors = surfaces(labels[labels.width_m > 0], CORRIDOR_M)
    lines = shapely.get_parts(_outside(lines, corridors))
    return _off_paths(merge_lines(lines[shapely.length(lines) > 0]), footprints(labels))


def new_lines(
    feature_class: FeatureClass,
    lines: np.ndarray,
    labels: LabelFrame,
    placed: np.ndarray,
    square: shapely.Polygon,
) -> FeatureFrame:
    """Return the added lines in a block, extended to the mapped lines that they run into.

    Args:
        feature_class: The lines' class.
        lines: The `unmapped_lines` that are confident enough.
        labels: Those of this class alone, moved onto the imagery.
        placed: The same labels' geometries as the map will show them.
        square: The block's outline, at which the lines are cut.
    """
    lines = merge_lines(lines)
    if len(lines):
        piece = clusters(lines)
        length = np.bincount(piece, shapely.length(lines))[piece]
        has_surface = (labels.width_m > 0).to_numpy()
        ways, placed = labels[has_surface], placed[has_surface]
        at_grade = ~ways.tags.map(is_separated).to_numpy(bool)
        lines, joined = _join(lines, placed[at_grade], surfaces(ways[at_grade], CORRIDOR_M))
        connected = np.bincount(piece, joined)[piece] > 0
        wanted = (length >= feature_class.smallest_addition) & (connected | (length >= ISOLATED_M))
        lines = shapely.get_parts(shapely.clip_by_rect(lines[wanted], *square.bounds))
    return new_features(feature_class, lines)


def _outside(geometries: np.ndarray, polygons: np.ndarray, gap_m: float = 0) -> np.ndarray:
    """Return what is left of each geometry without the polygons that it meets, grown by a gap."""
    rest = geometries.copy()
    for index, other in shapely.STRtree(polygons).query(geometries, "intersects").T:
        cover = polygons[other].buffer(gap_m, join_style="mitre") if gap_m else polygons[other]
        rest[index] = rest[index].difference(cover)
    return rest


def _off_paths(lines: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """Return the lines without their stretches on some polygons, but whole where they cross one."""
    pairs = shapely.STRtree(paths).query(lines, "intersects")
    rest = lines.copy()
    for index in np.unique(pairs[0]):
        line, paving = lines[index], shapely.union_all(paths[pairs[1, pairs[0] == index]])
        on = shapely.get_parts(shapely.line_merge(line & paving))
        followed = on[(shapely.length(on) > CROSSING_M) | paving.contains(line)]
        rest[index] = line - shapely.multilinestrings(followed).buffer(GAP_M)
    rest = shapely.get_parts(rest)
    return merge_lines(rest[shapely.length(rest) > 0])


def _join(
    lines: np.ndarray, ways: np.ndarray, corridors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Extend each loose end that touches a corridor to its way; say which lines were extended."""
    loose = np.argwhere(loose_ends(lines))
    tips = shapely.get_point(lines[loose[:, 0]], -loose[:, 1])
    touching = shapely.STRtree(corridors).query(tips, "dwithin", distance=SNAP_M)
    lines, joined = lines.copy(), np.zeros(len(lines), bool)
    for tip in np.unique(touching[0]):
        way = min(ways[touching[1, touching[0] == tip]], key=tips[tip].distance)
        foot = shapely.get_coordinates(shapely.shortest_line(way, tips[tip]))[0]
        vertices = shapely.get_coordinates(way)
        distances = np.hypot(*(vertices - foot).T)
        if distances.min() < SNAP_M:
            foot = vertices[distances.argmin()]
        line, at_end = loose[tip]
        xy = shapely.get_coordinates(lines[line])
        lines[line] = shapely.LineString([*xy, foot] if at_end else [foot, *xy])
        joined[line] = True
    return lines, joined
