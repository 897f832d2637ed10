"""Joining added lines to the mapped ones."""

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...sources.labels.reader import geometry_id
from ...sources.labels.tags import is_separated
from ...tiling.rasterise import surfaces
from ...tiling.schema import LabelFrame
from ..changes.unmapped import CORRIDOR_M
from ..topology import clusters, loose_ends, merge_lines

ISOLATED_M = 200
"""A piece that joins no mapped line must be a network of its own, at least this long."""
SNAP_M = 3
"""A loose end joins a corridor that is this near, and at a vertex if one is this near."""


def joined_lines(
    feature_class: FeatureClass,
    lines: np.ndarray,
    labels: LabelFrame,
    placed: np.ndarray,
    square: shapely.Polygon,
) -> np.ndarray:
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
        lines, joined = extended(lines, labels, placed)
        connected = np.bincount(piece, joined)[piece] > 0
        wanted = (length >= feature_class.smallest_addition) & (connected | (length >= ISOLATED_M))
        lines = shapely.get_parts(shapely.clip_by_rect(lines[wanted], *square.bounds))
    return lines


def extended(
    lines: np.ndarray, labels: LabelFrame, placed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Extend each loose end that touches a label's corridor to that label, as it is `placed`.

    Returns:
        The lines, and which of them were extended.
    """
    at_grade = (labels.width_m > 0).to_numpy() & ~labels.tags.map(is_separated).to_numpy(bool)
    ways, corridors = placed[at_grade], surfaces(labels[at_grade], CORRIDOR_M)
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


def traced_ids(pieces: np.ndarray, traced: np.ndarray) -> list[str]:
    """Return an id for each joined line that depends only on the vertices that were traced.

    Its ends follow the labels, which lie elsewhere when the moves are left.
    """
    known = shapely.get_coordinates(traced).view(complex)
    ids = []
    for piece in pieces:
        xy = shapely.get_coordinates(piece)
        own = xy[np.isin(xy.view(complex)[:, 0], known)]
        ids.append(geometry_id(shapely.LineString(own) if len(own) > 1 else piece))
    return ids
