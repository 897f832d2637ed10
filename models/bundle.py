"""A model on disk: a folder of safetensors and JSON. Reading its description needs no torch."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, model_validator
from safetensors import SafetensorError, safe_open

from ..core.classes import BASE_CLASSES, CLASSES, FeatureClass, planes
from ..core.errors import InputError
from ..core.files import read_json, write_bytes, write_json

FORMAT = 2
"""The newest format. A bundle without `zoom` is written as 1, which every release reads."""
WEIGHTS = "model.safetensors"
DESCRIPTION = "model.json"
MISFIT = "The weights in {} do not fit the bundle. Copy it again."
MOST_OUTPUTS = 8
"""A pixel's targets are packed into one byte."""
MASK_THRESHOLD, OUTLINE_THRESHOLD = 0.5, 0.6
"""For a class that had too few labels on the validation cells to set its own."""
Family = Literal["unet", "cyclegan"]
Odds = dict[str, tuple[float, ...]]
"""By class, the weights that turn a detection's mean probability and size into its odds."""


class Bundle(BaseModel, frozen=True):
    """The description of a network, as `model.json` holds it.

    A new field needs a default that means what bundles without it do.
    """

    format: int = 1
    architecture: Family = "unet"
    paired: bool = True
    """Whether its last training had labels of its photos. An adapted network's had none."""
    encoder: str
    widths: tuple[int, ...]
    """The decoder's channels, from coarse to half size; the encoder has one stage more."""
    bands: Literal[3, 4]
    """Red, green and blue; the fourth is near-infrared."""
    false_colour: bool = False
    """Whether its three bands are near-infrared, red and green instead."""
    resolution: float
    """Metres a pixel."""
    zoom: float = 1
    """The factor by which the network enlarges its input. Its output has the input's size."""
    north: float | None = None
    """Where north points in the images that it knows, in degrees anticlockwise from up.

    A model that is trained from scratch has 0. None means that it is not recorded.
    """
    classes: tuple[str, ...]
    """The names of the classes that it was trained on."""
    output_classes: tuple[str, ...] = tuple(feature_class.name for feature_class in BASE_CLASSES)
    """The names of the classes that it has outputs for, trained or not, in the planes' order."""
    definitions: tuple[FeatureClass, ...] = ()
    """Those of them that are the user's own, or that were fitted to the labels."""
    mean: float = 115.0
    deviation: float = 58.0
    """With `mean`, scales 8-bit pixels for the network."""
    thresholds: dict[str, float] = {"building": 0.5, "outline": 0.6, "road": 0.5}
    """By output, the probability above which a pixel belongs to it."""
    odds: Odds = {}
    decisiveness: dict[str, float] = {}
    """By class name, the model's decisiveness on the validation cells, from 0 to 1."""

    @model_validator(mode="after")
    def _known(self) -> "Bundle":
        names = *self.classes, *self.output_classes
        if unknown := [name for name in names if name not in self._by_name]:
            raise InputError(
                f"The model maps `{unknown[0]}`, a class that this mapmend lacks. Upgrade mapmend."
            )
        if len(self.outputs) > MOST_OUTPUTS:
            raise InputError(
                f"A model has at most {MOST_OUTPUTS} outputs: two for each class of polygons, and "
                "one for each class of lines. Map some of the classes in another run."
            )
        return self

    @property
    def _by_name(self) -> dict[str, FeatureClass]:
        return CLASSES | {feature_class.name: feature_class for feature_class in self.definitions}

    def with_classes(self, classes: Sequence[FeatureClass]) -> "Bundle":
        """Return the description with outputs for these classes, in this order."""
        names = tuple(feature_class.name for feature_class in classes)
        # They are validated as if read from disk, or 1 and 1.0 would give two keys.
        definitions = [asdict(one) for one in classes if one != CLASSES.get(one.name)]
        return Bundle(**dict(self) | {"output_classes": names, "definitions": definitions})

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        """Return a bundle folder's description. Raise `InputError` unless the folder is whole."""
        try:
            description = read_json(folder / DESCRIPTION)
            if description["format"] > FORMAT:
                raise InputError(f"A newer mapmend wrote the bundle {folder}. Upgrade mapmend.")
            safe_open(folder / WEIGHTS, "numpy")
            return cls.model_validate(description)
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(
                f"{folder} is not a whole model bundle. Name the `model` folder of a finished run, "
                f"which holds {DESCRIPTION} and {WEIGHTS}."
            ) from error

    def write(self, folder: Path, weights: bytes) -> None:
        """Write a bundle folder from this description and a safetensors file's bytes."""
        write_bytes(folder / WEIGHTS, weights)
        version = 1 if self.zoom == 1 else FORMAT
        write_json(folder / DESCRIPTION, self.model_dump(mode="json") | {"format": version})

    @property
    def feature_classes(self) -> list[FeatureClass]:
        """The classes that it has outputs for. A job with this model knows these alone."""
        return [self._by_name[name] for name in self.output_classes]

    @property
    def trained_classes(self) -> list[FeatureClass]:
        """The classes that it detects and judges."""
        return [self._by_name[name] for name in self.classes]

    @property
    def outputs(self) -> list[str]:
        """The names of the network's planes, in order."""
        return [name for feature_class in self.feature_classes for name in feature_class.outputs]

    def planes(self, feature_class: FeatureClass) -> list[int]:
        """Return the numbers of a class's planes: its mask, and for polygons then its outline."""
        return planes(self.feature_classes)[feature_class]

    def threshold(self, feature_class: FeatureClass) -> float:
        """Return the probability above which a pixel is of a class."""
        return self.thresholds.get(feature_class.outputs[0], MASK_THRESHOLD)

    def clear_probability(self, feature_class: FeatureClass) -> float:
        """Return the probability that the model gives to a clear example of a class."""
        return 2 * self.threshold(feature_class)

    def outline_threshold(self, feature_class: FeatureClass) -> float:
        """Return the probability above which a pixel parts two polygons of a class."""
        return self.thresholds.get(feature_class.outputs[1], OUTLINE_THRESHOLD)


def weights_digest(folder: Path) -> str:
    """Return the SHA-256 of a bundle's file of weights."""
    return hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest()


def copy_bundle(source: Path, target: Path, **changes: Any) -> None:
    """Copy a bundle folder, with some fields of its description replaced."""
    Bundle.read(source).model_copy(update=changes).write(target, (source / WEIGHTS).read_bytes())
