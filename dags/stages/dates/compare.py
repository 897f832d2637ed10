"""Mending the map against each of two photos, and saying what changed between them."""

from dataclasses import replace

from ....pipeline.dates.reconcile import reconcile
from ....pipeline.dates.verdicts import Dates
from ....pipeline.mend.block import HALO_M, Mended, Policy, mend
from ....pipeline.metrics import Tally
from ....results.measures import scenes_under
from ....tiling.grid import Block
from ....tiling.schema import FEATURES, FeatureFrame
from ....tiling.stores import VectorStore, shapes
from ...planning.scope import Scope
from ..align import Align
from ..changes import FitChanges
from ..inputs.register import MeasureSimilarity
from ..mend import Mend
from ..prepare import Feedback
from ..vectorise import Vectorise


class Compare(Mend):
    """Makes the map of the later date, in which each feature has its `change`.

    Args:
        scope: As for `Mend`, like the next four, which are of the earlier photo.
        align: The offsets.
        changes: The calibration.
        previous: The map of the round before.
        policy: The user's choices.
        similarity: Of the two photos.
        later: The detections in the later photo.
        later_changes: The calibration on that.

    Attributes:
        earlier: The map as the earlier photo alone has it. The next round teaches it there.
        earlier_proposals: Its proposals.
    """

    name, version = "compared", 3

    def __init__(
        self,
        scope: Scope,
        align: Align,
        changes: FitChanges,
        previous: VectorStore | None,
        policy: Policy,
        similarity: MeasureSimilarity,
        later: Vectorise,
        later_changes: FitChanges,
    ) -> None:
        keys = similarity.key, later.key, later_changes.key
        super().__init__(scope, align, changes, previous, policy, *keys)
        self.title = scope.title("compare")
        self.similarity, self.vectorise, self.later_changes = similarity, later, later_changes
        self.earlier = VectorStore(self.folder / "earlier", self.plan.grid, FEATURES)
        self.earlier_proposals = replace(self.earlier, folder=self.folder / "earlier-proposals")

    def task(self, block: Block) -> Tally:
        """Write the features that cross a block, and count those that it owns."""
        labels, dates = self._labels(block), self.dates(block)
        before = mend(labels, block, dates.earlier, self.changes.calibrations, self.policy)
        after = mend(labels, block, dates.later, self.later_changes.calibrations, self.policy)
        self.earlier.write(block, before.features)
        self.earlier_proposals.write(block, before.proposals)
        self._write_fit(block, before.features, dates.earlier)
        compared = reconcile(before, after, dates, self.policy)
        return self._write(block, Mended(*map(self._dated, compared)))

    def _dated(self, features: FeatureFrame) -> FeatureFrame:
        """Return features with the date of the earlier photo under each."""
        photo = self.similarity.later.earlier
        scenes = scenes_under(shapes(features), photo.scene_numbers, photo.scenes)
        return features.assign(earlier_date=[(scene and scene.date) or "" for scene in scenes])

    def dates(self, block: Block) -> Dates:
        """Return all that the round knows of the two photos in and around a block."""
        earlier = self.align.evidence(block, HALO_M, self.align.vectorise)
        later = self.align.evidence(block, HALO_M, self.vectorise)
        return Dates(earlier, later, self.similarity.store)

    @property
    def feedback(self) -> Feedback:
        """What the next round trains on, for each photo."""
        maps, probabilities = (self.earlier, self.earlier_proposals), self.align.vectorise.predict
        return Feedback(self.key, *maps, probabilities.store, self.align.offsets, super().feedback)
