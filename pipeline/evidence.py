"""What the probabilities say of a feature."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..tiling.rasterise import BUILDING, ROAD
from ..tiling.stores import RasterStore, shapes

PROBES = 8
"""A footprint is probed on a lattice of this many points a side."""
PROBE_STEP_M = 3
SECTION_STEP_M = 20
WIDEST_M = 40


def confidence(features: gpd.GeoDataFrame, image: RasterStore, seen: RasterStore) -> np.ndarray:
    """The mean probability over each feature; NaN where most of it has no imagery."""
    xy, owner = probes(shapes(features))
    plane = np.where(features.kind == "road", ROAD, BUILDING)[owner]
    probability = seen.sample(xy)[np.arange(len(xy)), plane] / 255
    total, shown, points = (
        np.bincount(owner, values, len(features))
        for values in (probability, image.sample(xy)[:, 0] > 0, None)
    )
    return np.where(2 * shown > points, total / np.maximum(shown, 1), np.nan)


def widths(features: gpd.GeoDataFrame, seen: RasterStore, threshold: float) -> np.ndarray:
    """For each road that is seen, the median of its cross-sections, in metres; else NaN."""
    roads = np.flatnonzero(features.kind == "road")
    lines, road = shapely.get_parts(shapes(features)[roads], return_index=True)
    xy, line = shapely.get_coordinates(shapely.segmentize(lines, SECTION_STEP_M), return_index=True)
    points = xy.view(complex)[:, 0]
    steps = np.diff(points)[real := (np.diff(line) == 0) & (np.diff(points) != 0)]
    pixel = seen.grid.coarse.resolution
    reach = np.arange(pixel / 2, WIDEST_M / 2, pixel) * [[[1j]], [[-1j]]]
    across = (points[:-1][real] + steps / 2)[:, None] + (steps / abs(steps))[:, None] * reach
    paved = seen.sample(across.reshape(-1, 1).view(float))[:, ROAD] > 255 * threshold
    metres = paved.reshape(across.shape).cumprod(2).sum((0, 2)) * pixel
    sections = pd.Series(metres, roads[road[line[:-1][real]]])[metres > 0]
    return sections.groupby(level=0).median().reindex(range(len(features))).to_numpy()


def probes(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points spread evenly over polygons and along lines, and the index of each one's geometry."""
    flat = shapely.get_dimensions(geometries) == 2
    polygons, lines = np.flatnonzero(flat), np.flatnonzero(~flat)
    bounds = shapely.bounds(geometries[polygons])[:, None]
    shares = (np.argwhere(np.ones((PROBES, PROBES))) + 0.5) / PROBES
    lattice = bounds[..., :2] + shares * (bounds[..., 2:] - bounds[..., :2])
    shapely.prepare(geometries[polygons])
    within = shapely.contains_xy(geometries[polygons, None], lattice[..., 0], lattice[..., 1])
    shapely.destroy_prepared(geometries[polygons])
    middles = shapely.get_coordinates(shapely.point_on_surface(geometries[polygons]))
    along, line = shapely.get_coordinates(
        shapely.segmentize(geometries[lines], PROBE_STEP_M), return_index=True
    )
    owners = polygons[np.nonzero(within)[0]], polygons, lines[line]
    return np.concatenate([lattice[within], middles, along]), np.concatenate(owners)
