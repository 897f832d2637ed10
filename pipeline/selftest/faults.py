"""Choosing the faults of the self-test: polygons to hide from the map, and polygons to invent."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import shapely

from ...core.classes import FeatureClass
from ...core.status import Change
from ...tiling.schema import LABELS, Column, LabelFrame, Schema
from ...tiling.stores import join, shapes
from ..changes.examples import draw_lots
from ..mend.moving import moved_by
from ..metrics import Size
from ..parts import is_part
from ..topology import longest_sides

FAULTS = Schema((*LABELS.columns, Column("change", "str"), Column("size_group", "str")))
"""A hidden label's `change` is `new`, and an invented one's is `gone`."""
SMALL_M2, LARGE_M2 = 40, 250
"""A polygon is `small` from the first area and `large` from the second, at a class's scale."""
LONGEST_M = 100
"""A longer polygon is neither hidden nor copied."""
WANTED: dict[Size, int] = {"small": 100, "large": 30}
"""About so many labels of each size are hidden, and as many are invented."""
MOST_SHARE = 0.05
"""At most this share of the labels of a size is hidden, as they are lost to training."""
FEWEST = 10
"""A size that would get fewer faults gets none, as their share would say too little."""
DISPLACED_M, CLEAR_M, ATTEMPTS = (15, 120), 3, 40
"""An invented polygon is a copy of a label so far from it, and this clear of every label."""


def size_groups(labels: LabelFrame, classes: Iterable[FeatureClass]) -> pd.Series:
    """Return each label's `Size`, or "" if it cannot become a fault."""
    polygons = shapes(labels)
    scales = {one.name: one.scale for one in classes if one.is_polygon}
    areas = shapely.area(polygons) / labels.kind.map(scales).to_numpy(float) ** 2
    sides = longest_sides(polygons)
    suits = labels.teaches & labels.visible & ~is_part(labels) & (sides <= LONGEST_M)
    groups = np.select([areas >= LARGE_M2, areas >= SMALL_M2], ["large", "small"], "")
    return pd.Series(np.where(suits, groups, ""), labels.index)


def fault_rates(counts: Mapping[Size, int]) -> dict[Size, float]:
    """Return by size the share of a class's labels to hide, given how many there are of each."""
    wanted = {size: min(WANTED[size], MOST_SHARE * count) for size, count in counts.items()}
    return {size: wanted[size] / counts[size] for size in wanted if wanted[size] >= FEWEST}


def count_sizes(labels: LabelFrame, classes: Sequence[FeatureClass]) -> dict[str, Counter[Size]]:
    """Return by class name and size how many of a block's own labels can become faults."""
    groups = size_groups(labels, classes)
    own = groups[labels.is_owner & (groups != "")]
    return {str(kind): Counter(some) for kind, some in own.groupby(labels.kind)}


def choose_faults(
    labels: LabelFrame,
    feature_class: FeatureClass,
    rates: Mapping[Size, float],
    ground: shapely.Geometry,
) -> LabelFrame:
    """Return the `FAULTS` that are made of a block's own labels. They depend on the ids alone.

    Args:
        labels: All in and around the block, as given.
        feature_class: A class of polygons.
        rates: As from `fault_rates`.
        ground: The ground that is trained on. Every fault lies wholly on it.
    """
    own = labels.assign(size_group=size_groups(labels, [feature_class]))[labels.is_owner]
    lots = draw_lots(("fault " + own.id).to_numpy()) / own.size_group.map(rates).to_numpy(float)
    hidden, copied = own[lots < 1], own[(lots >= 1) & (lots < 2)]
    tree, scale = shapely.STRtree(shapes(labels)), feature_class.scale
    copies = [_copy(*label, tree, scale, ground) for label in zip(copied.id, shapes(copied))]
    invented = copied.set_geometry(np.array(copies, object)).assign(id="invented " + copied.id)
    faults = join(
        [hidden.assign(change=Change.NEW.value), invented.assign(change=Change.GONE.value)]
    )
    return faults[shapely.contains(ground, shapes(faults))].assign(since="", heights="")


def with_faults(labels: LabelFrame, faults: LabelFrame) -> LabelFrame:
    """Return labels without the hidden ones and their parts, and with the invented ones."""
    kept = labels[~lie_on(labels, faults[faults.change == Change.NEW])]
    return join([kept, faults.loc[faults.change == Change.GONE, labels.columns]])


def lie_on(features: LabelFrame, faults: LabelFrame) -> np.ndarray:
    """Return whether each feature's middle lies on a fault of its class."""
    middles = shapely.point_on_surface(shapes(features))
    ours, theirs = shapely.STRtree(shapes(faults)).query(middles, "within")
    is_same_class = features.kind.to_numpy()[ours] == faults.kind.to_numpy()[theirs]
    return np.isin(np.arange(len(features)), ours[is_same_class])


def _copy(
    name: str,
    polygon: shapely.Geometry,
    labels: shapely.STRtree,
    scale: float,
    ground: shapely.Geometry,
) -> shapely.Geometry | None:
    """Return a polygon moved to free ground nearby, or None if no attempt finds any."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    steps = scale * rng.uniform(*DISPLACED_M, ATTEMPTS) * np.exp(2j * np.pi * rng.random(ATTEMPTS))
    copies = moved_by(np.full(ATTEMPTS, polygon), np.c_[steps.real, steps.imag])
    copies = np.delete(copies, labels.query(copies, "dwithin", distance=CLEAR_M * scale)[0])
    return next(iter(copies[shapely.contains(ground, copies)]), None)
