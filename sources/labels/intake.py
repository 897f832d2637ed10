"""Which of the user's features are a job's labels, and under which ids."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pyarrow as pa
import shapely

from ...core.classes import FeatureClass
from ...tiling.margins import with_margin
from ...tiling.schema import LABELS
from ...tiling.stores import meets, shapes
from ..vectors import Batch
from .ids import CLAIMS, Ids, Origin
from .osm import is_osm
from .reader import label_ids, search_bounds, to_labels, uses_keys

NEAR_M = 30
"""A label this near the area is stored too, as it may belong inside it.

No block owns it, but it prevents a duplicate.
"""


class Sifted(NamedTuple):
    """What a batch holds, as far as that is known without the batches before it.

    Attributes:
        labels: Its usable labels in or near the area, indexed by their place in it. The frame has
            the columns of `LABELS` but `teaches`, and those in the area are `is_owner`.
        origin: For `Ids.settle`, which may then rename or drop some of the labels.
        claims: For the same: one for each of its features.
    """

    labels: gpd.GeoDataFrame
    origin: Origin
    claims: pa.Table


class Sieve:
    """Finds the labels in a batch.

    Args:
        crs: The grid's.
        classes: The job's.
        area: What is mapped, in `crs`.
        id_column: The column that holds the user's key.

    Attributes:
        near: The area with its margin of `NEAR_M`.
        bounds: A box around that, in degrees.
    """

    def __init__(
        self,
        crs: str,
        classes: Sequence[FeatureClass],
        area: shapely.Geometry,
        id_column: str | None,
    ) -> None:
        self.crs, self.classes, self.area, self.id_column = crs, classes, area, id_column
        self.near = with_margin(area, NEAR_M, quad_segs=2)
        self.bounds = search_bounds(self.near, crs)

    def sift(self, whole: Batch, path: Path, layer: str) -> Sifted:
        """Return what a batch of a file's layer holds."""
        is_near, labels = whole.is_near(self.bounds), LABELS.empty()
        names, problems, kinds = np.full((3, len(is_near)), "", object)
        names[~is_near] = label_ids(whole.where(~is_near), self.id_column)
        is_outside, is_keyed = ~is_near, False
        if is_near.any():
            batch = whole.where(is_near)
            labels = to_labels(batch, self.crs, self.classes, self.id_column)
            names[is_near], problems[is_near] = labels.id, labels.problem
            labels = labels.set_axis(np.flatnonzero(is_near))[problems[is_near] == ""]
            labels = labels.assign(is_owner=meets(shapes(labels), self.area))
            is_outside[labels.index] = ~labels.is_owner
            labels = labels[meets(shapes(labels), self.near)]
            kinds[labels.index], is_keyed = labels.kind, uses_keys(batch, self.id_column)
        claims = [np.arange(len(names)), names, problems, ~is_near, is_outside, kinds]
        origin = Origin(path.name, layer, is_osm(path), is_keyed)
        return Sifted(labels, origin, pa.table(claims, schema=CLAIMS))


class Intake(Sieve):
    """Takes the labels out of all batches in turn, under the ids that the job's store has."""

    def __init__(
        self,
        crs: str,
        classes: Sequence[FeatureClass],
        area: shapely.Geometry,
        id_column: str | None,
    ) -> None:
        super().__init__(crs, classes, area, id_column)
        self._ids, self._numbers = Ids(), count()

    def take(self, whole: Batch, path: Path, layer: str) -> gpd.GeoDataFrame:
        """Return a batch's `Sifted.labels` with their final ids, less the repeated objects."""
        labels, origin, claims = self.sift(whole, path, layer)
        verdicts = self._ids.settle(next(self._numbers), origin, claims)
        labels = labels.assign(id=[verdicts.get(*given) for given in labels.id.items()])
        return labels[labels.id.notna()]

    def close(self) -> None:
        """Forget the ids."""
        self._ids.close()
