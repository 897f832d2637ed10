"""Warping scenes onto the grid.

A pixel with imagery is at least 1 in every band; one without is 0.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from ...tiling.grid import WGS84, WINDOW, Block, Box, Grid, project
from ...tiling.rasterise import burn
from ..services.tiles.client import TileClient
from ..services.tiles.pyramid import COARSER
from ..services.web import Access, Services, is_url
from .opened import OpenFile, OpenScene, OpenService
from .rasters import reading
from .scenes import Scene

SCENE_CELL = 8
"""Pixels a side of the squares for which the scene is recorded."""


def mosaic(
    scenes: Sequence[Scene],
    bands: int,
    grid: Grid,
    block: Block,
    area: shapely.Geometry,
    access: Access | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a block's image in and around an area, and which scene each cell came from.

    Args:
        scenes: Where they overlap, the earlier in the list is taken.
        bands: 3 for red, green and blue; 4 with near-infrared.
        grid: The grid to warp to.
        block: The block to fill.
        area: In the grid's CRS. Only the windows that meet it are read.
        access: The job's, for remote scenes.

    Returns:
        The image, uint8 (bands, rows, columns), and the scene numbers, int32 (1, cells, cells) with
        cells of `SCENE_CELL` pixels a side. They count from 1 in `scenes`; 0 is no imagery.
    """
    box, access = grid.box(block), access or Access(Services(), time.time())
    image = np.zeros((bands, *box.shape), np.uint8)
    cells = grid.block_size // SCENE_CELL
    scene_numbers = np.zeros((1, cells, cells), np.int32)
    footprints = project(shapely.from_wkt([scene.outline for scene in scenes]), WGS84, grid.crs)
    windows = [window for _, window in box.squares(WINDOW) if area.intersects(grid.polygon(window))]

    def fill(holes: list[Box], source: OpenScene) -> None:
        while holes:  # a second attempt goes on where the first one failed
            view = image[holes[-1].within(box)]
            np.copyto(view, source.warp(grid, holes[-1], area), where=view[0] == 0)
            holes.pop()

    near = np.flatnonzero(shapely.intersects(footprints, grid.polygon(box))).tolist()
    for index, resolution in ((i, one) for i in near for one in _tried(scenes[i], grid.resolution)):
        scene, filled = scenes[index], image[0] > 0
        ground = footprints[index] & area
        holes = [w for w in windows if ground.intersects(grid.polygon(w))]
        holes = [w for w in holes if (burn([ground], grid, w) & ~filled[w.within(box)]).any()]
        if not holes:
            continue
        _reading(scene, bands, resolution, access, partial(fill, holes))
        new = ((image[0] > 0) & ~filled).reshape(cells, SCENE_CELL, cells, SCENE_CELL)
        scene_numbers[0, new.any(1).any(2) & (scene_numbers[0] == 0)] = index + 1
    return image, scene_numbers


def overview_factor(scene: Scene, resolution: float) -> int:
    """Return the most by which a scene may be reduced for a grid of `resolution` metres.

    A remote scene is read at its coarsest that still has 1.5 pixels to each of the grid's. A local
    one gets 1.
    """
    return max(int(resolution / scene.pixel_m / 1.5), 1) if is_url(scene.path) else 1


def _tried(scene: Scene, resolution: float) -> list[float]:
    """Return the resolutions at which a scene is read for a grid, each for what is still blank.

    A service may lack levels that are finer than the one which its scene was found at.
    """
    levels = reversed(scene.tiles.levels) if scene.tiles else ()
    sizes = (level.pixel * scene.tiles.unit_m for level in levels if scene.tiles)
    return [
        resolution,
        *(one for one in sizes if COARSER * resolution < one < COARSER * scene.pixel_m),
    ]


def _reading(
    scene: Scene, bands: int, resolution: float, access: Access, use: Callable[[OpenScene], None]
) -> None:
    """Open a scene at the overview or the level that suits a grid, and give it to `use`."""
    if scene.tiles:
        with TileClient(scene.path, access) as client:
            return use(OpenService(client, scene, scene.tiles, bands, resolution))
    signing, most = access if scene.signed else None, overview_factor(scene, resolution)
    offered = reading(scene.path, lambda file: file.overviews(1), signing) if most > 1 else []
    factors = [factor for factor in offered if factor <= most]
    options = {"overview_level": len(factors) - 1} if factors else {}
    coarser = replace(scene, pixel_m=scene.pixel_m * max(factors, default=1))
    return reading(scene.path, lambda file: use(OpenFile(file, coarser, bands)), signing, **options)
