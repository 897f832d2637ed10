"""Calibrating the confidence of detections, which the bundle carries."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ...core.records import Record
from ...core.status import Status
from ...pipeline.mend import reliability
from ...pipeline.metrics import ConfidenceFit
from ...tiling.grid import Block
from ...tiling.schema import LabelFrame
from ..executor.stage import Stage
from .detection.vectorise import Vectorise
from .inputs.labels import TileLabels
from .maps import MendedMap
from .prepare import Prepare

CALIBRATED_BLOCKS = 64
"""At most so many blocks, spread over the region, give the examples."""


class CalibrationRecord(Record, frozen=True):
    """The fit of each class that had enough examples."""

    fits: dict[str, ConfidenceFit]


@dataclass(frozen=True, eq=False)
class Calibrate(Stage[CalibrationRecord]):
    """Fits the probability that a detection is right, on the validation cells, in one task.

    Attributes:
        detections: A round's detections.
        truth: The labels to compare them with: as a map has aligned them, or as they were given.
        targets: The first round's, which mark the validation cells.
    """

    detections: Vectorise
    truth: MendedMap | TileLabels
    targets: Prepare

    name, action, record_type = "calibration", "calibrate", CalibrationRecord

    @property
    def blocks(self) -> Sequence[None]:
        """One task."""
        return [None]

    def task(self, block: None) -> CalibrationRecord:
        """Compare some of the detections with the labels, and fit each class."""
        blocks, validation = self.region.blocks, self.targets.weights("validation")
        examples = []
        for one in blocks[:: len(blocks) // CALIBRATED_BLOCKS + 1]:
            detections, labels = self.detections.store.read(one), self._labels(one)
            examples.append(
                reliability.examples(detections, labels, validation, self.targets.bundle)
            )
        return CalibrationRecord(fits=reliability.calibrate(pd.concat(examples)))

    def _labels(self, block: Block) -> LabelFrame:
        if isinstance(self.truth, MendedMap):
            features = self.truth.store.around(block)
            return features[features.status != Status.ADDED]
        labels = self.region.marking(self.truth.store).around(block)
        return labels[labels.teaches]

    @property
    def fits(self) -> dict[str, ConfidenceFit]:
        """By class name, how the confidence was calibrated. Empty until then."""
        return summary.fits if (summary := self.summary) else {}
