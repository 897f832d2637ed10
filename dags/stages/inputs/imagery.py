"""Putting the imagery onto the grid."""

import numpy as np

from ....core.files import key
from ....core.records import Record
from ....tiling.grid import WINDOW, Block
from ....tiling.imagery.mosaic import SCENE_CELL, mosaic
from ....tiling.imagery.scenes import newest_first
from ....tiling.services.web import is_url
from ....tiling.stores import RasterStore
from ...executor.keys import Key
from ...executor.stage import Stage
from ...planning.scope import Scope

READING = "date", "bands", "alpha", "stretch", "nir_stretch", "nodata", "false_colour", "digest"
"""The fields of a scene that change its tiles, though its stamp may stay. They are in the revision,
so that a scene which is now read otherwise is tiled again, and its models are kept."""


class ImageryRecord(Record, frozen=True):
    """How many of a block's pixels have imagery."""

    pixels: int


class TileImagery(Stage[ImageryRecord]):
    """Warps the scenes onto the grid as one mosaic.

    Attributes:
        store: (bands, rows, columns) of 8 bits, with 0 where there is no imagery.
        scene_numbers: Which of the plan's scenes, counted from 1, lies under each small cell.
    """

    name, version, record_type = "imagery", 2, ImageryRecord

    def __init__(self, scope: Scope) -> None:
        plan, bands = scope.plan, scope.plan.bundle.bands
        # A streamed job drops its pixels, so another model needs them tiled again.
        consumer = plan.streams and (plan.start, plan.bundle.fingerprint(), plan.job.precision)
        inputs = plan.ground_key, plan.scene_stamps, bands, consumer
        reading = key([[getattr(scene, name) for name in READING] for scene in plan.scenes])
        follows = [Key("reading", reading)] if self.name in plan.versions else []
        super().__init__(scope, "tile imagery", *inputs, follows=follows)
        self.store = RasterStore(self.folder, "image", plan.grid, bands)
        self.scene_numbers = RasterStore(self.folder, "source", plan.grid, 1, "int32", SCENE_CELL)

    @property
    def blocks(self) -> list[Block]:
        """All that have imagery."""
        return self.plan.blocks

    @property
    def is_finished(self) -> bool:
        """Whether all of the imagery is tiled. Listing a country's blocks is the slow part."""
        return self.folder.exists() and not self.pending()

    def require_unchanged(self) -> None:
        """Check that the imagery's files are as planned. Addresses are left to the tasks."""
        for scene in self.plan.scenes:
            if not is_url(scene.path):
                scene.require_unchanged()

    def task(self, block: Block) -> ImageryRecord:
        """Write a block's pixels, their overviews and their scene numbers."""
        plan = self.plan
        near = plan.grid.polygon(plan.grid.box(block).pad(WINDOW))
        indexes = np.sort(plan.scene_tree.query(near)).tolist()
        numbered = {plan.scenes[index]: index + 1 for index in indexes}
        scenes, ground = newest_first(numbered), plan.surroundings & near
        try:
            bands = plan.bundle.bands
            image, numbers = mosaic(scenes, bands, plan.grid, block, ground, plan.job, plan.as_of)
        finally:  # a file may be replaced at any time, which is then also why a read failed
            for scene in scenes:
                scene.require_unchanged()
        if pixels := int(np.count_nonzero(image[0])):
            self.store.write(block, image)
            self.store.write_overviews(block, image, image[0] > 0)
            self.scene_numbers.write(block, np.array([0, *map(numbered.get, scenes)])[numbers])
        return ImageryRecord(pixels=pixels)
