"""What a block teaches: its target, and the pixels that count."""

from collections.abc import Collection
from functools import reduce

import geopandas as gpd
import numpy as np
import shapely
from scipy import ndimage

from ..models.bundle import Bundle
from ..tiling.grid import Block, Box, Grid
from ..tiling.rasterise import OUTLINE_M, PLANES, ROAD, burn, draw, surfaces, validation
from ..tiling.stores import RasterStore, shapes
from .align.offsets import OffsetField

MAPPED_WITHIN_M = 250
"""Farther than this from any label of a class, nobody may have mapped that class."""
COARSE = 16
POSSIBLE = 0.1
INCOMPLETE = 0.15
RIM_M = 2
"""The ground this near a label is known to be background, whatever the model believes."""


def lesson(
    labels: gpd.GeoDataFrame,
    classes: Collection[str],
    image: RasterStore,
    block: Block,
    train_area: shapely.Geometry,
) -> tuple[np.ndarray, np.ndarray]:
    """Target and weight planes, from the labels in and around a block."""
    grid, box = image.grid, image.grid.box(block)
    target = draw(labels, grid, box)
    weight = np.zeros_like(target)
    ground = (image.read(box)[0] > 0) & burn([train_area], grid, box)
    for kind in classes:
        mapped = labels[labels.visible & (labels.kind == kind)]
        weight[PLANES[kind]] = ground & _near(shapes(mapped), grid, box)
    minor = labels[~labels.visible & (labels.width_m > 0)]
    weight[ROAD] &= target[ROAD] | ~burn(surfaces(minor), grid, box)
    return target, weight


def unknown(
    labels: gpd.GeoDataFrame, target: np.ndarray, seen: RasterStore, lattice: OffsetField, box: Box
) -> np.ndarray:
    """Doubted labels, and what might be an unmapped object where the map is incomplete."""
    grid = seen.grid
    probability, gaps = seen.read(box), lattice.gaps(box)
    out = np.zeros_like(target)
    for kind, planes in PLANES.items():
        maybe = (probability[planes[0]] > 255 * POSSIBLE) & (gaps[kind] > INCOMPLETE)
        labelled = ndimage.maximum_filter(target[planes[0]], 2 * grid.pixels(RIM_M) + 1)
        doubted = labels[(labels.kind == kind) & (labels.status == "unseen")]
        out[planes] = ndimage.maximum_filter(maybe, 3) & ~labelled
        out[planes] |= burn(surfaces(doubted, OUTLINE_M), grid, box)
    return out


def agreement(
    seen: np.ndarray, target: np.ndarray, held: np.ndarray, bundle: Bundle
) -> dict[str, dict[str, int]]:
    """Validation pixels that both the model and the labels mark, and those that either does."""
    counts: dict[str, dict[str, int]] = {}
    for kind in bundle.classes:
        plane = PLANES[kind][0]
        judged = (held[0] & 128 >> plane) > 0
        ours = seen[plane][judged] > 255 * getattr(bundle.thresholds, kind)
        theirs = (target[0][judged] & 128 >> plane) > 0
        counts[kind] = {"both": int((ours & theirs).sum()), "either": int((ours | theirs).sum())}
    return counts


def hold_out(weight: np.ndarray, grid: Grid, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The weight for training, and that for validation."""
    held = validation(grid, box)
    return weight & ~held, weight & held


def packed(planes: np.ndarray) -> np.ndarray:
    """As `np.packbits` along the first axis, which is slow."""
    bits = (plane * np.uint8(128 >> index) for index, plane in enumerate(planes))
    return reduce(np.bitwise_or, bits)[None]


def _near(geometries: np.ndarray, grid: Grid, box: Box) -> np.ndarray:
    reach = -(-grid.pixels(MAPPED_WITHIN_M) // COARSE)
    outer = box.pad(reach * COARSE)
    xy = shapely.get_coordinates(shapely.segmentize(geometries, COARSE * grid.resolution))
    cols, rows = grid.to_pixels(xy).T
    extent = (outer.top, outer.bottom), (outer.left, outer.right)
    labelled = np.histogram2d(rows, cols, outer.shape[0] // COARSE, extent)[0] > 0
    near = ndimage.maximum_filter(labelled, 2 * reach + 1)[reach:-reach, reach:-reach]
    return near.repeat(COARSE, 0).repeat(COARSE, 1)
