"""Which of a target's layers are those that a job read, or hold them among more rows."""

from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import combinations
from typing import NamedTuple

from ...core.classes import FeatureClass
from ...core.errors import InputError
from ...core.status import Status
from ...sources.formats.layer import Layer
from ...sources.labels.intake import Intake
from ..finished import FinishedMap
from ..review import CANDIDATE
from ..writers.database.edits import EDIT
from ..writers.database.labels import given_labels
from .ledger import Ledger
from .matching import Matches
from .rows import Slot, Table
from .target import Target

ADDITIONS = Status.ADDED, CANDIDATE
LEAST_SHARE = 0.25
"""A target holds a class if it has so many of its labels. A neighbour's table has a few too."""


class Found(NamedTuple):
    """The features' rows in a target, and the classes that it holds."""

    matches: Matches
    classes: list[FeatureClass]


class Finder:
    """Finds a job's features in a target.

    Args:
        target: The target.
        finished: The job's map.
        ledger: The run's.
    """

    def __init__(self, target: Target, finished: FinishedMap, ledger: Ledger) -> None:
        self.target, self.view = target, finished.view
        self.classes = finished.view.classes
        names = (name for name, _ in finished.decisions())
        self.additions = {(kind, name) for kind, status, name in names if status in ADDITIONS}
        self.labels = given_labels(self.view)
        own = [entry for entry in ledger.entries if entry.target == target.name]
        aborted = target.aborted({entry.transaction for entry in own})
        self.entries = [entry for entry in ledger.entries if entry.transaction not in aborted]

    def find(self) -> Found:
        """Return what the target holds. Raise `InputError` if that is nothing, or is in doubt.

        Layers go by the names that the job read, so that a backup beside one is not edited. Only
        for a class that those lack is a layer of another name taken, by its rows.
        """
        choices, names = self.view.labels.layer_choices, self.target.layers()
        read = {one.name.lower(): one.layer for one in choices if not one.passed_over}
        named = (self._read(name, read[name.lower()]) for name in names if name.lower() in read)
        tables = [table for table in named if table]
        found = self._found(tables)
        kinds = {kind for kind, _ in self.labels}
        if lacking := [c for c in self.classes if c.name in kinds and c not in found.classes]:
            known = {one.name.lower() for one in choices}
            others = self._others([name for name in names if name.lower() not in known], lacking)
            found = self._found(tables + others) if others else found
        if not found.classes:
            raise InputError(
                f"{self.target.name} has too few of the features that the job read, so nothing was "
                "changed. Name the database that they came from, or a copy of it."
            )
        return found

    def is_spread(self, feature_class: FeatureClass) -> bool:
        """Return whether the job may have read a class from several files."""
        choices, kind = self.view.labels.layer_choices, feature_class.name
        unknown = {*map(str, self.view.labels.files)} - {one.path for one in choices}
        read = (one for one in choices if not one.passed_over)
        return len(unknown | {one.path for one in read if kind in one.counts or not one.counts}) > 1

    def _others(self, names: Sequence[str], classes: Sequence[FeatureClass]) -> list[Table]:
        """Return those of some layers that hold any of some classes. Refuse two that are alike."""
        tables: dict[Table, set[Slot]] = {}
        for name in names:
            with suppress(InputError):  # a layer that no job could read holds no label
                if table := self._read(name, None):
                    found = self._found([table])
                    if any(one in classes for one in found.classes):
                        tables[table] = {*found.matches.found}
        for first, second in combinations(tables, 2):
            if tables[first] & tables[second]:
                raise InputError(
                    f"Both {first.name} and {second.name} in {self.target.name} have the features "
                    "that the job read. Give the layer to edit the name that it had in the job."
                )
        return [*tables]

    def _read(self, name: str, like: Layer | None) -> Table | None:
        """Return a layer, unless it is empty or is an export of edits."""
        view = self.view
        with closing(Intake(view.crs, self.classes, view.area, view.labels.id_column)) as intake:
            table = self.target.read(name, like, intake)
        return table if table and EDIT not in table.source.schema.names else None

    def _found(self, tables: Sequence[Table]) -> Found:
        matches = Matches(tables, self.labels, self.additions, self.entries, self.target.name)
        return Found(matches, [one for one in self.classes if self._holds(matches, one)])

    def _holds(self, matches: Matches, feature_class: FeatureClass) -> bool:
        """Return whether enough of a class's labels are found. A file among several has fewer."""
        kind = feature_class.name
        rows = [match.row for match in matches.of_labels(kind)]
        expected = sum(name[0] == kind for name in self.labels)
        expected -= sum(slot.kind == kind for slot in matches.removed)
        if self.is_spread(feature_class):
            strangers = sum(row.label.kind == kind for row in matches.strangers)
            expected = min(expected, len(rows) + strangers)
        return bool(rows) and len(rows) >= LEAST_SHARE * expected
