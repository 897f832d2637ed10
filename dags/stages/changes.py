"""Calibrating on the map itself how real changes are told from the model's errors."""

import json
from collections import Counter

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.files import read_json, write_bytes
from ...core.lazy import cached_property
from ...core.records import JsonModel, Record
from ...pipeline.changes.calibration import Calibration, calibrate_class
from ...pipeline.changes.examples import Example, draw_lots, line_examples, polygon_examples
from ...pipeline.changes.unmapped import roofs_against
from ...pipeline.mend.block import HALO_M
from ...pipeline.mend.moving import move
from ...pipeline.parts import is_part
from ...pipeline.untaught import with_street_widths
from ...tiling.grid import Block
from ...tiling.rasterise import VALIDATION_SHARE
from ...tiling.schema import LabelFrame
from ...tiling.stores import shapes
from ..executor.stage import Stage
from ..planning.scope import Scope
from .align import Align
from .prepare import Prepare
from .vectorise import Vectorise

SAMPLED_BLOCKS = 48
"""At most so many blocks, spread over the labels in the training area, give examples."""
FEWEST_LABELS, MOST_LABELS = 600, 2000
"""About so many labels of a class are damaged. Trained ground only makes up the fewest."""


class ChangesSummary(JsonModel, frozen=True):
    """Each class's calibration, by its name."""

    calibrations: dict[str, Calibration]


class FitChanges(Stage[Record]):
    """Hides, invents and damages labels, and fits classifiers to what the model says of them.

    Args:
        scope: The round.
        first: The first round's targets, which mark the validation cells.
        align: The round's offsets, and through them its other evidence.
        later: The detections in the later photo of a comparison, to calibrate on that instead.
    """

    name, version, record_type = "changes", 5, Record  # version 1 is to decide by fixed rules

    def __init__(
        self, scope: Scope, first: Prepare, align: Align, later: Vectorise | None = None
    ) -> None:
        if later:
            super().__init__(scope, "calibrate later", align.key, later.key)
        else:
            super().__init__(scope, "calibrate", align.key)
        self.vectorise = later or align.vectorise
        self.validation, self.labels, self.align = first.weights("validation"), first.labels, align

    @property
    def blocks(self) -> list[Block]:
        """A sample of those in the training area that have both imagery and labels."""
        blocks = self.labels.train_blocks if self.planned_version > 1 else []
        return blocks[:: len(blocks) // SAMPLED_BLOCKS + 1]

    def task(self, block: Block) -> Record:
        """Write a block's examples."""
        labels = self.labels.store.around(block, self.plan.grid.pixels(HALO_M))
        labels = move(with_street_widths(labels[labels.in_train_area]), self.align.offsets)
        evidence = self.align.evidence(block, HALO_M, self.vectorise)
        examples: list[Example] = []
        for feature_class in evidence.bundle.trained_classes:
            members = labels[labels.kind == feature_class.name]
            if not feature_class.is_polygon:
                roofs = roofs_against(feature_class, labels)
                examples += line_examples(feature_class, members, roofs, block, evidence)
                continue
            is_held_out = self._is_held_out(members, feature_class)
            held_rate, trained_rate = self._rates(feature_class)
            rates = np.where(is_held_out, held_rate, trained_rate)
            is_chosen = members.is_owner.to_numpy() & (draw_lots(members.id.to_numpy()) < rates)
            examples += polygon_examples(
                feature_class, members, is_chosen, is_held_out, min(3 * held_rate, 1), evidence
            )
        rows = [[*example[:-1], np.round(example.descriptors, 4).tolist()] for example in examples]
        write_bytes(self.folder / f"{block.name}.examples", json.dumps(rows).encode())
        return Record()

    def summarise(self) -> None:
        """Fit each class's classifiers, and write them."""
        if blocks := self.blocks:
            files = (self.folder / f"{block.name}.examples" for block in blocks)
            examples = [Example(*row) for file in files for row in read_json(file)]
            calibrations = {
                name: calibrate_class([example for example in examples if example.kind == name])
                for name in self.plan.bundle.classes
            }
            ChangesSummary(calibrations=calibrations).write(self.summary_path)

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """By class name. Empty until they are fitted."""
        return ChangesSummary.read(self.summary_path).calibrations if self.has_summary else {}

    def _is_held_out(self, labels: LabelFrame, feature_class: FeatureClass) -> np.ndarray:
        """Return which labels lie in a validation cell. A model used as it is has seen none."""
        if not self.plan.steps:
            return np.ones(len(labels), bool)
        weights = self.validation.sample(shapely.get_coordinates(shapely.centroid(shapes(labels))))
        return np.unpackbits(weights, axis=1)[:, self.plan.bundle.planes(feature_class)[0]] > 0

    @cached_property
    def _parts(self) -> Counter[str]:
        """By class name, how many labels of `blocks` lie inside another, and so give no example."""
        counts = Counter[str]()
        for labels in map(self.labels.store.read, self.blocks):
            counts.update(labels.kind[is_part(labels) & labels.is_owner & labels.in_train_area])
        return counts

    def _rates(self, feature_class: FeatureClass) -> tuple[float, float]:
        """Return the shares of the labels that are chosen on held-out ground, and on the rest."""
        count = self.labels.training_counts.get(feature_class.name, 0)
        share = len(self.blocks) / len(self.labels.train_blocks)
        sampled = max(count * share - self._parts[feature_class.name], 1)
        held_out = sampled * (VALIDATION_SHARE if self.plan.steps else 1)
        return min(MOST_LABELS / held_out, 1), max(FEWEST_LABELS - held_out, 0) / sampled
