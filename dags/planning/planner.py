"""Making a job's plan. It writes only to the cache."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.errors import InputError
from ...core.folder import RunFolder
from ...models.bundle import Bundle
from ...pipeline.survey.forms import choose_resolution, fitted
from ...results.review import Review
from ...results.reviewed import Reviewed, reviewed_features
from ...sources.areas import merge, square_km
from ...sources.imagery.ground.covers import default_area
from ...sources.imagery.scenes import Scene
from ...sources.labels.files import is_quick
from ...sources.labels.reader import read_labels
from ...sources.layers.choice import Chooser, layers_to_read
from ...sources.services.web import Cache, is_url
from ...tiling.grid import Grid, steady_wkt
from . import schedule
from .classes import own_classes, with_classes
from .dates import later_scenes
from .imagery import job_scenes, on_ground, with_bands
from .job import Job
from .labels import LabelHistory, stamp_labels
from .orientation import choose_crs_and_north, with_views
from .plan import Plan, first_weights_key, on_grid
from .sources import Sources
from .survey import Photo, Sample, mapped_ground, validation_cell_m

OUTLINE_KM2 = 20_000
"""Above this, a first plan asks no catalogue for scenes."""
FINE_PIXEL_M = 0.7
"""Coarser imagery gets a grid of 1 m, whatever is labelled on it."""
DRONE_PIXEL_M, DRONE_M2 = 0.25, 100e6
"""For imagery so fine and an area so small, a plan fetches the labels to choose the resolution."""


class Room(NamedTuple):
    """What a plan must know of its run folder's disk."""

    has_begun: bool = True
    """Whether the folder's earlier plan has been worked on."""
    must_stream: Callable[[Plan], bool] = lambda _: False
    """Tells whether a plan that keeps all of its pixels is too large for the disk."""


AMPLE = Room()


def make_plan(
    job: Job,
    versions: dict[str, int],
    earlier: Plan | None = None,
    find_all_scenes: bool = False,
    room: Room = AMPLE,
) -> Plan:
    """Check a job against its inputs, and return it laid on the grid.

    Args:
        job: The settings.
        versions: Of the stages that are past version 1.
        earlier: The plan that the run folder holds, if any.
        find_all_scenes: Whether to search for NAIP's scenes even in a very large area.
        room: Decides whether the job streams.
    """
    job, as_of = job.anchored(), earlier.as_of if earlier else time.time()
    init = Bundle.read(Path(job.init)) if job.init else None
    if not init and job.steps == 0:
        raise InputError("With 0 steps no model is trained. Raise `--steps`, or give `--init`.")
    sources = Sources(job, Cache(job.cache_folder, as_of), _keeps_exact_margins(job, earlier))
    files, start = sources.label_files(), first_weights_key(job)
    scenes, area, train_area = find_ground(sources, earlier, find_all_scenes)
    ground = area & merge([scene.footprint for scene in scenes]) if scenes else area
    crs, north = choose_crs_and_north(job, scenes, area, ground, earlier)
    grid = Grid(crs, 1.0, job.block_size)
    later = later_scenes(sources, scenes, ground, earlier) if job.later and scenes else []
    own, own_layers = own_classes(job, sources.class_files())
    bundle = with_bands(_bundle(job, init), job, scenes, later)
    bundle = with_classes(bundle, job, own, earlier.bundle if earlier else None)
    chooser = Chooser(grid.crs, bundle.feature_classes, job.layer, [c.layer for c in own_layers])
    is_all = not any(map(is_url, job.labels))
    layers = [*chooser.choose(files, job.id_column, is_all), *own_layers]
    for choice in own_layers:
        paths = files.setdefault(f"the class `{choice.own_class}`", [])
        paths += {Path(choice.path)} - {*paths}
    before = (earlier.labels, earlier.label_history) if earlier else ({}, LabelHistory())
    labels, label_history = stamp_labels(files, layers, *before)
    imaged = ground if scenes else shapely.Polygon()
    plan = Plan(
        job=job,
        as_of=as_of,
        versions=versions,
        grid=grid,
        scenes=scenes,
        later_scenes=later,
        labels=labels,
        label_history=label_history,
        layers=layers,
        downloads=sources.downloads(area, bundle.feature_classes, imaged, earlier),
        bundle=bundle,
        start=start,
        reviewed=_reviewed(job, grid.crs),
        area_wkt=steady_wkt(on_grid(area, grid), 3),
        train_area_wkt=steady_wkt(on_grid(train_area, grid), 3) if job.train_area else None,
        exact_margins=sources.exact_margins,
    )
    sample = cache(partial(_sample, plan))
    resolution = job.resolution or (init and init.resolution) or _resolution(plan, earlier, sample)
    bundle = bundle.model_copy(update={"resolution": resolution, "north": north})
    plan = plan.replace(grid=replace(grid, resolution=resolution), bundle=bundle)
    if _streams(plan, earlier, room):
        plan = plan.streamed()
    if earlier and (same := plan.with_recipe_of(earlier)):
        return same
    amounts = _count_labels(plan, files)
    if plan.sample_size:  # only the sample's labels count, and it is chosen once they are tiled
        amounts = None
    return with_schedule(plan, amounts, None if amounts is None else sample())


def _streams(plan: Plan, earlier: Plan | None, room: Room) -> bool:
    """Return whether a job streams. One that has begun keeps its choice, and so its models."""
    if plan.job.sample_blocks:
        return True
    is_same = earlier and earlier.ground_key == plan.ground_key and not earlier.job.sample_blocks
    if earlier and is_same and room.has_begun:
        return earlier.streams
    return room.must_stream(plan)


def with_schedule(plan: Plan, amounts: schedule.Amounts | None, sample: Sample | None) -> Plan:
    """Return a plan with the classes, the mapped ground and the training that its labels allow.

    Args:
        plan: Without these.
        amounts: What the labels hold, or None if they are not counted yet.
        sample: Of the labels, if they are counted.
    """
    job, known, resolution = plan.job, plan.bundle.feature_classes, plan.grid.resolution
    init = Bundle.read(Path(job.init)) if job.init else None
    assumed = schedule.fewest_labels(known) if amounts is None else amounts
    classes, trains = schedule.choose_classes(job, known, init, assumed)
    if init and not trains and resolution != init.resolution:
        raise InputError(
            f"The bundle {job.init} was trained at {init.resolution} m, and is used as it is. "
            "Leave `--resolution` out, or train it further."
        )
    bundle = plan.bundle.model_copy(update={"classes": classes})
    if sample and not init:
        polygons = sample.polygons(known)
        tuned = {one: fitted(one, polygons[one], resolution) for one in polygons}
        bundle = bundle.with_classes([tuned.get(one, one) for one in known])
    mapped = _mapped_ground(plan, bundle.trained_classes, sample) if sample and plan.scenes else {}
    areas = {name: (ground & plan.train_area).area for name, ground in mapped.items()}
    pixels = max(areas.get(name, plan.train_ground.area) for name in classes) / resolution**2
    stands_for = pixels
    if plan.sample and trains and not mapped:
        stands_for = (plan.told_area & plan.imaged).area / resolution**2
    steps = schedule.choose_steps(job, stands_for, bool(mapped))
    plan = plan.replace(
        steps=steps if trains else 0,
        augmentation=schedule.choose_augmentation(job, steps, pixels, bool(mapped)),
        bundle=bundle,
        surveyed=amounts is not None,
        mapped_wkt={name: steady_wkt(ground, 2) for name, ground in mapped.items()},
        validation_cell_m=validation_cell_m(min(areas.values(), default=np.inf)),
    )
    return plan if trains or amounts is None else with_views(plan)


def _mapped_ground(
    plan: Plan, classes: Sequence[FeatureClass], sample: Sample
) -> dict[str, shapely.Geometry]:
    """Return, by class name, the ground of the labels that cover only a part of the imagery."""
    photo, told = Photo.of(plan), plan.told_area if plan.train_area_wkt else None
    grounds = {
        one.name: mapped_ground(one, sample.members(one), photo, told)
        for one in classes
        if one.name in sample.whole
    }
    return {name: ground for name, ground in grounds.items() if ground}


def _reviewed(job: Job, crs: str) -> tuple[Reviewed, ...]:
    """Return the features that were decided in the run that a job learns from, if it names one."""
    if not job.learn_from:
        return ()
    if features := reviewed_features(Review(RunFolder(job.learn_from).review, crs)):
        return features
    raise InputError(
        f"No addition or unseen feature has been reviewed in {job.learn_from}. Name a run folder, "
        "and review it with `mapmend serve` first."
    )


def _keeps_exact_margins(job: Job, earlier: Plan | None) -> bool:
    """Return whether a job has the areas that version 1 planned in its folder."""
    if not earlier:
        return False
    areas = [[Path(text or "").name for text in (j.area, j.train_area)] for j in (job, earlier.job)]
    return earlier.exact_margins and areas[0] == areas[1]  # their files may have moved


def _count_labels(plan: Plan, files: dict[str, list[Path]]) -> schedule.Amounts | None:
    """Return the amounts of labels, or None if some are slow to read. Check the others."""
    classes = plan.bundle.feature_classes
    quick = {source: paths for source, paths in files.items() if all(map(is_quick, paths))}
    ground = plan.grid.crs, plan.imaged, plan.area, plan.train_ground
    amounts = schedule.survey_files(quick, layers_to_read(plan.layers), classes, *ground)
    return amounts if quick == files and not plan.downloads else None


def _sample(plan: Plan) -> Sample:
    """Return a sample of a plan's labels, for which any downloads are fetched."""
    for download in plan.downloads:
        download.fetch(plan.cache)
    layers, classes = layers_to_read(plan.layers), plan.bundle.feature_classes
    frames = (
        frame
        for path in plan.label_files
        for frame in read_labels(path, plan.grid.crs, classes, plan.ground, layers.get(path))
    )
    return Sample.of(frames, classes, plan.ground)


def _resolution(plan: Plan, earlier: Plan | None, sample: Callable[[], Sample]) -> float:
    """Return the resolution that suits a plan's imagery and labels. A stored run keeps its own."""
    if earlier and not earlier.job.resolution and earlier.photo_stamps == plan.photo_stamps:
        return earlier.grid.resolution
    photos = filter(None, (plan.scenes, plan.later_scenes))
    pixel_m = max((float(np.median([s.pixel_m for s in scenes])) for scenes in photos), default=1)
    is_slow = plan.downloads or not all(map(is_quick, plan.label_files))
    is_drone = pixel_m <= DRONE_PIXEL_M and plan.ground.area <= DRONE_M2
    if pixel_m > FINE_PIXEL_M or (is_slow and not is_drone):
        return 1.0
    return choose_resolution(pixel_m, sample().polygons(plan.bundle.feature_classes).values())


def find_ground(
    sources: Sources, earlier: Plan | None, find_all_scenes: bool
) -> tuple[list[Scene], shapely.Geometry, shapely.Geometry]:
    """Return the scenes, the area and the training area, in degrees."""
    job = sources.job
    area = sources.area(job.area) if job.area else None
    near = area and sources.widened(area)
    find_all_scenes |= bool(earlier and earlier.scenes and earlier.job.area == job.area)
    if area and job.uses_naip and square_km(area) > OUTLINE_KM2 and not find_all_scenes:
        scenes, imaged = [], area
    else:
        stored = earlier.scenes if earlier else ()
        scenes = on_ground(job_scenes(job, job.imagery, near, sources.cache, stored), near, stored)
        imaged = merge([scene.footprint for scene in scenes])
    ground = imaged
    if area and scenes:
        ground = _overlap(f"area {job.area}", area, "the imagery", imaged)
        scenes = [scene for scene in scenes if shapely.intersects(near, scene.frame)]
    area = area or default_area(scenes)
    if not job.train_area:
        return scenes, area, area
    train_area = sources.area(job.train_area)
    _overlap(f"training area {job.train_area}", train_area, "the imagery in the area", ground)
    return scenes, area, area & train_area


def _overlap(
    name: str, area: shapely.Geometry, what: str, other: shapely.Geometry
) -> shapely.Geometry:
    """Return the intersection of two areas. Raise `InputError` if it is empty."""
    if not (shared := area & other).area:
        raise InputError(
            f"The {name} ({schedule.bounds(area)}) misses {what} ({schedule.bounds(other)}). "
            "Check its CRS, and that longitude comes first."
        )
    return shared


def _bundle(job: Job, init: Bundle | None) -> Bundle:
    """Return the description of the network that a job starts from or builds."""
    bundle = init or Bundle(
        architecture=job.model or "unet",
        encoder=job.encoder,
        widths=job.widths or schedule.PRESETS[job.preset].widths,
        bands=3,
        resolution=1,
        classes=(),
    )
    if job.model not in (None, bundle.architecture):
        raise InputError(
            f"The bundle {job.init} holds a {bundle.architecture}. Leave `--model` or `--init` out."
        )
    if not job.paired and bundle.architecture != "cyclegan":
        raise InputError("Only a CycleGAN learns without pairs. Give `--model cyclegan`.")
    return bundle.model_copy(update={"paired": job.paired})
