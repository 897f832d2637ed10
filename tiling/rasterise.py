"""Features as the arrays that a model learns from."""

from collections.abc import Iterable

import cv2
import geopandas as gpd
import numpy as np
import shapely

from ..core.classes import FeatureClass
from .grid import Box, Grid
from .stores import shapes

OUTLINE_M = 1.0
"""An outline reaches this far to each side of a wall."""
CORE_M, PARTED_M = 5, 12
VALIDATION_CELL_M = 256


def burn(geometries: np.ndarray | list[shapely.Geometry], grid: Grid, box: Box) -> np.ndarray:
    """Which pixels have their centre in a polygon, by counting the edges to their left.

    Rasterio takes polygons one by one, through GeoJSON, and is ten times slower for it.
    """
    rings = shapely.get_rings(shapely.orient_polygons(shapely.get_parts(geometries)))
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = (grid.to_pixels(xy) - [box.left + 0.5, box.top + 0.5]).T
    (height, width), edges = box.shape, np.flatnonzero(np.diff(ring) == 0)
    first, last = np.ceil([y[edges], y[edges + 1]]).clip(0, height).astype(int)
    spans = abs(last - first)
    edge = edges.repeat(spans)
    rows = (np.minimum(first, last) - spans.cumsum() + spans).repeat(spans) + np.arange(len(edge))
    rise = y[edge + 1] - y[edge]
    cols = np.ceil(x[edge] + (rows - y[edge]) * (x[edge + 1] - x[edge]) / rise).clip(0, width)
    turns = np.zeros((height, width + 1), np.int16)
    np.add.at(turns, (rows, cols.astype(int)), np.sign(rise).astype(np.int16))
    return turns.cumsum(1, np.int16)[:, :width] != 0


def surfaces(features: gpd.GeoDataFrame, margin_m: float = 0) -> np.ndarray:
    """The ground that each feature covers."""
    polygons, reach = shapes(features), features.width_m.to_numpy() / 2 + margin_m
    polygons[reach > 0] = shapely.buffer(polygons[reach > 0], reach[reach > 0], quad_segs=2)
    return polygons


def draw(
    features: gpd.GeoDataFrame, classes: Iterable[FeatureClass], grid: Grid, box: Box
) -> np.ndarray:
    """Return boolean (outputs of `classes`, rows, columns): the visible features in a box."""
    planes = []
    for feature_class in classes:
        members = features[features.visible & (features.kind == feature_class.name)]
        if feature_class.is_polygon:
            reach = max(OUTLINE_M, 0.7 * grid.resolution)
            outlines = shapely.buffer(shapely.boundary(shapes(members)), reach, quad_segs=1)
            planes += [burn(shapes(members), grid, box), burn(outlines, grid, box)]
        else:
            planes.append(_paved(members, grid, box))
    return np.stack(planes)


def _paved(roads: gpd.GeoDataFrame, grid: Grid, box: Box) -> np.ndarray:
    """With a gap between roads that run side by side, or they would be found as one."""
    side = 2 * grid.pixels(PARTED_M / 2) + 1
    cores = burn(surfaces(roads.assign(width_m=CORE_M)), grid, outer := box.pad(side))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    between = cv2.morphologyEx(cores.view(np.uint8), cv2.MORPH_BLACKHAT, disc)[box.within(outer)]
    return burn(surfaces(roads), grid, box) & (between == 0)


def validation(grid: Grid, box: Box) -> np.ndarray:
    """A fixed tenth of the ground, in squares that lie evenly apart."""
    rows, cols = np.ogrid[box.top : box.bottom, box.left : box.right]
    row, col = (((side + 0.5) * grid.resolution // VALIDATION_CELL_M) for side in (rows, cols))
    return (col % 10).astype(np.uint8) == (3 * row % 10).astype(np.uint8)
