"""A vertex on a mapped line wherever an added line of its class ends on it."""

import numpy as np
import shapely

from ...core.status import Status
from ...tiling.heights import split_heights, with_heights
from ...tiling.schema import FeatureFrame
from ...tiling.stores import VectorStore, shapes

ON_LINE_M = 1e-3
"""An end this near a line lies on it."""


def with_junctions(features: FeatureFrame, mended: VectorStore) -> FeatureFrame:
    """Return the features, with a vertex on each mapped line where an added one ends.

    If the line has heights, that vertex gets one between its neighbours'.

    Args:
        features: The mended features that a block owns.
        mended: All blocks' features. A line may run through many blocks, and any of them may have
            added a line to it.
    """
    is_way = ((features.width_m > 0) & (features.status != Status.ADDED)).to_numpy()
    if not is_way.any():
        return features
    geometries = with_heights(shapes(features), features.get("heights", ()))
    blocks = mended.grid.blocks(shapely.geometrycollections(geometries[is_way]))
    others = mended.gather(blocks[0], blocks)
    for kind in features.kind[is_way].unique():
        ways = np.flatnonzero(is_way & (features.kind == kind))
        added = shapes(others[(others.kind == kind) & (others.status == Status.ADDED)])
        ends = np.r_[shapely.get_point(added, 0), shapely.get_point(added, -1)]
        pairs = shapely.STRtree(ends).query(geometries[ways], "dwithin", distance=ON_LINE_M)
        for way, end in zip(ways[pairs[0]], ends[pairs[1]]):
            geometries[way] = _with_vertex(geometries[way], end)
    geometries, heights = split_heights(geometries)
    return features.set_geometry(geometries).assign(heights=heights)


def _with_vertex(line: shapely.Geometry, point: shapely.Point) -> shapely.Geometry:
    """Return a line with a vertex at a point on it."""
    if line.has_z:
        point = shapely.force_3d(point, line.interpolate(line.project(point)).z)
    return shapely.snap(line, point, ON_LINE_M)
