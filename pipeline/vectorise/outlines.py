"""Contours of the probability of a building, below the pixel."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import shapely
from contourpy import contour_generator
from scipy import ndimage
from skimage.segmentation import relabel_sequential, watershed

from ...models.bundle import Thresholds
from ...tiling.grid import Block, Box, Grid
from ...tiling.rasterise import BUILDING, OUTLINE
from ...tiling.stores import RasterStore

TRACED = 0.8
"""Outlines run at this share of the threshold: a model is least sure of what trees hide."""
SMALLEST_M2 = 12
SMALLEST_CORE_M2 = 6
WING, LARGEST_WING_M2 = 0.5, 60
"""A small core is no building of its own under this share of its patch's mean, weighted by area."""
SMALLEST_HOLE_M2 = 15
FIRST_HALO = 64
STRAY = 4
"""Pixels of the coarse grid: how far a fitted wall may lie from the traced outline."""
Extent = tuple[slice, slice]


def traced_outlines(seen: RasterStore, block: Block, thresholds: Thresholds) -> np.ndarray:
    """Those of a block, and of others that are near enough to overlap them."""
    grid = seen.grid
    box, planes, clumps, extents = _clumps(seen, block, level := TRACED * thresholds.building)
    inner = (clumps > 0) & (planes[OUTLINE] < 255 * thresholds.outline)
    alike = defaultdict(list)
    for extent, part in _parts(clumps, extents, inner, planes[OUTLINE], grid):
        alike[1 << part.shape[1].bit_length()].append((extent, part))
    polygons = [np.array([], object)]
    for width, parts in alike.items():
        polygons.append(_contours(parts, width, planes[BUILDING], level, box, grid))
    found = np.concatenate(polygons)
    return found[shapely.area(found) >= SMALLEST_M2]


def _clumps(
    seen: RasterStore, block: Block, threshold: float
) -> tuple[Box, np.ndarray, np.ndarray, dict[int, Extent]]:
    """Number the patches of building pixels, reading as far out as those near the block reach."""
    grid, halo, stray = seen.grid, FIRST_HALO, STRAY * seen.grid.thinning
    while True:
        box = grid.box(block).pad(halo + 1)
        planes = seen.read(box)
        planes[:, [0, -1]] = planes[:, :, [0, -1]] = 0
        solid = (planes[BUILDING] > 255 * threshold).view(np.uint8)
        _, clumps, stats, _ = cv2.connectedComponentsWithStats(solid, connectivity=4)
        starts, ends = stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]
        frames = shapely.box(*starts.T, *ends.T)
        wanted = ((ends >= halo - stray) & (starts <= halo + grid.block_size + stray + 2)).all(1)
        near = shapely.STRtree(frames).query(frames[wanted], "dwithin", distance=2 * stray)[1]
        near = np.unique(
            near[stats[near + 1, cv2.CC_STAT_AREA] * grid.resolution**2 >= SMALLEST_M2]
        )
        cut = (starts[near] == 1).any() or (ends[near] == len(clumps) - 1).any()
        if halo == grid.block_size or not cut:
            rows = np.c_[near + 1, starts[near] - 1, ends[near] + 1].tolist()
            return box, planes, clumps, {n: np.s_[y:y2, x:x2] for n, x, y, x2, y2 in rows}
        halo = min(4 * halo, grid.block_size)


def _parts(
    clumps: np.ndarray, extents: dict[int, Extent], inner: np.ndarray, walls: np.ndarray, grid: Grid
) -> Iterator[tuple[Extent, np.ndarray]]:
    """Each patch, parted along its outlines if it has several cores."""
    cores, count = ndimage.label(inner)
    sizes = np.bincount(cores[inner], minlength=count + 1) * grid.resolution**2
    owner = np.zeros(count + 1, int)
    owner[cores[inner]] = clumps[inner]
    typical = np.bincount(owner, sizes**2) / np.bincount(owner, sizes).clip(min=1)
    large = sizes >= (WING * typical[owner]).clip(SMALLEST_CORE_M2, LARGEST_WING_M2)
    several = set(np.flatnonzero(np.bincount(owner[large]) > 1))
    for clump, extent in extents.items():
        mask = clumps[extent] == clump
        if clump not in several:
            yield extent, mask
            continue
        seeds = cores[extent] * (large[cores[extent]] & mask)
        basins = watershed(walls[extent], relabel_sequential(seeds)[0], mask=mask)
        top, left = extent[0].start, extent[1].start
        for number, (rows, cols) in enumerate(ndimage.find_objects(basins), 1):
            y, y2, x, x2 = rows.start - 1, rows.stop + 1, cols.start - 1, cols.stop + 1
            yield np.s_[top + y : top + y2, left + x : left + x2], basins[y:y2, x:x2] == number


def _contours(
    parts: list[tuple[Extent, np.ndarray]],
    width: int,
    plane: np.ndarray,
    threshold: float,
    box: Box,
    grid: Grid,
) -> np.ndarray:
    """Traced in one strip, one below the other. A neighbour's pixels count as empty ground."""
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
    order = order[shell | hole & (areas[order] >= SMALLEST_HOLE_M2)]
    return shapely.polygons(rings[order], indices=owner[order])
