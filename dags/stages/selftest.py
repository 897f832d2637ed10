"""Finding out how many of the planted faults a round would list."""

from dataclasses import dataclass
from typing import Annotated

from ...core.lazy import cached_property
from ...core.records import Record
from ...pipeline.changes.calibration import Calibration
from ...pipeline.metrics import SelfTest
from ...pipeline.selftest.search import Finding, recalls, search_faults
from ...tiling.grid import Block
from ...tiling.schema import LabelFrame
from ..executor.stage import Stage
from .changes import FitChanges
from .inputs.faults import PlantFaults
from .sight import JUDGING, Sight


class FindingsRecord(Record, frozen=True):
    """What a round made of each fault that a block owns."""

    findings: list[Finding]


@dataclass(frozen=True, eq=False)
class SearchFaults(Stage[FindingsRecord]):
    """Judges the planted faults as if they were the map's own.

    Attributes:
        sight: The round's evidence.
        faults: The faults.
        classifiers: The round's.
        first: This stage in the first round, or None if this is that one. A fault that it did not
            doubt is missed for good, as later rounds are taught the truth there.
    """

    sight: Annotated[Sight, JUDGING]
    faults: PlantFaults
    classifiers: FitChanges
    first: "SearchFaults | None"

    name, action, record_type = "findings", "test", FindingsRecord

    @property
    def blocks(self) -> list[Block]:
        """Those that may have faults."""
        return self.faults.blocks

    def task(self, block: Block) -> FindingsRecord:
        """Look for the faults that a block owns."""
        if (faults := self.faults.store.read(block)).empty:
            return FindingsRecord(findings=[])
        evidence, labels, findings = self.sight.evidence(block), self.faults.sizes.around(block), []
        for feature_class in evidence.bundle.trained_classes:
            members, planted = (one[one.kind == feature_class.name] for one in (labels, faults))
            calibration = self.classifiers.calibrations.get(feature_class.name, Calibration())
            findings += search_faults(feature_class, members, planted, evidence, calibration)
        if self.first:
            doubted = self.first.doubted_names
            findings = [
                one._replace(is_found=one.is_found and one[:2] in doubted) for one in findings
            ]
        return FindingsRecord(findings=findings)

    @cached_property
    def findings(self) -> list[Finding]:
        """Those of all blocks."""
        return [finding for record in self.records() for finding in record.findings]

    @cached_property
    def doubted_names(self) -> set[tuple[str, str]]:
        """The class name and the id of each fault that the probabilities contradict."""
        return {(one.kind, one.id) for one in self.findings if one.is_doubted}

    def doubted_around(self, block: Block) -> LabelFrame:
        """Return those faults in and around a block, in the labels' frame."""
        faults = self.faults.store.around(block)
        return faults.loc[[name in self.doubted_names for name in zip(faults.kind, faults.id)]]

    def results(self) -> dict[str, SelfTest]:
        """Return by layer how many faults were planted and found."""
        findings = {
            feature_class.layer: [one for one in self.findings if one.kind == feature_class.name]
            for feature_class in self.faults.sizes.classes
        }
        return {layer: recalls(some) for layer, some in findings.items() if some}
