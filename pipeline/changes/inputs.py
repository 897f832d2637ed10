"""All that a round knows of the ground."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...models.bundle import Bundle
from ...tiling.schema import FeatureFrame, LabelFrame
from ...tiling.stores import RasterStore, meets, shapes
from ..align.offsets import OffsetField
from ..evidence import confidence, probes

SUPPORTED = 0.3
"""The photo shows a label whose `Evidence.presence` is over this."""


@dataclass(frozen=True)
class Evidence:
    """The photo in and around a block, and what a round's model made of it.

    Attributes:
        image: Its first band is 0 where there is no imagery.
        probabilities: The bundle's outputs, 0 to 255.
        detections: Those in and around the block.
        offsets: Where the labels belong, and how many are missing.
        bundle: Only its trained classes are judged.
        mapped: By class name, the ground of labels that cover only a part of the imagery.
        scene_numbers: Which scene lies under each small cell, counted from 1, if that is known.
        scene_dates: Those scenes' dates, as YYYY-MM-DD or YYYY; None where unknown.
        planted: By class name, the faults that the network has just been taught, moved onto the
            imagery. Its probabilities prove no change there.
    """

    image: RasterStore
    probabilities: RasterStore
    detections: FeatureFrame
    offsets: OffsetField
    bundle: Bundle
    mapped: Mapping[str, shapely.Geometry] = field(default_factory=dict)
    scene_numbers: RasterStore | None = None
    scene_dates: Sequence[str | None] = ()
    planted: Mapping[str, np.ndarray] = field(default_factory=dict)

    def is_planted(self, feature_class: FeatureClass, polygons: np.ndarray) -> np.ndarray:
        """Return whether each polygon's middle lies on a planted fault of a class."""
        faults = shapely.STRtree(self.planted.get(feature_class.name, []))
        pairs = faults.query(shapely.point_on_surface(polygons), "within")
        return np.isin(np.arange(len(polygons)), pairs[0])

    def mean_probability(self, features: LabelFrame) -> np.ndarray:
        """Return that of each feature, from 0 to 1; NaN where most of it has no imagery."""
        return confidence(features, self.image, self.probabilities, self.bundle)

    def presence(self, features: LabelFrame) -> np.ndarray:
        """Return each feature's mean probability as a share of a clear example's; NaN as above."""
        clear = {
            one.name: self.bundle.clear_probability(one) for one in self.bundle.feature_classes
        }
        return self.mean_probability(features) / features.kind.map(clear).to_numpy(float)

    def is_faint(self, features: LabelFrame) -> np.ndarray:
        """Return whether each feature lies on imagery, and is not `SUPPORTED` by the model."""
        return self.presence(features) <= SUPPORTED

    def is_newer(self, labels: LabelFrame) -> np.ndarray:
        """Return whether each label is known to be newer than a scene under it.

        A scene of 2022 may be of its last day, so only a label of 2023 or later is newer.
        """
        is_newer, since = np.zeros(len(labels), bool), labels.since.to_numpy(str)
        if self.scene_numbers is not None:
            last_days = [f"{date or 9999}-12-31"[:10] for date in (None, *self.scene_dates)]
            dated = np.flatnonzero(since > min(last_days))
            xy, owner = probes(shapes(labels)[dated])
            under = np.array(last_days)[self.scene_numbers.sample(xy)[:, 0]]
            is_newer[dated[owner[since[dated[owner]] > under]]] = True
        return is_newer

    def is_mapped(self, feature_class: FeatureClass, geometries: np.ndarray) -> np.ndarray:
        """Return whether each geometry's middle lies on ground where its class is mapped."""
        if feature_class.name not in self.mapped:
            return np.ones(len(geometries), bool)
        return meets(shapely.point_on_surface(geometries), self.mapped[feature_class.name])

    def detected(self, feature_class: FeatureClass, owned: bool = False) -> np.ndarray:
        """Return the geometries of a class's detections: all, or only those that the block owns."""
        members = self.detections[self.detections.kind == feature_class.name]
        return shapes(members[members.is_owner] if owned else members)
