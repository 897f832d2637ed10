"""What the report says of a map, gathered in one pass over it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from heapq import nlargest, nsmallest
from itertools import chain
from typing import NamedTuple

import numpy as np
import shapely

from ...core.status import Obstacle, Status
from ...pipeline.metrics import Precision, RoutineMoves
from ..review import CLAIMED, RESHAPED, REVIEWED, Decision, left_out
from ..sample import in_random_order, precision
from ..writers.finished import CANDIDATES, CHANGES, DIFFERENT, RESHAPES, Feature, FinishedMap
from ..writers.squares import Squares
from .differences import Differences

SQUARES_ACROSS = 36
"""The most squares along the area's longer side."""
SMALLEST_SQUARE_M = 125
"""A square's side is a multiple of this."""
EXAMPLES = 4
"""How many features are pictured under each title."""


class Ranking(NamedTuple):
    """A choice of examples: the features of a status that have the most or least of a measure."""

    status: str
    choose: Callable[..., list[Feature]]
    """`nlargest` or `nsmallest`."""
    measure: Callable[[Feature], float]


def _confidence(feature: Feature) -> float:
    return feature["properties"]["confidence"]


def _offset_m(feature: Feature) -> float:
    return np.hypot(feature["properties"]["dx_m"], feature["properties"]["dy_m"])


def _size(feature: Feature) -> float:
    return feature["properties"].get("area_m2") or feature["properties"].get("length_m", 0)


RANKINGS = {
    "The surest additions": Ranking(Status.ADDED, nlargest, _confidence),
    "The least sure additions": Ranking(Status.ADDED, nsmallest, _confidence),
    "The surest new outlines": Ranking(RESHAPED, nlargest, _confidence),
    "The longest moves that are not routine": Ranking(Status.MOVED, nlargest, _offset_m),
    "The largest that were not seen": Ranking(Status.UNSEEN, nlargest, _size),
}
"""By their titles in the report."""


class Digest:
    """The counts, squares and examples of a finished map, as reviewed.

    Args:
        finished: The map. Each of its layers is read once.
        area: Its ground in the grid's CRS, which sets the size of the squares.

    Attributes:
        counts: By layer, how many features of each status stay in the map.
        review: How many features were `accepted` and `rejected`, and how many are thus `left_out`.
        subject: The class that is counted in squares: the first that has features.
        squares: The subject's additions, and the offsets of all classes.
        examples: The features to picture, of the subject and of the user's own classes. They are by
            class name, and then by the titles of `RANKINGS`.
        has_proposals: As the map's.
        misplaced: By class name, how many moved labels are not routine.
        candidates: Likewise, how many candidates are undecided.
        reshapes: Likewise for the proposed outlines that were not rejected.
        reshaped: Likewise for those that the map takes.
        reasons: By class name, how many labels each obstacle kept.
        precision: As in `Metrics`.
        differences: What changed, if the job compared two photos.
    """

    def __init__(self, finished: FinishedMap, area: shapely.Geometry) -> None:
        classes = finished.classes
        west, south, east, north = area.bounds
        multiple = max(east - west, north - south) / SQUARES_ACROSS / SMALLEST_SQUARE_M
        self.squares = Squares(finished.review.crs, SMALLEST_SQUARE_M * max(np.ceil(multiple), 1))
        self.counts: dict[str, Counter[Status]] = {c.layer: Counter() for c in classes}
        self.review: Counter[str] = Counter()
        self.subject = next((c for c in classes if finished.size(c.layer)), classes[-1])
        self.examples: dict[str, dict[str, list[Feature]]] = {
            one.name: {title: [] for title in RANKINGS}
            for one in classes
            if one == self.subject or one.is_own
        }
        self.has_proposals = finished.has_proposals
        self.misplaced, self.candidates = Counter[str](), Counter[str]()
        self.reshapes, self.reshaped = Counter[str](), Counter[str]()
        self.reasons = defaultdict[str, Counter[Obstacle]](Counter)
        self._routine = defaultdict[str, Counter[float]](Counter)
        for feature_class in classes:
            for batch in finished.reviewed(feature_class.layer):
                staying = self._count(feature_class.layer, batch)
                self.squares.add(staying, feature_class == self.subject)
                reasons = filter(None, (f["properties"].get("reason") for f in staying))
                self.reasons[feature_class.name].update(map(Obstacle, reasons))
                for status in Status.ADDED, Status.UNSEEN:
                    members = [f for f in staying if f["properties"]["status"] == status]
                    self._rank(feature_class.name, status, members)
        if finished.has_changes:
            self._count_moves(finished)
        if finished.has_proposals:
            self._count_proposals(finished)
        self.precision = _precision(finished) if finished.review.names else {}
        self.differences: Differences | None = None
        if finished.compares:
            self.differences = Differences(finished, self.subject, self.squares.side_m, EXAMPLES)

    @property
    def routine_moves(self) -> RoutineMoves | None:
        """How many features only moved with their neighbourhood, and how far, if any did."""
        if not self._routine:
            return None
        medians = {name: _median(counts) for name, counts in self._routine.items()}
        return RoutineMoves(features=self._routine["dx_m"].total(), **medians)

    def _count_moves(self, finished: FinishedMap) -> None:
        """Tell the routine moves from the others. Version 1 did not, so all of its are routine."""
        for feature in chain.from_iterable(finished.batches(CHANGES)):
            properties = feature["properties"]
            if properties["status"] != Status.MOVED:
                continue
            if properties.get("routine", True):
                self._routine["dx_m"][properties["dx_m"]] += 1
                self._routine["dy_m"][properties["dy_m"]] += 1
                self._routine["distance_m"][round(_offset_m(feature), 2)] += 1
                continue
            self.misplaced[properties["class"]] += 1
            self._rank(properties["class"], Status.MOVED, [feature])

    def _count_proposals(self, finished: FinishedMap) -> None:
        """Count the candidates, the new outlines, and the decisions on those."""
        for candidate in chain.from_iterable(finished.reviewed(CANDIDATES)):
            decision = candidate["properties"].get("review")
            if not decision:
                self.candidates[candidate["properties"]["class"]] += 1
            elif decision == Decision.REJECTED:  # the accepted were counted in the map
                self.review[decision] += 1
        for reshape in chain.from_iterable(finished.reviewed(RESHAPES)):
            kind, decision = reshape["properties"]["class"], reshape["properties"].get("review")
            if decision:
                self.review[str(decision)] += 1
            if not left_out(RESHAPED, decision):
                self.reshapes[kind] += 1
                self.reshaped[kind] += finished.takes(reshape)
                self._rank(kind, RESHAPED, [reshape])

    def _count(self, layer: str, batch: list[Feature]) -> list[Feature]:
        """Count a batch's decisions and statuses, and return the features that stay in the map."""
        staying = []
        for feature in batch:
            properties = feature["properties"]
            status, decision = Status(properties["status"]), properties.get("review")
            if decision:
                self.review[str(decision)] += 1
            if left_out(status, decision):
                self.review["left_out"] += 1
            else:
                self.counts[layer][status] += 1
                staying.append(feature)
        return staying

    def _rank(self, kind: str, status: str, features: list[Feature]) -> None:
        """Keep the best of a pictured class's examples and of its judged features of a status."""
        if not (examples := self.examples.get(kind)):
            return
        judged = [f for f in features if f["properties"]["confidence"] is not None]
        judged = [f for f in judged if f["properties"].get("change") not in DIFFERENT]
        for title, ranking in RANKINGS.items():
            if ranking.status == status:
                rivals = examples[title] + judged
                examples[title] = ranking.choose(EXAMPLES, rivals, key=ranking.measure)


def _precision(finished: FinishedMap) -> dict[str, Precision]:
    """Return the precision of each list of changes that has a wholly decided sample."""
    changes = in_random_order(finished.decisions())
    lists = {CHANGES: CLAIMED} | {str(status): (status,) for status in REVIEWED}
    estimates = {
        title: precision([decision for (_, status, _), decision in changes if status in statuses])
        for title, statuses in lists.items()
    }
    return {title: estimate for title, estimate in estimates.items() if estimate}


def _median(counts: Counter[float]) -> float:
    """Return the median of counted values. Offsets are whole centimetres, so few are distinct."""
    return float(np.quantile([*counts], 0.5, weights=[*counts.values()], method="inverted_cdf"))
