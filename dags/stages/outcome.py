"""Measuring a round: how its network agrees with its targets, and what its map has changed."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated

from ...core.records import Record
from ...core.status import Status
from ...pipeline.mend.tally import has_improved, is_settled, tally, total
from ...pipeline.metrics import Overlap, RoundMetrics, StatusCounts, Tally
from ...pipeline.targets import agreement
from ...tiling.grid import Block
from ..executor.stage import Halo, Kept, Stage
from .detection.assess import Assess
from .detection.network import Network
from .detection.predict import Predict
from .maps import MendedMap
from .prepare import Prepare
from .selftest import SearchFaults

log = logging.getLogger("mapmend")


class AgreementRecord(Record, frozen=True):
    """By class name, how probabilities and targets overlap on a block's validation cells."""

    overlaps: dict[str, Overlap]


class OutcomeRecord(Record, frozen=True):
    """A round's entry in `metrics.json`."""

    metrics: RoundMetrics


@dataclass(frozen=True, eq=False)
class Validate(Stage[AgreementRecord]):
    """Compares a network's probabilities with its targets, on the validation cells."""

    probabilities: Annotated[Predict, Halo()]
    targets: Prepare

    name, action, record_type = "agreement", "validate", AgreementRecord

    def task(self, block: Block) -> AgreementRecord:
        """Count a block's pixels."""
        stores = self.probabilities.pixels, self.targets.target, self.targets.weights("validation")
        seen, target, held_out = (store.read(self.grid.box(block)) for store in stores)
        overlaps = agreement(seen, target, held_out, self.probabilities.bundle)
        return AgreementRecord(overlaps=overlaps)


@dataclass(frozen=True, eq=False)
class CountChanges(Stage[Tally]):
    """Counts a map's features by status, and those that differ from the round before.

    Attributes:
        mended: The round's map.
        previous: The map of the round before. None compares with the labels.
    """

    mended: MendedMap
    previous: MendedMap | None

    name, action, record_type = "tally", "count", Tally

    def task(self, block: Block) -> Tally:
        """Count the features that a block owns."""
        features = self.mended.store.read(block)
        before = self.previous.store.around(block) if self.previous else None
        return tally(features[features.is_owner], before, self.mended.sight.align.volumes.classes)

    @property
    def blocks(self) -> list[Block]:
        """The map's."""
        return self.mended.blocks


@dataclass(frozen=True, eq=False)
class Conclude(Kept[OutcomeRecord]):
    """Ends a round. Its record says for good whether the map had settled.

    Attributes:
        network: The round's network.
        assess: Its skill.
        validate: Its agreement with its targets, if it was trained.
        counts: What mending changed, if the job mends.
        findings: What it made of the planted faults, if there are any.
        before: This stage in the round before, or None in the first.
    """

    network: Network
    assess: Assess
    validate: Validate | None
    counts: CountChanges | None
    findings: SearchFaults | None
    before: "Conclude | None"

    name, record_type = "outcome", OutcomeRecord

    @property
    def stem(self) -> str:
        """Its file's name, such as `outcome-2`."""
        return f"{self.name}-{self.scope.round_number}"

    def task(self, block: None) -> OutcomeRecord:
        """Gather the round's metrics, and log its counts."""
        number, mending = self.scope.round_number, {}
        self_test = self.findings.results() if self.findings else {}
        if self.counts:
            counts = total(self.counts.records())
            earlier = self.before.record().metrics.self_test if self.before else {}
            is_brief = self.network.length < self.network.recipe.steps
            may_gain = is_brief or has_improved(self_test, earlier)
            mending = counts.to_json() | {"settled": is_settled(counts) and not may_gain}
            log.debug("Round %d: %s.", number, describe_counts(counts.layers))
        records = self.validate.records() if self.validate else ()
        metrics = RoundMetrics(
            round=number,
            training=self.network.record(),
            agreement_iou=agreement_iou(record.overlaps for record in records),
            skill=self.assess.skill,
            self_test=self_test,
            **mending,
        )
        return OutcomeRecord(metrics=metrics)

    @property
    def metrics(self) -> RoundMetrics | None:
        """The round's metrics, once it is over."""
        return summary.metrics if (summary := self.summary) else None

    def restore(self, metrics: RoundMetrics) -> None:
        """Write the record from a copy of the round's metrics."""
        self.write_record(None, OutcomeRecord(metrics=metrics), ())


def agreement_iou(blocks: Iterable[Mapping[str, Overlap]]) -> dict[str, float]:
    """Return, by class name, the IoU that some blocks' overlaps add up to."""
    both, either = Counter[str](), Counter[str]()
    for overlaps in blocks:
        both.update({name: overlap.both for name, overlap in overlaps.items()})
        either.update({name: overlap.either for name, overlap in overlaps.items()})
    return {name: round(both[name] / count, 4) for name, count in either.items() if count}


def describe_counts(layers: Mapping[str, StatusCounts]) -> str:
    """Return counts by layer in words, such as `buildings 5 kept, 2 added; roads none`."""
    parts = []
    for layer, counts in layers.items():
        words = [f"{counts[status]:,} {status}" for status in Status if counts.get(status)]
        parts.append(f"{layer} {', '.join(words) or 'none'}")
    return "; ".join(parts)
