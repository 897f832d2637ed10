"""Training targets for the later photo of a comparison."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ....core.status import Change
from ....pipeline.dates.carry import carried, is_alike, is_sure
from ....tiling.grid import Block
from ....tiling.schema import LabelFrame
from ...executor.stage import Halo
from ..prepare import Prepare
from .register import MeasureSimilarity


@dataclass(frozen=True, eq=False)
class CarryLabels(Prepare):
    """Carries the labels over to the later photo, wherever nothing seems to have changed."""

    similarity: Annotated[MeasureSimilarity, Halo(blocks=1)]

    def _draw(self, block: Block, features: LabelFrame) -> tuple[np.ndarray, np.ndarray]:
        similarity, standing = self.similarity.pixels, features
        if self.feedback:
            is_taught = is_sure(features, self.feedback.map.proposals.around(block), similarity)
            standing = features[features.change != Change.GONE]
        else:
            is_taught = is_alike(features, similarity)
        target, weight = super()._draw(block, standing)
        box = self.grid.box(block)
        return target, weight & carried(features, is_taught, self.bundle, similarity, box)

    def _is_settled(self, features: LabelFrame) -> np.ndarray:
        """Return also which are lost. Their rubble may look like a roof, but is bare ground."""
        return super()._is_settled(features) | (features.change == Change.GONE).to_numpy()
