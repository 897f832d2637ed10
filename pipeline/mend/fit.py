"""Whether the map as a whole fits the photo, once it has been moved as far as mending can."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import shapely

from ...core.status import Obstacle, Status
from ...models.bundle import Bundle
from ...tiling.schema import FeatureFrame
from ...tiling.stores import shapes
from ..parts import without_parts

MISFIT = 0.25
"""A class does not fit if the model misses this share of its labels. Of a good map it misses about
a tenth, mostly sheds."""
FEWEST_LABELS = 20
"""Fewer labels of a class say too little."""


def misfits(blocks: Iterable[FeatureFrame], bundle: Bundle) -> dict[str, float]:
    """Return, by layer, the share of the labels that the model misses, where that is a `MISFIT`.

    A label is missed if its mean probability is under the threshold. A line counts by its length
    and a polygon by the square root of its area, so that neither sheds nor one mall decide.

    Args:
        blocks: The mended features of one or more blocks.
        bundle: Gives each class's threshold.
    """
    labels, shares = pd.concat(map(_judged, blocks)), {}
    for feature_class in bundle.trained_classes:
        members = labels[labels.kind == feature_class.name]
        if len(members) >= FEWEST_LABELS:
            is_missed = members.confidence < bundle.threshold(feature_class)
            shares[feature_class.layer] = float(np.average(is_missed, weights=members.side_m))
    return {layer: share for layer, share in shares.items() if share >= MISFIT}


def _judged(features: FeatureFrame) -> pd.DataFrame:
    """Return `kind`, `confidence` and `side_m` of a block's own labels that the photo can show."""
    labels = without_parts(features[features.status != Status.ADDED])
    labels = labels[labels.is_owner & labels.confidence.notna() & (labels.reason != Obstacle.NEWER)]
    areas = shapely.area(shapes(labels))
    sides = np.where(areas > 0, np.sqrt(areas), shapely.length(shapes(labels)))
    return labels[["kind", "confidence"]].assign(side_m=sides)
