"""From the stores that mending writes to the feature table."""

from dataclasses import dataclass, field
from itertools import chain, count

import numpy as np
import pandas as pd

from ..core.status import Proposal, Status
from ..models.bundle import Odds
from ..pipeline.align.offsets import OffsetField
from ..pipeline.mend.junctions import with_junctions
from ..pipeline.mend.moving import mark_moved, move
from ..pipeline.mend.polygons import is_likely
from ..pipeline.mend.reliability import calibrated
from ..tiling.grid import Block
from ..tiling.schema import FeatureFrame
from ..tiling.stores import VectorStore, join
from .review import CANDIDATE, MISPLACED, RESHAPED
from .table import Table, to_table


@dataclass(frozen=True, kw_only=True)
class StoredMap:
    """One round's map, with the settings that give each feature its status and confidence.

    Attributes:
        features: The mended map, or the detections of a job that does not mend.
        proposals: Its candidates and new outlines. It may be empty.
        labels: The user's features, as they were given.
        offsets: From the labels to the imagery.
        is_moved: Whether the map's labels lie on the imagery, and not where they were given.
        moved_over_m: The offset above which a label is `moved`. It is infinite in a trusted map.
        odds: By class name, the weights that calibrate a detection's confidence.
    """

    features: VectorStore
    proposals: VectorStore
    labels: VectorStore
    offsets: OffsetField = field(compare=False)
    is_moved: bool
    moved_over_m: float
    odds: Odds = field(hash=False)

    def is_finished(self, block: Block) -> bool:
        """Return whether a block is written, by the record that its task leaves last."""
        return (self.features.folder / f"{block.name}.json").exists()

    def table(self, block: Block) -> Table:
        """Return all the features that cross a block, and its proposals."""
        return self._table(self.features.read(block), block)

    def own_table(self, block: Block) -> Table:
        """Return what a block owns, with a vertex on each line where an added line ends."""
        features = self.features.read(block)
        return self._table(with_junctions(features[features.is_owner], self.features), block)

    def routine_moves(self, block: Block) -> pd.DataFrame:
        """Return how a block's misplaced labels would move with their neighbours alone.

        Returns:
            By `kind` and `id`: the `status`, `dx` and `dy` that each would have.
        """
        features, halo = self.features.read(block), self.labels.grid.block_size // 2
        misplaced = features[features.is_misplaced].set_index(["kind", "id"])
        moved = move(self.labels.around(block, halo), self.offsets).set_index(["kind", "id"])
        routine = moved.loc[misplaced.index].assign(status=misplaced.status)
        return mark_moved(routine, self.moved_over_m)[["status", "dx", "dy"]]

    def _table(self, features: FeatureFrame, block: Block) -> Table:
        features = calibrated(mark_moved(features, self.moved_over_m), self.odds)
        frame = join([features, _shown_proposals(self.proposals.read(block), features)])
        is_misplaced = (frame.status == Status.MOVED) & frame.is_misplaced
        is_settled = frame.status.isin([Status.KEPT, Status.MOVED])
        return to_table(
            frame.drop(columns="width_m").assign(  # the table's width is the model's, not the tags'
                question=frame.status.mask(is_settled, "").mask(is_misplaced, MISPLACED),
                confidence=frame.chance.fillna(frame.confidence),
                change_confidence=frame.change_chance,
            )
        )


def _shown_proposals(proposals: FeatureFrame, features: FeatureFrame) -> FeatureFrame:
    """Return the likely outlines, and the candidates under ids that no feature has."""
    if not len(proposals):
        return proposals
    proposals = proposals[(proposals.proposal == Proposal.CANDIDATE) | is_likely(proposals)]
    is_candidate = (proposals.proposal == Proposal.CANDIDATE).to_numpy()
    taken = {*zip(features.kind.to_numpy(), features.id.to_numpy())}
    ids = [
        _unused_id(kind, name, taken) if needs_own_id else name
        for kind, name, needs_own_id in zip(proposals.kind, proposals.id, is_candidate)
    ]
    return proposals.assign(id=ids, status=np.where(is_candidate, CANDIDATE, RESHAPED), heights="")


def _unused_id(kind: str, name: str, taken: set[tuple[str, str]]) -> str:
    """Take an id that is free in a class: `name`, or else `name-2`, `name-3` and so on."""
    choices = chain([name], (f"{name}-{number}" for number in count(2)))
    free = next(choice for choice in choices if (kind, choice) not in taken)
    taken.add((kind, free))
    return free
