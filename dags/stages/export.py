"""Writing each block's feature table."""

import math
from dataclasses import dataclass

from ...core.records import Record
from ...models.bundle import Odds
from ...pipeline.align.offsets import OffsetField
from ...pipeline.align.shift import CommonShift
from ...results.finished import export_block
from ...results.stored import StoredMap
from ...results.view import Photo
from ...tiling.grid import Block
from ...tiling.schema import FEATURES, LABELS
from ...tiling.stores import VectorStore
from ..executor.stage import Stage
from .confidence import Calibrate
from .detection.vectorise import Vectorise
from .inputs.imagery import Imagery
from .maps import MendedMap


@dataclass(frozen=True, eq=False)
class Export(Stage[Record]):
    """Writes each block's feature table, measured and not yet reviewed.

    Attributes:
        features: The mended map, or the detections of a job that does not mend.
        photo: The photo that the map is of. Only its scene numbers are read.
        confidence: The stage that calibrates the detections' confidence, or a bundle's own weights.
        moved_over_m: The offset above which a label is `moved`, unless the map is trusted.
        takes_reshapes: The job's `reshape`. The tables are the same, but the published map is not.
    """

    features: MendedMap | Vectorise
    photo: Imagery
    confidence: Calibrate | Odds
    moved_over_m: float
    takes_reshapes: bool

    name = action = "export"

    @property
    def blocks(self) -> list[Block]:
        """All that may own a feature."""
        return self.features.blocks if isinstance(self.features, MendedMap) else self.region.blocks

    @property
    def odds(self) -> Odds:
        """By class name, the weights that turn a detection's probability into its confidence."""
        if isinstance(self.confidence, Calibrate):
            return {name: fit.odds for name, fit in self.confidence.fits.items()}
        return self.confidence

    def task(self, block: Block) -> Record:
        """Write the features that a block owns, and its proposals."""
        photo = Photo(self.photo.pixels, self.photo.scene_numbers, self.photo.scenes)
        export_block(self.stored_map(self.features), photo, block, self.folder)
        return Record()

    def stored_map(self, stage: MendedMap | Vectorise) -> StoredMap:
        """Return the stores of this map, or of another round's, with this export's settings."""
        if isinstance(stage, MendedMap):
            trusts_map = isinstance(self.features, MendedMap) and self.features.policy.trusts_map
            return StoredMap(
                features=stage.store,
                proposals=stage.proposals,
                labels=stage.region.marking(stage.labels.store),
                offsets=stage.sight.align.offsets,
                is_moved=stage.policy.moves and not stage.policy.trusts_map,
                moved_over_m=math.inf if trusts_map else self.moved_over_m,
                odds=self.odds,
            )
        nothing = stage.folder / "nothing"  # detections come from no labels, and propose nothing
        return StoredMap(
            features=stage.store,
            proposals=VectorStore(nothing, self.grid, FEATURES),
            labels=VectorStore(nothing, self.grid, LABELS),
            offsets=OffsetField(nothing, self.grid, CommonShift(), ()),
            is_moved=False,
            moved_over_m=self.moved_over_m,
            odds=self.odds,
        )
