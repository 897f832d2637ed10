"""Finding each feature's row in a target.

Rows are told by their geometry, since keys are reused, and renumbered by whoever cuts out a part of
a table. The run folder has all that this needs, so the files that the job read may have gone.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ..writers.database.edits import Edit
from ..writers.database.labels import UNMOVED_M, Label, Name
from .ledger import Written
from .rows import Row, Slot, Table, digest


class Match(NamedTuple):
    """A row that has the geometry that the job read, or one that `apply` gave it.

    Attributes:
        row: The row.
        is_changed: Whether somebody has since changed one of its values.
        written: The last edit that `apply` made to it, if any.
    """

    row: Row
    is_changed: bool
    written: Written | None = None

    @property
    def given(self) -> bytes:
        """A label's geometry as the job read it."""
        return bytes.fromhex(self.written.given) if self.written else self.row.wkb


class Matches:
    """The features that some of a target's tables hold.

    Args:
        tables: The tables.
        labels: The job's, in and near the area.
        additions: The class and id of each addition that the map has now, whatever its review.
        entries: The ledger's.
        target: The target's name in the ledger. Another name counts too if the target has a row
            that was written there, under the same key: it was then moved or copied from that.

    Attributes:
        found: The row of each feature that has one.
        removed: The labels that `apply` deleted, and its inserts that somebody has deleted.
        strangers: The other rows, which somebody has drawn or redrawn since the run.
        inserted: By feature, the stranger that has the key which its insert was given.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        labels: Mapping[Name, Label],
        additions: Collection[Name],
        entries: Sequence[Written],
        target: str,
    ) -> None:
        self.tables, self.labels = tables, labels
        rows = [row for table in tables for row in table.rows()]
        # A row that an earlier map of this job added is like one that somebody has drawn.
        entries = [one for one in entries if one.slot[:2] in labels or one.slot[:2] in additions]
        self.found = _written_rows(rows, entries)
        self.removed: set[Slot] = set()
        by_name, keyed = {table.name: table for table in tables}, dict[Slot, Row]()
        names = {target} | {
            written.target
            for row, _, written in self.found.values()
            if written and written.key == row.key
        }
        for entry in entries:
            table = by_name.get(entry.table) if entry.target in names else None
            if not table or entry.edit == Edit.UPDATE or entry.slot in self.found:
                continue
            if entry.key not in table.stamps and entry.key <= table.last_key:
                self.removed.add(entry.slot)
            elif entry.edit == Edit.INSERT:
                keyed[entry.slot] = Row(table, entry.key)
        settled = self.found.keys() | self.removed
        sought = [label for name, label in labels.items() if Slot(*name) not in settled]
        self.found |= _read_rows(self._unclaimed(rows), sought)
        self.strangers = self._unclaimed(rows)
        strangers = {*self.strangers}
        self.inserted = {slot: row for slot, row in keyed.items() if row in strangers}

    def _unclaimed(self, rows: Sequence[Row]) -> list[Row]:
        claimed = {match.row for match in self.found.values()}
        return [row for row in rows if row not in claimed]

    def of_labels(self, kind: str) -> list[Match]:
        """Return the matches of a class's labels."""
        slots = (Slot(*name) for name in self.labels if name[0] == kind)
        return [self.found[slot] for slot in slots if slot in self.found]


def _written_rows(rows: Sequence[Row], entries: Sequence[Written]) -> dict[Slot, Match]:
    """Return the rows that still have a geometry that `apply` gave them."""
    by_shape, found, claimed = defaultdict(list), dict[Slot, Match](), set[Row]()
    for row in rows if entries else ():
        by_shape[digest(row.wkb)].append(row)
    pairs = [(entry, row) for entry in reversed(entries) for row in by_shape.get(entry.shape, ())]
    pairs.sort(key=lambda pair: (pair[0].key != pair[1].key, _is_changed(*pair)))
    for entry, row in pairs:
        if entry.slot not in found and row not in claimed:
            found[entry.slot] = Match(row, _is_changed(entry, row), entry)
            claimed.add(row)
    return found


def _is_changed(entry: Written, row: Row) -> bool:
    return row.table.stamps.get(row.key) != entry.stamp


def _read_rows(rows: Sequence[Row], labels: Sequence[Label]) -> dict[Slot, Match]:
    """Return the rows that have the geometry of a label, each for one label.

    Of several with one geometry, a label takes that with its id, or else one with its values.
    """
    tree = shapely.STRtree(_corners([row.label for row in rows]))
    near = tree.query(_corners(labels), "dwithin", distance=2 * UNMOVED_M)
    pairs = [(labels[one], rows[other]) for one, other in near.T.tolist()]
    pairs = [(label, row) for label, row in pairs if row.label.has_shape_of(label)]
    last_key = _last_key_read(pairs)
    ranked = [
        (not _has_id(row, label), not _has_values(row, label), row.key, number)
        for number, (label, row) in enumerate(pairs)
        if _has_id(row, label) or row.key <= last_key.get(row.table, math.inf)
    ]
    found, claimed = dict[Slot, Match](), set[Row]()
    for _, is_changed, _, number in sorted(ranked):
        label, row = pairs[number]
        if (slot := Slot(*label.name)) not in found and row not in claimed:
            found[slot] = Match(row, is_changed)
            claimed.add(row)
    return found


def _corners(labels: Sequence[Label]) -> np.ndarray:
    return shapely.points(np.reshape([label.vertices[0, :2] for label in labels], (-1, 2)))


def _has_id(row: Row, label: Label) -> bool:
    """Return whether a row has a label's id, less the layer's name that a job may put before it."""
    return label.id in (row.label.id, f"{row.table.name}:{row.label.id}")


def _has_values(row: Row, label: Label) -> bool:
    return row.label.has_values_of(label, row.table.source.key_name)


def _last_key_read(pairs: Collection[tuple[Label, Row]]) -> dict[Table, int]:
    """Return the highest key that the job read of each table in which most rows have kept theirs.

    A row beyond it was inserted since, even if it is a copy of one that the job read.
    """
    keys, kept = defaultdict(list), defaultdict(set)
    for label, row in pairs:
        if (number := label.id.rpartition(":")[2]).isdecimal():
            keys[row.table].append(int(number))
            if int(number) == row.key:
                kept[row.table].add(row.key)
    return {table: max(keys[table]) for table in kept if 2 * len(kept[table]) > len({*keys[table]})}
