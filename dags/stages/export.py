"""Calibrating the confidence of additions, and writing each block's features as GeoJSON."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd

from ...core.records import Record
from ...core.status import Status
from ...models.bundle import Odds
from ...pipeline.mend import reliability
from ...pipeline.mend.junctions import with_junctions
from ...pipeline.mend.moving import move
from ...pipeline.metrics import ConfidenceFit
from ...results.review import Review
from ...results.writers.finished import Feature, FinishedMap
from ...results.writers.geojson import write_parts, write_proposals
from ...results.writers.inputs import Inputs
from ...results.writers.properties import to_geojson
from ...results.writers.shown import shown_features, shown_proposals, without_own_moves
from ...sources.services.web import is_url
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
    """Writes the final features in degrees, one GeoJSONSeq part for each layer and block.

    Args:
        scope: The whole area, with the last round's model.
        mend: Its mended map. A job that does not mend exports the detections behind it.
        calibrate: The weights of a detection's confidence.

    Attributes:
        moved_over_m: The offset above which a label is `moved`. None is, in a trusted map.
    """

    name, version, record_type = "export", 2, Record

    def __init__(self, scope: Scope, mend: Mend, calibrate: Calibrate) -> None:
        job = scope.plan.job
        inputs: list[Any] = [mend.key, job.moved_over_m] if job.rounds else [mend.vectorise.key]
        if job.rounds and job.reshape:  # the parts are the same, but the published map is not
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
        plan, mends, vectorise = self.plan, bool(self.plan.job.rounds), self.mend.vectorise
        photo, classes = vectorise.predict.imagery, plan.bundle.feature_classes
        numbers, scenes = photo.scene_numbers, photo.scenes
        if mends:
            features = self.mend.store.read(block)
            features = with_junctions(features[features.is_owner], self.mend.store)
            proposals = shown_proposals(self.mend.proposals.read(block))
            write_proposals(self.folder, block, proposals, numbers, scenes)
        else:
            features = vectorise.store.read(block)
        features = shown_features(features, self.moved_over_m, self.calibrate.odds)
        write_parts(self.folder, block, features, numbers, scenes, classes, mends)
        return Record()

    def routine_places(self, block: Block) -> dict[tuple[str, str], Feature]:
        """Return a block's misplaced labels as their neighbours would have them."""
        mend, photo = self.mend, self.mend.vectorise.predict.imagery
        labels = mend.labels.store.around(block, self.plan.grid.block_size // 2)
        moved = move(labels, mend.align.offsets)
        rows = without_own_moves(mend.store.read(block), moved, mend.policy.moves)
        rows = shown_features(rows, self.moved_over_m, {})
        features = to_geojson(rows, photo.scene_numbers, photo.scenes, rows.heights)
        return dict(zip(zip(rows.kind, rows.id), features))

    def inputs(self) -> Inputs:
        """Return what the map was made from."""
        plan, labels, policy = self.plan, self.mend.labels, self.mend.policy
        return Inputs(
            area=plan.area,
            image=self.mend.vectorise.predict.imagery.store,
            image_blocks=self.scope.image_blocks,
            labels=labels.store,
            label_blocks=labels.owner_blocks,
            label_files=plan.label_files,
            label_layers=labels.layers_again,
            layer_choices=plan.layers,
            id_column=plan.job.id_column,
            offsets=self.mend.align.offsets,
            trusts_map=policy.trusts_map,
            moves=policy.moves and not policy.trusts_map,
            moved_over_m=self.moved_over_m,
        )

    def _public_scenes(self) -> set[str]:
        """Return the names of the scenes that the catalogue gave."""
        plan, job = self.plan, self.plan.job
        scenes = (*plan.scenes, *plan.later_scenes) if job.uses_naip else ()
        remote = (one for one in scenes if is_url(one.path) and not one.digest)
        return {scene.name for scene in remote if scene.path not in (*job.imagery, *job.later)}

    def finished_map(self, review: Review) -> FinishedMap:
        """Return the written parts as one map, with a review applied."""
        classes, notes = self.plan.classes, self.mend.labels.notes()
        mends = bool(self.plan.job.rounds)
        return FinishedMap(
            self.folder,
            self.blocks,
            classes,
            review,
            notes,
            has_changes=mends,
            has_proposals=mends and self.planned_version > 1,
            compares=bool(self.plan.job.later),
            takes_reshapes=self.plan.job.reshape,
            public_scenes=self._public_scenes(),
            column_types=self.mend.labels.column_types,
            routine_places=cache(self.routine_places),
        )
