"""What the report says of a map, gathered in one pass over it."""

from collections import Counter
from collections.abc import Callable
from heapq import nlargest, nsmallest
from typing import NamedTuple

import numpy as np
import shapely

from ...core.status import Status
from ...pipeline.exports.finished import Feature, FinishedMap
from ...pipeline.exports.squares import Squares
from ...pipeline.review import left_out

SQUARES_ACROSS = 36
"""The most squares along the area's longer side."""
SMALLEST_SQUARE_M = 125
"""A square's side is a multiple of this."""
EXAMPLES = 4
"""How many features are pictured under each title."""


class Ranking(NamedTuple):
    """A choice of examples: the features of a status that have the most or least of a measure."""

    status: Status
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
    "The longest moves": Ranking(Status.MOVED, nlargest, _offset_m),
    "The largest that were not seen": Ranking(Status.UNSEEN, nlargest, _size),
}
"""By their titles in the report."""


class Digest:
    """The counts, squares and examples of a finished map, as reviewed.

    Args:
        finished: The map, which is read once.
        area: Its ground in the grid's CRS, which sets the size of the squares.

    Attributes:
        counts: By layer, how many features of each status stay in the map.
        review: How many features were `accepted` and `rejected`, and how many are thus `left_out`.
        subject: The class that is counted in squares and pictured: the first that has features.
        squares: The subject's additions, and the offsets of all classes.
        examples: By the titles of `RANKINGS`, the subject's features to picture.
    """

    def __init__(self, finished: FinishedMap, area: shapely.Geometry) -> None:
        classes = finished.classes
        west, south, east, north = area.bounds
        multiple = max(east - west, north - south) / SQUARES_ACROSS / SMALLEST_SQUARE_M
        self.squares = Squares(finished.review.crs, SMALLEST_SQUARE_M * max(np.ceil(multiple), 1))
        self.counts: dict[str, Counter[Status]] = {c.layer: Counter() for c in classes}
        self.review: Counter[str] = Counter()
        self.examples: dict[str, list[Feature]] = {title: [] for title in RANKINGS}
        self.subject = next((c for c in classes if finished.size(c.layer)), classes[-1])
        for feature_class in classes:
            is_subject = feature_class == self.subject
            for batch in finished.reviewed(feature_class.layer):
                staying = self._count(feature_class.layer, batch)
                self.squares.add(staying, is_subject)
                if is_subject:
                    self._rank(staying)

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

    def _rank(self, features: list[Feature]) -> None:
        """Keep the best of the examples so far and of those features that were judged."""
        judged = [f for f in features if f["properties"]["confidence"] is not None]
        for title, ranking in RANKINGS.items():
            rivals = [f for f in judged if f["properties"]["status"] == ranking.status]
            rivals = self.examples[title] + rivals
            self.examples[title] = ranking.choose(EXAMPLES, rivals, key=ranking.measure)
