"""What a job will take, before it begins."""

import shutil
from collections import Counter
from pathlib import Path

import shapely

from ...core.errors import InputError
from ...tiling.grid import WGS84, project
from ...tiling.imagery.mosaic import overview_factor
from ...tiling.services.ranges import CACHE_BYTES
from ...tiling.services.web import is_url
from ..executor.cluster import cores
from ..order import WAVE
from ..planning.plan import OUTLINE_KM2, Plan
from ..planning.schedule import bounds
from ..workflow import Run

STEP_CORE_SECONDS = {"unet": 0.66, "cyclegan": 1.0}
"""On the Zen 3 of the benchmarks, which has no bfloat16."""
PREDICT_CORE_SECONDS, MEND_CORE_SECONDS = 1.5, 2.0
"""For a megapixel of Boston's suburbs, on their Zen 4."""
VECTOR_BYTES = 0.5
"""For each pixel, over town and country."""
COUNTED_BLOCKS = 20_000
NAIP_PIXEL_M = 0.6
COMPRESSED = 0.75
"""The share of its raw size that a scene is taken to have."""
LISTED = 12


def describe_plan(run: Run) -> list[str]:
    plan, job = run.plan, run.plan.job
    imaged = (plan.area & plan.imaged).area
    megapixels = imaged / plan.grid.resolution**2 / 1e6
    passes = 1 + (_rounds(plan) - 1) * _training_share(plan)
    rate = PREDICT_CORE_SECONDS + MEND_CORE_SECONDS * bool(job.rounds)
    training = _rounds(plan) * plan.steps * STEP_CORE_SECONDS[plan.bundle.architecture]
    minutes = 1 + (training + passes * megapixels * rate) / cores() / 60
    time = f"{minutes:,.0f} min" if minutes < 600 else f"{minutes / 60:,.0f} hours"
    facts = {
        "Area": f"{plan.area.area / 1e6:,.2f} km²"
        + (
            f", of which {plan.train_area.area / 1e6:,.2f} km² is for training"
            * bool(job.train_area)
        ),
        "Imagery": _imagery(plan),
        "Scenes": ", ".join(scene.name for scene in plan.scenes[:LISTED])
        + ", … (plan.json lists all)" * (len(plan.scenes) > LISTED),
        "Gaps": _gaps(plan) if plan.scenes else "",
        "Fetch": _fetching(plan),
        "Grid": f"{plan.grid.crs} at {plan.grid.resolution:g} m, {_blocks(plan):,} block(s)",
        "Classes": " and ".join(f"{kind}s" for kind in plan.bundle.classes)
        + ", if the labels turn out to have enough of each" * (not plan.surveyed),
        "Work": f"{plan.steps:,} training steps"
        + (f" a round, in at most {_rounds(plan)} round(s)" if job.rounds else ""),
        "Disk": f"up to {_size(_disk_bytes(plan))}; {_size(_free(run.folder.root))} is free",
        "Time": f"roughly {time} on {cores()} CPU core(s), downloads aside",
        "Warning": shortage(run),
    }
    return [f"{name + ':':9}{fact}" for name, fact in facts.items() if fact]


def shortage(run: Run) -> str | None:
    """Why the job does not fit on the disk, if it does not."""
    plan, cache = run.plan, run.plan.cache
    written = sum(path.stat().st_size for path in run.image.folder.glob("*.npy"))
    fetched = sum(wanted.size for wanted in plan.downloads if not wanted.cached(cache))
    if any(scene.signed for scene in plan.scenes):
        fetched += min(CACHE_BYTES, int(plan.surroundings.area / NAIP_PIXEL_M**2 * 4))
    needs = {run.folder.root: _disk_bytes(plan) - written}
    same = _existing(cache.folder).stat().st_dev == _existing(run.folder.root).stat().st_dev
    needs[run.folder.root if same else cache.folder] = fetched + same * needs[run.folder.root]
    for folder, needed in needs.items():
        if needed > _free(folder):
            return (
                f"The job needs up to {_size(needed)} more on the disk of {folder}, where "
                f"{_size(_free(folder))} is free. Take a smaller `--area`, fewer `--rounds`, "
                "a coarser `--resolution` or a larger disk."
            )
    return None


def require_room(run: Run) -> None:
    """A job that has begun has passed this once. An outline cannot tell which job that was."""
    begun = run.image.folder if run.plan.scenes else run.folder.work
    if not any(begun.glob("*")) and (cause := shortage(run)):
        raise InputError(cause)


def _imagery(plan: Plan) -> str:
    if not plan.scenes:
        return (
            f"not searched yet. Above {OUTLINE_KM2:,} km², this is an estimate from the outline "
            f"alone, for full cover at {NAIP_PIXEL_M} m"
        )
    years = Counter(scene.date[:4] if scene.date else "no date" for scene in plan.scenes)
    sizes = sorted({round(scene.pixel_m, 2) for scene in plan.scenes})
    pixels = " to ".join(dict.fromkeys(f"{size:g}" for size in (sizes[0], sizes[-1])))
    flown = ", ".join(f"{count:,} of {year}" for year, count in years.items())
    bands = "RGB+NIR" if plan.bundle.bands == 4 else "RGB"
    return f"{len(plan.scenes):,} scene(s) ({flown}), {pixels} m, {bands}"


def _gaps(plan: Plan) -> str:
    gaps = [
        gap for gap in shapely.get_parts(plan.area - plan.imaged) if not gap.buffer(-1).is_empty
    ]
    if not gaps:
        return "none"
    largest = project(max(gaps, key=lambda gap: gap.area), plan.grid.crs, WGS84)
    missing = sum(gap.area for gap in gaps) / 1e6
    return f"{missing:,.2f} km² has no scene; the largest of {len(gaps)} is {bounds(largest)}"


def _fetching(plan: Plan) -> str:
    resolution, ground = plan.grid.resolution, plan.surroundings
    imagery = 0 if plan.scenes else ground.area / NAIP_PIXEL_M**2 * 4
    shapely.prepare(ground)
    for scene in (scene for scene in plan.scenes if is_url(scene.path)):
        outline = project(scene.footprint, WGS84, plan.grid.crs)
        read = (outline if ground.contains(outline) else outline & ground).area
        pixel_m = scene.pixel_m * overview_factor(scene, resolution)
        imagery += read / pixel_m**2 * len(scene.bands)
    parts = [f"about {_size(imagery * COMPRESSED)} of imagery"] if imagery else []
    words = {"overpass": "Overpass queries", "geofabrik": "Geofabrik extracts", "url": "files"}
    for source, count in Counter(wanted.source for wanted in plan.downloads).items():
        size = sum(wanted.size for wanted in plan.downloads if wanted.source == source)
        parts.append(f"about {_size(size)} of labels ({words[source]}: {count})")
    return "; ".join(parts)


def _blocks(plan: Plan) -> int:
    """Counted where that is quick, and else from the ground's area and its edge."""
    ground, side = plan.surroundings & plan.imaged, plan.grid.block_size * plan.grid.resolution
    about = int((ground.area + ground.length * side * 2 / 3) / side**2)
    return len(plan.blocks) if plan.scenes and about < COUNTED_BLOCKS else about


def _disk_bytes(plan: Plan) -> float:
    """The most that a job writes: the image, and each round's lessons and probabilities."""
    blocks, rounds, pixels = _blocks(plan), _rounds(plan), plan.grid.block_size**2
    at_once = min(blocks, WAVE + 5 * blocks**0.5) if plan.streams else blocks
    taught = 7 * rounds - 4 if plan.steps else 0
    rasters = at_once * (plan.bundle.bands + 4.3 + taught * _training_share(plan))
    return pixels * (rasters + blocks * VECTOR_BYTES) + rounds * 6e7


def _training_share(plan: Plan) -> float:
    """Only the last round leaves the training area."""
    return (plan.train_area & plan.imaged).area / (plan.area & plan.imaged).area


def _rounds(plan: Plan) -> int:
    return max(plan.job.rounds, 1) if plan.steps else 1


def _existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def _free(path: Path) -> int:
    return shutil.disk_usage(_existing(path)).free


def _size(size: float) -> str:
    return f"{size / 1e6:,.0f} MB" if size < 1e9 else f"{size / 1e9:,.1f} GB"
