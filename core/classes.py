"""The classes of feature that are mapped: an entry in `CLASSES`, or one of the user's own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from .errors import InputError

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")
"""A class's name is also that of a file, a layer and a key."""
RESERVED = {
    *("building", "buildings", "outline", "road", "roads"),
    *("changes", "candidates", "reshapes", "differences", "additions", "missing", "map", "ground"),
    *("exports", "model", "proxy", "work", "outside", "skipped", "not_taught", "object"),
    *("features", "changed", "settled", "seconds", "network_seconds", "files", "round"),
    *("training", "agreement_iou", "skill", "self_test", "imagery", "layer_styles"),
}
"""The names of files, folders and keys that stand beside those of the classes."""
OWN_COLOURS = (0, 158, 115), (204, 121, 167), (86, 180, 233), (240, 228, 66), (213, 94, 0)
OWN_WIDTH_M = 3.0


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
        scale: Its polygons' size beside an American house's, up to 1. The lengths that were tuned
            on such houses are multiplied by it, and the areas by its square.
        attached: Whether its polygons share walls.
        is_own: Whether the user declared it. Its labels are then told by their file, not by `tag`.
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
    scale: float = 1.0
    attached: bool = False
    is_own: bool = False

    def __post_init__(self) -> None:
        if not (NAME.fullmatch(self.name) and NAME.fullmatch(self.layer)):
            raise InputError(
                f"A class cannot be called {self.name!r}. Use up to 40 letters, digits, `_` and "
                "`-`, beginning with a letter."
            )

    @property
    def is_base(self) -> bool:
        """Whether it is one of `BASE_CLASSES`, however it was fitted to a job's labels."""
        return any(self.name == base.name for base in BASE_CLASSES)

    @property
    def is_polygon(self) -> bool:
        """Whether its features are polygons, and not lines."""
        return self.geometry is Geometry.POLYGON

    @property
    def noun(self) -> str:
        """What a sentence calls one of its features. The user's own name may be a plural."""
        return f"{self.name} feature" if self.is_own else self.name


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
            fewest_labels=20,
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
"""A label that no other class claims is one of these. A network that has them has them first."""


def own_class(
    name: str, geometry: Geometry, number: int, tag: str | None = None, width_m: float | None = None
) -> FeatureClass:
    """Return a class of the user's own, before it is fitted to its labels.

    Args:
        name: Also that of its layer.
        geometry: That of its labels.
        number: Its place among the job's own classes, which gives its colour.
        tag: `key=value`, for its additions in files for editors. By default, `NAME=yes`.
        width_m: Of a line whose columns give no width.
    """
    if name.lower() in RESERVED:
        raise InputError(
            f"A class cannot be called `{name}`, as mapmend uses that name. Choose another; "
            "buildings and roads are given as `--labels`."
        )
    is_polygon = geometry is Geometry.POLYGON
    like = BUILDING if is_polygon else ROAD
    return FeatureClass(
        name=name,
        layer=name,
        geometry=geometry,
        outputs=(name, f"{name} outline") if is_polygon else (name,),
        tag=split_tag(tag or f"{name}=yes"),
        fewest_labels=5 if is_polygon else 500,
        smallest_addition=like.smallest_addition,
        confidence_needed=like.confidence_needed,
        alignment_weights=like.alignment_weights,
        width_m=0 if is_polygon else width_m or OWN_WIDTH_M,
        colour=OWN_COLOURS[number % len(OWN_COLOURS)],
        is_own=True,
    )


def split_tag(text: str) -> tuple[str, str]:
    """Return the key and the value of `key=value`."""
    key, _, value = text.partition("=")
    return key, value


def tagged(classes: Iterable[FeatureClass]) -> list[FeatureClass]:
    """Return the classes whose labels are told by their tags."""
    return [feature_class for feature_class in classes if not feature_class.is_own]


def planes(classes: Iterable[FeatureClass]) -> dict[FeatureClass, list[int]]:
    """Return each class's plane numbers in an array that stacks the outputs of `classes`."""
    numbers, start = {}, 0
    for feature_class in classes:
        end = start + len(feature_class.outputs)
        numbers[feature_class], start = list(range(start, end)), end
    return numbers
