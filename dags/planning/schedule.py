"""Which classes a job's labels can train, and for how many steps."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import shapely

from ...core.classes import FeatureClass
from ...core.errors import InputError
from ...models.bundle import Bundle
from ...models.training.augmentation import Augmentation
from ...models.training.sampler import BATCH, CROP
from ...sources.formats.layer import Layer
from ...sources.labels.reader import read_labels
from ...tiling.grid import WGS84, project
from ...tiling.schema import LabelFrame
from ...tiling.stores import meets, shapes
from ..jobs.job import Job
from ..jobs.recipe import FEWEST_STEPS

MENDING_EPOCHS, PLAIN_EPOCHS = 5, 100
"""How often a model sees each pixel in a round of mending, and in a job that does not mend."""
FIRST_EPOCHS = 1.5
"""The same in the first round of mending, which must end before it learns the map's errors."""
ZOOM, ZOOMED_FROM_M, DEEPEST_ZOOMED = 1.5, 0.8, 3
"""A network may enlarge pixels of this size or more, if it has at most so many widths."""
PARTIAL_EPOCHS = 120
"""The most, over all rounds, where the labels cover only a part of the imagery."""
AFFINE_EPOCHS = 15
"""Above this, crops are tilted and scaled; and turned and mirrored, if no class is a base one."""
BOTH_EPOCHS = 50
"""Above this, over all rounds of partial labels, they are also turned and mirrored."""
ADAPTING_STEPS = 200
"""They are enough to adapt a model to another flight."""
FURTHER_PHOTO = 0.6
"""Each photo beyond the first makes training so much longer, as crops are cut from all."""
Amounts = Counter[str]
"""By class, the labels that can be trained on: a count of polygons, or metres of line."""
log = logging.getLogger("mapmend")


class Preset(NamedTuple):
    """A trade of time against accuracy.

    Attributes:
        widths: The decoder's channels.
        plain_steps: The fewest and the most minibatches of a job that does not mend.
        mending_steps: The most minibatches in a round of mending.
        fewest_epochs: On much ground, those limits rise to give so many passes over it. With 0,
            neither the ground nor the ranks lengthen a round.
    """

    widths: tuple[int, ...]
    plain_steps: tuple[int, int]
    mending_steps: int
    fewest_epochs: int


PRESETS = {
    "quick": Preset((64, 32, 32), (400, 400), 300, 0),
    "default": Preset((64, 32, 32), (2000, 2000), 1500, 2),
    "best": Preset((96, 48, 32), (4000, 12_000), 5000, 5),
}


def choose_steps(job: Job, pixels: float, stands_for: float, is_partial: bool) -> int:
    """Return a round's steps.

    Args:
        job: The settings.
        pixels: Of the ground that is trained on.
        stands_for: The pixels of the ground that this is a sample of, or else `pixels` again.
        is_partial: Whether some class's labels leave much of the imagery unmapped.
    """
    preset, enough = PRESETS[job.preset], _enough_steps(job, stands_for, is_partial)
    fewest, most = (FEWEST_STEPS, preset.mending_steps) if job.rounds else preset.plain_steps
    most = max(most, int(round(preset.fewest_epochs * _epoch(pixels), -1)))
    steps = min(max(int(round(enough, -1)), fewest), most)
    return job.steps or int(steps * _longer(job))


def choose_first_steps(job: Job, steps: int, pixels: float, zoom: float) -> int | None:
    """Return the steps of the first round on a whole map, or None if it is as long as the others.

    Args:
        job: The settings.
        steps: Of the later rounds.
        pixels: Of the ground that is trained on.
        zoom: The network's. Its crops cover less ground by the square of it.
    """
    enough = int(round(FIRST_EPOCHS * _epoch(pixels) * zoom**2, -1))
    first = int(max(enough, FEWEST_STEPS) * _longer(job))
    return first if job.rounds and not job.steps and first < steps else None


def choose_most_steps(job: Job, pixels: float, zoom: float) -> tuple[int, int]:
    """Return how far many ranks may lengthen the first round and a later one.

    The arguments are as for `choose_first_steps`. Without mending, the limit is the passes that
    need no tilted crops.
    """
    if job.steps or not PRESETS[job.preset].fewest_epochs:
        return 0, 0
    later = MENDING_EPOCHS if job.rounds else AFFINE_EPOCHS
    first, epoch = FIRST_EPOCHS * zoom**2 if job.rounds else later, _epoch(pixels) * _longer(job)
    return int(round(first * epoch, -1)), int(round(later * epoch, -1))


def choose_zoom(job: Job, bundle: Bundle, is_adapting: bool = False) -> float:
    """Return the `Bundle.zoom` of a job's network. An `init` one keeps its own, unless it adapts.

    At 1 m a garage is smaller than a cell of the encoder's first stages, and is mostly missed.
    """
    mends_anew = job.rounds and not job.init and bundle.architecture == "unet"
    gains = len(bundle.widths) <= DEEPEST_ZOOMED and bundle.resolution >= ZOOMED_FROM_M
    return ZOOM if gains and (mends_anew or is_adapting) else bundle.zoom


def choose_augmentation(job: Job, steps: int, pixels: float, is_partial: bool) -> Augmentation:
    """Return how crops are moved in a round of so many steps. The rest is as for `choose_steps`."""
    longer = _longer(job)
    epoch, enough = longer * _epoch(pixels), longer * _enough_steps(job, pixels, is_partial)
    if job.rounds and not is_partial and steps > 1.5 * enough:
        return Augmentation.DIHEDRAL
    if is_partial and steps * max(job.rounds, 1) > BOTH_EPOCHS * epoch:
        return Augmentation.BOTH
    if steps <= AFFINE_EPOCHS * epoch:
        return Augmentation.NONE
    return Augmentation.AFFINE if job.labels else Augmentation.BOTH


def choose_adapting_augmentation(job: Job, steps: int, pixels: float) -> Augmentation:
    """Return how crops are moved while a model learns its own map of so many pixels."""
    is_brief = steps <= AFFINE_EPOCHS * _longer(job) * _epoch(pixels)
    return Augmentation.NONE if is_brief else Augmentation.BOTH


def _enough_steps(job: Job, pixels: float, is_partial: bool) -> float:
    """Return the steps that a round on one photo needs, before its preset's limits.

    A model that sees flawed labels too often memorises their flaws, and then mends nothing. But
    ground that nobody has mapped needs as good a model as a job without mending gets.
    """
    epoch = _epoch(pixels)
    if not job.rounds:
        return epoch * PLAIN_EPOCHS
    if not is_partial:
        return epoch * MENDING_EPOCHS
    in_all = min(epoch * PARTIAL_EPOCHS, PRESETS[job.preset].plain_steps[0])
    return max(epoch * MENDING_EPOCHS, in_all / job.rounds)


def _longer(job: Job) -> float:
    """Return how many times as long a job trains as one with a single photo."""
    return 1 + FURTHER_PHOTO * (len(job.photos) - 1)


def _epoch(pixels: float) -> float:
    """Return the steps in which a model sees so many pixels once."""
    return pixels / (BATCH * CROP**2)


def fewest_labels(classes: Sequence[FeatureClass]) -> Amounts:
    """Return the least amount of each class that a model is trained on."""
    return Counter({feature_class.name: feature_class.fewest_labels for feature_class in classes})


def survey(
    frames: Iterable[LabelFrame], classes: Sequence[FeatureClass], ground: shapely.Geometry
) -> Amounts:
    """Return the amounts of visible labels on some ground, counted until all are enough."""
    amounts: Amounts = Counter()
    for frame in frames:
        frame = frame[frame.visible & meets(shapes(frame), ground)]
        for feature_class in classes:
            members = frame[frame.kind == feature_class.name]
            amount = len(members) if feature_class.is_polygon else int(members.length.sum())
            amounts[feature_class.name] += amount
        if amounts >= fewest_labels(classes):
            break
    return amounts


def survey_files(
    files: dict[str, list[Path]],
    layers: Mapping[Path, Sequence[Layer]],
    classes: Sequence[FeatureClass],
    crs: str,
    imaged: shapely.Geometry,
    area: shapely.Geometry,
    ground: shapely.Geometry,
) -> Amounts:
    """Return the amounts in label files as `survey` does, and refuse labels that lie elsewhere.

    Args:
        files: The files of each source that the job names.
        layers: Those to read of each file that has layers.
        classes: Those that the job knows.
        crs: The grid's, in which the three geometries are.
        imaged: The ground that has imagery. Each source must have a label on it.
        area: The job's. Some source must have a label in it.
        ground: The ground with imagery that may be trained on. Only labels here are counted.
    """
    amounts: Amounts = Counter()
    near, is_in_area = imaged | area.envelope, False
    for source, paths in files.items():
        is_on_imagery = False
        readers = (read_labels(path, crs, classes, near, layers.get(path)) for path in paths)
        for frame in chain.from_iterable(readers):
            is_on_imagery |= any(meets(shapes(frame), imaged))
            is_in_area |= any(meets(shapes(frame), area))
            amounts += survey([frame], classes, ground)
            if is_on_imagery and amounts >= fewest_labels(classes):
                break
        if not is_on_imagery:
            names = " or ".join(feature_class.name for feature_class in classes)
            raise InputError(
                f"No {names} of {source} lies on the imagery "
                f"({bounds(project(imaged, crs, WGS84))}). Check that it is the same place, "
                "that its CRS is right, and that latitude and longitude are not swapped."
            )
    if files and not is_in_area:
        raise InputError("No label lies in the area. Widen `--area`, or give labels that cover it.")
    return amounts


def bounds(geometry: shapely.Geometry) -> str:
    """Return a geometry's bounds in degrees as `W,S,E,N`, for a message."""
    return ",".join(f"{edge:.4f}" for edge in geometry.bounds)


def choose_classes(
    job: Job, classes: Sequence[FeatureClass], init: Bundle | None, amounts: Amounts, ground: str
) -> tuple[tuple[str, ...], bool]:
    """Return the names of the classes to map, and whether a model is trained for them.

    Args:
        job: The settings.
        classes: Those that the network has outputs for.
        init: The bundle that the job starts from. With too few labels, it is used as it is.
        amounts: What the labels hold.
        ground: Where they were counted, in words.
    """
    fewest = fewest_labels(classes)
    enough = tuple(name for name in fewest if amounts[name] >= fewest[name])
    if enough and job.steps != 0:
        for feature_class in classes:
            if 0 < amounts[feature_class.name] < feature_class.fewest_labels:
                words = "Too few %s to learn from: none will be added or judged."
                log.info(words, feature_class.layer)
        return enough, True
    too_few = (
        f"Too few labels to learn from: {' and '.join(_in_words(amounts, classes))} lie on the "
        f"imagery in {ground}, and it takes {' or '.join(_in_words(fewest, classes))}."
    )
    if not init:
        raise InputError(
            f"{too_few} Give more labels, draw some with `mapmend draw`, or give a model from "
            "elsewhere with `--init BUNDLE`."
        )
    if job.steps != 0:
        log.info("%s The `--init` model is used as it is.", too_few)
    return tuple(name for name in init.classes if amounts[name]) or init.classes, False


def _in_words(amounts: Amounts, classes: Sequence[FeatureClass]) -> list[str]:
    """Return each class's amount in words, such as `20 buildings` and `300 m of road`."""
    return [
        f"{amounts[one.name]} {one.layer if one.is_polygon else f'm of {one.name}'}"
        for one in classes
    ]
