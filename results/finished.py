"""The finished map as every export reads it: block by block, reviewed and filtered."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from ..core.classes import FeatureClass
from ..tiling.grid import Block
from .decisions import apply_review, standing_entries
from .layers import MAP, select
from .measures import measure
from .review import Decision, Name, Review
from .stored import StoredMap
from .table import Table, names, read_table, table_path, write_table
from .view import Photo, View


def export_block(stored: StoredMap, photo: Photo, block: Block, folder: Path) -> None:
    """Write the measured table of the features that a block owns, for a `FinishedMap` to read."""
    write_table(table_path(folder, block), measure(stored.own_table(block), photo))


@dataclass(frozen=True)
class FinishedMap:
    """A reader of a run's exported tables. It holds one block at a time.

    Attributes:
        view: The run. `export_block` has written all of its blocks.
        review: The decisions to apply.
        statuses: If any are given, features of other statuses are filtered out.
        min_confidence: If given, features with a lower confidence or none are filtered out.
        takes_unreviewed: Whether the edits to the user's own map have undecided changes too.
        takes_routine: Whether those edits, and the lists of tasks, have the routine moves too.
        credit: What the formats for the public call a scene that is not public.
    """

    view: View
    review: Review
    statuses: Collection[str] = ()
    min_confidence: float | None = None
    takes_unreviewed: bool = False
    takes_routine: bool = False
    credit: str | None = None

    def written(self, feature_class: FeatureClass | None = None) -> Iterator[Table]:
        """Yield each block's table before the review, or only its rows of one class."""
        where = pc.field("kind") == feature_class.name if feature_class else None
        return (read_table(table_path(self.view.tables, one), where) for one in self.view.blocks)

    def reviewed(self, feature_class: FeatureClass | None = None) -> Iterator[Table]:
        """Yield each block's table as `apply_review` leaves it, or only its rows of one class."""
        view, kind = self.view, feature_class.name if feature_class else None
        for block, written in zip(view.blocks, self.written(feature_class)):
            table = apply_review(written, self.review, view.map, block, view.takes_reshapes, kind)
            yield table if table is written else _measured_again(table, view.photo)

    def tables(self, feature_class: FeatureClass, layer: str = MAP) -> Iterator[Table]:
        """Yield each block's reviewed and filtered rows of one class in a layer."""
        return (self.filtered(select(table, layer)) for table in self.reviewed(feature_class))

    def filtered(self, table: Table) -> Table:
        """Return the rows that pass `statuses` and `min_confidence`."""
        if self.statuses:
            table = table[table.status.isin(self.statuses)]
        if self.min_confidence is not None:
            table = table[table.confidence >= self.min_confidence]
        return table

    def decisions(self) -> Iterator[tuple[Name, str | None]]:
        """Yield all that there is to review, unfiltered, each with its decision or None."""
        drawn = {entry.uid: entry for entry in self.review.drawn}
        for block in self.view.blocks:
            asked = read_table(table_path(self.view.tables, block), pc.field("question") != "")
            standing = standing_entries(asked, self.review)
            for row, name in enumerate(names(asked)):
                if entry := standing.get(row):
                    drawn.pop(entry.uid, None)  # it is the outline of this change
                yield name, entry.decision if entry else None
        yield from ((entry.name, entry.decision) for entry in drawn.values())

    def for_the_public(self, table: Table) -> Table:
        """Return a table with `credit` in place of each scene's private file name."""
        is_public = table.scene.isin(self.view.public_scenes)
        return table.assign(scene=table.scene.where(is_public, self.credit or ""))


def _measured_again(table: Table, photo: Photo) -> Table:
    """Return a reviewed table with new measures for the rows that the review drew or moved."""
    is_moved_back = (table.review == Decision.REJECTED) & (table.question == "")
    is_altered = table.reshaped | table.is_corrected | is_moved_back
    if not is_altered.any():
        return table
    return pd.concat([table[~is_altered], measure(table[is_altered], photo)]).sort_index()
