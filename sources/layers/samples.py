"""A look at a layer's first features, to tell what it holds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from ...core.classes import BUILDING, ROAD, FeatureClass
from ...tiling.stores import shapes
from .. import vectors
from ..formats.layer import Layer
from ..labels.dialects import translated
from ..labels.reader import OUR_PROPERTIES, to_labels
from ..labels.tags import has_tag, highway_of, is_other, lower
from .ground import tiles_the_ground
from .names import meaning

SAMPLE = 2000
"""The features that are looked at."""
SAME_M = 1
"""A feature whose middle is this near another layer's feature is in both."""


@dataclass(frozen=True)
class Sample:
    """What a layer's first features show.

    Attributes:
        layer: The layer.
        columns: The names of its columns.
        counts: By class name, the usable features. Empty if it has only points, or nothing.
        not_taught: How many of those are not visible.
        is_whole: Whether the layer has no more.
        is_tagged: Whether the columns mark some as of a class, or mapmend wrote them.
        is_other: Whether the columns mark most as something else, and none as of a class.
        is_ground: Whether its polygons tile the ground, and so cannot be buildings.
        has_keys: Whether the layer has a key of its own.
        has_outlines: Whether its lines are the outlines of buildings, and are read as polygons.
        has_stray_rings: Whether it has closed lines that may be buildings, and are read as roads.
        geometries: Of the visible ones, in metres.
    """

    layer: Layer
    columns: tuple[str, ...]
    counts: Counter[str]
    not_taught: int
    is_whole: bool
    is_tagged: bool
    is_other: bool
    is_ground: bool
    has_keys: bool
    has_outlines: bool
    has_stray_rings: bool
    geometries: np.ndarray

    @classmethod
    def of(cls, layer: Layer, crs: str, classes: Sequence[FeatureClass]) -> "Sample":
        """Read a layer's first features into a CRS of metres."""
        batches = vectors.read_layer(layer, SAMPLE)
        batch = next(batches, None) or vectors.Batch(np.array([], object), [])
        is_whole = next(batches, None) is None
        frame = to_labels(batch, crs, classes)
        roads = frame[(frame.problem == "") & (frame.kind == ROAD.name) & frame.visible]
        names = [_named_class(layer, batch.rows[index]) for index in roads.index]
        rings = [name for name, is_ring in zip(names, vectors.are_rings(shapes(roads))) if is_ring]
        if rings and {*names} == {BUILDING}:
            return replace(cls.of(replace(layer, has_outlines=True), crs, classes), layer=layer)
        rows = [(row, lower(row)) for row in batch.rows]
        is_tagged = any(
            row.keys() >= OUR_PROPERTIES
            or any(one.geometry == dimension and has_tag(translated(tags), one) for one in classes)
            for (row, tags), dimension in zip(rows, shapely.get_dimensions(shapes(frame)))
        )
        frame = frame[frame.problem == ""]
        return cls(
            layer=layer,
            columns=tuple(dict.fromkeys(name for row in batch.rows for name in row)),
            counts=Counter(frame.kind),
            not_taught=int((~frame.visible).sum()),
            is_whole=is_whole,
            is_tagged=is_tagged,
            is_other=not is_tagged and sum(is_other(*row) for row in rows) > len(rows) / 2,
            is_ground=tiles_the_ground(frame),
            has_keys=batch.keys is not None,
            has_outlines=layer.has_outlines,
            has_stray_rings=BUILDING in rings or rings.count(None) > max(len(names) / 2, 1),
            geometries=shapes(frame[frame.visible]),
        )

    def shares_ground(self, other: "Sample") -> bool:
        """Return whether two layers of one class may lie in one place, and not side by side."""
        if not (self.counts & other.counts and len(self.geometries) and len(other.geometries)):
            return False
        ours, theirs = (shapely.box(*shapely.total_bounds(one.geometries)) for one in (self, other))
        ours, theirs = ours.buffer(SAME_M), theirs.buffer(SAME_M)
        overlap = (ours & theirs).area / min(ours.area, theirs.area)
        is_sure = (self.is_whole and other.is_whole) or self.columns == other.columns
        return overlap > 0.5 or not is_sure

    def repeats(self, other: "Sample") -> bool:
        """Return whether most of its features lie on features of another layer."""
        for dimension in 1, 2:
            ours, theirs = (
                one.geometries[shapely.get_dimensions(one.geometries) == dimension]
                for one in (self, other)
            )
            if dimension == 1:
                middles = shapely.line_interpolate_point(ours, 0.5, normalized=True)
            else:
                middles = shapely.point_on_surface(ours)
            hits = shapely.STRtree(theirs).query(middles, "dwithin", distance=SAME_M)[0]
            if len(set(hits)) > max(len(ours) / 2, 1):
                return True
        return False


def _named_class(layer: Layer, row: Mapping[str, Any]) -> FeatureClass | None:
    """Return the class of a line by its tags, else by its CAD column `Layer`, else by its layer."""
    if highway_of(row):
        return ROAD
    by_column = meaning(lower(row).get("layer", ""))
    is_told = by_column.feature_class or by_column.is_other
    return (by_column if is_told else meaning(layer.name)).feature_class
