"""Moving, judging and completing the labels."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.files import read_json, write_json
from ...core.status import Status
from ...pipeline.changes.inputs import Evidence
from ...pipeline.mend.block import HALO_M, Mended, Policy, mend
from ...pipeline.mend.fit import measure_fit, misfits
from ...pipeline.mend.groups import with_whole_groups
from ...pipeline.mend.tally import is_settled, tally, total
from ...pipeline.metrics import RoundSummary, StatusCounts, Tally
from ...tiling.grid import Block
from ...tiling.schema import FEATURES, FeatureFrame, LabelFrame
from ...tiling.stores import VectorStore
from ..executor.keys import SUMMARY, Key
from ..executor.stage import Stage
from ..planning.scope import Scope
from .align import Align
from .changes import FitChanges
from .prepare import Feedback

FIT_BLOCKS = 48
"""At most so many blocks, spread over the labels, tell whether the map fits the photo."""
log = logging.getLogger("mapmend")


class Mend(Stage[Tally]):
    """Makes a round's map from the labels as given, so no round builds on another's mistakes.

    Args:
        scope: The round.
        align: The offsets, and through them the round's other evidence.
        changes: The round's calibration.
        previous: The map of the round before, to count what has changed.
        policy: The user's choices for the final map, and the default for a round.
        more: The keys of the further stages that a subclass reads.

    Attributes:
        store: The mended map.
        proposals: Its candidates, and new outlines for the labels that are suspect.
    """

    name, version, record_type = "mended", 5, Tally

    def __init__(
        self,
        scope: Scope,
        align: Align,
        changes: FitChanges,
        previous: VectorStore | None,
        policy: Policy,
        *more: Key,
    ) -> None:
        inputs: list[Any] = [align.key, policy.moves, *more]
        if policy != Policy(policy.moves):
            inputs.append(policy._asdict())
        super().__init__(scope, "mend", *inputs, follows=[changes.key])
        self.labels, self.vectorise = changes.labels, align.vectorise
        self.align, self.changes, self.previous, self.policy = align, changes, previous, policy
        self.store = VectorStore(self.folder, self.plan.grid, FEATURES)
        self.proposals = VectorStore(self.folder / "proposals", self.plan.grid, FEATURES)

    @property
    def blocks(self) -> list[Block]:
        """Those with imagery and, for the whole area, those that own a label beyond it."""
        beyond = self.labels.owner_blocks if self.scope.is_whole_area else []
        return sorted({*self.scope.image_blocks, *beyond})

    def task(self, block: Block) -> Tally:
        """Write the mended features that cross a block, and count those that it owns."""
        labels, evidence = self._labels(block), self.align.evidence(block, HALO_M, self.vectorise)
        mended = mend(labels, block, evidence, self.changes.calibrations, self.policy)
        self._write_fit(block, mended.features, evidence)
        return self._write(block, mended)

    def _labels(self, block: Block) -> LabelFrame:
        """Return the scope's labels, as far around a block as mending looks."""
        grid = self.plan.grid
        halo = max(grid.pixels(HALO_M), grid.block_size // 2)
        labels = with_whole_groups(self.labels.store, block, halo)
        return labels[labels.in_train_area | self.scope.is_whole_area]

    def _write(self, block: Block, mended: Mended) -> Tally:
        features, proposals = mended
        self.store.write(block, features)
        self.proposals.write(block, proposals)
        before = self.previous.around(block) if self.previous else None
        return tally(features[features.is_owner], before, self.plan.bundle.feature_classes)

    @property
    def feedback(self) -> Feedback:
        """What the next round trains on."""
        probabilities = self.vectorise.predict.store
        return Feedback(self.key, self.store, self.proposals, probabilities, self.align.offsets)

    def _write_fit(self, block: Block, features: FeatureFrame, evidence: Evidence) -> None:
        are_moved = self.policy.moves and not self.policy.trusts_map
        fits = measure_fit(features, block, evidence, are_moved)
        write_json(self._fit_path(block), fits, sync=False)

    def _fit_path(self, block: Block) -> Path:
        return self.folder / f"{block.name}.fit"

    def misfits(self) -> dict[str, float]:
        """Return, for each layer that does not fit the photo, the share of it that does not.

        It is empty for a job that does not mend, and for a map that an earlier release made.
        """
        blocks = sorted({*self.scope.image_blocks} & {*self.labels.owner_blocks})
        paths = map(self._fit_path, blocks[:: len(blocks) // FIT_BLOCKS + 1])
        return misfits(read_json(path) for path in paths if path.exists())

    def summarise(self) -> None:
        """Write and log a round's counts, and whether the map has settled.

        A round that an earlier release found settled stays so, or running it again would train.
        """
        if self.scope.is_final:
            return
        counts, work = total(self.records()), self.scope.folder.work
        earlier = [work / key.name / SUMMARY for key in self.key.finished_revisions(work)]
        settled = is_settled(counts) or any(RoundSummary.read(path).settled for path in earlier)
        RoundSummary(**counts.to_json(), settled=settled).write(self.summary_path)
        log.info("Round %d: %s.", self.scope.round_number, describe_counts(counts.layers))

    @property
    def summary(self) -> RoundSummary | None:
        """What mending did, once the round is over."""
        is_over = self.plan.job.rounds and self.has_summary
        return RoundSummary.read(self.summary_path) if is_over else None


def describe_counts(layers: Mapping[str, StatusCounts]) -> str:
    """Return counts by layer in words, such as `buildings 5 kept, 2 added; roads none`."""
    parts = []
    for layer, counts in layers.items():
        words = [f"{counts[status]:,} {status}" for status in Status if counts.get(status)]
        parts.append(f"{layer} {', '.join(words) or 'none'}")
    return "; ".join(parts)
