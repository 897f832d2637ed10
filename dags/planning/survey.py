"""A sample of a job's labels, and the ground that the labels have mapped."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...pipeline.parts import without_parts
from ...pipeline.survey.ground import covers, goes_on, labelled_ground
from ...tiling.rasterise import VALIDATION_CELL_M, surfaces
from ...tiling.schema import LABELS, LabelFrame
from ...tiling.stores import join, meets, shapes
from ..jobs.photo import Photo

MOST_LABELS = 30_000
"""Of a class. The edge of so large a map matters little beside what lies within it."""
VALIDATION_CELLS, SMALLEST_CELL_M = 100, 32
"""Small ground is parted into at least so many cells, of which a tenth is held out."""


@dataclass(frozen=True)
class LabelSample:
    """The visible labels on a job's ground, or the first of them, without copies and parts.

    Attributes:
        labels: In the grid's CRS.
        whole: The names of the classes that have no more.
    """

    labels: LabelFrame
    whole: Collection[str]

    @classmethod
    def of(
        cls, frames: Iterable[LabelFrame], classes: Sequence[FeatureClass], ground: shapely.Geometry
    ) -> "LabelSample":
        """Read labels until one class, and each of the user's own, has over `MOST_LABELS`."""
        kept, counts, full = [LABELS.empty()], Counter[str](), set[str]()
        for frame in frames:
            frame = without_parts(frame)
            kept.append(
                frame[frame.visible & meets(shapes(frame), ground) & ~frame.kind.isin(full)]
            )
            counts.update(kept[-1].kind)
            full = {name for name, count in counts.items() if count > MOST_LABELS}
            if full and full >= {one.name for one in classes if one.is_own}:
                return cls(join(kept), ())
        return cls(join(kept), counts.keys() - full)

    def members(self, feature_class: FeatureClass) -> LabelFrame:
        """Return a class's labels."""
        return self.labels[self.labels.kind == feature_class.name]

    def polygons(self, classes: Iterable[FeatureClass]) -> dict[FeatureClass, np.ndarray]:
        """Return the labels of each class of polygons that has enough to learn from."""
        members = {one: shapes(self.members(one)) for one in classes if one.is_polygon}
        return {one: some for one, some in members.items() if len(some) >= one.fewest_labels}


def mapped_ground(
    feature_class: FeatureClass, labels: LabelFrame, photo: Photo, told: shapely.Geometry | None
) -> shapely.Geometry | None:
    """Return the ground on which a class is mapped, or None if it is taken to be everywhere.

    Args:
        feature_class: The class.
        labels: All of its visible labels on the imagery.
        photo: Is looked at only if nothing else tells.
        told: The ground that the user set aside for training, if any. It counts as mapped.
    """
    among = labelled_ground(shapes(labels))
    ground = (among | told if told else among) & photo.ground
    if covers(ground, photo.ground):
        return None
    if feature_class.is_own:  # it may be too rare for the photo to tell
        return ground
    if told and meets(shapes(labels), told).all():
        return ground
    windows = photo.along(ground.boundary)
    return ground if goes_on(windows, photo.grid, surfaces(labels), ground) else None


def validation_cell_m(area_m2: float) -> int:
    """Return the side of the validation cells for mapped ground of some area."""
    side = VALIDATION_CELL_M
    while side > SMALLEST_CELL_M and area_m2 < VALIDATION_CELLS * side**2:
        side //= 2
    return side
