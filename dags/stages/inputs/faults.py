"""Choosing the faults that the first round's labels get, as a self-test."""

from collections import Counter
from dataclasses import dataclass

from ....core.classes import FeatureClass
from ....core.lazy import cached_property
from ....core.records import Record
from ....pipeline.mend.block import HALO_M
from ....pipeline.metrics import Size
from ....pipeline.selftest.faults import FAULTS, choose_faults, count_sizes, fault_rates
from ....tiling.grid import Block
from ....tiling.stores import VectorStore, join
from ...executor.stage import Stage
from .labels import TileLabels


class SizesRecord(Record, frozen=True):
    """By class name and size, how many of a block's labels can become faults."""

    counts: dict[str, dict[Size, int]]


@dataclass(frozen=True, eq=False)
class CountSizes(Stage[SizesRecord]):
    """Counts the small and the large polygons that may be learnt from."""

    labels: TileLabels
    classes: tuple[FeatureClass, ...]

    name, action, record_type = "sizes", "count sizes", SizesRecord

    @property
    def blocks(self) -> list[Block]:
        """Those that have both imagery and labels."""
        return self.labels.blocks_in(self.region)

    def task(self, block: Block) -> SizesRecord:
        """Count the labels that a block owns."""
        labels = self.region.marking(self.labels.store).around(block)
        return SizesRecord(counts=count_sizes(labels, self.classes))


@dataclass(frozen=True, eq=False)
class PlantFaults(Stage[Record]):
    """Chooses polygons to hide and to invent, evenly over the ground that is trained on."""

    labels: TileLabels
    sizes: CountSizes

    name, action = "faults", "plant faults"

    @property
    def blocks(self) -> list[Block]:
        """Those that have both imagery and labels."""
        return self.sizes.blocks

    @property
    def store(self) -> VectorStore:
        """Each block's own faults, in the labels' frame."""
        return VectorStore(self.folder, self.grid, FAULTS)

    def task(self, block: Block) -> Record:
        """Write the faults that are made of a block's own labels."""
        labels = self.region.marking(self.labels.store).around(block, self.grid.pixels(HALO_M))
        faults = [choose_faults(labels, *one, self.region.ground) for one in self._rates.items()]
        self.store.write(block, join(faults))
        return Record()

    @cached_property
    def _rates(self) -> dict[FeatureClass, dict[Size, float]]:
        counts = [record.counts for record in self.sizes.records()]
        return {
            one: fault_rates(sum((Counter(of.get(one.name)) for of in counts), Counter[Size]()))
            for one in self.sizes.classes
        }
