"""The edits that a target's rows need, and those that are left because somebody was there first."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.lazy import cached_property
from ...pipeline.changes.unmapped import SLIVER
from ..review import LINE_BUFFER_M, SAME_ID_M
from ..writers.database.changes import Change, ClassChanges
from ..writers.database.edits import Edit, class_tag
from ..writers.database.keys import Keys
from ..writers.database.redraw import Redrawer
from .matching import Match, Matches
from .rows import Row, RowEdit, Slot, Table

ALONG = 0.5
"""A line of which a larger share runs along another is that line."""


@dataclass
class Decided:
    """What to do to a target.

    Attributes:
        edits: Those to make.
        left: For each change that is not made, a sentence that names its row and the cause.
        made: How many changes the target has already.
    """

    edits: list[RowEdit] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    made: int = 0


class Decider:
    """Turns the changes to a map into edits of a target's rows. It reads and writes no file.

    Args:
        matches: The features' rows.
        crs: The grid's.
    """

    def __init__(self, matches: Matches, crs: str) -> None:
        self.matches, self.decided = matches, Decided()
        self._redrawers = {table: Redrawer(table.source, crs) for table in matches.tables}
        self._strangers = shapely.STRtree([row.label.geometry for row in matches.strangers])
        self._by_id = {(row.label.kind, row.label.id): row for row in matches.strangers}

    @cached_property
    def _keys(self) -> Keys:
        return Keys([table.source for table in self.matches.tables])

    def decide(self, changes: ClassChanges, is_spread: bool) -> None:
        """Add a class's edits to `decided`.

        Args:
            changes: The class's.
            is_spread: Whether the job read the class from several files, of which the target may
                be one. An addition then belongs to the file of the nearest label.
        """
        feature_class, kind = changes.feature_class, changes.feature_class.name
        homes = dict(self._homes(changes, is_spread))
        additions = changes.fitted([one for one in changes.additions if _id(one) in homes])
        for name, change in changes.labels.items():
            if change.is_edit:
                self._edit_label(Slot(kind, name), change)
        for addition in additions:
            table = homes[_id(addition)]
            for part, wkb in enumerate(self._redrawers[table].addition(addition)):
                slot = Slot(kind, _id(addition), part)
                is_settled = feature_class.is_polygon and not addition.feature.is_corrected
                match = self.matches.found.get(slot)
                written = match.written if match and is_settled else None
                if written and written.is_routine == changes.is_routine:
                    self.decided.made += 1
                else:
                    self._add(slot, table, wkb, feature_class)

    def _edit_label(self, slot: Slot, change: Change) -> None:
        match = self.matches.found.get(slot)
        if change.is_deleted and slot in self.matches.removed:
            self.decided.made += 1
        elif not match:
            self._leave(slot, self._fate(slot))
        elif change.is_deleted and match.is_changed:
            self._leave(slot, f"{match.row} has changed since the run")
        elif change.is_deleted:
            self.decided.edits.append(RowEdit(Edit.DELETE, slot, *match.row))
        else:
            wkb, *parts = self._redrawn(match, change)
            if (change.outline or change.is_put_back) and (row := self._in_the_way(match.row, wkb)):
                self._leave(slot, f"it would lie on {row}, which the job did not read")
                return
            is_updated = self._update(slot, match, wkb)
            for number, part in enumerate(parts if is_updated else (), 1):
                self._add_part(slot._replace(part=number), match.row, part)

    def _in_the_way(self, row: Row, wkb: bytes) -> Row | None:
        """Return a stranger that a row would come to overlap with a new geometry, if any."""
        old, new = row.label.geometry, shapely.make_valid(self._redrawers[row.table].on_grid(wkb))
        others = (other for other in self._near(new) if other.label.kind == row.label.kind)
        covered = (other for other in others if _coincide(new, other.label.geometry))
        return next((other for other in covered if not _coincide(old, other.label.geometry)), None)

    def _redrawn(self, match: Match, change: Change) -> list[bytes]:
        """Return a label's geometry as changed. No edit of an earlier call is taken back."""
        redrawer, is_moved = self._redrawers[match.row.table], change.steps is not None
        if is_moved and match.written and match.written.is_routine and not change.is_put_back:
            change, is_moved = replace(change, steps=None), False
        is_line = not match.row.label.geometry.area
        starts_anew = change.outline or change.is_put_back or (is_moved and is_line)
        return redrawer.label(match.given if starts_anew else match.row.wkb, change)

    def _update(self, slot: Slot, match: Match, wkb: bytes) -> bool:
        """Give a row a geometry, unless somebody has changed it. Return whether it now has it."""
        row, redrawer = match.row, self._redrawers[match.row.table]
        if wkb == row.wkb or (match.written and redrawer.is_drawn(wkb, row.wkb)):
            self.decided.made += bool(match.written)
        elif match.is_changed:
            self._leave(slot, f"{row} has changed since the run")
            return False
        else:
            if match.written:
                wkb = redrawer.with_junctions_of(wkb, row.wkb)
            self.decided.edits.append(RowEdit(Edit.UPDATE, slot, *row, wkb, given=match.given))
        return True

    def _add_part(self, slot: Slot, first: Row, wkb: bytes) -> None:
        """Insert a further part of a split label, with the values of its `first`."""
        geometry = self._redrawers[first.table].on_grid(wkb)
        if match := self.matches.found.get(slot):
            self._update(slot, match, wkb)
        elif cause := self._obstacle(slot, geometry, {first.label.kind}):
            self._leave(slot, cause)
        else:
            values = self._keys.fresh(first.table.source, f"{slot.id}-{slot.part + 1}")
            self.decided.edits.append(RowEdit(Edit.INSERT, slot, *first, wkb, values))

    def _add(self, slot: Slot, table: Table, wkb: bytes, feature_class: FeatureClass) -> None:
        """Insert an addition. One that is there takes its moves, junctions or corrected outline."""
        match = self.matches.found.get(slot)
        if not match:
            fresh = self._keys.fresh(table.source, slot.id)
            values = class_tag(table.source, feature_class) | fresh
            self.decided.edits.append(RowEdit(Edit.INSERT, slot, table, None, wkb, values))
        else:
            self._update(slot, match, wkb)

    def _homes(self, changes: ClassChanges, is_spread: bool) -> Iterator[tuple[str, Table]]:
        """Yield the id and the table of each addition that has a row, or that may get one."""
        kind, found = changes.feature_class.name, self.matches.found
        rows = [match.row for match in self.matches.of_labels(kind)]
        tree = shapely.STRtree([row.label.geometry for row in rows])
        kinds = {row.label.kind for row in rows}  # a renamed layer is not read as an own class
        labels = [label for label in self.matches.labels.values() if label.kind == kind]
        every = shapely.STRtree([label.geometry for label in labels])
        staying = self._staying(changes)
        places = shapely.STRtree([row.label.geometry for row in staying])
        for addition in changes.additions:
            slot, outline = Slot(kind, _id(addition)), addition.outline
            near = (staying[number] for number in np.sort(places.query(outline)))
            if slot in found:
                yield slot.id, found[slot].row.table
            elif cause := self._obstacle(slot, outline, kinds):
                self._leave(slot, cause)
            elif row := next((one for one in near if _coincide(outline, one.label.geometry)), None):
                self._leave(slot, f"it would lie on {row}, which has changed since the run")
            elif is_spread and not self._is_here(Slot(*labels[every.nearest(outline)].name)):
                self._leave(slot, f"the nearest {kind} is not in this file")
            else:
                yield slot.id, rows[tree.nearest(outline)].table

    def _staying(self, changes: ClassChanges) -> list[Row]:
        """Return the rows that were to move or go, and stay because their values have changed."""
        kind = changes.feature_class.name
        due = (Slot(kind, name) for name, change in changes.labels.items() if change.is_edit)
        matches = filter(None, map(self.matches.found.get, due))
        return [match.row for match in matches if match.is_changed and not match.written]

    def _obstacle(self, slot: Slot, geometry: shapely.Geometry, kinds: set[str]) -> str | None:
        """Return why a new row must not be inserted, if there is a cause."""
        if slot in self.matches.removed:
            return "it was inserted before, and has been deleted since"
        row = self.matches.inserted.get(slot)
        if row and row.label.geometry.distance(geometry) < SAME_ID_M:
            return f"it was inserted before as {row}, which has changed since"
        for row in self._near(geometry):
            if row.label.kind in kinds and _coincide(geometry, row.label.geometry):
                return f"{row} has been drawn there since the run"
        return None

    def _near(self, geometry: shapely.Geometry) -> list[Row]:
        near = self._strangers.query(geometry, "dwithin", distance=LINE_BUFFER_M)
        return [self.matches.strangers[number] for number in np.sort(near)]

    def _in_place_of(self, slot: Slot) -> Row | None:
        """Return the row that somebody has drawn or redrawn where a label was, if any."""
        given = self.matches.labels[slot.kind, slot.id].geometry
        rows = (row for row in self._near(given) if _coincide(given, row.label.geometry))
        return next(rows, None)

    def _is_here(self, slot: Slot) -> bool:
        """Return whether a label is, or was, in this target."""
        is_known = slot in self.matches.found or slot in self.matches.removed
        return is_known or bool(self._in_place_of(slot))

    def _fate(self, slot: Slot) -> str:
        """Return in words what became of a label that has no row."""
        row = self._by_id.get((slot.kind, slot.id)) or self._in_place_of(slot)
        return f"{row} has changed since the run" if row else "its row is not there any more"

    def _leave(self, slot: Slot, cause: str) -> None:
        self.decided.left.append(f"Left the {slot.kind} {slot.id}: {cause}.")


def _id(change: Change) -> str:
    return change.feature.id


def _coincide(first: shapely.Geometry, second: shapely.Geometry) -> bool:
    """Return whether two polygons overlap by more than a sliver, or a line runs along another."""
    if first.area:
        return bool((first & second).area > SLIVER * min(first.area, second.area))
    return not second.area and (first & second.buffer(LINE_BUFFER_M)).length > ALONG * first.length
