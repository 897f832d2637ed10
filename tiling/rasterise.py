"""Rasterising: features as the masks that a model is trained on."""

from collections.abc import Iterable

import cv2
import numpy as np
import shapely

from ..core.classes import FeatureClass
from .grid import Box, Grid
from .schema import LabelFrame
from .stores import shapes

OUTLINE_M = 1.0
"""An outline reaches this far to each side of a wall."""
CORE_M = 5
"""The width of a line's middle strip, which is drawn however near its neighbour runs."""
PARTED_M = 12
"""The ground between two such strips is left out where it is narrower than this."""
VALIDATION_CELL_M = 256
"""A side of the squares that are held out of training, unless the mapped ground is small."""
VALIDATION_SHARE = 0.1
"""That of the ground which `validation` holds out."""


def burn(geometries: np.ndarray | list[shapely.Geometry], grid: Grid, box: Box) -> np.ndarray:
    """Return boolean (rows, columns): the pixels of a box whose centre lies in any polygon.

    It counts the edges to each pixel's left. Rasterio takes polygons one by one, through GeoJSON,
    and is ten times slower for it.

    Args:
        geometries: Polygons or multipolygons in the grid's CRS.
        grid: The grid that the box is on.
        box: The pixels to draw.
    """
    rings = shapely.get_rings(shapely.orient_polygons(shapely.get_parts(geometries)))
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = (grid.to_pixels(xy) - [box.left + 0.5, box.top + 0.5]).T
    height, width = box.shape
    edges = np.flatnonzero(np.diff(ring) == 0)
    # One entry for each edge and each row of pixel centres that it crosses.
    first, last = np.ceil([y[edges], y[edges + 1]]).clip(0, height).astype(int)
    spans = abs(last - first)
    edge = edges.repeat(spans)
    rows = (np.minimum(first, last) - spans.cumsum() + spans).repeat(spans) + np.arange(len(edge))
    rise = y[edge + 1] - y[edge]
    cols = np.ceil(x[edge] + (rows - y[edge]) * (x[edge + 1] - x[edge]) / rise).clip(0, width)
    winding = np.zeros((height, width + 1), np.int16)
    np.add.at(winding, (rows, cols.astype(int)), np.sign(rise).astype(np.int16))
    return winding.cumsum(1, np.int16)[:, :width] != 0


def surfaces(features: LabelFrame, margin_m: float = 0) -> np.ndarray:
    """Return the ground that each feature covers, grown by `margin_m`.

    A line is buffered to its `width_m`. Without width or margin it stays a line.
    """
    polygons = shapes(features)
    reach = features.width_m.to_numpy() / 2 + margin_m
    polygons[reach > 0] = shapely.buffer(polygons[reach > 0], reach[reach > 0], quad_segs=2)
    return polygons


def draw(features: LabelFrame, classes: Iterable[FeatureClass], grid: Grid, box: Box) -> np.ndarray:
    """Return boolean (outputs of `classes`, rows, columns): the visible features in a box.

    A polygon class has two planes, its mask and its outline. A line class has one, its surface.
    """
    planes = []
    for feature_class in classes:
        members = features[features.visible & (features.kind == feature_class.name)]
        if feature_class.is_polygon:
            reach = max(OUTLINE_M * feature_class.scale, 0.7 * grid.resolution)
            outlines = shapely.buffer(shapely.boundary(shapes(members)), reach, quad_segs=1)
            planes += [burn(shapes(members), grid, box), burn(outlines, grid, box)]
        else:
            planes.append(_burn_lines(members, grid, box))
    return np.stack(planes)


def _burn_lines(lines: LabelFrame, grid: Grid, box: Box) -> np.ndarray:
    """Return boolean (rows, columns): the lines' surfaces.

    Lines that run side by side get a gap between them, or they would be detected as one.
    """
    side = 2 * grid.pixels(PARTED_M / 2) + 1
    outer = box.pad(side)
    cores = burn(surfaces(lines.assign(width_m=CORE_M)), grid, outer)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    between = cv2.morphologyEx(cores.view(np.uint8), cv2.MORPH_BLACKHAT, disc)[box.within(outer)]
    return burn(surfaces(lines), grid, box) & (between == 0)


def validation(grid: Grid, box: Box, cell_m: float = VALIDATION_CELL_M) -> np.ndarray:
    """Return boolean (rows, columns): the pixels of a box that are held out for validation.

    They are a fixed tenth of the ground, in squares that lie evenly apart.
    """
    rows, cols = np.ogrid[box.top : box.bottom, box.left : box.right]
    return is_held_out((cols + 0.5) * grid.resolution, -(rows + 0.5) * grid.resolution, cell_m)


def is_held_out(x: np.ndarray, y: np.ndarray, cell_m: float) -> np.ndarray:
    """Return whether each point of the grid's CRS lies in a validation cell of so many metres."""
    return (x // cell_m % 10).astype(np.uint8) == (3 * (-y // cell_m) % 10).astype(np.uint8)
