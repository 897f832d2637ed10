"""Moving, judging and completing the labels."""

import logging
from collections.abc import Mapping

from ...core.status import Status
from ...pipeline.mend.block import HALO_M, mend
from ...pipeline.mend.tally import is_settled, tally, total
from ...pipeline.metrics import RoundSummary, StatusCounts, Tally
from ...tiling.grid import Block
from ...tiling.schema import FEATURES
from ...tiling.stores import VectorStore
from ..executor.keys import SUMMARY
from ..executor.stage import Stage
from ..planning.scope import Scope
from .align import Align
from .labels import TileLabels
from .vectorise import Vectorise

log = logging.getLogger("mapmend")


class Mend(Stage[Tally]):
    """Makes a round's map from the labels as given, so no round builds on another's mistakes.

    Args:
        scope: The round.
        labels: The tiled labels.
        vectorise: The round's detections, and through them its probabilities.
        align: The round's offsets.
        previous: The map of the round before, to count what has changed.
        moves: Whether the offsets are applied, or only recorded.
    """

    name, version, record_type = "mended", 2, Tally

    def __init__(
        self,
        scope: Scope,
        labels: TileLabels,
        vectorise: Vectorise,
        align: Align,
        previous: VectorStore | None,
        moves: bool,
    ) -> None:
        super().__init__(scope, "mend", align.key, moves)
        self.labels, self.vectorise, self.offsets = labels, vectorise, align.offsets
        self.previous, self.moves = previous, moves
        self.store = VectorStore(self.folder, self.plan.grid, FEATURES)

    @property
    def blocks(self) -> list[Block]:
        """Those with imagery and, for the whole area, those that own a label beyond it."""
        beyond = self.labels.owner_blocks if self.scope.is_whole_area else []
        return sorted({*self.scope.image_blocks, *beyond})

    def task(self, block: Block) -> Tally:
        """Write the mended features that cross a block, and count those that it owns."""
        grid, predict = self.plan.grid, self.vectorise.predict
        halo = grid.pixels(HALO_M)
        labels = self.labels.store.around(block, max(halo, grid.block_size // 2))
        features = mend(
            labels[labels.in_train_area | self.scope.is_whole_area],
            self.vectorise.store.around(block, halo),
            block,
            predict.imagery.store,
            predict.store,
            self.offsets,
            predict.train.bundle,
            self.moves,
        )
        self.store.write(block, features)
        before = self.previous.around(block) if self.previous else None
        return tally(features[features.is_owner], before, self.plan.bundle.feature_classes)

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
        is_over = self.plan.job.rounds and self.summary_path.exists()
        return RoundSummary.read(self.summary_path) if is_over else None


def describe_counts(layers: Mapping[str, StatusCounts]) -> str:
    """Return counts by layer in words, such as `buildings 5 kept, 2 added; roads none`."""
    parts = []
    for layer, counts in layers.items():
        words = [f"{counts[status]:,} {status}" for status in Status if counts.get(status)]
        parts.append(f"{layer} {', '.join(words) or 'none'}")
    return "; ".join(parts)
