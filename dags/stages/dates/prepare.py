"""Training targets for both photos of a comparison."""

import numpy as np

from ....core.status import Change
from ....models.training.sampler import Sample
from ....pipeline.align.shift import CommonShift
from ....pipeline.dates.carry import carried, is_alike, is_sure
from ....results.reviewed import with_reviewed
from ....tiling.grid import Block
from ...planning.scope import Scope
from ..inputs.imagery import TileImagery
from ..inputs.labels import TileLabels
from ..inputs.register import MeasureSimilarity
from ..prepare import Feedback, Prepare, Split, TargetsRecord, TargetStores


class PrepareDates(Prepare):
    """Also carries the labels over to the later photo, wherever nothing seems to have changed."""

    def __init__(
        self,
        scope: Scope,
        imagery: TileImagery,
        labels: TileLabels,
        shift: CommonShift,
        feedback: Feedback | None,
        similarity: MeasureSimilarity,
    ) -> None:
        super().__init__(scope, imagery, labels, shift, feedback, similarity.key)
        self.similarity = similarity.store
        self.later = TargetStores(self.folder, similarity.later.store, "later-")

    def task(self, block: Block) -> TargetsRecord:
        """Write a block's targets for each photo."""
        cell_m, labels = self.plan.validation_cell_m, self._features(block, self.feedback)
        target, weight = self._draw(block, labels, self.imagery.store, self.feedback)
        later = self.later.write(block, *self._carry(block), cell_m)
        return self.stores.write(block, target, weight, cell_m).model_copy(update={"later": later})

    def _carry(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return the later photo's target and weight. A review is taken to be of that date."""
        plan, image, feedback = self.plan, self.later.image, self.feedback and self.feedback.later
        features = standing = self._features(block, feedback)
        if feedback:
            is_taught = is_sure(features, feedback.proposals.around(block), self.similarity)
            standing = features[features.change != Change.GONE]
        else:
            is_taught = is_alike(features, self.similarity)
        standing = with_reviewed(standing, plan.reviewed, plan.bundle)
        target, weight = self._draw(block, standing, image, feedback)
        weight &= carried(features, is_taught, plan.bundle, self.similarity, plan.grid.box(block))
        return target, weight | self._reviewed_ground(block, image)

    def _samples(self, split: Split) -> list[Sample]:
        records = ((b, one.later) for b, one in zip(self.blocks, self.records()) if one.later)
        return super()._samples(split) + self.later.samples(split, records)
