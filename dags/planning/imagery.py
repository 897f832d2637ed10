"""A job's scenes, and the bands that its network gets from them."""

from collections.abc import Sequence

import shapely

from ...core.errors import InputError
from ...models.bundle import Bundle
from ...tiling.imagery.naip import find_naip
from ...tiling.imagery.scenes import Scene, find_scenes, newest_first
from ...tiling.services.web import Cache
from .job import NAIP, Job
from .sources import widened


def job_scenes(
    job: Job, area: shapely.Geometry | None, cache: Cache, earlier: Sequence[Scene]
) -> list[Scene]:
    """Return the user's scenes, wherever they lie, and NAIP's of an area, the newest first.

    Args:
        job: The settings.
        area: In degrees, if the job names one.
        cache: Holds the catalogue's replies.
        earlier: The scenes of the plan that the run folder holds, if any.
    """
    scenes = find_scenes([source for source in job.imagery if source != NAIP])
    if NAIP in job.imagery:
        if area is None:
            raise InputError("`--imagery naip` needs `--area`: a place, a box or a file.")
        scenes += find_naip(widened(area), job.year, job, cache)
    return newest_first(scenes)


def with_bands(bundle: Bundle, job: Job, scenes: Sequence[Scene]) -> Bundle:
    """Return a new network with the bands that all scenes have, or check a trained one's."""
    lacking = [scene.path for scene in scenes if len(scene.bands) < 4]
    if not job.init:
        return bundle.model_copy(update={"bands": 3 if lacking else 4})
    if bundle.bands == 4 and lacking:
        raise InputError(
            f"The bundle {job.init} needs near-infrared, which {lacking[0]} lacks. "
            "Use four-band imagery, or a bundle trained on red, green and blue."
        )
    return bundle
