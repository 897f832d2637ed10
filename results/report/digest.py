"""What the report says of a map, gathered in one pass over it."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from heapq import nlargest, nsmallest
from typing import NamedTuple

import numpy as np

from ...core.status import Obstacle, Status
from ...pipeline.metrics import Precision, RoutineMoves
from ..finished import FinishedMap
from ..layers import CHANGES, DIFFERENCES, DIFFERENT, MAP, is_routine, select
from ..review import CANDIDATE, CLAIMED, MISPLACED, RESHAPED, REVIEWED, Name
from ..sample import in_random_order, precision
from ..table import Row, Table, names, rows
from ..writers.squares import Squares
from .differences import Differences
from .totals import imaged_m2, totals

SQUARES_ACROSS = 36
"""The most squares along the area's longer side."""
SMALLEST_SQUARE_M = 125
"""A square's side is a multiple of this."""
EXAMPLES = 4
"""How many features are pictured under each title."""


class Ranking(NamedTuple):
    """A choice of examples: the features of a status that have the most or least of a measure."""

    status: str
    choose: Callable[..., list[Row]]
    """`nlargest` or `nsmallest`."""
    measure: Callable[[Row], float]


def _confidence(row: Row) -> float:
    return row.confidence


def _offset_m(row: Row) -> float:
    return math.hypot(row.dx_m, row.dy_m)


def _size(row: Row) -> float:
    return row.length_m if math.isnan(row.area_m2) else row.area_m2


SUREST, LEAST_SURE = "The surest additions", "The least sure additions"
RANKINGS = {
    SUREST: Ranking(Status.ADDED, nlargest, _confidence),
    LEAST_SURE: Ranking(Status.ADDED, nsmallest, _confidence),
    "The surest new outlines": Ranking(RESHAPED, nlargest, _confidence),
    "The longest moves that are not routine": Ranking(Status.MOVED, nlargest, _offset_m),
    "The largest that were not seen": Ranking(Status.UNSEEN, nlargest, _size),
}
"""By their titles in the report."""


class Digest:
    """The counts, squares and examples of a finished map, as reviewed.

    Attributes:
        counts: By layer, how many features of each status stay in the map.
        review: How many features were `accepted` and `rejected`, how many are thus `left_out`,
            and how many of the decisions were `carried` over from an earlier run.
        subject: The class that is counted in squares: the first that has features.
        squares: The subject's additions, and the offsets of all classes.
        examples: The features to picture, of the subject and of the user's own classes. They are by
            class name, and then by the titles of `RANKINGS`.
        misplaced: By class name, how many moved labels are not routine.
        candidates: By class name, how many candidates are undecided.
        reshapes: By class name, how many proposed outlines were not rejected.
        reshaped: By class name, how many labels have taken their new outline.
        reasons: By class name, how many labels each obstacle kept.
        differences: What changed between two photos, if the job has two.
        imaged_m2: The ground that was checked.
        totals: By class, those of each kind of change, if the job mends.
    """

    def __init__(self, finished: FinishedMap) -> None:
        view, self.classes = finished.view, finished.view.classes
        west, south, east, north = view.area.bounds
        multiple = max(east - west, north - south) / SQUARES_ACROSS / SMALLEST_SQUARE_M
        self.squares = Squares(SMALLEST_SQUARE_M * max(np.ceil(multiple), 1))
        self.counts: dict[str, Counter[Status]] = {one.layer: Counter() for one in self.classes}
        self.review: Counter[str] = Counter()
        filled = (one for one in self.classes if any(map(len, finished.tables(one))))
        self.subject = next(filled, self.classes[-1])
        self.examples: dict[str, dict[str, list[Row]]] = {
            one.name: {title: [] for title in RANKINGS}
            for one in self.classes
            if one == self.subject or one.is_own
        }
        self.misplaced, self.candidates = Counter[str](), Counter[str]()
        self.reshapes, self.reshaped = Counter[str](), Counter[str]()
        self.reasons = defaultdict[str, Counter[Obstacle]](Counter)
        self.differences: Differences | None = None
        if DIFFERENCES in view.layers:
            self.differences = Differences(
                self.classes, self.subject, self.squares.side_m, EXAMPLES
            )
        self.imaged_m2, self.totals = imaged_m2(view), totals(finished) if view.mends else {}
        self._routine = defaultdict[str, Counter[float]](Counter)
        self._carried = {entry.name for entry in finished.review.latest if entry.is_carried}
        self._decisions: list[tuple[Name, str | None]] = []
        for table in filter(len, finished.reviewed()):
            self._count_map(select(table, MAP))
            self._count_changes(table[(table.question != "") & ~table.is_left_out])
            if finished.review.names:
                self._count_decisions(table[table.question != ""])
            if self.differences:
                self.differences.add(table)
        for examples in self.examples.values():
            surest = [row.name for row in examples[SUREST]]
            examples[LEAST_SURE] = [row for row in examples[LEAST_SURE] if row.name not in surest]

    @property
    def routine_moves(self) -> RoutineMoves | None:
        """How many features only moved with their neighbourhood, and how far, if any did."""
        if not (count := self._routine["dx_m"].total()):
            return None
        medians = {name: _median(counts) for name, counts in self._routine.items()}
        return RoutineMoves(features=count, **medians)

    @property
    def precision(self) -> dict[str, Precision]:
        """The precision of each list of changes that has a wholly decided sample."""
        changes = in_random_order(self._decisions)
        lists = {CHANGES: CLAIMED} | {str(question): (question,) for question in REVIEWED}
        estimates = {
            title: precision(
                [decision for (_, asked, _), decision in changes if asked in questions]
            )
            for title, questions in lists.items()
        }
        return {title: estimate for title, estimate in estimates.items() if estimate}

    def _count_map(self, features: Table) -> None:
        """Count a block's features by status, square and obstacle, and their routine moves."""
        kinds, statuses = features.kind.to_numpy(), features.status.to_numpy()
        reasons = features.reason.to_numpy()
        for one in self.classes:
            is_member = kinds == one.name
            self.counts[one.layer].update(map(Status, statuses[is_member]))
            self.reasons[one.name].update(map(Obstacle, filter(None, reasons[is_member])))
        self.reshaped.update(kinds[features.reshaped.to_numpy()])
        self.squares.add(features, features.kind == self.subject.name)
        east, north = features[["dx_m", "dy_m"]].to_numpy()[is_routine(features)].T
        self._routine["dx_m"].update(east.tolist())
        self._routine["dy_m"].update(north.tolist())
        self._routine["distance_m"].update(np.hypot(east, north).round(2).tolist())

    def _count_changes(self, table: Table) -> None:
        """Count a block's changes and candidates that stay, and keep the best as examples."""
        changes = rows(table)
        self.misplaced.update(row.kind for row in changes if row.question == MISPLACED)
        self.candidates.update(row.kind for row in changes if row.status == CANDIDATE)
        self.reshapes.update(row.kind for row in changes if row.status == RESHAPED)
        judged = [
            r
            for r in changes
            if not (math.isnan(r.confidence) or r.change in DIFFERENT or r.is_drawn)
        ]
        for kind, examples in self.examples.items():
            for title, (status, choose, measure) in RANKINGS.items():
                rivals = [row for row in judged if row.kind == kind and row.status == status]
                examples[title] = choose(EXAMPLES, examples[title] + rivals, key=measure)

    def _count_decisions(self, asked: Table) -> None:
        """Count the decisions on a block's questions, and the features that leave the map."""
        claimed = asked[~asked.is_drawn]
        self._decisions += zip(names(claimed), (decision or None for decision in claimed.review))
        self.review.update(filter(None, asked.review))
        leaves = asked.is_left_out & asked.question.isin([Status.ADDED, Status.UNSEEN])
        self.review += Counter(
            left_out=int(leaves.sum()), carried=len(self._carried.intersection(names(asked)))
        )


def _median(counts: Counter[float]) -> float:
    """Return the median of counted values. Offsets are whole centimetres, so few are distinct."""
    return float(np.quantile([*counts], 0.5, weights=[*counts.values()], method="inverted_cdf"))
