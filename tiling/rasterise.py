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

    Rasterio takes polygons one by one, through GeoJSON, and is many times slower for it.

    Args:
        geometries: Polygons or multipolygons in the grid's CRS.
        grid: The grid that the box is on.
        box: The pixels to draw.
    """
    return layers(geometries, grid, box) != 0


def layers(geometries: np.ndarray | list[shapely.Geometry], grid: Grid, box: Box) -> np.ndarray:
    """Return int8 (rows, columns): in how many polygons each pixel's centre lies. See `burn`."""
    return _winding_numbers(*_edges(geometries), grid, box)


def _edges(polygons: np.ndarray | list[shapely.Geometry]) -> tuple[np.ndarray, np.ndarray]:
    """Return where each edge starts and ends, as x + iy. Its polygon lies to its left."""
    rings = shapely.get_rings(shapely.orient_polygons(shapely.get_parts(polygons)))
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    points, is_edge = xy.view(complex)[:, 0], ring[1:] == ring[:-1]
    return points[:-1][is_edge], points[1:][is_edge]


def _winding_numbers(starts: np.ndarray, ends: np.ndarray, grid: Grid, box: Box) -> np.ndarray:
    """Return int8 (rows, columns): the sum of the edges, by direction, to each pixel's left."""
    height, width = box.shape
    x, x2 = (points.real / grid.resolution - (box.left + 0.5) for points in (starts, ends))
    y, y2 = (-points.imag / grid.resolution - (box.top + 0.5) for points in (starts, ends))
    # One entry for each edge and each row of pixel centres that it crosses.
    first, last = np.ceil([y, y2]).clip(0, height).astype(int)
    spans = abs(last - first)
    edge = np.arange(len(spans)).repeat(spans)
    rows = (np.minimum(first, last) - spans.cumsum() + spans).repeat(spans) + np.arange(len(edge))
    rise = (y2 - y)[edge]
    cols = np.ceil(x[edge] + (rows - y[edge]) * (x2 - x)[edge] / rise).clip(0, width).astype(int)
    crossings = np.sort((rows * width + cols) * 2 + (rise > 0))  # the lowest bit is the direction
    numbers = np.concatenate([[0], (crossings & 1) * 2 - 1]).cumsum().clip(-127, 127)
    runs = np.diff(np.concatenate([[0], crossings >> 1, [height * width]]))
    return numbers.astype(np.int8).repeat(runs).reshape(height, width)


def _burn_outlines(polygons: np.ndarray, reach_m: float, grid: Grid, box: Box) -> np.ndarray:
    """Return boolean (rows, columns): the pixels so near a polygon's edge, with bevelled corners.

    Each edge is drawn as a strip with pointed ends, which spares buffering the polygons.
    """
    starts, ends = _edges(polygons)
    ahead = np.sign(ends - starts)[:, None] * reach_m * np.array([-1j, 1, 1j])
    strips = np.c_[ends[:, None] + ahead, starts[:, None] - ahead]
    return _winding_numbers(strips.ravel(), np.roll(strips, -1, 1).ravel(), grid, box) != 0


def extent(mask: np.ndarray, box: Box, cell: int = 1) -> Box | None:
    """Return the least part of a box, in whole cells, that holds its mask, if there is any."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    ends = np.array([left, top, left + width + cell - 1, top + height + cell - 1]) // cell * cell
    return Box(*(ends + np.tile(box[:2], 2)).tolist()) if width else None


def cell_sums(mask: np.ndarray, cell: int) -> np.ndarray:
    """Return how many pixels of boolean (rows, columns) are set in each square of `cell` a side."""
    strips = mask.view(np.uint8).reshape(-1, cell, mask.shape[1]).sum(1, np.uint16)
    return strips.reshape(len(strips), -1, cell).sum(2, int)


def dilated(mask: np.ndarray, side: int) -> np.ndarray:
    """Return where a square of `side` pixels, centred on a pixel, meets a boolean mask."""
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def eroded(mask: np.ndarray, side: int) -> np.ndarray:
    """Return where such a square lies all in a mask, but for its part beyond the array."""
    return ~dilated(~mask, side)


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
            polygons = shapes(members)
            planes += [burn(polygons, grid, box), _burn_outlines(polygons, reach, grid, box)]
        else:
            planes.append(_burn_lines(members, grid, box))
    return np.stack(planes)


def _burn_lines(lines: LabelFrame, grid: Grid, box: Box) -> np.ndarray:
    """Return boolean (rows, columns): the lines' surfaces.

    Lines that run side by side get a gap between them, or they would be detected as one.
    """
    if lines.empty:
        return np.zeros(box.shape, bool)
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
