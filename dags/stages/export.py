"""Calibrating the confidence of additions, and writing each block's feature table."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...core.records import Record
from ...core.status import Status
from ...models.bundle import Odds
from ...pipeline.mend import reliability
from ...pipeline.metrics import ConfidenceFit
from ...results.finished import export_block
from ...results.stored import StoredMap
from ...results.view import Photo
from ...tiling.grid import Block
from ...tiling.schema import LabelFrame
from ..executor.stage import Stage
from ..planning.scope import Scope
from .mend import Mend
from .prepare import Prepare
from .vectorise import Vectorise

CALIBRATED_BLOCKS = 64
"""At most so many blocks, spread over the training area, give the examples."""


class CalibrationRecord(Record, frozen=True):
    """The fit of each class that had enough examples."""

    fits: dict[str, ConfidenceFit]


class Calibrate(Stage[CalibrationRecord]):
    """Fits the chance that a detection is right, on the validation cells, in one task.

    Args:
        scope: The last round.
        first: The first round's targets, which mark the validation cells.
        vectorise: The detections.
        mend: The last round's map of the training area.
    """

    name, version, record_type = "calibration", 1, CalibrationRecord

    def __init__(self, scope: Scope, first: Prepare, vectorise: Vectorise, mend: Mend) -> None:
        super().__init__(scope, "calibrate", mend.key, bool(scope.plan.job.rounds))
        self.title = "Calibrate"
        self.validation, self.detections, self.mend = first.weights("validation"), vectorise, mend

    @property
    def blocks(self) -> Sequence[None]:
        """One task, if the job trains."""
        return [None] if self.plan.steps else []

    def task(self, block: None) -> CalibrationRecord:
        """Compare a sample of the detections with the labels, and fit each class."""
        blocks, bundle = self.plan.train_blocks, self.plan.bundle
        examples = []
        for sampled in blocks[:: len(blocks) // CALIBRATED_BLOCKS + 1]:
            detections, labels = self.detections.store.read(sampled), self._labels(sampled)
            examples.append(reliability.examples(detections, labels, self.validation, bundle))
        return CalibrationRecord(fits=reliability.calibrate(pd.concat(examples)))

    def _labels(self, block: Block) -> LabelFrame:
        """Return the labels around a block, as the job has aligned them, if it has."""
        if self.plan.job.rounds:
            features = self.mend.store.around(block)
            return features[features.status != Status.ADDED]
        labels = self.mend.labels.store.around(block)
        return labels[labels.in_train_area]

    @property
    def fits(self) -> dict[str, ConfidenceFit]:
        """By class, how the confidence was calibrated. Empty until then."""
        return CalibrationRecord.read(self.summary_path).fits if self.has_summary else {}

    @property
    def odds(self) -> Odds:
        """By class, the weights of the confidence. A model that is used as it is keeps its own."""
        if not self.plan.steps:
            return self.plan.bundle.odds
        return {name: fit.odds for name, fit in self.fits.items()}


class Export(Stage[Record]):
    """Writes each block's feature table, measured and not yet reviewed.

    Args:
        scope: The whole area, with the last round's model.
        mend: Its mended map. A job that does not mend exports the detections behind it.
        calibrate: The weights of a detection's confidence.

    Attributes:
        moved_over_m: The offset above which a label is `moved`. None is, in a trusted map.
    """

    name, version, record_type = "export", 3, Record

    def __init__(self, scope: Scope, mend: Mend, calibrate: Calibrate) -> None:
        job = scope.plan.job
        inputs: list[Any] = [mend.key, job.moved_over_m] if job.rounds else [mend.vectorise.key]
        if job.rounds and job.reshape:  # the tables are the same, but the published map is not
            inputs.append("reshape")
        super().__init__(scope, "export", *inputs, follows=[calibrate.key])
        self.title = "Export"
        self.mend, self.calibrate = mend, calibrate
        self.moved_over_m = math.inf if mend.policy.trusts_map else job.moved_over_m

    @property
    def blocks(self) -> list[Block]:
        """All that may own a feature."""
        return self.mend.blocks if self.plan.job.rounds else self.scope.image_blocks

    def task(self, block: Block) -> Record:
        """Write the features that a block owns, and its proposals."""
        imagery = self.mend.vectorise.predict.imagery
        photo = Photo(imagery.store, imagery.scene_numbers, imagery.scenes)
        export_block(self.stored_map(self.mend), photo, block, self.folder)
        return Record()

    def stored_map(self, mend: Mend) -> StoredMap:
        """Return the stores of this map, or of an earlier round's, with this export's settings."""
        return StoredMap(
            features=mend.store if self.plan.job.rounds else mend.vectorise.store,
            proposals=mend.proposals,
            labels=mend.labels.store,
            offsets=mend.align.offsets,
            is_moved=mend.policy.moves and not mend.policy.trusts_map,
            moved_over_m=self.moved_over_m,
            odds=self.calibrate.odds,
        )
