"""Pictures straight from the scenes, as sharp as those are. Nothing is tiled beforehand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import shapely
from PIL import Image

from ...core.lazy import cached_property
from ...results.pictures import rasters
from ...results.pictures.window import Window
from ...sources.imagery.mosaic import mosaic
from ...sources.imagery.scenes import Scene
from ...sources.services.web import Access
from ...tiling.grid import WGS84, WINDOW, Block, Grid, project

COARSEST = 64
"""The most pixels of the finest scene, along a side, that one pixel of a tile is made from."""
CACHED_BLOCKS = 256
"""Of `WINDOW` pixels a side: 200 MB."""


@dataclass(frozen=True, eq=False)
class Photo:
    """The imagery that is drawn on.

    Attributes:
        scenes: The first in rank first.
        crs: Of the grid that a job would have.
        area: The ground to show, in that CRS.
        access: For remote scenes.
        credit: The attribution that they ask for, or an empty string.
    """

    scenes: Sequence[Scene]
    crs: str
    area: shapely.Geometry
    access: Access
    credit: str

    @cached_property
    def grid(self) -> Grid:
        """One with the pixels of the finest scene."""
        return Grid(self.crs, min(scene.finest_m for scene in self.scenes), WINDOW)

    @cached_property
    def outline(self) -> shapely.Geometry:
        """The area in degrees, simplified for drawing."""
        return project(self.area.simplify(self.area.envelope.length / 8000), self.crs, WGS84)

    @cached_property
    def lowest_zoom(self) -> int:
        """The lowest that has tiles."""
        return rasters.zoom_for(COARSEST * self.grid.resolution, self.outline.bounds)

    def draw(self, window: Window) -> Image.Image:
        """Return a tile as RGBA, from a grid that is coarser by the power of two that suits it."""
        ratio = max(window.metres / rasters.TILE / self.grid.resolution, 1)
        grid = replace(self.grid, resolution=self.grid.resolution * 2 ** int(np.log2(ratio)))
        window = replace(window, grid=grid)
        box = window.box()
        array = np.zeros((3, *box.shape), np.uint8)
        for block, square in box.squares(WINDOW):
            part = box.clip(square)
            array[part.within(box)] = _block(self, grid, block)[part.within(square)]
        return rasters.photograph(rasters.warp(array, 1, window, rasters.TILE, rasters.PHOTO_BANDS))


@lru_cache(CACHED_BLOCKS)
def _block(photo: Photo, grid: Grid, block: Block) -> np.ndarray:
    return mosaic(photo.scenes, 3, grid, block, photo.area, photo.access)[0]
