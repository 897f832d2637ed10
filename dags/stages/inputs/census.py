"""Counting each block's labels in a streamed job, and choosing the blocks to train on."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
import shapely

from ....core.errors import InputError
from ....core.records import Record
from ....pipeline.mend.block import HALO_M
from ....pipeline.mend.groups import with_whole_groups
from ....pipeline.survey.spread import spread_sample
from ....tiling.grid import Block
from ....tiling.stores import shapes
from ...executor.stage import Stage
from ...planning.plan import SampledBlocks
from ...planning.scope import Scope
from .labels import TileLabels

log = logging.getLogger("mapmend")


class CensusRecord(Record, frozen=True):
    """What a block's labels are."""

    counts: dict[str, int]
    """By class name, the visible ones in the training area that it owns."""
    distant: list[Block]
    """The blocks beyond its neighbours that its labels run through, as a road or a row does."""


class Census(Stage[CensusRecord]):
    """Counts the labels and finds how far they run, before any imagery is read."""

    name, version, record_type = "census", 2, CensusRecord

    def __init__(self, scope: Scope, labels: TileLabels) -> None:
        super().__init__(scope, "count labels", labels.key)
        self.labels, self.store = labels, labels.whole_store

    @property
    def blocks(self) -> list[Block]:
        """All that are mended, if the job trains on a sample."""
        return (
            sorted({*self.plan.blocks, *self.labels.owner_blocks}) if self.plan.sample_size else []
        )

    def task(self, block: Block) -> CensusRecord:
        """Look at the labels in and around a block."""
        grid = self.plan.grid
        labels = with_whole_groups(self.store, block, grid.pixels(HALO_M))
        counts = Counter(labels.kind[labels.is_owner & labels.in_train_area & labels.visible])
        dense = shapely.segmentize(shapes(labels), grid.block_size * grid.resolution / 4)
        crossed = np.unique(
            grid.to_pixels(shapely.get_coordinates(dense)) // grid.block_size, axis=0
        )
        distant = crossed[abs(crossed - block).max(1) > 1]
        return CensusRecord(counts=counts, distant=distant.astype(int).tolist())

    def distant(self) -> dict[Block, list[Block]]:
        """Return each block's `CensusRecord.distant`, unless that is empty."""
        return {
            block: one.distant for block, one in zip(self.blocks, self.records()) if one.distant
        }

    def sample(self) -> SampledBlocks:
        """Return the blocks to train on, spread over flights, town and country, and the area."""
        records = {block: self.record(block).counts for block in self.labels.train_blocks}
        blocks = self._on_both_photos([block for block, counts in records.items() if counts])
        if not blocks:
            raise InputError("No label lies on the imagery in the training area. Check the CRS.")
        counts = [[records[b].get(kind, 0) for kind in self.plan.bundle.classes] for b in blocks]
        chosen = spread_sample(
            blocks, np.array(counts), self._flights(blocks), self.plan.sample_size
        )
        if self.plan.reviewed:
            log.info("Of the review, only the decisions in the sampled blocks are learnt.")
        return SampledBlocks(
            blocks=chosen, counts=sum((Counter(records[b]) for b in chosen), Counter())
        )

    def _on_both_photos(self, blocks: list[Block]) -> list[Block]:
        """Return the blocks whose middles a later photo shows, or if there are none, all."""
        shown, _ = self.plan.scene_trees[1].query(self._middles(blocks), "intersects")
        return [blocks[index] for index in np.unique(shown)] or blocks

    def _middles(self, blocks: Sequence[Block]) -> np.ndarray:
        grid = self.plan.grid
        pixels = (np.reshape(blocks, (-1, 2)) + 0.5) * grid.block_size
        return shapely.points(grid.from_pixels(pixels))

    def _flights(self, blocks: Sequence[Block]) -> list[str]:
        """Return the year and the pixel size of the scene nearest to each block's middle."""
        plan = self.plan
        scenes = (plan.scenes[i] for i in plan.scene_trees[0].nearest(self._middles(blocks)))
        return [f"{(scene.date or '')[:4]} {scene.pixel_m:.1f}" for scene in scenes]
