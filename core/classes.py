"""The classes of feature that are mapped. A class is one entry in `CLASSES`."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum


class Geometry(IntEnum):
    """The shape of a class's features. The value is Shapely's dimension."""

    LINE = 1
    POLYGON = 2


@dataclass(frozen=True, kw_only=True)
class FeatureClass:
    """All that sets one class of feature apart. Other code asks this, and names no class.

    An amount is a count of polygons or metres of line. A size is square metres of a polygon or
    metres of a line.

    Attributes:
        name: Singular and lower case. It is the `kind` in a store and the `class` in an export.
        layer: Plural. It names the output file and the layer.
        geometry: Polygons are traced and move whole. Lines are skeletonised and move by vertex.
        outputs: The network's planes: the mask, and for polygons then the outline that parts
            neighbours.
        tag: The OpenStreetMap key and value that mark a label of this class, and that an addition
            gets in a file for editors.
        any_value: Whether every value of the tag's key marks this class.
        fewest_labels: The least amount that a model is trained on.
        smallest_addition: The least size that is added to a map.
        confidence_needed: For an addition where no label is missing, and where many are, as a
            share of the probability that the model gives to a clear example.
        alignment_weights: How much each output counts in finding the labels' offset.
        squared: Whether a detected polygon gets straight walls and right angles.
        width_m: Of a line whose tags give no width.
        colour: Red, green and blue of its probability in the preview.
    """

    name: str
    layer: str
    geometry: Geometry
    outputs: tuple[str, ...]
    tag: tuple[str, str]
    any_value: bool = False
    fewest_labels: int
    smallest_addition: float
    confidence_needed: tuple[float, float]
    alignment_weights: tuple[float, ...]
    squared: bool = False
    width_m: float = 0.0
    colour: tuple[int, int, int]

    @property
    def is_polygon(self) -> bool:
        """Whether its features are polygons, and not lines."""
        return self.geometry is Geometry.POLYGON


CLASSES = {
    feature_class.name: feature_class
    for feature_class in (
        FeatureClass(
            name="building",
            layer="buildings",
            geometry=Geometry.POLYGON,
            outputs=("building", "outline"),
            tag=("building", "yes"),
            any_value=True,
            fewest_labels=50,
            smallest_addition=25,
            confidence_needed=(0.93, 0.78),
            alignment_weights=(1, 1),
            squared=True,
            colour=(230, 159, 0),
        ),
        FeatureClass(
            name="road",
            layer="roads",
            geometry=Geometry.LINE,
            outputs=("road",),
            tag=("highway", "road"),
            any_value=True,
            fewest_labels=2000,
            smallest_addition=30,
            confidence_needed=(0.9, 0.7),
            alignment_weights=(0.5,),
            width_m=7.0,
            colour=(0, 114, 178),
        ),
    )
}
"""By name. A new network has outputs for all of them, in this order."""

BUILDING, ROAD = CLASSES["building"], CLASSES["road"]
BASE_CLASSES = BUILDING, ROAD
"""Every network has these first, and a label that no other class claims is one of them."""


def planes(classes: Iterable[FeatureClass]) -> dict[FeatureClass, list[int]]:
    """Return each class's plane numbers in an array that stacks the outputs of `classes`."""
    numbers, start = {}, 0
    for feature_class in classes:
        end = start + len(feature_class.outputs)
        numbers[feature_class], start = list(range(start, end)), end
    return numbers
