"""What a job's labels can teach, and for how many steps."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import shapely

from ...core.errors import InputError
from ...models.bundle import Bundle
from ...models.training.sampler import BATCH, CROP, Augmentation
from ...tiling.grid import WGS84, project
from ...tiling.labels.reader import read_labels
from ...tiling.stores import meets, shapes
from .job import Job

FEWEST = Counter(building=50, road=2000)
"""The fewest buildings, and metres of road, that a model is trained on."""
FEWEST_STEPS = 150
MENDING_EPOCHS, TILTED_EPOCHS, PLAIN_EPOCHS = 5, 15, 100
log = logging.getLogger("mapmend")


class Preset(NamedTuple):
    widths: tuple[int, ...]
    plain_steps: tuple[int, int]
    """The fewest and the most without mending."""
    mending_steps: int
    """The most in a round."""


PRESETS = {
    "quick": Preset((64, 32, 32), (400, 400), 300),
    "default": Preset((64, 32, 32), (2000, 2000), 1500),
    "best": Preset((96, 48, 32), (4000, 12_000), 5000),
}


def schedule(job: Job, pixels: float) -> tuple[int, Augmentation]:
    """A model that sees flawed labels too often learns their flaws by heart, and mends nothing."""
    preset = PRESETS[job.preset]
    epoch = pixels / (BATCH * CROP**2)
    enough = epoch * (MENDING_EPOCHS if job.rounds else PLAIN_EPOCHS)
    fewest, most = (FEWEST_STEPS, preset.mending_steps) if job.rounds else preset.plain_steps
    steps = job.steps or min(max(int(round(enough, -1)), fewest), most)
    if job.rounds and steps > 1.5 * enough:
        return steps, "turns"
    return steps, "tilts" if steps > TILTED_EPOCHS * epoch else "plain"


def survey(frames: Iterable[gpd.GeoDataFrame], ground: shapely.Geometry) -> Counter[str]:
    """How many buildings, and metres of road, there are to learn from, counted until enough."""
    amounts: Counter[str] = Counter()
    for frame in frames:
        frame = frame[frame.visible & meets(shapes(frame), ground)]
        amounts["building"] += int((frame.kind == "building").sum())
        amounts["road"] += int(frame[frame.kind == "road"].length.sum())
        if amounts >= FEWEST:
            break
    return amounts


def survey_files(
    files: dict[str, list[Path]],
    crs: str,
    imaged: shapely.Geometry,
    area: shapely.Geometry,
    train_area: shapely.Geometry,
) -> Counter[str]:
    """The same for files, of which those that lie elsewhere are refused."""
    amounts: Counter[str] = Counter()
    ground, in_area = train_area & imaged, False
    for source, paths in files.items():
        on_imagery = False
        for frame in (frame for path in paths for frame in read_labels(path, crs, imaged | area)):
            on_imagery |= any(meets(shapes(frame), imaged))
            in_area |= any(meets(shapes(frame), area))
            amounts += survey([frame], ground)
            if on_imagery and amounts >= FEWEST:
                break
        if not on_imagery:
            raise InputError(
                f"No building or road of {source} lies on the imagery "
                f"({bounds(project(imaged, crs, WGS84))}). Check that it is the same place, "
                "that its CRS is right, and that latitude and longitude are not swapped."
            )
    if files and not in_area:
        raise InputError("No label lies in the area. Widen `--area`, or give labels that cover it.")
    return amounts


def bounds(geometry: shapely.Geometry) -> str:
    return ",".join(f"{edge:.4f}" for edge in geometry.bounds)


def classes(job: Job, init: Bundle | None, amounts: Counter[str]) -> tuple[tuple[str, ...], bool]:
    """The classes to map, and whether a model is trained for them."""
    enough = tuple(kind for kind in FEWEST if amounts[kind] >= FEWEST[kind])
    if enough and job.steps != 0:
        for kind in (kind for kind in FEWEST if amounts[kind] and kind not in enough):
            log.info("Too few %ss to learn from: none will be added or judged.", kind)
        return enough, True
    few = (
        f"Too few labels to learn from: {amounts['building']} buildings and {amounts['road']} m of "
        f"road lie on the imagery in the training area, and it takes {FEWEST['building']} "
        f"buildings or {FEWEST['road']} m."
    )
    if not init:
        raise InputError(f"{few} Give more labels, or a model from elsewhere with `--init BUNDLE`.")
    if job.steps != 0:
        log.info("%s The `--init` model is used as it is.", few)
    return tuple(kind for kind in init.classes if amounts[kind]) or init.classes, False
