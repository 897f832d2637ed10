"""A job's scenes, and the bands that its network gets from them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import shapely

from ...core.errors import InputError
from ...core.secrets import redact
from ...models.bundle import Bundle
from ...sources.imagery.ground.covers import with_covers
from ...sources.imagery.ground.overlaps import require_order
from ...sources.imagery.scenes import Scene, find_scenes, newest_first, stamp_with
from ...sources.imagery.served import is_imagery_service, served_scene
from ...sources.services.web import Access
from ..jobs.job import NAIP_FLIGHT, Job
from .sources import Sources


def job_scenes(
    sources: Sources, photo: Sequence[str], area: shapely.Geometry | None, earlier: Sequence[Scene]
) -> list[Scene]:
    """Return the user's files, wherever they lie, and the scenes that services have of an area.

    Args:
        sources: The job's.
        photo: One of its `photos`.
        area: In degrees, if the job names one.
        earlier: The scenes of the plan that the run folder holds, if any.
    """
    job, own = sources.job, [source for source in photo if not NAIP_FLIGHT.fullmatch(source)]
    served = [*filter(is_imagery_service, own)]
    scenes = find_scenes([one for one in own if one not in served], job.bands, job.nodata, earlier)
    for source in dict.fromkeys(one for one in photo if one in served or one not in own):
        if area is None:
            raise InputError(
                f"The imagery `{redact(source)}` needs `--area`: a place, a box or a file."
            )
        if not (flight := NAIP_FLIGHT.fullmatch(source)):
            resolution = job.resolution or (
                Bundle.read(Path(job.init)).resolution if job.init else 1
            )
            scenes += [
                served_scene(source, area, resolution, sources.access, job.bands, job.nodata)
            ]
            continue
        from ...sources.imagery.naip import find_naip  # its STAC client is slow to import

        year = int(flight[1]) if flight[1] else job.year
        naip = find_naip(sources.widened(area), year, job, sources.cache)
        scenes += naip if own else [_as_told(scene, job) for scene in naip]
    return newest_first(scenes)


def on_ground(
    scenes: Sequence[Scene], area: shapely.Geometry | None, earlier: Sequence[Scene], access: Access
) -> list[Scene]:
    """Return a photo's scenes, those in an area with their covers. Refuse an unknown order.

    The photo of the earlier plan is taken as it was. Its covers give the default area, and
    another area would be another job.

    Args:
        scenes: All that `job_scenes` found.
        area: In degrees and with its margin, if the job names one.
        earlier: The scenes of the plan that the run folder holds, if any.
        access: The job's.
    """
    shapely.prepare(area)
    near = [scene for scene in scenes if not area or area.intersects(scene.frame)]
    stored = {scene.identity: scene.cover for scene in earlier}
    if stored.keys() == {scene.identity for scene in near}:
        covered = [replace(scene, cover=stored[scene.identity]) for scene in near]
    else:
        require_order(covered := with_covers(near), area, access)
    by_scene = dict(zip(near, covered))
    return [by_scene.get(scene, scene) for scene in scenes]


def _as_told(scene: Scene, job: Job) -> Scene:
    """Return a catalogue's scene with the job's `bands` and `nodata`."""
    if job.bands and max(job.bands) > len(scene.bands):
        raise InputError(
            f"{scene.name} has {len(scene.bands)} bands, but `--bands` names band "
            f"{max(job.bands)}. Count them from 1."
        )
    stamp = stamp_with(scene.stamp, job.bands, job.nodata)
    return replace(scene, stamp=stamp, bands=job.bands or scene.bands, nodata=job.nodata)


def _by_colour(scenes: Sequence[Scene]) -> tuple[list[str], list[str]]:
    """Return the paths of a photo's scenes in false and in true colour. Refuse a mix."""
    false = [scene.path for scene in scenes if scene.false_colour]
    true = [scene.path for scene in scenes if not scene.false_colour]
    if false and true:
        raise InputError(
            f"{false[0]} is false colour (near-infrared, red and green) and {true[0]} is true "
            "colour. One model cannot read both: name only one kind as `--imagery`."
        )
    return false, true


def with_bands(bundle: Bundle, job: Job, photos: Sequence[Sequence[Scene]]) -> Bundle:
    """Return a new network with the bands that all scenes have, or check a trained one's.

    Further photos may be in the other kind of colour, if the network is trained on them too.
    """
    lacking = [scene.path for scenes in photos for scene in scenes if len(scene.bands) < 4]
    (false, true), *further = [*map(_by_colour, photos)]
    for more_false, more_true in further if job.steps == 0 else ():
        false, true = false + more_false, true + more_true
    if not job.init:
        return bundle.model_copy(update={"bands": 3 if lacking else 4, "false_colour": bool(false)})
    if false and not bundle.false_colour:
        raise InputError(
            f"{false[0]} is false colour (near-infrared, red and green), but the bundle {job.init} "
            "was trained on true colour. Use red, green and blue imagery, or train a model on "
            "this; `--bands 1,2,3` takes it for true colour."
        )
    if true and bundle.false_colour:
        raise InputError(
            f"The bundle {job.init} was trained on false colour (near-infrared, red and green), "
            f"but {true[0]} is true colour. Use colour-infrared imagery, or another bundle."
        )
    if bundle.bands == 4 and lacking:
        raise InputError(
            f"The bundle {job.init} needs near-infrared, which {lacking[0]} lacks. "
            "Use four-band imagery, or a bundle trained on red, green and blue."
        )
    return bundle
