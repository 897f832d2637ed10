"""What the model found and the map lacks. The more complete the map, the surer it must be."""

import geopandas as gpd
import numpy as np
import shapely

from ...models.bundle import Thresholds
from ...tiling.labels.tags import is_separated
from ...tiling.rasterise import surfaces
from ...tiling.stores import shapes
from ..align.offsets import OffsetField
from ..topology import clusters, loose_ends, merge_lines
from ..vectorise.detections import new_features

SURE = {"building": (0.93, 0.78), "road": (0.9, 0.7)}
"""The confidence that an addition needs where nothing is missing, and where much is, as a share of
what the model gives to a clear example: twice its threshold."""
MUCH = 0.2
SMALLEST_M2 = 25
SLIVER = 0.15
"""An overlap up to this share of a found building is trimmed off; more means it is mapped."""
CORRIDOR_M = 4
"""A found line this near a mapped road's edge is that road."""
SHORTEST_M = 30
ISOLATED_M = 200
"""A piece that joins no mapped road must be a network of its own, at least this long."""
SNAP_M = 3


def confidence_needed(
    kind: str, geometries: np.ndarray, lattice: OffsetField, thresholds: Thresholds
) -> np.ndarray:
    missing = lattice.missing(kind, shapely.get_coordinates(shapely.centroid(geometries)))
    return 2 * getattr(thresholds, kind) * np.interp(missing, [0, MUCH], SURE[kind])


def new_buildings(polygons: np.ndarray, mapped: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    standing = mapped[mapped.visible & (mapped.kind == "building")]
    rest = _outside(polygons, shapes(standing), gap=0.05)
    parts, owner = shapely.get_parts(rest, return_index=True)
    whole = shapely.area(parts) >= np.maximum(
        (1 - SLIVER) * shapely.area(polygons[owner]), SMALLEST_M2
    )
    return new_features("building", parts[whole])


def unmapped_lines(found: gpd.GeoDataFrame, mapped: gpd.GeoDataFrame) -> np.ndarray:
    """The found roads' stretches away from mapped ones, joined again across the blocks' edges."""
    corridors = surfaces(mapped[mapped.width_m > 0], CORRIDOR_M)
    lines = shapely.get_parts(_outside(shapes(found[found.kind == "road"]), corridors))
    return merge_lines(lines[shapely.length(lines) > 0])


def new_roads(
    lines: np.ndarray,
    mapped: gpd.GeoDataFrame,
    placed: np.ndarray,
    square: shapely.Polygon,
) -> gpd.GeoDataFrame:
    """The stretches in a block's square, drawn on to the mapped roads that they run into.

    `mapped` lies on the imagery; `placed` holds the same features as the map will show them.
    """
    lines, ways = merge_lines(lines), mapped[mapped.width_m > 0]
    if len(lines):
        piece = clusters(lines)
        length = np.bincount(piece, shapely.length(lines))[piece]
        level = ~ways.tags.map(is_separated).to_numpy(bool)
        lines, joined = _join(
            lines, placed[mapped.width_m > 0][level], surfaces(ways[level], CORRIDOR_M)
        )
        needed = np.where(np.bincount(piece, joined)[piece] > 0, SHORTEST_M, ISOLATED_M)
        lines = shapely.get_parts(shapely.clip_by_rect(lines[length >= needed], *square.bounds))
    return new_features("road", lines)


def _outside(geometries: np.ndarray, polygons: np.ndarray, gap: float = 0) -> np.ndarray:
    rest = geometries.copy()
    for ours, theirs in shapely.STRtree(polygons).query(geometries, "intersects").T:
        cover = polygons[theirs].buffer(gap, join_style="mitre") if gap else polygons[theirs]
        rest[ours] = rest[ours].difference(cover)
    return rest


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
        if (distances := np.hypot(*(vertices - foot).T)).min() < SNAP_M:
            foot = vertices[distances.argmin()]
        line, last = loose[tip]
        xy = shapely.get_coordinates(lines[line])
        lines[line] = shapely.LineString([*xy, foot] if last else [foot, *xy])
        joined[line] = True
    return lines, joined
