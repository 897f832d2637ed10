"""Putting the imagery onto the grid."""

from typing import Any

import numpy as np

from ....core.files import key
from ....core.records import Record
from ....sources.imagery.mosaic import SCENE_CELL, mosaic
from ....sources.imagery.scenes import newest_first
from ....sources.services.web import is_url
from ....tiling.grid import WINDOW, Block, Grid
from ....tiling.source import SourceStore
from ....tiling.stores import RasterStore
from ...executor.keys import Key
from ...executor.stage import Stage
from ...planning.plan import scene_stamps
from ...planning.scope import Scope

READING = "date", "bands", "alpha", "stretch", "nir_stretch", "nodata", "false_colour", "digest"
"""The fields of a scene that change its tiles, though its stamp may stay. They are in the revision,
so that a scene which is now read otherwise is tiled again, and its models are kept."""


class ImageryRecord(Record, frozen=True):
    """How many of a block's pixels have imagery."""

    pixels: int


class TileImagery(Stage[ImageryRecord]):
    """Warps the scenes onto the grid as one mosaic.

    Args:
        scope: The job.
        is_later: Whether it is the later photo of a comparison, and not the job's `imagery`.

    Attributes:
        scenes: That photo's.
        store: (bands, rows, columns) of 8 bits, with 0 where there is no imagery.
        scene_numbers: Which of them, counted from 1, lies under each small cell.
    """

    name, version, record_type = "imagery", 3, ImageryRecord

    def __init__(self, scope: Scope, is_later: bool = False) -> None:
        plan, bands = scope.plan, scope.plan.bundle.bands
        self.is_later, self.scenes = is_later, plan.later_scenes if is_later else plan.scenes
        # A streamed job drops its pixels, so another model needs them tiled again.
        consumer = plan.only_streams and (plan.start, plan.bundle.fingerprint(), plan.job.precision)
        inputs: list[Any] = [plan.ground_key, scene_stamps(self.scenes), bands, consumer]
        if plan.sample_size:
            inputs.append(
                plan.sample.blocks if plan.sample and scope.is_sample else scope.is_sample
            )
        reading = key([[getattr(scene, name) for name in READING] for scene in self.scenes])
        follows = [Key("reading", reading)] if self.name in plan.versions else []
        action = "tile later imagery" if is_later else "tile imagery"
        super().__init__(scope, action, *inputs, follows=follows)
        self.store = RasterStore(self.folder, "image", plan.grid, bands)
        self.scene_numbers = RasterStore(self.folder, "source", plan.grid, 1, "int32", SCENE_CELL)

    @property
    def blocks(self) -> list[Block]:
        """All that have imagery, or those of the sample."""
        return self.scope.photo_blocks

    @property
    def is_finished(self) -> bool:
        """Whether all of the imagery is tiled. Listing a country's blocks is the slow part."""
        return self.folder.exists() and not self.pending()

    @property
    def source(self) -> SourceStore:
        """`store` as the scenes give it, for pictures of a job that has dropped its pixels."""
        return SourceStore(**vars(self.store), warp=lambda grid, block: self._warp(grid, block)[0])

    def require_unchanged(self) -> None:
        """Check that the imagery's files are as planned. Addresses are left to the tasks."""
        for scene in self.scenes:
            if not is_url(scene.path):
                scene.require_unchanged()

    @property
    def remote_tasks(self) -> int | None:
        """One for each connection, or for two where a scene is unsigned and so is checked apart."""
        each = [1 if scene.signed else 2 for scene in self.scenes if is_url(scene.path)]
        return max(self.plan.job.connections // max(each), 1) if each else None

    def task(self, block: Block) -> ImageryRecord:
        """Write a block's pixels, their overviews and their scene numbers."""
        image, numbers = self._warp(self.plan.grid, block)
        if pixels := int(np.count_nonzero(image[0])):
            self.store.write(block, image)
            self.store.write_overviews(block, image, image[0] > 0)
            self.scene_numbers.write(block, numbers)
        return ImageryRecord(pixels=pixels)

    def _warp(self, grid: Grid, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's pixels, and their numbers among `scenes`."""
        plan, near = self.plan, grid.polygon(grid.box(block).pad(WINDOW))
        indexes = np.sort(plan.scene_trees[self.is_later].query(near)).tolist()
        numbered = {self.scenes[index]: index + 1 for index in indexes}
        scenes, ground = newest_first(numbered), plan.surroundings & near
        try:
            image, numbers = mosaic(
                scenes, plan.bundle.bands, grid, block, ground, plan.job, plan.as_of
            )
        finally:  # a file may be replaced at any time, which is then also why a read failed
            for scene in scenes:
                scene.require_unchanged()
        return image, np.array([0, *map(numbered.get, scenes)])[numbers]
