"""Carrying the labels over to the later photo, without teaching what may have changed."""

import numpy as np

from ...core.status import Change
from ...models.bundle import Bundle
from ...tiling.grid import Box
from ...tiling.rasterise import burn, surfaces
from ...tiling.schema import FeatureFrame, LabelFrame
from ...tiling.stores import RasterStore, shapes
from ..doubts import RIM_M
from .similarity import ALIKE, mean_similarity

SURE = 0.85
"""From this `change_chance` on, a verdict is taught. A model that is taught its own guesses soon
takes rubble for roofs."""


def is_alike(labels: LabelFrame, similarity: RasterStore) -> np.ndarray:
    """Return which labels look alike in both photos. The first round teaches these."""
    return mean_similarity(shapes(labels), similarity) >= ALIKE


def is_sure(features: FeatureFrame, proposals: FeatureFrame, similarity: RasterStore) -> np.ndarray:
    """Return which features the next round teaches: as they are, or if gone as bare ground.

    One that only the model calls the same is not among them. It may be walls without a roof.
    """
    is_open = (features.change == Change.UNSURE) | features.id.isin(proposals.id)
    is_open |= (features.change == Change.SAME) & ~is_alike(features, similarity)
    return ((features.change_chance >= SURE) & ~is_open).to_numpy()


def carried(
    features: LabelFrame, is_taught: np.ndarray, bundle: Bundle, similarity: RasterStore, box: Box
) -> np.ndarray:
    """Return boolean (outputs, rows, columns): the pixels of the later photo that may be taught.

    They are those of some features, and all other ground that looks alike in both photos.

    Args:
        features: Those in and around the box, on the imagery.
        is_taught: Which of them are taught.
        bundle: Gives each class's planes.
        similarity: Of the two photos.
        box: A block's pixels.
    """
    grid, mask = similarity.grid, np.zeros((len(bundle.outputs), *box.shape), bool)
    alike = similarity.read(box)[0] >= 255 * ALIKE
    alike = alike.repeat(similarity.cell, 0).repeat(similarity.cell, 1)
    for feature_class in bundle.trained_classes:
        members, rim = features.kind == feature_class.name, RIM_M * feature_class.scale
        taught, others = (
            burn(surfaces(features[members & some], rim), grid, box)
            for some in (is_taught, ~is_taught)
        )
        mask[bundle.planes(feature_class)] = (alike | taught) & ~others
    return mask
