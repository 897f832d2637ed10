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
from ...core.status import Proposal
from ...tiling.grid import WGS84, Block
from ...tiling.heights import project_with_heights
from ..review import RESHAPED, REVIEWED, Decision, Review, left_out

Feature = dict[str, Any]
"""A GeoJSON feature, in degrees."""
CHANGES = "changes"
"""The layer of every feature that was not kept. Each also has `class` and `routine`."""
CANDIDATES, RESHAPES = "candidates", "reshapes"
"""The layers of what is only proposed. Their features have `class`, and no `status`."""
MENDING_LAYERS = CHANGES, CANDIDATES, RESHAPES
"""Those that only a job that mends has."""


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
        has_proposals: Whether it has `CANDIDATES` and `RESHAPES`, which version 1 did not write.
        takes_reshapes: Whether a proposed outline that nobody decided on replaces its label's.
        lists_routine: Whether the lists of tasks have the routine moves too.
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
    has_proposals: bool = field(default=False, kw_only=True)
    takes_reshapes: bool = field(default=False, kw_only=True)
    lists_routine: bool = field(default=False, kw_only=True)
    column_types: Mapping[str, pa.Schema] = field(default_factory=dict, kw_only=True)

    @property
    def layers(self) -> list[str]:
        """The classes' layers, and then those of `MENDING_LAYERS` that the map has."""
        layers = [feature_class.layer for feature_class in self.classes]
        if self.has_changes:
            layers.append(CHANGES)
        if self.has_proposals:
            layers += [CANDIDATES, RESHAPES]
        return layers

    @property
    def untouched(self) -> bool:
        """Whether no review, no new outline and no filter changes the features."""
        is_filtered = self.statuses or self.min_confidence is not None
        return not (self.review.names or self.takes_reshapes or is_filtered)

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
            yield [feature for feature in features if not _left_out(feature, layer)]

    def reviewed(self, layer: str) -> Iterator[list[Feature]]:
        """Yield each block's filtered features. A label whose new outline is taken has that.

        A feature that was decided has the property `review`.
        """
        for block in self.blocks:
            features = self._decided(layer, block)
            if self.has_proposals and layer not in (CANDIDATES, RESHAPES):
                self._reshape(features, layer, block)
            yield [feature for feature in features if self._passes_filters(feature)]

    def takes(self, reshape: Feature) -> bool:
        """Return whether a reviewed feature of `RESHAPES` replaces its label's outline."""
        decision = reshape["properties"].get("review")
        return decision == Decision.ACCEPTED if decision else self.takes_reshapes

    def _decided(self, layer: str, block: Block) -> list[Feature]:
        """Return a block's features, with the property `review` on each that was decided."""
        lines = part(self.folder, layer, block).read_bytes().splitlines()
        features = json.loads(b"[" + b",".join(lines) + b"]")
        if self.review.names:
            asked = [feature for feature in features if _status(feature, layer) in REVIEWED]
            names = [
                (self._class(f, layer), _status(f, layer), f["properties"]["id"]) for f in asked
            ]
            verdicts = self.review.verdicts(names, geometries(asked, self.review.crs))
            for feature, verdict in zip(asked, verdicts):
                if verdict:
                    feature["properties"]["review"] = verdict
        return features

    def _reshape(self, features: list[Feature], layer: str, block: Block) -> None:
        """Give a block's labels the outlines that are taken. Those lie in their label's block."""
        taken = {
            (reshape["properties"]["class"], reshape["properties"]["id"]): reshape
            for reshape in filter(self.takes, self._decided(RESHAPES, block))
        }
        for feature in features if taken else ():
            properties = feature["properties"]
            if reshape := taken.get((self._class(feature, layer), properties["id"])):
                feature["geometry"] = reshape["geometry"]
                properties |= {"area_m2": reshape["properties"]["area_m2"], "reshaped": True}

    def _class(self, feature: Feature, layer: str) -> str:
        if layer in MENDING_LAYERS:
            return feature["properties"]["class"]
        return next(one.name for one in self.classes if one.layer == layer)

    def _passes_filters(self, feature: Feature) -> bool:
        confidence = feature["properties"]["confidence"]
        if self.statuses and feature["properties"].get("status") not in self.statuses:
            return False
        if self.min_confidence is None:
            return True
        return confidence is not None and confidence >= self.min_confidence


def _status(feature: Feature, layer: str) -> str:
    """Return a feature's status, or what stands for that of a proposal."""
    stand_ins = {CANDIDATES: Proposal.CANDIDATE, RESHAPES: RESHAPED}
    return stand_ins.get(layer) or feature["properties"]["status"]


def _left_out(feature: Feature, layer: str) -> bool:
    return left_out(_status(feature, layer), feature["properties"].get("review"))
