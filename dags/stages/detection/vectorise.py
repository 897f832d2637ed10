"""Turning probabilities into detections."""

from dataclasses import dataclass
from typing import Annotated

from ....core.errors import MapmendError
from ....core.records import Record
from ....pipeline.vectorise.centrelines import HALO_M
from ....pipeline.vectorise.detections import vectorise
from ....tiling.grid import Block
from ....tiling.schema import FEATURES
from ....tiling.stores import VectorStore
from ...executor.stage import Halo, Stage
from ..inputs.imagery import Imagery
from .assess import Assess
from .predict import Predict


class FeaturesRecord(Record, frozen=True):
    """How many features a block owns."""

    features: int


@dataclass(frozen=True, eq=False)
class Vectorise(Stage[FeaturesRecord]):
    """Traces footprints and centre lines, of the classes that `assess` finds to be learnt."""

    photo: Annotated[Imagery, Halo(HALO_M)]
    probabilities: Annotated[Predict, Halo(HALO_M)]
    assess: Assess

    name, action, record_type = "detections", "vectorise", FeaturesRecord

    @property
    def store(self) -> VectorStore:
        """The detections."""
        return VectorStore(self.folder, self.grid, FEATURES)

    def task(self, block: Block) -> FeaturesRecord:
        """Write a block's detections. Fail if the network is blind, as they would be noise."""
        if self.assess.is_blind:
            raise MapmendError(self.assess.diagnosis("No map is made."))
        rasters = self.photo.pixels, self.probabilities.pixels
        detections = vectorise(*rasters, block, self.assess.bundle, self.region.area)
        self.store.write(block, detections)
        return FeaturesRecord(features=len(detections))
