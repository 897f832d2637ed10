"""A job's scenes, and the bands that its network gets from them."""

from collections.abc import Sequence
from dataclasses import replace

import shapely

from ...core.errors import InputError
from ...models.bundle import Bundle
from ...sources.imagery.ground.covers import with_covers
from ...sources.imagery.ground.overlaps import require_order
from ...sources.imagery.naip import find_naip
from ...sources.imagery.scenes import Scene, find_scenes, newest_first, stamp_with
from ...sources.services.web import Cache
from .job import NAIP_FLIGHT, Job


def job_scenes(
    job: Job,
    sources: Sequence[str],
    area: shapely.Geometry | None,
    cache: Cache,
    earlier: Sequence[Scene],
) -> list[Scene]:
    """Return the user's scenes, wherever they lie, and NAIP's of an area.

    The newest comes first, except that those of the earlier plan keep their order among themselves.
    That order is in the lineages, so a release that dates them otherwise would train again.

    Args:
        job: The settings.
        sources: Its `imagery`, or its `later`.
        area: In degrees and with its margin, if the job names one.
        cache: Holds the catalogue's replies.
        earlier: The scenes of the plan that the run folder holds, if any.
    """
    own = [source for source in sources if not NAIP_FLIGHT.fullmatch(source)]
    scenes = find_scenes(own, job.bands, job.nodata, earlier)
    for flight in filter(None, map(NAIP_FLIGHT.fullmatch, dict.fromkeys(sources))):
        if area is None:
            raise InputError(f"The imagery `{flight[0]}` needs `--area`: a place, a box or a file.")
        naip = find_naip(area, int(flight[1]) if flight[1] else job.year, job, cache)
        scenes += naip if own else [_as_told(scene, job) for scene in naip]
    scenes = newest_first(scenes)
    places = {_identity(scene): place for place, scene in enumerate(earlier)}
    stored = [scene for scene in scenes if _identity(scene) in places]
    in_order = iter(sorted(stored, key=lambda scene: places[_identity(scene)]))
    return [next(in_order) if _identity(scene) in places else scene for scene in scenes]


def on_ground(
    scenes: Sequence[Scene], area: shapely.Geometry | None, earlier: Sequence[Scene]
) -> list[Scene]:
    """Return a photo's scenes, those in an area with their covers. Refuse an unknown order.

    The photo of the earlier plan is taken as it was. Its ground is in the lineages, so that other
    covers would train again.

    Args:
        scenes: All that `job_scenes` found.
        area: In degrees and with its margin, if the job names one.
        earlier: The scenes of the plan that the run folder holds, if any.
    """
    shapely.prepare(area)
    near = [scene for scene in scenes if not area or area.intersects(scene.frame)]
    stored = {_identity(scene): scene.cover for scene in earlier}
    if stored.keys() == {*map(_identity, near)}:
        covered = [replace(scene, cover=stored[_identity(scene)]) for scene in near]
    else:
        require_order(covered := with_covers(near), area)
    by_scene = dict(zip(near, covered))
    return [by_scene.get(scene, scene) for scene in scenes]


def _identity(scene: Scene) -> tuple[str, str, str]:
    return scene.name, scene.stamp, scene.outline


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


def with_bands(
    bundle: Bundle, job: Job, scenes: Sequence[Scene], later: Sequence[Scene] = ()
) -> Bundle:
    """Return a new network with the bands that all scenes have, or check a trained one's.

    A `later` photo may be in the other kind of colour, as the network is trained on it too.
    """
    lacking = [scene.path for scene in (*scenes, *later) if len(scene.bands) < 4]
    (false, true), (later_false, later_true) = _by_colour(scenes), _by_colour(later)
    if job.steps == 0:
        false, true = false + later_false, true + later_true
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
