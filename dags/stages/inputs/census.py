"""Counting each block's labels, and finding how far they run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import shapely

from ....core.records import Record
from ....pipeline.mend.block import HALO_M
from ....pipeline.mend.groups import with_whole_groups
from ....tiling.grid import Block
from ....tiling.stores import shapes
from ...executor.stage import Stage
from .labels import TileLabels


class CensusRecord(Record, frozen=True):
    """How many labels a block has, and how far they run."""

    counts: dict[str, int]
    """By class name, the visible labels that the block owns and that may be learnt from."""
    distant: list[Block]
    """The blocks beyond its neighbours that its labels run through, as a road or a row does."""


@dataclass(frozen=True, eq=False)
class Census(Stage[CensusRecord]):
    """Counts the labels of every block that is mended. It reads no imagery."""

    labels: TileLabels

    name, action, record_type = "census", "count labels", CensusRecord

    @property
    def blocks(self) -> list[Block]:
        """Those with imagery, and those that own a label beyond it."""
        return self.region.blocks_with(self.labels.owner_blocks)

    def task(self, block: Block) -> CensusRecord:
        """Look at the labels in and around a block."""
        grid, store = self.grid, self.region.marking(self.labels.store)
        labels = with_whole_groups(store, block, grid.pixels(HALO_M))
        counts = Counter(labels.kind[labels.is_owner & labels.teaches & labels.visible])
        dense = shapely.segmentize(shapes(labels), grid.block_size * grid.resolution / 4)
        crossed = np.floor(grid.to_pixels(shapely.get_coordinates(dense)) / grid.block_size)
        distant = np.unique(crossed[(abs(crossed - block) > 1).any(1)], axis=0)
        return CensusRecord(counts=counts, distant=distant.astype(int).tolist())

    def counts(self, blocks: Iterable[Block]) -> Counter[str]:
        """Return the sum of some blocks' `CensusRecord.counts`."""
        return sum((Counter(self.record(block).counts) for block in blocks), Counter[str]())

    def distant(self) -> dict[Block, list[Block]]:
        """Return each block's `CensusRecord.distant`, unless that is empty."""
        records = zip(self.blocks, self.records())
        return {block: record.distant for block, record in records if record.distant}
