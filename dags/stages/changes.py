"""Calibrating on the map itself how real changes are told from a network's errors."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.files import read_json, write_bytes
from ...core.lazy import cached_property
from ...core.records import Record
from ...pipeline.changes.calibration import Calibration, calibrate_class
from ...pipeline.changes.examples import (
    Example,
    Survey,
    draw_lots,
    line_examples,
    polygon_examples,
    survey_footprints,
)
from ...pipeline.changes.unmapped import roofs_against
from ...pipeline.mend.block import HALO_M
from ...pipeline.mend.moving import move
from ...pipeline.parts import is_part
from ...pipeline.untaught import with_street_widths
from ...tiling.grid import Block
from ...tiling.rasterise import VALIDATION_SHARE, is_held_out
from ...tiling.schema import LabelFrame
from ...tiling.stores import shapes
from ..executor.stage import Stage, Summary
from .inputs.census import Census
from .inputs.labels import TileLabels
from .sight import JUDGING, Sight

EXAMPLE_BLOCKS = 48
"""At most so many blocks, spread over the labels that may be learnt from, give examples."""
FEWEST_LABELS, MOST_LABELS = 600, 2000
"""About so many labels of a class are hidden. Trained ground only makes up the fewest."""
SURVEYED_LABELS = 10_000
"""About so many of a class are surveyed, and the unmapped detections on as much of the ground."""


class SurveysRecord(Record, frozen=True):
    """A block's survey of each class of polygons."""

    surveys: list[Survey]


class ChangesRecord(Record, frozen=True):
    """Each class's calibration, by its name."""

    calibrations: dict[str, Calibration]


@dataclass(frozen=True, eq=False)
class SimulateChanges(Stage[SurveysRecord]):
    """Hides labels, and describes their detections beside those that the map really lacks.

    Attributes:
        sight: The round's evidence.
        labels: The user's labels.
        census: Their counts.
        cell_m: A side of the validation cells. None if nothing was trained, so that the network
            has seen no label.
    """

    sight: Annotated[Sight, JUDGING]
    labels: TileLabels
    census: Census
    cell_m: int | None

    name, action, record_type = "examples", "calibrate", SurveysRecord

    @property
    def blocks(self) -> list[Block]:
        """Some of those that have both imagery and labels."""
        blocks = self.labels.blocks_in(self.region)
        return blocks[:: len(blocks) // EXAMPLE_BLOCKS + 1]

    def task(self, block: Block) -> SurveysRecord:
        """Write a block's examples, and survey its footprints."""
        evidence = self.sight.evidence(block)
        labels = self.region.marking(self.labels.store).around(block, self.grid.pixels(HALO_M))
        labels = move(with_street_widths(labels[labels.teaches]), evidence.offsets)
        examples, surveys = list[Example](), []
        for feature_class in evidence.bundle.trained_classes:
            members = labels[labels.kind == feature_class.name]
            if not feature_class.is_polygon:
                roofs = roofs_against(feature_class, labels)
                examples += line_examples(feature_class, members, roofs, block, evidence)
                continue
            held_rate, trained_rate = self._rates(feature_class)
            rates = np.where(self._is_held_out(members), held_rate, trained_rate)
            is_chosen = members.is_owner.to_numpy() & (draw_lots(members.id.to_numpy()) < rates)
            rate = min(SURVEYED_LABELS / max(self._candidates.get(feature_class.name, 0), 1), 1)
            examples += polygon_examples(feature_class, members, is_chosen, rate, evidence)
            surveys.append(survey_footprints(feature_class, members, rate, evidence))
        rows = [[*example[:-1], np.round(example.descriptors, 4).tolist()] for example in examples]
        write_bytes(self._path(block), json.dumps(rows).encode())
        return SurveysRecord(surveys=surveys)

    def examples(self) -> list[Example]:
        """Return the examples of all blocks."""
        return [Example(*row) for block in self.blocks for row in read_json(self._path(block))]

    def _path(self, block: Block) -> Path:
        return self.folder / f"{block.name}.examples"

    def _is_held_out(self, labels: LabelFrame) -> np.ndarray | bool:
        """Return which labels the network was not trained on."""
        x, y = shapely.get_coordinates(shapely.centroid(shapes(labels))).T
        return is_held_out(x, y, self.cell_m) if self.cell_m else True

    @cached_property
    def _candidates(self) -> dict[str, float]:
        """By class name, about how many labels of `blocks` can be hidden: none inside another."""
        parts, labelled = Counter[str](), self.labels.blocks_in(self.region)
        for labels in map(self.region.marking(self.labels.store).read, self.blocks):
            parts.update(labels.kind[is_part(labels) & labels.is_owner & labels.teaches])
        share, counts = len(self.blocks) / len(labelled), self.census.counts(labelled)
        return {name: count * share - parts[name] for name, count in counts.items()}

    def _rates(self, feature_class: FeatureClass) -> tuple[float, float]:
        """Return the shares of the labels that are chosen on held-out ground, and on the rest."""
        candidates = max(self._candidates.get(feature_class.name, 0), 1)
        held_out = candidates * (VALIDATION_SHARE if self.cell_m else 1)
        return min(MOST_LABELS / held_out, 1), max(FEWEST_LABELS - held_out, 0) / candidates


@dataclass(frozen=True, eq=False)
class FitChanges(Summary[ChangesRecord]):
    """Fits each class's classifiers to the simulated changes."""

    simulated: SimulateChanges
    classes: tuple[str, ...]

    name, record_type = "classifiers", ChangesRecord

    def task(self, block: None) -> ChangesRecord:
        """Fit the classifiers."""
        examples = self.simulated.examples()
        surveys = [survey for record in self.simulated.records() for survey in record.surveys]
        calibrations = {
            name: calibrate_class(
                [one for one in examples if one.kind == name],
                [one for one in surveys if one.kind == name],
            )
            for name in self.classes
        }
        return ChangesRecord(calibrations=calibrations)

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """By class name. Empty until they are fitted."""
        return summary.calibrations if (summary := self.summary) else {}
