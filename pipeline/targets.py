"""A block's training targets, and the weights that say which of its pixels count."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import shapely

from ..models.bundle import Bundle
from ..tiling import rasterise
from ..tiling.grid import Block, Box, Grid
from ..tiling.rasterise import OUTLINE_M, burn, dilated, draw, surfaces
from ..tiling.schema import LabelFrame
from ..tiling.stores import RasterStore, shapes
from .metrics import Overlap
from .parts import without_parts
from .untaught import footprints, with_street_widths

MAPPED_WITHIN_M = 250
"""Farther than this from any label of a class, nobody may have mapped that class."""
NEARNESS_CELL = 16
"""Pixels a side of the cells in which that distance is measured."""


def make_targets(
    labels: LabelFrame,
    bundle: Bundle,
    image: RasterStore,
    block: Block,
    teaching: shapely.Geometry,
    mapped: Mapping[str, shapely.Geometry] = {},
) -> tuple[np.ndarray, np.ndarray]:
    """Return a block's target and weight, each boolean (outputs, rows, columns).

    Args:
        labels: Those within `MAPPED_WITHIN_M` of the block.
        bundle: Gives the outputs. Only its trained classes get any weight.
        image: A pixel without imagery has no weight.
        block: The block to rasterise.
        teaching: The ground that may be learnt from. A pixel outside it has no weight.
        mapped: By class name, the only ground with weight, if its labels cover just a part.
    """
    grid, box = image.grid, image.grid.box(block)
    target = draw(without_parts(labels), bundle.feature_classes, grid, box)
    weight = np.zeros_like(target)
    usable = (image.read(box)[0] > 0) & burn([teaching], grid, box)
    for feature_class in bundle.trained_classes:
        planes = bundle.planes(feature_class)
        members = with_street_widths(labels[labels.kind == feature_class.name])
        weight[planes] = usable
        if feature_class.name in mapped:
            weight[planes] &= burn([mapped[feature_class.name]], grid, box)
        else:
            weight[planes] &= _near(shapes(members[members.visible]), grid, box)
        # Service roads, paths and building sites are neither the class nor background.
        minor = surfaces(members[~members.visible & (members.width_m > 0)])
        reach = OUTLINE_M * feature_class.scale
        untaught = np.r_[minor, shapely.buffer(footprints(members), reach, quad_segs=1)]
        weight[planes] &= target[planes].any(0) | ~burn(untaught, grid, box)
    return target, weight


def agreement(
    probabilities: np.ndarray, target: np.ndarray, validation: np.ndarray, bundle: Bundle
) -> dict[str, Overlap]:
    """Return, by trained class's name, how prediction and target overlap on validation pixels.

    Args:
        probabilities: (outputs, rows, columns), 0 to 255.
        target: (1, rows, columns), `packed`.
        validation: The validation weight, likewise.
        bundle: Gives each class's plane and threshold.
    """
    overlaps = {}
    for feature_class in bundle.trained_classes:
        plane = bundle.planes(feature_class)[0]
        counted = (validation[0] & _bit(plane)) > 0
        predicted = probabilities[plane][counted] > 255 * bundle.threshold(feature_class)
        labelled = (target[0][counted] & _bit(plane)) > 0
        overlaps[feature_class.name] = Overlap(
            both=int((predicted & labelled).sum()), either=int((predicted | labelled).sum())
        )
    return overlaps


def hold_out(
    weight: np.ndarray, grid: Grid, box: Box, cell_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Split a box's boolean weight into that for training and that for validation."""
    validation = rasterise.validation(grid, box, cell_m)
    return weight & ~validation, weight & validation


def packed(planes: np.ndarray) -> np.ndarray:
    """Return up to 8 boolean planes as uint8 (1, rows, columns), the first in the highest bit.

    `np.packbits` along the first axis does the same, slowly.
    """
    bits = (plane * _bit(index) for index, plane in enumerate(planes))
    return reduce(np.bitwise_or, bits)[None]


def unpacked(bits: np.ndarray, outputs: int) -> np.ndarray:
    """Return the boolean (outputs, rows, columns) that were `packed`."""
    return np.array([bits[0] & _bit(plane) > 0 for plane in range(outputs)])


def _bit(plane: int) -> np.uint8:
    return np.uint8(128 >> plane)


def _near(geometries: np.ndarray, grid: Grid, box: Box) -> np.ndarray:
    """Return which pixels of a box lie within about `MAPPED_WITHIN_M` of a geometry's edge."""
    cell = NEARNESS_CELL
    reach = -(-grid.pixels(MAPPED_WITHIN_M) // cell)  # in cells, rounded up
    outer = box.pad(reach * cell)
    xy = shapely.get_coordinates(shapely.segmentize(geometries, cell * grid.resolution))
    cols, rows = grid.to_pixels(xy).T
    extent = (outer.top, outer.bottom), (outer.left, outer.right)
    labelled = np.histogram2d(rows, cols, outer.shape[0] // cell, extent)[0] > 0
    near = dilated(labelled, 2 * reach + 1)[reach:-reach, reach:-reach]
    return near.repeat(cell, 0).repeat(cell, 1)
