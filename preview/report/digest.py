"""What the report says of a map, gathered in one pass over it."""

from collections import Counter
from heapq import nlargest, nsmallest

import numpy as np
import shapely

from ...pipeline.exports.finished import CLASSES, Feature, FinishedMap
from ...pipeline.exports.squares import Squares
from ...pipeline.review import left_out

SQUARES_ACROSS = 36
SMALLEST_SQUARE_M = 125
EXAMPLES = 4
RANKS = {
    "The surest additions": (nlargest, "added", lambda p: p["confidence"]),
    "The least sure additions": (nsmallest, "added", lambda p: p["confidence"]),
    "The longest moves": (nlargest, "moved", lambda p: np.hypot(p["dx_m"], p["dy_m"])),
    "The largest that were not seen": (
        nlargest,
        "unseen",
        lambda p: p.get("area_m2") or p.get("length_m", 0),
    ),
}


class Digest:
    def __init__(self, map: FinishedMap, area: shapely.Geometry) -> None:
        west, south, east, north = area.bounds
        ideal = max(east - west, north - south) / SQUARES_ACROSS / SMALLEST_SQUARE_M
        self.squares = Squares(map.review.crs, SMALLEST_SQUARE_M * max(np.ceil(ideal), 1))
        self.counts: dict[str, Counter[str]] = {layer: Counter() for layer in CLASSES}
        self.review: Counter[str] = Counter()
        self.examples: dict[str, list[Feature]] = {title: [] for title in RANKS}
        self.subject = "buildings" if map.size("buildings") else "roads"
        """The layer that is mapped in squares and pictured."""
        for layer in CLASSES:
            for batch in map.reviewed(layer):
                self._add(layer, batch)

    def _add(self, layer: str, batch: list[Feature]) -> None:
        kept = []
        for feature in batch:
            status, decision = (feature["properties"].get(name) for name in ("status", "review"))
            self.review.update([decision] if decision else [])
            if left_out(status, decision):
                self.review["left_out"] += 1
            else:
                self.counts[layer][status] += 1
                kept.append(feature)
        self.squares.add(kept, layer == self.subject)
        shown = [
            f for f in kept if layer == self.subject and f["properties"]["confidence"] is not None
        ]
        for title, (best, status, measure) in RANKS.items():
            rivals = self.examples[title] + [
                f for f in shown if f["properties"]["status"] == status
            ]
            self.examples[title] = best(EXAMPLES, rivals, key=lambda f: measure(f["properties"]))
