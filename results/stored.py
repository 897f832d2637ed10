"""From the stores that mending writes to the feature table."""

from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, count

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.status import Proposal, Status
from ..models.bundle import Odds
from ..pipeline.align.offsets import OffsetField
from ..pipeline.mend.junctions import with_junctions
from ..pipeline.mend.moving import mark_moved, move
from ..pipeline.mend.reliability import calibrated
from ..tiling.grid import Block
from ..tiling.schema import FeatureFrame
from ..tiling.stores import VectorStore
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

    def _table(self, features: FeatureFrame, block: Block) -> Table:
        mended = calibrated(mark_moved(pd.DataFrame(features), self.moved_over_m), self.odds)
        is_misplaced = (mended.status == Status.MOVED) & mended.is_misplaced
        is_settled = mended.status.isin([Status.KEPT, Status.MOVED])
        questions = mended.status.mask(is_settled, "").mask(is_misplaced, MISPLACED)
        table = _to_table(mended, question=questions)
        if len(proposals := self.proposals.read(block)):
            return pd.concat([table, _proposed(pd.DataFrame(proposals), table)], ignore_index=True)
        return table


@lru_cache(1024)
def routine_moves(stored: StoredMap, block: Block) -> pd.DataFrame:
    """Return how a block's misplaced labels would move with their neighbours alone.

    Returns:
        By `kind` and `id`: the `status`, `dx` and `dy` that each would have. Do not change it.
    """
    features = stored.features.read(block)
    misplaced = features[features.is_misplaced]
    labels = stored.labels.around(block, stored.labels.grid.block_size // 2)
    moved = move(labels[labels.kind.isin(misplaced.kind)], stored.offsets)
    routine = moved.merge(misplaced[["kind", "id", "status"]]).set_index(["kind", "id"])
    return mark_moved(routine, stored.moved_over_m)[["status", "dx", "dy"]]


def _proposed(proposals: pd.DataFrame, mended: Table) -> Table:
    """Return the new outlines, and the candidates under ids that no mended feature has."""
    is_candidate = (proposals.proposal == Proposal.CANDIDATE).to_numpy()
    taken = {*zip(mended.kind, mended.id)}
    ids = [
        _unused_id(kind, name, taken) if needs_own_id else name
        for kind, name, needs_own_id in zip(proposals.kind, proposals.id, is_candidate)
    ]
    statuses = np.where(is_candidate, CANDIDATE, RESHAPED)
    return _to_table(proposals, id=ids, status=statuses, question=statuses, heights="")


def _to_table(stored: pd.DataFrame, **columns: ArrayLike) -> Table:
    """Return a store's frame as a table, with some further columns."""
    return to_table(
        dict(stored.items())
        | {"confidence": stored.chance.fillna(stored.confidence)}
        | {"change_confidence": stored.change_chance, "width_m": np.nan}  # not the tags' width
        | columns
    )


def _unused_id(kind: str, name: str, taken: set[tuple[str, str]]) -> str:
    """Take an id that is free in a class: `name`, or else `name-2`, `name-3` and so on."""
    choices = chain([name], (f"{name}-{number}" for number in count(2)))
    free = next(choice for choice in choices if (kind, choice) not in taken)
    taken.add((kind, free))
    return free
