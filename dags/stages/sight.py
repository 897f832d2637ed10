"""All that a round knows of one photo, as one input of a stage."""

from typing import NamedTuple

from ...pipeline.changes.inputs import Evidence
from ...pipeline.mend.block import HALO_M
from ...tiling.grid import Block
from ..executor.stage import Halo
from .align import Align
from .detection.assess import Assess
from .detection.predict import Predict
from .detection.vectorise import Vectorise
from .inputs.imagery import Imagery

JUDGING = Halo(HALO_M, blocks=1)
"""How far a stage reads a `Sight`: a label or a detection within `HALO_M` may be a block long."""


class Sight(NamedTuple):
    """A photo, what a network sees in it, and where the labels belong on it."""

    photo: Imagery
    probabilities: Predict
    assess: Assess
    detections: Vectorise
    align: Align

    def evidence(self, block: Block) -> Evidence:
        """Return what is known of the ground in a block, and `HALO_M` around it."""
        photo, offsets = self.photo, self.align.offsets
        colour = {"false_colour": photo.scenes[0].false_colour}
        return Evidence(
            image=photo.pixels,
            probabilities=self.probabilities.pixels,
            detections=self.detections.store.around(block, offsets.grid.pixels(HALO_M)),
            offsets=offsets,
            bundle=self.assess.bundle.model_copy(update=colour),
            mapped=self.align.region.mapped_at(offsets.shift),
            scene_numbers=photo.scene_numbers,
            scene_dates=[scene.date for scene in photo.scenes],
        )
