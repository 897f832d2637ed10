"""Finding out how many of the planted faults a round would list."""

from dataclasses import dataclass
from typing import Annotated

from ...core.records import Record
from ...pipeline.changes.calibration import Calibration
from ...pipeline.mend.block import HALO_M
from ...pipeline.metrics import SelfTest
from ...pipeline.selftest.search import Finding, recalls, search_faults
from ...tiling.grid import Block
from ..executor.stage import Stage
from .changes import FitChanges
from .inputs.faults import PlantFaults
from .inputs.labels import TileLabels
from .sight import JUDGING, Sight


class FindingsRecord(Record, frozen=True):
    """What a round made of each fault that a block owns."""

    findings: list[Finding]


@dataclass(frozen=True, eq=False)
class SearchFaults(Stage[FindingsRecord]):
    """Judges the planted faults as if they were the map's own.

    Attributes:
        sight: The round's evidence.
        labels: The user's labels.
        faults: The faults.
        classifiers: The round's.
        first: This stage in the first round, or None if this is that one. A fault that it did not
            doubt is missed for good, as a real one would have been taught from then on.
    """

    sight: Annotated[Sight, JUDGING]
    labels: TileLabels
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
        halo, findings = self.grid.pixels(HALO_M), []
        if not (faults := self.faults.store.around(block, halo)).is_owner.any():
            return FindingsRecord(findings=[])
        labels = self.region.marking(self.labels.store).around(block, halo)
        evidence = self.sight.evidence(block)
        for feature_class in evidence.bundle.trained_classes:
            members, planted = (one[one.kind == feature_class.name] for one in (labels, faults))
            calibration = self.classifiers.calibrations.get(feature_class.name, Calibration())
            findings += search_faults(feature_class, members, planted, evidence, calibration)
        if self.first:
            doubted = {one[:2]: one.is_doubted for one in self.first.record(block).findings}
            findings = [
                one._replace(is_found=one.is_found and doubted[one[:2]])
                for one in findings
                if one[:2] in doubted
            ]
        return FindingsRecord(findings=findings)

    def results(self) -> dict[str, SelfTest]:
        """Return by layer how many faults were planted and found."""
        every = [finding for record in self.records() for finding in record.findings]
        findings = {
            feature_class.layer: [one for one in every if one.kind == feature_class.name]
            for feature_class in self.faults.sizes.classes
        }
        return {layer: recalls(some) for layer, some in findings.items() if some}
