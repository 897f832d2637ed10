"""Moving, judging and completing the labels."""

from dataclasses import dataclass, replace

from ...pipeline.mend.block import HALO_M, mend
from ...pipeline.mend.fit import measure_fit
from ...pipeline.mend.groups import with_whole_groups
from ...pipeline.mend.moving import move
from ...tiling.grid import Block
from ...tiling.stores import shapes
from .changes import FitChanges
from .inputs.faults import PlantFaults
from .maps import MapRecord, MendedMap


@dataclass(frozen=True, eq=False)
class Mend(MendedMap):
    """Makes a map from the labels as given, so that no round builds on another's mistakes.

    Attributes:
        classifiers: Tell changes from the network's errors.
        planted: The faults that the network has just been taught, if this is the first round.
    """

    classifiers: FitChanges
    planted: PlantFaults | None

    name, action = "mended", "mend"

    def task(self, block: Block) -> MapRecord:
        """Write the mended features that cross a block, and its proposals."""
        region, policy, evidence = self.region, self.policy, self.sight.evidence(block)
        if self.planted:
            faults = self.planted.store.around(block, self.grid.pixels(HALO_M))
            by_class = move(faults, evidence.offsets).groupby("kind")
            evidence = replace(evidence, planted={kind: shapes(some) for kind, some in by_class})
        halo = max(self.grid.pixels(HALO_M), self.grid.block_size // 2)
        labels = region.members(with_whole_groups(region.marking(self.labels.store), block, halo))
        calibrations = self.classifiers.calibrations
        mended = mend(labels, block, evidence, calibrations, policy)
        are_moved = policy.moves and not policy.trusts_map
        is_measured = block in self.fit_blocks
        fits = measure_fit(mended.features, block, evidence, are_moved) if is_measured else {}
        by_rule = [name for name in evidence.bundle.classes if not calibrations[name].additions]
        return self._write(block, mended, fits, by_rule)
