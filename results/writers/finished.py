"""The finished map as every export reads it: block by block, reviewed and filtered."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from ...core.classes import FeatureClass
from ...core.status import Change, Status
from ...tiling.grid import WGS84, Block, project
from ..review import CANDIDATE, MISPLACED, RESHAPED, REVIEWED, Decision, Name, Review, left_out

Feature = dict[str, Any]
"""A GeoJSON feature, in degrees."""
CHANGES = "changes"
"""The layer of every feature that was not kept. Each also has `class` and `routine`."""
CANDIDATES, RESHAPES = "candidates", "reshapes"
"""The layers of what is only proposed. Their features have `class`, and no `status`."""
MENDING_LAYERS = CHANGES, CANDIDATES, RESHAPES
"""Those that only a job that mends has."""
DIFFERENCES = "differences"
"""The layer of all that changed between two photos. Each feature also has `class`."""
DIFFERENT = Change.NEW, Change.GONE, Change.RESHAPED
PLACE = "status", "dx_m", "dy_m", "scene", "imagery_date"
"""The properties that follow from where a label is put."""


def part(folder: Path, layer: str, block: Block) -> Path:
    """Return the path of a block's features of one layer, which has a line of GeoJSON for each."""
    return folder / layer / f"{block.name}.geojsonl"


def geometries(features: Sequence[Feature], crs: str = WGS84) -> np.ndarray:
    """Return the features' Shapely geometries in a CRS, with any heights."""
    shapes = np.array([shapely.geometry.shape(f["geometry"]) for f in features], object)
    return shapes if crs == WGS84 else project(shapes, WGS84, crs, keep_heights=True)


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
        compares: Whether the job compared two photos, so that each feature has a `change`.
        takes_reshapes: Whether a proposed outline that nobody decided on replaces its label's.
        takes_unreviewed: Whether the edits to the user's own map have undecided changes too.
        takes_routine: Whether those edits, and the lists of tasks, have the routine moves too.
        public_scenes: The names of the scenes that are NAIP's, from the catalogue.
        credit: What the user calls any other imagery in public.
        column_types: By class name, the types that the user's files gave their columns.
        routine_places: Returns a block's misplaced labels as their neighbours would have them, by
            class and id. Without it, one whose move was rejected stays as it was written.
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
    compares: bool = field(default=False, kw_only=True)
    takes_reshapes: bool = field(default=False, kw_only=True)
    takes_unreviewed: bool = field(default=False, kw_only=True)
    takes_routine: bool = field(default=False, kw_only=True)
    public_scenes: Collection[str] = field(default=(), kw_only=True)
    credit: str | None = field(default=None, kw_only=True)
    column_types: Mapping[str, pa.Schema] = field(default_factory=dict, kw_only=True)
    routine_places: Callable[[Block], Mapping[tuple[str, str], Feature]] | None = field(
        default=None, kw_only=True
    )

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

    def written(self, layer: str) -> Iterator[Feature]:
        """Yield a layer's features as they were written, without the review and the filters."""
        for block in self.blocks:
            yield from self._written(layer, block)

    def batches(self, layer: str) -> Iterator[list[Feature]]:
        """Yield each block's filtered features, less those that the review leaves out."""
        for features in self.reviewed(layer):
            yield [feature for feature in features if not _left_out(feature, layer)]

    def reviewed(self, layer: str) -> Iterator[list[Feature]]:
        """Yield each block's filtered features. One that was decided has the property `review`.

        In the classes' layers and the changes, a label has the new outline that is taken, a
        misplaced one whose move was rejected has only a routine move, and the accepted candidates
        follow as additions.
        """
        for block in self.blocks:
            features = self._decided(layer, block)
            if self.has_proposals and layer not in (CANDIDATES, RESHAPES):
                self._reshape(features, layer, block)
                if self.review.names:
                    features = self._with_own_moves_decided(features, layer, block)
                    features += self._accepted_candidates(layer, block)
            if self.compares and self.review.names:
                self._overrule_changes(features, layer, block)
            yield [feature for feature in features if self._passes_filters(feature)]

    def compared(self, feature_class: FeatureClass) -> Iterator[list[Feature]]:
        """Yield as `batches` does, but with the labels that a reviewer has confirmed are gone."""
        for features in self.reviewed(layer := feature_class.layer):
            yield [f for f in features if _is_lost_label(f) or not _left_out(f, layer)]

    def differences(self) -> Iterator[Feature]:
        """Yield the features of `DIFFERENCES`."""
        for feature_class in self.classes:
            for feature in chain.from_iterable(self.compared(feature_class)):
                if (properties := feature["properties"])["change"] in DIFFERENT:
                    yield feature | {"properties": {"class": feature_class.name} | properties}

    def decisions(self) -> Iterator[tuple[Name, str | None]]:
        """Yield all that there is to review, unfiltered, each with its decision or None."""
        layers = [layer for layer in self.layers if layer in MENDING_LAYERS] or self.layers
        for layer, block in product(layers, self.blocks):
            for feature in self._decided(layer, block):
                if _status(feature, layer) in REVIEWED:
                    yield self._name(feature, layer), feature["properties"].get("review")

    def takes(self, reshape: Feature) -> bool:
        """Return whether a reviewed feature of `RESHAPES` replaces its label's outline."""
        decision = reshape["properties"].get("review")
        return decision == Decision.ACCEPTED if decision else self.takes_reshapes

    def for_the_public(self, properties: dict[str, Any]) -> dict[str, Any]:
        """Return a feature's properties with `credit` in place of a scene's private file name."""
        scene = properties["scene"]
        return properties | {"scene": scene if scene in self.public_scenes else self.credit}

    def _written(self, layer: str, block: Block) -> list[Feature]:
        lines = part(self.folder, layer, block).read_bytes().splitlines()
        return json.loads(b"[" + b",".join(lines) + b"]")

    def _decided(self, layer: str, block: Block) -> list[Feature]:
        """Return a block's features, with the property `review` on each that was decided."""
        features = self._written(layer, block)
        if self.review.names:
            asked = [feature for feature in features if _status(feature, layer) in REVIEWED]
            names = [self._name(feature, layer) for feature in asked]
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

    def _overrule_changes(self, features: list[Feature], layer: str, block: Block) -> None:
        """Make `same` those of a block's labels whose loss or new outline a reviewer rejected."""
        rejected = {
            (properties["class"], properties["id"])
            for reshape in self._decided(RESHAPES, block)
            if (properties := reshape["properties"]).get("review") == Decision.REJECTED
        }
        for feature in features:
            properties = feature["properties"]
            stands = _is_lost_label(feature) and properties.get("review") == Decision.REJECTED
            name = self._class(feature, layer), properties["id"]
            if stands or (properties["change"] == Change.RESHAPED and name in rejected):
                properties |= {"change": Change.SAME.value, "change_confidence": None}

    def _with_own_moves_decided(
        self, features: list[Feature], layer: str, block: Block
    ) -> list[Feature]:
        """Return a block's features with the decisions on its misplaced labels applied.

        Only the changes say which those are. One that is then `kept` is no change any more.
        """
        changes = features if layer == CHANGES else self._decided(CHANGES, block)
        decisions = {
            (properties["class"], properties["id"]): properties["review"]
            for change in changes
            if "review" in (properties := change["properties"])
            and _status(change, CHANGES) == MISPLACED
        }
        for feature in features if decisions else ():
            properties = feature["properties"]
            if (name := (self._class(feature, layer), properties["id"])) in decisions:
                properties["review"] = decisions[name]
                if decisions[name] == Decision.REJECTED and self.routine_places:
                    routine = self.routine_places(block)[name]
                    feature["geometry"] = routine["geometry"]
                    properties |= {key: routine["properties"][key] for key in PLACE}
                    if layer == CHANGES:
                        properties["routine"] = True
        return [f for f in features if layer != CHANGES or _status(f, layer) != Status.KEPT]

    def _accepted_candidates(self, layer: str, block: Block) -> list[Feature]:
        """Return a block's accepted candidates as additions to a class's layer or the changes."""
        candidates = [
            candidate
            for candidate in self._decided(CANDIDATES, block)
            if candidate["properties"].get("review") == Decision.ACCEPTED
        ]
        additions = []
        for feature_class in self.classes:
            members = [c for c in candidates if c["properties"]["class"] == feature_class.name]
            if not members or layer not in (CHANGES, feature_class.layer):
                continue
            taken = {f["properties"]["id"] for f in self._written(feature_class.layer, block)}
            for candidate in members:
                properties = {**candidate["properties"]}
                kind, name = properties.pop("class"), _unused(properties.pop("id"), taken)
                taken.add(name)
                ours = {"class": kind, "routine": False} if layer == CHANGES else {}
                ours |= {"id": name, "status": Status.ADDED.value, "dx_m": None, "dy_m": None}
                additions.append(candidate | {"properties": ours | properties})
        return additions

    def _name(self, feature: Feature, layer: str) -> Name:
        return self._class(feature, layer), _status(feature, layer), feature["properties"]["id"]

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
    """Return a feature's status, or what stands for it in a review."""
    if stand_in := {CANDIDATES: CANDIDATE, RESHAPES: RESHAPED}.get(layer):
        return stand_in
    status, routine = feature["properties"]["status"], feature["properties"].get("routine", True)
    return MISPLACED if status == Status.MOVED and not routine else status


def _is_lost_label(feature: Feature) -> bool:
    properties = feature["properties"]
    return properties.get("status") == Status.UNSEEN and properties["change"] == Change.GONE


def _unused(name: str, taken: Collection[str]) -> str:
    """Return `name` if it is free, and else `name-2`, `name-3`, ..., as for a repeated label."""
    names = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(one for one in names if one not in taken)


def _left_out(feature: Feature, layer: str) -> bool:
    return left_out(_status(feature, layer), feature["properties"].get("review"))
