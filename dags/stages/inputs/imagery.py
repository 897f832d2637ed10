"""Putting the imagery onto the grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....core.records import Record
from ....sources.imagery.mosaic import SCENE_CELL
from ....sources.imagery.scenes import Scene
from ....sources.services.web import is_url
from ....tiling.grid import Block, Grid
from ....tiling.source import SourceStore
from ....tiling.stores import RasterStore
from ...executor.stage import RecordType, Stage
from ...jobs.photo import Photo


@dataclass(frozen=True, eq=False)
class Imagery(Stage[RecordType]):
    """A stage whose result is a photo on the grid."""

    @property
    def tiled(self) -> "TileImagery":
        """The stage that read the photo from its scenes."""
        raise NotImplementedError

    @property
    def scenes(self) -> Sequence[Scene]:
        """The photo's scenes, newest first."""
        return self.tiled.photo.scenes

    @property
    def scene_numbers(self) -> RasterStore:
        """Which of `scenes`, counted from 1, lies under each small cell. It is never dropped."""
        return RasterStore(self.folder, "source", self.grid, 1, "int32", SCENE_CELL)

    @property
    def pixels(self) -> RasterStore:
        """(bands, rows, columns) of 8 bits, with 0 where there is no imagery."""
        return RasterStore(self.folder, "image", self.grid, self.tiled.bands)

    @property
    def picture(self) -> RasterStore:
        """`pixels` for people to look at. If those are dropped, it reads the scenes again."""
        return self.tiled.source if self.dropped else self.pixels

    def _write(self, block: Block, image: np.ndarray, scene_numbers: np.ndarray) -> None:
        """Write a block's pixels, their overviews and their scene numbers, unless it is blank."""
        if image[0].any():
            self.pixels.write(block, image)
            self.pixels.write_overviews(block, image, image[0] > 0)
        if scene_numbers.any():
            self.scene_numbers.write(block, scene_numbers)


@dataclass(frozen=True, eq=False)
class TileImagery(Imagery[Record]):
    """Warps a photo's scenes onto the grid as one mosaic, of 3 bands or 4 with near-infrared."""

    photo: Photo
    bands: int

    name, action = "imagery", "tile imagery"

    @property
    def tiled(self) -> "TileImagery":
        """This stage."""
        return self

    @property
    def source(self) -> SourceStore:
        """`pixels` as the scenes give them, without the stored blocks."""
        return SourceStore(**vars(self.pixels), warp=lambda grid, block: self._warp(grid, block)[0])

    def check(self) -> None:
        """Refuse files that are not as they were planned. Addresses are left to the tasks."""
        for scene in self.scenes:
            if not is_url(scene.path):
                scene.require_unchanged()

    @property
    def remote_tasks(self) -> int | None:
        """As many as the job's connections allow, by the scene of which a task opens the most."""
        limit = self.photo.access.services.connections
        each = [scene.connections for scene in self.scenes if is_url(scene.path)]
        return max(limit // max(each), 1) if each else None

    def task(self, block: Block) -> Record:
        """Write a block of the mosaic."""
        self._write(block, *self._warp(self.grid, block))
        return Record()

    def _warp(self, grid: Grid, block: Block) -> tuple[np.ndarray, np.ndarray]:
        return self.photo.warp(grid, block, self.bands, self.region.site.surroundings)
