"""A vertex on a given road wherever an added road ends on it."""

import geopandas as gpd
import numpy as np
import shapely

from ...tiling.stores import VectorStore, join, shapes

ON_M = 1e-3


def with_junctions(features: gpd.GeoDataFrame, mended: VectorStore) -> gpd.GeoDataFrame:
    """A way may run through many blocks, and any of them may have added a road to it."""
    geometries = shapes(features)
    ways = np.flatnonzero((features.width_m > 0) & (features.status != "added"))
    blocks = mended.grid.blocks(shapely.geometrycollections(geometries[ways])) if len(ways) else []
    others = join([mended.read(block) for block in blocks])
    if not len(others):
        return features
    added = shapes(others[(others.kind == "road") & (others.status == "added")])
    ends = np.r_[shapely.get_point(added, 0), shapely.get_point(added, -1)]
    for way, end in shapely.STRtree(ends).query(geometries[ways], "dwithin", distance=ON_M).T:
        geometries[ways[way]] = shapely.snap(geometries[ways[way]], ends[end], ON_M)
    return features.set_geometry(geometries)
