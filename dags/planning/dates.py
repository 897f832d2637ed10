"""The later photo of a job that compares two."""

from collections.abc import Sequence

import shapely

from ...core.errors import InputError
from ...sources.areas import merge
from ...sources.imagery.scenes import Scene
from ..jobs.plan import Plan
from .imagery import job_scenes, on_ground
from .schedule import bounds
from .sources import Sources

LEAST_OVERLAP = 0.01
"""Photos that share less of the ground only touch, as neighbouring tiles do."""


def later_scenes(
    sources: Sources, earlier: Sequence[Scene], ground: shapely.Geometry, stored: Plan | None
) -> list[Scene]:
    """Return the later photo's scenes on some ground. Refuse one that leaves nothing to compare.

    Args:
        sources: The job's.
        earlier: The scenes of the earlier photo.
        ground: The part of the area that those cover, in degrees.
        stored: The plan that the run folder holds, if any.
    """
    job, near = sources.job, sources.widened(ground)
    before = [scene for scenes in stored.site.photos[1:] for scene in scenes] if stored else ()
    scenes = on_ground(job_scenes(sources, job.later, ground, before), near, before, sources.access)
    imaged = merge([scene.footprint for scene in scenes])
    if (imaged & ground).area <= LEAST_OVERLAP * min(imaged.area, ground.area):
        raise InputError(
            f"The two photos do not overlap: the earlier covers {bounds(ground)}, and the later "
            f"{bounds(imaged)}. Give two photos of one place, and check their CRS and `--area`."
        )
    scenes = [scene for scene in scenes if near.intersects(scene.frame)]
    known = {_content(scene): scene for scene in earlier}
    for scene in scenes:
        if twin := known.get(_content(scene)):
            which = "is in both" if twin.name == scene.name else f"is a copy of {twin.name}"
            raise InputError(
                f"The earlier and the later photo are the same: {scene.name} {which}. "
                "Give two flights, such as `naip:2018 naip:2022`."
            )
    return scenes


def _content(scene: Scene) -> tuple[str, str]:
    return scene.digest or scene.name, scene.outline
