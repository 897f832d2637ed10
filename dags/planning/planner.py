"""Making a job's plan. It writes only to the cache."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.folder import RunFolder
from ...models.bundle import Bundle
from ...models.networks.families import output_classes
from ...pipeline.survey.forms import choose_resolution
from ...results.review import Review
from ...results.reviewed import Reviewed, reviewed_features
from ...sources.areas import merge, square_km
from ...sources.imagery.ground.covers import default_area
from ...sources.imagery.scenes import Scene
from ...sources.labels.files import is_quick
from ...sources.labels.reader import read_labels
from ...sources.layers.choice import Chooser, layers_to_read
from ...sources.services.web import Cache
from ...sources.snapshots.snapshot import text_key
from ...tiling.grid import Grid, steady_wkt
from ..executor.code import code_digest
from ..jobs.job import Job
from ..jobs.labels import LabelSources
from ..jobs.plan import Plan
from ..jobs.recipe import Recipe, first_weights_key
from ..jobs.site import Site, on_grid
from ..jobs.stamps import LabelHistory, stamp_labels
from ..jobs.streaming import Streaming
from ..jobs.value import digest_of
from . import schedule
from .classes import own_classes, with_classes
from .dates import later_scenes
from .imagery import job_scenes, on_ground, with_bands
from .orientation import choose_crs_and_north
from .recipes import with_recipe
from .sources import Sources
from .survey import LabelSample

OUTLINE_KM2 = 20_000
"""Above this, a first plan asks no catalogue for scenes."""
FINE_PIXEL_M = 0.7
"""Coarser imagery gets a grid of 1 m, whatever is labelled on it."""
DRONE_PIXEL_M, DRONE_M2 = 0.25, 100e6
"""For imagery so fine and an area so small, a plan fetches the labels to choose the resolution."""
OSM_SETTINGS = {"overpass_url", "geofabrik_url", "overpass_km2"}
"""The settings that decide, with the area, what is downloaded from OpenStreetMap."""


class Room(NamedTuple):
    """What a plan must know of its run folder's disk."""

    has_begun: bool = True
    """Whether the folder's earlier plan has been worked on."""
    must_stream: Callable[[Plan], bool] = lambda _: False
    """Tells whether a plan that keeps all of its pixels is too large for the disk."""


AMPLE = Room()


def make_plan(
    job: Job,
    earlier: Plan | None = None,
    find_all_scenes: bool = False,
    room: Room = AMPLE,
    renews: bool = False,
) -> Plan:
    """Check a job against its inputs, and return it laid on the grid.

    A job that trains as an earlier plan's did takes over that plan's recipe and models. This is
    why an upgrade, with other presets or classes, trains nothing again.

    Args:
        job: The settings.
        earlier: The plan that the run folder holds, if any.
        find_all_scenes: Whether to search for NAIP's scenes even in a very large area.
        room: Decides whether the job streams.
        renews: Whether to read the labels' services again, though `earlier` has read them.
    """
    plan, files = _with_inputs(job.anchored(), earlier, find_all_scenes, renews)
    sample = cache(partial(_label_sample, plan))
    plan = _with_resolution(plan, earlier, sample)
    if _streams(plan, earlier, room):
        plan = plan.replace(streaming=Streaming.of(plan.job, plan.site))
    if earlier and earlier.training_inputs != plan.training_inputs:
        earlier = None
    if earlier and earlier.recipe.is_surveyed and earlier.recipe_settings == plan.recipe_settings:
        kept = "recipe", "streaming", "models"
        return plan.replace(**{name: getattr(earlier, name) for name in kept})
    amounts = _count_labels(plan, files)
    if plan.streaming and plan.labels:  # only the sample counts, which takes the tiled labels
        amounts = None
    name = digest_of(plan.training_inputs, plan.recipe_settings)
    plan = with_recipe(plan, amounts, None if amounts is None else sample())
    recipe = earlier and earlier.recipe.replace(most_steps=plan.recipe.most_steps)
    is_same = earlier and (recipe, earlier.streaming) == (plan.recipe, plan.streaming)
    return plan.replace(models=earlier.models if earlier and is_same else name)


def _with_inputs(
    job: Job, earlier: Plan | None, find_all_scenes: bool, renews: bool
) -> tuple[Plan, dict[str, list[Path]]]:
    """Return a plan at 1 m with a job's inputs found, and the label files of each source."""
    as_of = earlier.as_of if earlier else time.time()
    init = Bundle.read(Path(job.init)) if job.init else None
    if not init and job.steps == 0:
        raise InputError("With 0 steps no model is trained. Raise `--steps`, or give `--init`.")
    sources = Sources(
        job, Cache(job.cache_folder, as_of), earlier.labels.downloads if earlier else ()
    )
    files, start = sources.label_files(), first_weights_key(job)
    scenes, area, train_area = find_ground(sources, earlier, find_all_scenes)
    ground = area & merge([scene.footprint for scene in scenes]) if scenes else area
    crs, north = choose_crs_and_north(job, scenes, area, ground, earlier)
    grid, photos = Grid(crs, 1.0, job.block_size), [scenes]
    if job.later:
        photos.append(later_scenes(sources, scenes, ground, earlier) if scenes else [])
    site = Site(grid=grid, area_wkt=steady_wkt(on_grid(area, grid), 3), photos=photos)

    files |= (served := sources.served_files(ground, renews))
    keys = (text_key(path) for paths in served.values() for path in paths)
    own, own_layers = own_classes(job, sources.class_files())
    bundle = with_bands(_bundle(job, init), job, photos)
    bundle = with_classes(bundle, job, own, earlier.recipe.bundle if earlier else None)
    classes = bundle.feature_classes
    chooser = Chooser(crs, classes, job.layer, [choice.layer for choice in own_layers])
    layers = [*chooser.choose(files, job.id_column, not sources.label_urls), *own_layers]
    for choice in own_layers:
        paths = files.setdefault(f"the class `{choice.own_class}`", [])
        paths += {Path(choice.path)} - {*paths}
    before = (earlier.labels.files, earlier.labels.history) if earlier else ({}, LabelHistory())
    stamps, history = stamp_labels(files, layers, *before)
    stored = earlier.labels.downloads if earlier and _asks_the_same(job, site, earlier) else ()
    labels = LabelSources(
        files=stamps,
        downloads=sources.downloads(area, classes, ground if scenes else shapely.Polygon(), stored),
        layers=layers,
        classes=classes,
        wanted_layers=job.layer,
        id_column=job.id_column or next(filter(None, keys), None),
        history=history,
    )
    bundle = bundle.model_copy(update={"north": north})
    return Plan(
        job=job,
        as_of=as_of,
        code=code_digest(),
        site=site,
        train_area_wkt=steady_wkt(on_grid(train_area, grid), 3) if job.train_area else None,
        labels=labels,
        recipe=Recipe(bundle=bundle, start=start, reviewed=_reviewed(job, crs)),
    ), files


def _asks_the_same(job: Job, site: Site, earlier: Plan) -> bool:
    """Return whether a job asks OpenStreetMap's services for what an earlier plan did."""
    ours, theirs = (one.model_dump(include=OSM_SETTINGS) for one in (job, earlier.job))
    here, there = ((one.area_wkt, one.photo_stamps[0]) for one in (site, earlier.site))
    return (ours, here) == (theirs, there) and bool(site.scenes)


def _streams(plan: Plan, earlier: Plan | None, room: Room) -> bool:
    """Return whether a job streams. One that has begun keeps its choice, and so its models."""
    if plan.job.sample_blocks:
        return True
    is_same = earlier and earlier.site.key == plan.site.key and not earlier.job.sample_blocks
    if earlier and is_same and room.has_begun:
        return bool(earlier.streaming)
    return room.must_stream(plan)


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


def _count_labels(plan: Plan, files: dict[str, list[Path]]) -> schedule.Amounts | None:
    """Return the amounts of labels, or None if some are slow to read. Check the others."""
    site, labels = plan.site, plan.labels
    quick = {source: paths for source, paths in files.items() if all(map(is_quick, paths))}
    ground = site.grid.crs, site.imaged, site.area, plan.trainable.ground
    amounts = schedule.survey_files(quick, layers_to_read(labels.layers), labels.classes, *ground)
    return amounts if quick == files and not labels.downloads else None


def _label_sample(plan: Plan) -> LabelSample:
    """Return a sample of a plan's labels, for which any downloads are fetched."""
    site, labels, layers = plan.site, plan.labels, layers_to_read(plan.labels.layers)
    for download in labels.downloads:
        download.fetch(plan.cache)
    frames = (
        frame
        for path in labels.paths(plan.cache)
        for frame in read_labels(path, site.grid.crs, labels.classes, site.ground, layers.get(path))
    )
    return LabelSample.of(frames, labels.classes, site.ground)


def _with_resolution(plan: Plan, earlier: Plan | None, sample: Callable[[], LabelSample]) -> Plan:
    """Return a plan at the resolution of its job, or its `init` model, or that suits its inputs."""
    job, site, bundle = plan.job, plan.site, plan.recipe.bundle
    told = job.resolution or (bundle.resolution if job.init else None)
    resolution = told or _suitable_resolution(plan, earlier, sample)
    return plan.replace(
        site=site.replace(grid=replace(site.grid, resolution=resolution)),
        recipe=plan.recipe.replace(bundle=bundle.model_copy(update={"resolution": resolution})),
    )


def _suitable_resolution(
    plan: Plan, earlier: Plan | None, sample: Callable[[], LabelSample]
) -> float:
    """Return the resolution that suits a plan's imagery and labels. A stored run keeps its own."""
    site, labels = plan.site, plan.labels
    if earlier and not earlier.job.resolution and earlier.site.photo_stamps == site.photo_stamps:
        return earlier.site.grid.resolution
    sizes = [[scene.pixel_m for scene in scenes] for scenes in site.photos if scenes]
    pixel_m = float(max(map(np.median, sizes), default=1))
    is_slow = labels.downloads or not all(map(is_quick, labels.paths(plan.cache)))
    is_drone = pixel_m <= DRONE_PIXEL_M and site.ground.area <= DRONE_M2
    if pixel_m > FINE_PIXEL_M or (is_slow and not is_drone):
        return 1.0
    return choose_resolution(pixel_m, sample().polygons(labels.classes).values())


def find_ground(
    sources: Sources, earlier: Plan | None, find_all_scenes: bool
) -> tuple[list[Scene], shapely.Geometry, shapely.Geometry]:
    """Return the scenes, the area and the training area, in degrees."""
    job = sources.job
    area = sources.area(job.area) if job.area else None
    near = area and sources.widened(area)
    find_all_scenes |= bool(earlier and earlier.site.scenes and earlier.job.area == job.area)
    if area and job.uses_naip and square_km(area) > OUTLINE_KM2 and not find_all_scenes:
        scenes, imaged = [], area
    else:
        stored = earlier.site.scenes if earlier else ()
        scenes = on_ground(
            job_scenes(sources, job.imagery, area, stored), near, stored, sources.access
        )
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
    architecture = job.model or bundle.architecture
    gains_cycle = not job.paired and bundle.output_classes == output_classes("cyclegan")
    if architecture != bundle.architecture and not (architecture == "cyclegan" and gains_cycle):
        raise InputError(
            f"The bundle {job.init} holds a {bundle.architecture}. Leave `--model` or `--init` out."
        )
    return bundle.model_copy(update={"architecture": architecture, "paired": job.paired})
