"""Sub-pixel contours of the probability of a polygon class.

A patch is a connected component of the mask. Its cores are what the predicted outlines leave of it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
import scipy
import shapely
import skimage
from contourpy import contour_generator

from ...core.classes import FeatureClass
from ...models.bundle import Bundle
from ...tiling.grid import Block, Box, Grid
from ...tiling.stores import RasterStore
from .parting import part_attached

TRACED = 0.8
"""Detached outlines run at this share of the threshold: a model is unsure of what trees hide."""
SMALLEST_M2 = 12
"""A smaller polygon is dropped."""
SMALLEST_CORE_M2 = 6
"""A smaller core is never a polygon of its own."""
WING, LARGEST_WING_M2 = 0.5, 60
"""A small core is no polygon of its own under this share of its patch's mean, weighted by area."""
SMALLEST_HOLE_M2 = 15
"""A smaller hole is filled."""
FIRST_HALO = 64
"""Pixels that are read around a block at first. More are read if a patch reaches further."""
STRAY = 4
"""Pixels of the coarse grid: how far a fitted wall may lie from the traced outline."""
Extent = tuple[slice, slice]
"""The rows and columns of a patch, with a margin of one pixel."""


class Runs(NamedTuple):
    """The stretches of set pixels along a mask's rows: each one's component, index and length."""

    number: np.ndarray
    start: np.ndarray
    length: np.ndarray


def traced_outlines(
    probabilities: RasterStore, block: Block, bundle: Bundle, feature_class: FeatureClass
) -> np.ndarray:
    """Return a class's raw polygons in a block, and those near enough to overlap them."""
    grid, level = probabilities.grid, bundle.threshold(feature_class)
    level *= 1 if feature_class.attached else TRACED
    mask_plane, outline_plane = bundle.planes(feature_class)
    square = feature_class.scale**2
    box, planes, patches, extents = _patches(probabilities, block, mask_plane, level, square)
    split = _attached_basins if feature_class.attached else _basins
    parting = planes[outline_plane], bundle.outline_threshold(feature_class)
    by_width = defaultdict(list)  # rounded up to a power of two
    for patch_extent, basins in split(patches, extents, *parting, grid.resolution**2 / square):
        for extent, part in _parts(patch_extent, basins):
            by_width[1 << part.shape[1].bit_length()].append((extent, part))
    polygons = [np.array([], object)]
    for width, parts in by_width.items():
        polygons.append(_contours(parts, width, planes[mask_plane], level, box, grid, square))
    traced = np.concatenate(polygons)
    return traced[shapely.area(traced) >= SMALLEST_M2 * square]


def _patches(
    probabilities: RasterStore, block: Block, plane: int, threshold: float, square: float
) -> tuple[Box, np.ndarray, np.ndarray, dict[int, Extent]]:
    """Number the patches of a plane, reading as far out as those near the block reach.

    `square` is that of the class's scale, here and below.

    Returns:
        The box that was read, all of its planes, each pixel's patch number, and by number the
        extents of the patches near the block.
    """
    grid = probabilities.grid
    halo, stray = FIRST_HALO, STRAY * grid.thinning
    while True:
        box = grid.box(block).pad(halo + 1)
        planes = probabilities.read(box)
        planes[:, [0, -1]] = planes[:, :, [0, -1]] = 0
        patches, runs = _components(planes[plane] > int(255 * threshold))
        starts, ends = _bounds(runs, len(patches))
        sizes = np.bincount(runs.number, runs.length) * grid.resolution**2
        frames = shapely.box(*starts.T, *ends.T)
        wanted = ((ends >= halo - stray) & (starts <= halo + grid.block_size + stray + 2)).all(1)
        near = shapely.STRtree(frames).query(frames[wanted], "dwithin", distance=2 * stray)[1]
        near = np.unique(near[sizes[near + 1] >= SMALLEST_M2 * square])
        cut = (starts[near] == 1).any() or (ends[near] == len(patches) - 1).any()
        if halo == grid.block_size or not cut:
            rows = np.c_[near + 1, starts[near] - 1, ends[near] + 1].tolist()
            return box, planes, patches, {n: np.s_[y:y2, x:x2] for n, x, y, x2, y2 in rows}
        halo = min(4 * halo, grid.block_size)


def _components(mask: np.ndarray) -> tuple[np.ndarray, Runs]:
    """Return the number, from 1, of each pixel's connected part of a mask with an empty border.

    Their sizes and bounds come quicker from the runs, which it returns too, than from the pixels.
    """
    _, numbers = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    flat = mask.ravel()
    starts, ends = np.flatnonzero(flat[1:] != flat[:-1]).reshape(-1, 2).T + 1
    return numbers, Runs(numbers.take(starts), starts, ends - starts)


def _bounds(runs: Runs, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's first column and row, and those just beyond it, as (parts, 2)."""
    order = np.argsort(runs.number, kind="stable")
    rows, cols = np.divmod(runs.start[order], width)
    firsts = np.flatnonzero(np.diff(runs.number[order], prepend=0))
    starts = np.minimum.reduceat(np.c_[cols, rows], firsts)
    return starts, np.maximum.reduceat(np.c_[cols + runs.length[order], rows + 1], firsts)


def _basins(
    patches: np.ndarray,
    extents: dict[int, Extent],
    outline: np.ndarray,
    threshold: float,
    pixel_m2: float,
) -> Iterator[tuple[Extent, np.ndarray]]:
    """Yield each patch's extent and mask or, if it has several cores, their numbered basins."""
    cores, runs = _components((patches > 0) & (outline < math.ceil(255 * threshold)))
    sizes = np.bincount(runs.number, runs.length, 1) * pixel_m2
    owner = np.zeros(len(sizes), int)
    owner[runs.number] = patches.take(runs.start)
    typical = np.bincount(owner, sizes**2) / np.bincount(owner, sizes).clip(min=1)
    large = sizes >= (WING * typical[owner]).clip(SMALLEST_CORE_M2, LARGEST_WING_M2)
    several = set(np.flatnonzero(np.bincount(owner[large]) > 1))
    for patch, extent in extents.items():
        mask = patches[extent] == patch
        if patch not in several:
            yield extent, mask
            continue
        seeds = cores[extent] * (large[cores[extent]] & mask)
        seeds, *_ = skimage.segmentation.relabel_sequential(seeds)
        yield extent, skimage.segmentation.watershed(outline[extent], seeds, mask=mask)


def _attached_basins(
    patches: np.ndarray,
    extents: dict[int, Extent],
    outline: np.ndarray,
    threshold: float,
    pixel_m2: float,
) -> Iterator[tuple[Extent, np.ndarray]]:
    """Yield each patch's extent and its numbered parts, for a class that shares walls."""
    for patch, extent in extents.items():
        yield extent, part_attached(patches[extent] == patch, outline[extent], threshold, pixel_m2)


def _parts(extent: Extent, basins: np.ndarray) -> Iterator[tuple[Extent, np.ndarray]]:
    """Yield the extent and the mask of each of a patch's basins. A boolean patch has just one."""
    if basins.dtype == bool:
        yield extent, basins
        return
    top, left = extent[0].start, extent[1].start
    for number, (rows, cols) in enumerate(scipy.ndimage.find_objects(basins), 1):
        y, y2, x, x2 = rows.start - 1, rows.stop + 1, cols.start - 1, cols.stop + 1
        yield np.s_[top + y : top + y2, left + x : left + x2], basins[y:y2, x:x2] == number


def _contours(
    parts: list[tuple[Extent, np.ndarray]],
    width: int,
    plane: np.ndarray,
    threshold: float,
    box: Box,
    grid: Grid,
    square: float,
) -> np.ndarray:
    """Return a polygon for each part, none of which is wider than `width` pixels.

    They are traced in one strip, one below the other. A neighbour's pixels count as empty ground.
    """
    tops = np.cumsum([0, *(len(part) for _, part in parts)])
    own, excess = np.zeros((tops[-1], width), bool), np.zeros((tops[-1], width))
    for top, (extent, part) in zip(tops.tolist(), parts):
        place = np.s_[top : top + len(part), : part.shape[1]]
        own[place], excess[place] = part, plane[extent]
    excess = excess / 255 - threshold
    level = np.where(own, np.maximum(excess, 0.02), np.where(excess > 0, -1, excess - 0.02))
    lines: Any = contour_generator(z=level, line_type="ChunkCombinedOffset").lines(0)
    [xy], [starts] = lines
    ring = np.arange(len(starts) - 1).repeat(np.diff(starts))
    owner = np.searchsorted(tops, xy[starts[:-1], 1], "right") - 1
    corners = np.array([(cols.start, rows.start) for (rows, cols), _ in parts]) + box[:2] + 0.5
    corners[:, 1] -= tops[:-1]
    xy = grid.from_pixels(xy.round(6) + corners[owner[ring]]).round(6)
    rings = shapely.linearrings(xy, indices=ring)
    areas = shapely.area(shapely.polygons(rings))
    order = np.lexsort((-areas, owner))
    shell = np.diff(owner[order], prepend=-1) > 0
    hole = shapely.is_ccw(rings[order]) != shapely.is_ccw(rings[order[0]])
    order = order[shell | (hole & (areas[order] >= SMALLEST_HOLE_M2 * square))]
    return shapely.polygons(rings[order], indices=owner[order])
