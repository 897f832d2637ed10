"""What the stages that make a mended map share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from ...core.lazy import cached_property
from ...pipeline.mend.block import Mended, Policy
from ...pipeline.mend.fit import Fit, misfits
from ...tiling.grid import Block
from ...tiling.schema import FEATURES
from ...tiling.stores import VectorStore
from ..executor.stage import Stage
from .detection.vectorise import FeaturesRecord
from .inputs.census import Census
from .inputs.labels import TileLabels
from .sight import JUDGING, Sight

FIT_BLOCKS = 48
"""At most so many blocks, spread over the labels, tell whether the map fits the photo."""


class MapRecord(FeaturesRecord, frozen=True):
    """How many features a block owns, and by layer how its labels fit the photo."""

    fits: dict[str, Fit] = Field({})
    by_rule: tuple[str, ...] = ()
    """The names of the classes whose additions a fixed rule decided."""


@dataclass(frozen=True, eq=False)
class MendedMap(Stage[MapRecord]):
    """A stage whose result is the user's labels, mended.

    Attributes:
        sight: The evidence of the photo whose date the map has.
        labels: The user's labels.
        census: How far they run.
        policy: The user's choices for the final map, and the default for a round.
    """

    sight: Annotated[Sight, JUDGING]
    labels: TileLabels
    census: Census
    policy: Policy

    record_type = MapRecord

    @property
    def store(self) -> VectorStore:
        """The mended map."""
        return VectorStore(self.folder, self.grid, FEATURES)

    @property
    def proposals(self) -> VectorStore:
        """The candidates, and the new outlines."""
        return VectorStore(self.folder / "proposals", self.grid, FEATURES)

    @property
    def blocks(self) -> list[Block]:
        """Those with imagery and, for the whole area, those that own a label beyond it."""
        return self.region.blocks_with(self.labels.owner_blocks)

    def distant_blocks(self) -> Mapping[Block, Sequence[Block]]:
        """Return by block those that its long labels run through."""
        return self.census.distant()

    @cached_property
    def fit_blocks(self) -> list[Block]:
        """Those that tell whether the map fits the photo."""
        blocks = self.labels.blocks_in(self.region)
        return blocks[:: len(blocks) // FIT_BLOCKS + 1]

    def misfits(self) -> dict[str, float]:
        """Return, for each layer that does not fit the photo, the share of it that does not."""
        return misfits(self.record(block).fits for block in self.fit_blocks)

    @property
    def by_rule(self) -> set[str]:
        """The names of the classes whose additions a fixed rule decided, as in every block."""
        return {name for block in self.blocks[:1] for name in self.record(block).by_rule}

    def read(self, block: Block) -> Mended:
        """Return the features that cross a finished block, and its proposals."""
        return Mended(self.store.read(block), self.proposals.read(block))

    def _write(
        self, block: Block, mended: Mended, fits: dict[str, Fit], by_rule: Iterable[str]
    ) -> MapRecord:
        self.store.write(block, mended.features)
        self.proposals.write(block, mended.proposals)
        features = int(mended.features.is_owner.sum())
        return MapRecord(features=features, fits=fits, by_rule=tuple(by_rule))
