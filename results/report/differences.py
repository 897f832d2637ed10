"""What the report says of the changes between two photos, gathered in one pass over the map."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import nlargest

import numpy as np

from ...core.classes import FeatureClass
from ...core.status import Change
from ...pipeline.metrics import Amount
from ..layers import DIFFERENCES, in_either_photo, select
from ..table import Row, Table, rows
from ..writers.squares import square_keys

TITLES = {
    Change.NEW: "The surest that are new",
    Change.GONE: "The surest that are gone",
}


class Differences:
    """The amounts, the density and the examples of change between two photos, as reviewed.

    Args:
        classes: The job's.
        subject: The class whose changes are mapped and pictured.
        side_m: Of the squares.
        pictured: How many examples of each change to keep.

    Attributes:
        squares: The subject's changes, by the keys of `Squares`.
        examples: Features of the subject, by their `TITLES`.
    """

    def __init__(
        self, classes: Sequence[FeatureClass], subject: FeatureClass, side_m: float, pictured: int
    ) -> None:
        self.classes, self.subject, self.side_m, self.pictured = classes, subject, side_m, pictured
        self.squares = defaultdict[tuple[int, int], Counter[str]](Counter)
        self.examples: dict[str, list[Row]] = {title: [] for title in TITLES.values()}
        self._sums = defaultdict[tuple[str, str], np.ndarray](lambda: np.zeros(3))

    def add(self, table: Table) -> None:
        """Take in a block's reviewed table."""
        for key, group in table[in_either_photo(table)].groupby(["kind", "change"]):
            self._sums[key] += len(group), group.area_m2.sum(), group.length_m.sum()
        changed = select(table[table.kind == self.subject.name], DIFFERENCES)
        for change, (x, y) in zip(changed.change, square_keys(changed, self.side_m).tolist()):
            self.squares[x, y][change] += 1
        for change, title in TITLES.items():
            rivals = self.examples[title] + rows(changed[changed.change == change])
            self.examples[title] = nlargest(self.pictured, rivals, key=_sureness)

    @property
    def amounts(self) -> dict[str, dict[Change, Amount]]:
        """By layer, the count, area and length of the features with each `change`."""
        return {
            one.layer: {change: _amount(*self._sums[one.name, change]) for change in Change}
            for one in self.classes
        }

    @property
    def densest(self) -> int:
        """The most changes in any square."""
        return max((counts.total() for counts in self.squares.values()), default=0)


def _amount(features: float, area_m2: float, length_m: float) -> Amount:
    return Amount(features=int(features), area_m2=round(area_m2, 1), length_m=round(length_m, 1))


def _sureness(row: Row) -> tuple[float, float]:
    return round(row.change_confidence, 2), np.nan_to_num(row.area_m2)
