"""What a job's area, imagery and labels stand for. Nothing large is fetched here."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import shapely

from ...core.errors import InputError
from ...core.files import expand
from ...tiling.areas import read_area
from ...tiling.imagery.naip import find_naip
from ...tiling.imagery.scenes import Scene, find_scenes, newest_first
from ...tiling.labels import reader as labels
from ...tiling.labels.downloads import Download, plan_osm, planned
from ...tiling.services.places import find_place
from ...tiling.services.web import Cache, is_url
from .job import NAIP, OSM, Job

MARGIN_DEGREES = 0.002
"""Sources count from this far outside the area: some 150 m."""


@dataclass(frozen=True)
class Sources:
    job: Job
    cache: Cache

    def area(self, text: str) -> shapely.Geometry:
        url, in_the_us = self.job.nominatim_url, NAIP in self.job.imagery
        return read_area(text, partial(find_place, url=url, cache=self.cache, in_the_us=in_the_us))

    def scenes(self, area: shapely.Geometry | None) -> list[Scene]:
        """The user's own, wherever they lie, and NAIP's of the area."""
        job = self.job
        scenes = find_scenes([source for source in job.imagery if source != NAIP])
        if NAIP in job.imagery:
            if area is None:
                raise InputError("`--imagery naip` needs `--area`: a place, a box or a file.")
            scenes += find_naip(widened(area), job.year, job, self.cache)
        return newest_first(scenes)

    def files(self) -> dict[str, list[Path]]:
        """The label files on disk, by source."""
        local = (source for source in self.job.labels if source != OSM and not is_url(source))
        return {source: expand(source, labels.SUFFIXES, "labels") for source in local}

    def downloads(self, area: shapely.Geometry) -> list[Download]:
        """The labels that are still to come."""
        job = self.job
        named = [planned("url", source, self.cache) for source in job.labels if is_url(source)]
        return named + (plan_osm(widened(area), job, self.cache) if OSM in job.labels else [])


def widened(area: shapely.Geometry) -> shapely.Geometry:
    return area.buffer(MARGIN_DEGREES, quad_segs=1)
