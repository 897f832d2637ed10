"""What a job's area, imagery and labels stand for. Only a service's labels are fetched here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import shapely

from ...core.classes import FeatureClass, tagged
from ...sources.areas import read_area
from ...sources.labels.downloads import Download, plan_osm, planned, stamp_of
from ...sources.labels.files import find_labels
from ...sources.labels.osm import is_osm
from ...sources.services.places import find_place
from ...sources.services.web import Access, Cache, is_url, is_web, require_whole
from ...sources.snapshots.snapshot import is_label_service, shown, snapshot
from ...tiling.margins import with_margin
from ..jobs.job import OSM, Job

MARGIN_DEGREES = 0.002
"""Sources count from this far outside the area: some 150 m."""
WORLD = shapely.box(-180, -90, 180, 90)


@dataclass(frozen=True)
class Sources:
    """Resolves a job's sources to geometries, scenes, files and downloads.

    Attributes:
        job: The settings.
        cache: Where downloads go.
        stored: The downloads of the plan that the run folder holds. They stay downloads.
    """

    job: Job
    cache: Cache
    stored: Sequence[Download] = ()

    @property
    def access(self) -> Access:
        """How the job reads remote imagery."""
        return Access(self.job, self.cache.as_of)

    @property
    def label_services(self) -> list[str]:
        """The job's labels that are feature services or databases."""
        stamps = {download.stamp for download in self.stored}
        services = filter(is_label_service, self.job.labels)
        return [one for one in services if stamp_of(one, "", self.cache) not in stamps]

    @property
    def label_urls(self) -> list[str]:
        """The job's labels that are files to download."""
        return [one for one in self.job.labels if is_url(one) and one not in self.label_services]

    def served_files(self, area: shapely.Geometry, renews: bool) -> dict[str, list[Path]]:
        """Return the copy of each of the `label_services`, by a name that holds no secret.

        Args:
            area: The job's, in degrees.
            renews: Whether to read the services again, though the run folder has copies.
        """
        files: dict[str, list[Path]] = {}
        for source in self.label_services:
            path = snapshot(source, self.widened(area), self.job.layer, self.cache, renews)
            files.setdefault(shown(source), []).append(path)
        return files

    def area(self, text: str) -> shapely.Geometry:
        """Return the area, in degrees, that a place name, a file, a URL or `W,S,E,N` describes."""
        if is_web(text):
            (file := planned("url", text, self.cache)).fetch(self.cache)
            text = str(file.path(self.cache))
        url, in_the_us = self.job.nominatim_url, self.job.uses_naip
        return read_area(text, partial(find_place, url=url, cache=self.cache, in_the_us=in_the_us))

    def label_files(self) -> dict[str, list[Path]]:
        """Return the label files on disk, by the source that names them."""
        for source in self.job.local_labels:
            require_whole(source)
        return {source: find_labels(source) for source in self.job.local_labels}

    def class_files(self) -> dict[str, list[Path]]:
        """Return the label files of each of the user's own classes, by its name."""
        return {
            name: [path for source in declared.labels for path in find_labels(source)]
            for name, declared in self.job.classes.items()
        }

    def downloads(
        self,
        area: shapely.Geometry,
        classes: Sequence[FeatureClass],
        imaged: shapely.Geometry | None = None,
        stored: Sequence[Download] = (),
    ) -> list[Download]:
        """Return the labels to fetch: URLs, and OpenStreetMap's.

        Args:
            area: The job's, in degrees.
            classes: The job's.
            imaged: The part of the area that is known to have imagery. By default, all of it.
            stored: The downloads of an earlier plan of this area and these sources. Its
                OpenStreetMap ones are kept, as others would make it another job.
        """
        job = self.job
        named = [planned("url", source, self.cache) for source in self.label_urls]
        if OSM not in job.labels:
            return named
        if kept := [one for one in stored if one.source != "url"]:
            return named + [replace(one, size=0) if one.cached(self.cache) else one for one in kept]
        files = [*chain(*self.label_files().values()), *(one.path(self.cache) for one in named)]
        extracts_alone = any(map(is_osm, files))
        ground = area if imaged is None else imaged
        wanted = self.widened(area), job, self.cache, tagged(classes), ground, extracts_alone
        return named + plan_osm(*wanted)

    def widened(self, area: shapely.Geometry) -> shapely.Geometry:
        """Return an area in degrees with the margin in which sources count."""
        widened = with_margin(area, MARGIN_DEGREES, quad_segs=1)
        return widened if WORLD.contains(widened) else widened & WORLD
