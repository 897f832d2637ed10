"""Saying what changed between the maps that two photos give."""

from dataclasses import dataclass
from typing import Annotated

from ....pipeline.dates.reconcile import reconcile
from ....pipeline.dates.verdicts import Dates
from ....pipeline.mend.block import Mended
from ....results.measures import scenes_under
from ....tiling.grid import Block
from ....tiling.schema import FeatureFrame
from ....tiling.stores import shapes
from ...executor.stage import Halo
from ..maps import MapRecord, MendedMap
from ..sight import JUDGING, Sight
from .register import MeasureSimilarity


@dataclass(frozen=True, eq=False)
class Reconcile(MendedMap):
    """Makes the map of the later date, in which each feature has its `change`.

    Attributes:
        earlier: The evidence of the earlier photo. `sight` is that of the later one.
        before: The map as the earlier photo alone has it.
        after: The map as the later photo alone has it.
        similarity: Where the two photos look alike.
    """

    earlier: Annotated[Sight, JUDGING]
    before: Annotated[MendedMap, Halo()]
    after: Annotated[MendedMap, Halo()]
    similarity: Annotated[MeasureSimilarity, JUDGING]

    name, action = "compared", "compare"

    def task(self, block: Block) -> MapRecord:
        """Write the features that cross a block, and its proposals."""
        before, after = self.before.read(block), self.after.read(block)
        compared = reconcile(before, after, self.dates(block), self.policy)
        dated = Mended(*map(self._dated, compared))
        record = self.before.record(block)
        return self._write(block, dated, record.fits, record.by_rule)

    def dates(self, block: Block) -> Dates:
        """Return all that the round knows of the two photos in and around a block."""
        earlier, later = self.earlier.evidence(block), self.sight.evidence(block)
        return Dates(earlier, later, self.similarity.pixels)

    def _dated(self, features: FeatureFrame) -> FeatureFrame:
        """Return features with the date of the earlier photo under each."""
        photo = self.earlier.photo
        scenes = scenes_under(shapes(features), photo.scene_numbers, photo.scenes)
        return features.assign(earlier_date=[(scene and scene.date) or "" for scene in scenes])
