"""Turning probabilities into detections."""

from ...core.errors import MapmendError
from ...core.files import key
from ...core.records import Record
from ...pipeline.vectorise.detections import vectorise
from ...tiling.grid import Block
from ...tiling.schema import FEATURES
from ...tiling.stores import VectorStore
from ..executor.keys import Key
from ..executor.stage import Stage
from ..planning.scope import Scope
from .assess import Assess
from .predict import Predict


class DetectionsRecord(Record, frozen=True):
    """How many detections a block owns."""

    features: int


class Vectorise(Stage[DetectionsRecord]):
    """Traces footprints and centre lines. For a job that does not mend, they are the map.

    Args:
        scope: The round.
        predict: The round's probabilities.
        assess: The model's skill. A class that the model has not learned is not traced.
    """

    name, version, record_type = "found", 2, DetectionsRecord

    def __init__(self, scope: Scope, predict: Predict, assess: Assess) -> None:
        action = "vectorise later" if predict.is_later else "vectorise"
        limit = None if scope.is_whole_area else scope.plan.train_area_wkt
        is_assessed = assess.blocks and self.name in scope.plan.versions
        follows = [Key("", key(assess.key.name))] if is_assessed else []
        super().__init__(scope, action, predict.key, limit, follows=follows)
        self.predict, self.assess = predict, assess
        self.store = VectorStore(self.folder, self.plan.grid, FEATURES)

    def task(self, block: Block) -> DetectionsRecord:
        """Write a block's detections. Fail if the model is blind, as they would be noise."""
        if self.assess.is_blind:
            raise MapmendError(self.assess.diagnosis("No map is made."))
        image, bundle = self.predict.imagery.store, self.assess.bundle
        detections = vectorise(image, self.predict.store, block, bundle, self.scope.area)
        self.store.write(block, detections)
        return DetectionsRecord(features=len(detections))
