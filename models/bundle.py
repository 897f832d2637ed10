"""A model on disk: a folder of safetensors and JSON. Reading its description needs no torch."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from ..core.errors import InputError
from ..core.files import read_json, write_bytes, write_json

FORMAT = 1
WEIGHTS = "model.safetensors"
DESCRIPTION = "model.json"
OUTPUTS = ("building", "outline", "road")
MISFIT = "The weights in {} do not fit the bundle. Copy it again."
Family = Literal["unet", "cyclegan"]
Odds = dict[str, tuple[float, ...]]
"""By class, the weights that turn a found feature's mean probability and size into its odds."""


class Thresholds(BaseModel, frozen=True):
    building: float = 0.5
    outline: float = 0.6
    road: float = 0.5


class Bundle(BaseModel, frozen=True):
    format: int = FORMAT
    architecture: Family = "unet"
    paired: bool = True
    """Whether training matched each photo with its own labels."""
    encoder: str
    widths: tuple[int, ...]
    """The decoder's channels, from coarse to half size; the encoder has one stage more."""
    bands: Literal[3, 4]
    """Red, green and blue; the fourth is near-infrared."""
    resolution: float
    classes: tuple[Literal["building", "road"], ...]
    mean: float = 115.0
    deviation: float = 58.0
    thresholds: Thresholds = Thresholds()
    odds: Odds = {}

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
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
        write_bytes(folder / WEIGHTS, weights)
        write_json(folder / DESCRIPTION, self.model_dump())


def copy_bundle(source: Path, target: Path, **changes: Odds) -> None:
    Bundle.read(source).model_copy(update=changes).write(target, (source / WEIGHTS).read_bytes())
