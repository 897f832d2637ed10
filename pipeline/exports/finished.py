"""The finished map as every export reads it: block by block, reviewed and filtered."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from ...core.classes import FeatureClass
from ...tiling.grid import WGS84, Block
from ...tiling.heights import project_with_heights
from ..review import REVIEWED, Review, left_out

Feature = dict[str, Any]
"""A GeoJSON feature, in degrees."""
CHANGES = "changes"
"""The layer of every feature that was not kept. Each has the further property `class`."""


def part(folder: Path, layer: str, block: Block) -> Path:
    """Return the path of a block's features of one layer, which has a line of GeoJSON for each."""
    return folder / layer / f"{block.name}.geojsonl"


def geometries(features: Sequence[Feature], crs: str = WGS84) -> np.ndarray:
    """Return the features' Shapely geometries in a CRS, with any heights."""
    shapes = np.array([shapely.geometry.shape(f["geometry"]) for f in features], object)
    return shapes if crs == WGS84 else project_with_heights(shapes, WGS84, crs)


@dataclass(frozen=True)
class FinishedMap:
    """A reader of the exported parts that applies the review and the filters.

    Attributes:
        folder: Holds the parts.
        blocks: Those that have parts, in the order to read them.
        classes: The job's. Each has a layer.
        review: The decisions to apply.
        notes: What a file says of itself: the credit that is due, and the labels' date.
        statuses: If any are given, features of other statuses are left out.
        min_confidence: If given, features with a lower confidence or none are left out.
        has_changes: False if the job mended nothing.
        column_types: By class name, the types that the user's files gave their columns.
    """

    folder: Path
    blocks: Sequence[Block]
    classes: Sequence[FeatureClass]
    review: Review
    notes: dict[str, str]
    statuses: Collection[str] = ()
    min_confidence: float | None = None
    has_changes: bool = field(default=True, kw_only=True)
    column_types: Mapping[str, pa.Schema] = field(default_factory=dict, kw_only=True)

    @property
    def layers(self) -> list[str]:
        """The classes' layers, and then `CHANGES` if the map has changes."""
        layers = [feature_class.layer for feature_class in self.classes]
        return [*layers, CHANGES] if self.has_changes else layers

    @property
    def untouched(self) -> bool:
        """Whether no review and no filter changes the features."""
        return not (self.review.names or self.statuses) and self.min_confidence is None

    def size(self, layer: str) -> int:
        """Return the bytes of a layer's parts, before review and filters."""
        return sum(part(self.folder, layer, block).stat().st_size for block in self.blocks)

    def lines(self, layer: str) -> Iterator[list[bytes]]:
        """Yield each block's features as they were written, unparsed."""
        for block in self.blocks:
            yield part(self.folder, layer, block).read_bytes().splitlines()

    def batches(self, layer: str) -> Iterator[list[Feature]]:
        """Yield each block's filtered features, less those that the review leaves out."""
        for features in self.reviewed(layer):
            yield [feature for feature in features if not _left_out(feature)]

    def reviewed(self, layer: str) -> Iterator[list[Feature]]:
        """Yield each block's filtered features. One that was decided has the property `review`."""
        for lines in self.lines(layer):
            features = json.loads(b"[" + b",".join(lines) + b"]")
            if self.review.names:
                self._mark([f for f in features if f["properties"]["status"] in REVIEWED], layer)
            yield [feature for feature in features if self._passes_filters(feature)]

    def _mark(self, features: list[Feature], layer: str) -> None:
        """Give the property `review` to each feature that was decided."""
        kinds = {feature_class.layer: feature_class.name for feature_class in self.classes}
        rows = [feature["properties"] for feature in features]
        names = [(kinds.get(layer) or row["class"], row["status"], row["id"]) for row in rows]
        verdicts = self.review.verdicts(names, geometries(features, self.review.crs))
        for properties, verdict in zip(rows, verdicts):
            if verdict:
                properties["review"] = verdict

    def _passes_filters(self, feature: Feature) -> bool:
        status, confidence = feature["properties"]["status"], feature["properties"]["confidence"]
        if self.statuses and status not in self.statuses:
            return False
        if self.min_confidence is None:
            return True
        return confidence is not None and confidence >= self.min_confidence


def _left_out(feature: Feature) -> bool:
    return left_out(feature["properties"]["status"], feature["properties"].get("review"))
