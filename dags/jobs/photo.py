"""A job's imagery of one date, read from its scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ...core.lazy import cached_property
from ...sources.imagery.mosaic import mosaic
from ...sources.imagery.scenes import Scene, newest_first
from ...sources.services.web import Access
from ...tiling.grid import WINDOW, Block, Box, Grid
from .value import digest_of

WINDOWS = 16
"""At most so many windows of a photo are read for one look at it."""


@dataclass(frozen=True, eq=False)
class Photo:
    """The scenes of one date, and all that is needed to read them.

    Attributes:
        scenes: Newest first.
        outlines: The scenes' outlines, in the same order and in the grid's CRS.
        grid: The job's grid.
        ground: The part of the job's area that has imagery.
        access: How the job reads remote scenes.
    """

    scenes: Sequence[Scene]
    outlines: shapely.STRtree
    grid: Grid
    ground: shapely.Geometry
    access: Access

    @cached_property
    def key(self) -> str:
        """A digest of the scenes and of how each is read. It survives moving their files."""
        return digest_of([replace(scene, path="", notes=()) for scene in self.scenes])

    def warp(
        self, grid: Grid, block: Block, bands: int, ground: shapely.Geometry
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's pixels on some ground, and which scene, counted from 1, each cell shows.

        Args:
            grid: Any grid in the job's CRS.
            block: A block of that grid.
            bands: 3 for red, green and blue, or 4 with near-infrared.
            ground: Nothing is read beyond it.
        """
        near = grid.polygon(grid.box(block).pad(WINDOW))
        numbered = {self.scenes[i]: i + 1 for i in np.sort(self.outlines.query(near)).tolist()}
        scenes = newest_first(numbered)
        try:
            image, numbers = mosaic(scenes, bands, grid, block, ground & near, self.access)
        finally:  # a file may be replaced at any time, which is then also why a read failed
            for scene in scenes:
                scene.require_unchanged()
        return image, np.array([0, *map(numbered.get, scenes)])[numbers]

    def crop(self, grid: Grid, box: Box) -> np.ndarray:
        """Return the red, green and blue of a box of any grid in the job's CRS."""
        grid, image = replace(grid, block_size=WINDOW), np.zeros((3, *box.shape), np.uint8)
        for block, square in box.squares(WINDOW):
            pixels, _ = self.warp(grid, block, 3, grid.polygon(box))
            part = box.clip(square)
            image[part.within(box)] = pixels[part.within(square)]
        return image

    def part(self, indexes: Sequence[int]) -> "Photo":
        """Return the photo that some of its scenes make, without the others."""
        if len(indexes) == len(self.scenes):
            return self
        scenes, outlines = [self.scenes[i] for i in indexes], self.outlines.geometries[[*indexes]]
        ground = shapely.union_all(shapely.make_valid(outlines)) & self.ground
        return replace(self, scenes=scenes, outlines=shapely.STRtree(outlines), ground=ground)

    def along(self, line: shapely.Geometry) -> Iterator[tuple[Box, np.ndarray]]:
        """Yield at most `WINDOWS` boxes spread along a line, each with its red, green and blue."""
        return self._read(self._windows.blocks(line & self.ground), 3)

    def scattered(self, bands: int) -> Iterator[tuple[Box, np.ndarray]]:
        """Yield at most `WINDOWS` boxes from all over the ground, each with its image."""
        side = np.sqrt(self.ground.area / WINDOWS) / self.grid.resolution
        coarse = replace(self.grid, block_size=max(int(side / WINDOW), 1) * WINDOW)
        cells = [coarse.polygon(coarse.box(cell)) for cell in coarse.blocks(self.ground)]
        parts = shapely.intersection(cells[:: len(cells) // WINDOWS + 1], self.ground)
        windows = self._windows.owners(parts[shapely.area(parts) > 0]).tolist()
        return self._read([Block(*one) for one in windows], bands)

    @property
    def _windows(self) -> Grid:
        return replace(self.grid, block_size=WINDOW)

    def _read(self, blocks: Sequence[Block], bands: int) -> Iterator[tuple[Box, np.ndarray]]:
        """Yield at most `WINDOWS` of some windows, evenly taken, each with its image."""
        grid = self._windows
        for block in blocks[:: len(blocks) // WINDOWS + 1]:
            yield grid.box(block), self.warp(grid, block, bands, self.ground)[0]
