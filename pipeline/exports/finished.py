"""The finished map as every export sees it: block by block, reviewed and filtered."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...tiling.grid import WGS84, Block, project
from ..review import REVIEWED, Review, left_out

Feature = dict[str, Any]
LAYERS = "buildings", "roads", "changes"
CLASSES = {"buildings": "building", "roads": "road"}


def part(folder: Path, layer: str, block: Block) -> Path:
    return folder / layer / f"{block.name}.geojsonl"


def geometries(features: Sequence[Feature], crs: str = WGS84) -> np.ndarray:
    shapes = np.array([shapely.geometry.shape(f["geometry"]) for f in features], object)
    return shapes if crs == WGS84 else project(shapes, WGS84, crs)


@dataclass(frozen=True)
class FinishedMap:
    folder: Path
    blocks: Sequence[Block]
    review: Review
    notes: dict[str, str]
    """What a file says of itself: the credit that is due, and the labels' date."""
    statuses: Collection[str] = ()
    min_confidence: float | None = None

    def size(self, layer: str) -> int:
        return sum(part(self.folder, layer, block).stat().st_size for block in self.blocks)

    @property
    def untouched(self) -> bool:
        """Whether no review and no filter changes the features."""
        return not (self.review.names or self.statuses) and self.min_confidence is None

    def lines(self, layer: str) -> Iterator[list[bytes]]:
        """Each block's features, as they were written."""
        return (part(self.folder, layer, block).read_bytes().splitlines() for block in self.blocks)

    def batches(self, layer: str) -> Iterator[list[Feature]]:
        """Each block's features, less those that the review leaves out."""
        for features in self.reviewed(layer):
            words = (f["properties"] for f in features)
            yield [f for f, p in zip(features, words) if not left_out(p["status"], p.get("review"))]

    def reviewed(self, layer: str) -> Iterator[list[Feature]]:
        """Each block's features. One that was decided has the property `review`."""
        for lines in self.lines(layer):
            features = json.loads(b"[" + b",".join(lines) + b"]")
            if self.review.names:
                self._mark([f for f in features if f["properties"]["status"] in REVIEWED], layer)
            yield [feature for feature in features if self._wanted(feature["properties"])]

    def _mark(self, features: list[Feature], layer: str) -> None:
        words = [feature["properties"] for feature in features]
        names = [(CLASSES.get(layer) or p["class"], p["status"], p["id"]) for p in words]
        verdicts = self.review.verdicts(names, geometries(features, self.review.crs))
        for properties, verdict in zip(words, verdicts):
            if verdict:
                properties["review"] = verdict

    def _wanted(self, properties: dict[str, Any]) -> bool:
        least, confidence = self.min_confidence, properties["confidence"]
        sure = least is None or (confidence is not None and confidence >= least)
        return sure and properties["status"] in (self.statuses or [properties["status"]])
