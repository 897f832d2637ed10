"""All that a round knows of the ground."""

from dataclasses import dataclass

import numpy as np

from ...core.classes import FeatureClass
from ...models.bundle import Bundle
from ...tiling.schema import FeatureFrame
from ...tiling.stores import RasterStore, shapes
from ..align.offsets import OffsetField


@dataclass(frozen=True)
class Evidence:
    """The photo in and around a block, and what a round's model made of it.

    Attributes:
        image: Its first band is 0 where there is no imagery.
        probabilities: The bundle's outputs, 0 to 255.
        detections: Those in and around the block.
        offsets: Where the labels belong, and how many are missing.
        bundle: Only its trained classes are judged.
    """

    image: RasterStore
    probabilities: RasterStore
    detections: FeatureFrame
    offsets: OffsetField
    bundle: Bundle

    def detected(self, feature_class: FeatureClass, owned: bool = False) -> np.ndarray:
        """Return the geometries of a class's detections: all, or only those that the block owns."""
        members = self.detections[self.detections.kind == feature_class.name]
        return shapes(members[members.is_owner] if owned else members)
