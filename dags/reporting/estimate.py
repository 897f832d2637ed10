"""What a job will take, before it begins."""

import os
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.folder import RunFolder
from ...pipeline.align.offsets import correlation_store
from ...sources.imagery.mosaic import overview_factor
from ...sources.services.web import READ_BYTES, is_url
from ...tiling.grid import WGS84, project
from ...tiling.stores import OVERVIEWS
from ..executor.cores import cpu_count
from ..executor.waves import wave_blocks
from ..jobs.plan import Plan
from ..jobs.streaming import Streaming
from ..planning.planner import Room
from ..tidy import outdated_work
from ..workflow import Run
from .dates import older_photo
from .imagery import NAIP_PIXEL_M, describe_imagery, describe_views
from .labels import describe_labels

STEP_CORE_SECONDS = {"unet": 0.6, "cyclegan": 0.9}
"""In float32, on the Zen 3 of the benchmarks. The network's widths change it by a tenth."""
BFLOAT16_SPEEDUP = 1.55
"""Of a step, on a CPU that computes in it."""
CORES_EXPONENT = 0.6
"""A step is taken to speed up by this power of the cores: by half on two."""
PREDICT_CORE_SECONDS, MEND_CORE_SECONDS = 1.8, 1.7
"""For a megapixel of Boston's suburbs, on that Zen 3."""
TEACHER_PREDICTIONS = 12
"""The map that a model adapts to costs as much as so many of its own: 9, or 18 if it had a zoom."""
START_SECONDS = 10
"""For loading the libraries and starting the workers."""
LIKELY_ROUNDS = 2.5
"""Most maps settle in the second round or the third."""
MODEL_BYTES = {2: 4e6, 3: 13e6, 4: 50e6}
"""Of the default encoder, by the network's depth."""
RASTER_BYTES = 1.07
"""For each pixel of a band, with its overviews."""
TARGET_BYTES = 3.1
"""For each pixel in a round of training: the target, two weights and the crops' centres."""
VECTOR_BYTES = 0.8
"""For each pixel, over town and country."""
PIXEL_FILES, VECTOR_FILES, TARGET_FILES = 1 + len(OVERVIEWS), 2, 5
"""For a block: of a raster with its overviews, of vectors with their folder, and of its targets."""
ROUND_FILES = 40
"""For a round's folders, summaries and model, and the examples that calibrate it."""
WAVE_COLUMNS = 9
"""A streamed job has the pixels of about so many columns of blocks, besides its wave."""
COUNTED_BLOCKS = 20_000
"""Above this, blocks are estimated and not listed."""
COMPRESSED = 0.75
"""The share of its raw size that a scene is taken to have."""


def describe_plan(run: Run) -> list[str]:
    """Return the lines that say what a job covers, and what it will fetch, write and take."""
    plan, grid = run.plan, run.plan.site.grid
    facts = {
        "Dates": (older := older_photo(run)) and older.note,
        "Fetch": _fetching(plan),
        "Grid": f"{grid.crs} at {grid.resolution:g} m, {_blocks(plan):,} block(s)",
        "Work": _work(plan),
        "View": (views := describe_views(plan)) and f"the model is surer of {views}",
        "Disk": f"up to {_disk(plan)}; {_size(_free(run.folder.root))} is free",
        "Time": f"roughly {_time(plan)} on {cpu_count()} CPU core(s), downloads aside",
        "Warning": _shortage(run),
    }
    inputs = [("Area", _area(plan)), *describe_imagery(plan), *describe_labels(plan)]
    return [f"{name + ':':9}{fact}" for name, fact in (*inputs, *facts.items()) if fact]


def require_room(run: Run) -> None:
    """Refuse a job that does not fit on the disk, unless it has begun and so has passed once."""
    # A plan from the outline alone does not know its imagery's folder.
    work = _tiles(run) if run.plan.site.scenes else run.folder.work
    if not any(work.glob("*")) and (cause := _shortage(run)):
        raise InputError(cause)


def room_in(folder: RunFolder) -> Room:
    """Return what a plan must know of a run folder's disk."""
    return Room(folder.has_tiles or folder.metrics.exists(), partial(_must_stream, folder))


def _must_stream(folder: RunFolder, plan: Plan) -> bool:
    """Return whether a job that keeps its pixels does not fit, and would need less streamed."""
    trains = plan.job.has_labels and plan.job.steps != 0
    plan = plan.replace(recipe=plan.recipe.replace(steps=int(trains)))  # they are not chosen yet
    streamed = plan.replace(streaming=Streaming.of(plan.job, plan.site))
    return bool(_shortage(Run(folder, plan))) and disk_bytes(streamed) < disk_bytes(plan)


def _shortage(run: Run) -> str | None:
    """Return why the job or its downloads do not fit on their disks, if they do not."""
    plan, cache, root = run.plan, run.plan.cache, run.folder.root
    folders = _tiles(run), *outdated_work(run.folder, plan)
    reused = sum(path.stat().st_size for folder in folders for path in folder.glob("*.npy"))
    to_write = disk_bytes(plan) - reused
    to_fetch = sum(
        download.size for download in plan.labels.downloads if not download.cached(cache)
    )
    if any(scene.signed or scene.tiles for scene in plan.site.scenes):
        to_fetch += min(READ_BYTES, int(plan.site.surroundings.area / NAIP_PIXEL_M**2 * 4))
    if _existing(cache.folder).stat().st_dev == _existing(root).stat().st_dev:
        needs = {root: to_write + to_fetch}
    else:
        needs = {root: to_write, cache.folder: to_fetch}
    for folder, needed in needs.items():
        if needed > _free(folder):
            return (
                f"The job needs up to {_size(needed)} more on the disk of {folder}, where "
                f"{_size(_free(folder))} is free. Take a smaller `--area`, fewer `--rounds`, "
                "a coarser `--resolution`, fewer `--sample-blocks` or a larger disk."
            )
    return None


def _tiles(run: Run) -> Path:
    """Return the folder of the first imagery that a job tiles."""
    return run.round(1).trial.photos[0].folder


def _area(plan: Plan) -> str:
    whole = f"{plan.site.area.area / 1e6:,.2f} km²"
    why = "" if plan.job.sample_blocks else ", for want of disk"
    if size := _sample_size(plan):
        return f"{whole}, streamed after training on at most {size:,} block(s){why}"
    if plan.streaming:
        return f"{whole}, streamed{why}"
    if not plan.trainable.is_whole:
        return f"{whole}, of which {plan.trainable.area.area / 1e6:,.2f} km² is for training"
    return whole


def _work(plan: Plan) -> str:
    earliest, later = _steps(plan)
    steps = f"{later:,} training steps"
    if plan.recipe.is_adapting:
        return f"{steps} on the model's own map, and none on labels"
    first = f" ({earliest:,} in the first)" if earliest != later else ""
    return (
        f"{steps} a round{first}, in at most {rounds_of(plan)} round(s)"
        if plan.job.rounds
        else steps
    )


def _steps(plan: Plan) -> tuple[int, int]:
    """Return the steps of the first round and of a later one, on the job's ranks."""
    return plan.recipe.steps_in(1, plan.job.ranks), plan.recipe.steps_in(2, plan.job.ranks)


def _disk(plan: Plan) -> str:
    files = disk_files(plan)
    return f"{_size(disk_bytes(plan))} in about {round(files, 2 - len(str(files))):,} files"


def _time(plan: Plan) -> str:
    minutes = max(likely_seconds(plan) / 60, 1)
    return f"{minutes:,.0f} min" if minutes < 600 else f"{minutes / 60:,.0f} hours"


def likely_seconds(plan: Plan) -> float:
    """Return how long a job is likely to take on this machine's CPU, downloads aside."""
    rounds, (first, later) = min(rounds_of(plan), LIKELY_ROUNDS), _steps(plan)
    blocks, block_seconds = mapping_work(plan, rounds)
    training = (first + (rounds - 1) * later) * step_seconds(plan)
    return START_SECONDS + training + blocks * block_seconds


def mapping_work(plan: Plan, rounds: float) -> tuple[float, float]:
    """Return the blocks that so many rounds and the last map predict, and the seconds for each."""
    job, blocks = plan.job, max(_blocks(plan), 1)
    megapixels = plan.site.ground.area / plan.site.grid.resolution**2 / 1e6
    if not job.rounds:
        passes = 1.0
    else:
        passes = rounds if plan.training.is_whole else rounds * _training_share(plan) + 1
    predicting = PREDICT_CORE_SECONDS * plan.recipe.bundle.zoom**2
    rate = predicting + (MEND_CORE_SECONDS if job.rounds else 0)
    if plan.recipe.is_adapting:
        taught = _training_share(plan)
        seconds = passes * rate + taught * TEACHER_PREDICTIONS * predicting
        passes, rate = passes + taught, seconds / (passes + taught)
    workers = max(min(job.workers or cpu_count(), cpu_count(), blocks), 1)
    return passes * blocks * len(plan.photos), megapixels / blocks * rate / workers


def step_seconds(plan: Plan) -> float:
    """Return a training step's time. Asking torch would take seconds, so the system is asked."""
    limit, flags = os.environ.get("OMP_NUM_THREADS", ""), Path("/proc/cpuinfo")
    cores = min(int(limit) * plan.job.ranks, cpu_count()) if limit.isdigit() else cpu_count()
    seconds = STEP_CORE_SECONDS[plan.recipe.bundle.architecture] / max(cores, 1) ** CORES_EXPONENT
    has_bfloat16 = flags.exists() and "avx512_bf16" in flags.read_text()
    return seconds / BFLOAT16_SPEEDUP if has_bfloat16 else seconds


def _fetching(plan: Plan) -> str:
    resolution, ground = plan.site.grid.resolution, plan.site.surroundings
    imagery = 0 if plan.site.scenes else ground.area / NAIP_PIXEL_M**2 * 4
    shapely.prepare(ground)
    for scene in (scene for scene in plan.site.scenes if is_url(scene.path)):
        outline = project(scene.footprint, WGS84, plan.site.grid.crs)
        read = (outline if ground.contains(outline) else outline & ground).area
        pixel_m = scene.pixel_m * (1 if scene.tiles else overview_factor(scene, resolution))
        imagery += read / pixel_m**2 * len(scene.bands)
    parts = [f"about {_size(imagery * COMPRESSED)} of imagery"] if imagery else []
    words = {"overpass": "Overpass queries", "geofabrik": "Geofabrik extracts", "url": "files"}
    for source, count in Counter(download.source for download in plan.labels.downloads).items():
        size = sum(download.size for download in plan.labels.downloads if download.source == source)
        parts.append(f"about {_size(size)} of labels ({words[source]}: {count})")
    return "; ".join(parts)


def _blocks(plan: Plan) -> int:
    """Return the number of blocks: counted where that is quick, else from the area and its edge."""
    ground, side = (
        plan.site.surroundings & plan.site.imaged,
        plan.site.grid.block_size * plan.site.grid.resolution,
    )
    about = int((ground.area + ground.length * side * 2 / 3) / side**2)
    return len(plan.site.blocks) if plan.site.scenes and about < COUNTED_BLOCKS else about


def _block_counts(plan: Plan) -> tuple[int, int, float]:
    """Return how many blocks a job has, how many it trains on, and how many keep their pixels."""
    blocks = _blocks(plan)
    if plan.site.scenes and blocks < COUNTED_BLOCKS:
        trained = len(plan.trainable.blocks)
    else:
        trained = int(blocks * _training_share(plan))
    if not plan.streaming:
        return blocks, trained, blocks
    _, south, _, north = plan.site.ground.bounds
    column = min(
        (north - south) / plan.site.grid.resolution / plan.site.grid.block_size + 2, blocks
    )
    kept = min(blocks, wave_blocks(plan.job) + WAVE_COLUMNS * column)
    trained = min(trained, _sample_size(plan))
    return blocks, trained, kept + trained


def _photos(plan: Plan) -> tuple[int, int]:
    """Return how many photos a job maps and how many it stores: a later one also as registered."""
    return len(plan.photos), 2 * len(plan.photos) - 1


def disk_files(plan: Plan) -> int:
    """Return about the most files and folders that a job has, as a quota counts them.

    Each stage also has a record for each of its blocks.
    """
    job, rounds, (blocks, trained, kept) = plan.job, rounds_of(plan), _block_counts(plan)
    (photos, images), mapped = _photos(plan), blocks
    if job.rounds:
        mapped = rounds * trained + (0 if plan.training.is_whole else blocks)
    by_stage = {
        "imagery": images * (2 * blocks + kept * PIXEL_FILES),
        "labels": blocks * VECTOR_FILES if job.has_labels else 0,
        "prepare": rounds * trained * (1 + photos * TARGET_FILES) if plan.recipe.steps else 0,
        "predict": photos * (mapped + (mapped - blocks + kept) * PIXEL_FILES),
        "vectorise": photos * mapped * (1 + VECTOR_FILES),
        "export": 2 * blocks,
    }
    if plan.recipe.is_adapting:
        by_stage["teacher"] = photos * trained * (2 + PIXEL_FILES + VECTOR_FILES) + ROUND_FILES
    if job.rounds:
        by_stage |= {"edges": trained, "correlate": 2 * mapped, "align": 2 * mapped}
        by_stage |= {"mend": mapped * (1 + 2 * VECTOR_FILES)}
    return int(sum(by_stage.values())) + (rounds + 1) * ROUND_FILES


def disk_bytes(plan: Plan) -> float:
    """Return about the most that a job writes, which is when it takes all of its rounds."""
    bundle, rounds, (blocks, trained, kept) = (
        plan.recipe.bundle,
        rounds_of(plan),
        _block_counts(plan),
    )
    photos, images = _photos(plan)
    outputs = photos * len(bundle.outputs)
    rasters = kept * images * bundle.bands + (kept + (rounds - 1) * trained) * outputs
    per_pixel = rasters * RASTER_BYTES + blocks * VECTOR_BYTES
    if plan.recipe.steps:
        per_pixel += rounds * trained * photos * TARGET_BYTES
    if plan.job.rounds:
        store = correlation_store(Path(), plan.site.grid, bundle.feature_classes)
        cell_bytes = store.bands * np.dtype(store.dtype).itemsize
        volumes = rounds * trained + (0 if plan.training.is_whole else kept)
        per_pixel += volumes * cell_bytes / (store.cell * plan.site.grid.thinning) ** 2
    models = rounds + (3 if plan.recipe.steps else 1)  # with the published one, or a checkpoint
    if plan.recipe.is_adapting:  # the teacher and its map
        per_pixel += trained * (outputs * RASTER_BYTES + photos * VECTOR_BYTES)
        models += 1
    return per_pixel * plan.site.grid.block_size**2 + models * MODEL_BYTES[len(bundle.widths)]


def _training_share(plan: Plan) -> float:
    """Return the share of the imaged area that the rounds work on."""
    sampled = _sample_size(plan) * (plan.site.grid.block_size * plan.site.grid.resolution) ** 2
    return min(plan.trainable.ground.area, sampled or np.inf) / plan.site.ground.area


def _sample_size(plan: Plan) -> int:
    return plan.streaming.sample_size if plan.streaming else 0


def rounds_of(plan: Plan) -> int:
    """Return the most rounds that a job may take."""
    return max(plan.job.rounds, 1) if plan.recipe.learns_labels else 1


def _existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def _free(path: Path) -> int:
    return shutil.disk_usage(_existing(path)).free


def _size(size: float) -> str:
    return f"{size / 1e6:,.0f} MB" if size < 1e9 else f"{size / 1e9:,.1f} GB"
