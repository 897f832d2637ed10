"""Turning probabilities into detections."""

from ...core.records import Record
from ...pipeline.vectorise.detections import vectorise
from ...tiling.grid import Block
from ...tiling.schema import FEATURES
from ...tiling.stores import VectorStore
from ..executor.stage import Stage
from ..planning.scope import Scope
from .predict import Predict


class DetectionsRecord(Record, frozen=True):
    """How many detections a block owns."""

    features: int


class Vectorise(Stage[DetectionsRecord]):
    """Traces footprints and centre lines. For a job that does not mend, they are the map."""

    name, version, record_type = "found", 2, DetectionsRecord

    def __init__(self, scope: Scope, predict: Predict) -> None:
        limit = (
            None if scope.is_whole_area else scope.plan.train_area_wkt
        )  # a sample is in `predict`
        super().__init__(
            scope, "vectorise later" if predict.is_later else "vectorise", predict.key, limit
        )
        self.predict = predict
        self.store = VectorStore(self.folder, self.plan.grid, FEATURES)

    def task(self, block: Block) -> DetectionsRecord:
        """Write a block's detections."""
        image, bundle = self.predict.imagery.store, self.predict.train.bundle
        detections = vectorise(image, self.predict.store, block, bundle, self.scope.area)
        self.store.write(block, detections)
        return DetectionsRecord(features=len(detections))
