"""What the report says of the changes between two photos, gathered in one pass over the map."""

from collections import Counter, defaultdict
from heapq import nlargest

from ...core.classes import FeatureClass
from ...core.status import Change
from ...pipeline.metrics import Amount
from ..writers.finished import DIFFERENT, Feature, FinishedMap
from ..writers.squares import square_keys

TITLES = {
    Change.NEW: "The surest that are new",
    Change.GONE: "The surest that are gone",
}


class Differences:
    """The amounts, the density and the examples of change, as reviewed.

    Args:
        finished: The map of a comparison.
        subject: The class whose changes are mapped and pictured.
        side_m: Of the squares.
        pictured: How many examples of each change to keep.

    Attributes:
        amounts: As `Comparison.changes`.
        squares: The subject's changes, by the keys of `Squares`.
        examples: Features of the subject, by their `TITLES`.
    """

    def __init__(
        self, finished: FinishedMap, subject: FeatureClass, side_m: float, pictured: int
    ) -> None:
        self.amounts: dict[str, dict[Change, Amount]] = {}
        self.squares = defaultdict[tuple[int, int], Counter[str]](Counter)
        self.examples: dict[str, list[Feature]] = {title: [] for title in TITLES.values()}
        for feature_class in finished.classes:
            sums = {change: dict.fromkeys(Amount.model_fields, 0) for change in Change}
            for batch in finished.compared(feature_class):
                for properties in (feature["properties"] for feature in batch):
                    total = sums[properties["change"]]
                    total["features"] += 1
                    for size in "area_m2", "length_m":
                        total[size] = round(total[size] + properties.get(size, 0), 1)
                if feature_class == subject:
                    self._note(batch, finished.review.crs, side_m, pictured)
            self.amounts[feature_class.layer] = {key: Amount(**one) for key, one in sums.items()}

    @property
    def densest(self) -> int:
        """The most changes in any square."""
        return max((counts.total() for counts in self.squares.values()), default=0)

    def _note(self, batch: list[Feature], crs: str, side_m: float, pictured: int) -> None:
        changed = [feature for feature in batch if feature["properties"]["change"] in DIFFERENT]
        for feature, (x, y) in zip(changed, square_keys(changed, crs, side_m)):
            self.squares[x, y][feature["properties"]["change"]] += 1
        for change, title in TITLES.items():
            members = [feature for feature in changed if feature["properties"]["change"] == change]
            self.examples[title] = nlargest(pictured, self.examples[title] + members, key=_sureness)


def _sureness(feature: Feature) -> tuple[float, float]:
    properties = feature["properties"]
    return round(properties["change_confidence"], 2), properties.get("area_m2", 0)
