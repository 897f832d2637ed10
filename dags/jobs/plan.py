"""A job checked against its inputs and laid on the grid."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely

from ...core.classes import FeatureClass, split_tag
from ...core.errors import DamagedFileError, InputError
from ...core.files import read_json, sealed, write_json
from ...core.folder import RunFolder
from ...core.lazy import cached_property
from ...core.secrets import HIDDEN, redact
from ...sources.services.postgis import is_postgis
from ...sources.services.web import Access, Cache
from .job import Job
from .labels import LabelSources
from .photo import Photo
from .recipe import Recipe
from .region import Region
from .site import Site
from .streaming import Streaming
from .value import Value

RECIPE_SETTINGS = {"preset", "steps", "model", "paired", "encoder", "widths", "sample_blocks"}
"""The settings from which the planner derives the network and its schedule."""


class Plan(Value, frozen=True):
    """All that was decided about a job before it ran, as `plan.json` holds it."""

    job: Job
    as_of: float
    """When the folder's first plan was made, in seconds since 1970. Downloads date from then."""
    code: str
    """The digest of the code that made the plan. It is in the key of all of the job's work."""
    models: str = ""
    """The name of the job's folder in `models/`."""
    site: Site
    train_area_wkt: str | None
    """The part of the area that the user has set aside for training, in the grid's CRS."""
    labels: LabelSources
    recipe: Recipe
    streaming: Streaming | None = None

    @classmethod
    def read(cls, folder: RunFolder) -> "Plan":
        """Return the plan that a folder records. Refuse a folder that has none, or has lost it."""
        if folder.plan.is_file():
            folder.check()
            return cls.model_validate(read_json(folder.plan))
        if folder.has_tiles:
            raise DamagedFileError(
                f"{folder.plan} is missing. Give the job to `mapmend run` or `mapmend plan` again; "
                "its finished work is kept."
            )
        raise InputError(f"{folder.root} holds no job. Record one with `mapmend plan` or `run`.")

    def write(self, folder: RunFolder) -> None:
        """Record the plan in a folder and beside its models, with any address's token hidden."""
        members = self.model_dump(mode="json")
        members["job"]["labels"] = [HIDDEN if is_postgis(one) else one for one in self.job.labels]
        members = sealed(redact(members))
        write_json(self.models_in(folder) / folder.plan.name, members)
        write_json(folder.plan, members)

    def amend(self, folder: RunFolder) -> None:
        """Record what has been found out since, but not a command's own `workers` and the like."""
        self.replace(job=Plan.read(folder).job).write(folder)

    def models_in(self, folder: RunFolder) -> Path:
        """Return where a run folder keeps this job's models."""
        return folder.models / self.models

    @property
    def cache(self) -> Cache:
        """The cache of downloads, as of the folder's first plan."""
        return Cache(self.job.cache_folder, self.as_of)

    @property
    def classes(self) -> list[FeatureClass]:
        """The network's classes, with any tags that the job gives. A tag changes no model."""
        tags = {name: declared.tag for name, declared in self.job.classes.items() if declared.tag}
        return [
            replace(one, tag=split_tag(tags[one.name])) if one.name in tags else one
            for one in self.recipe.bundle.feature_classes
        ]

    @cached_property
    def photos(self) -> list[Photo]:
        """The job's photo, or the two that it compares."""
        site = self.site
        return [
            Photo(scenes, outlines, site.grid, site.ground, Access(self.job, self.as_of))
            for scenes, outlines in zip(site.photos, site.outlines)
        ]

    @cached_property
    def trainable(self) -> Region:
        """The region that the user allows for training: the training area, or else all."""
        teaching = shapely.from_wkt(self.train_area_wkt or self.site.area_wkt)
        return Region(self.site, teaching, is_whole=not self.train_area_wkt)

    @cached_property
    def training(self) -> Region:
        """The region that the rounds work on: `trainable`, or a streamed job's sample of it."""
        mapped = {name: shapely.from_wkt(wkt) for name, wkt in self.recipe.mapped_wkt.items()}
        region = replace(self.trainable, mapped=mapped)
        return region.within(self.streaming.sample) if self.streaming else region

    @property
    def training_in_words(self) -> str:
        """What a message calls the region `training`."""
        size = self.streaming and self.streaming.sample_size
        return f"a sample of {size} block(s)" if size else "the training area"

    @property
    def trained_north(self) -> float | None:
        """The `Bundle.north` of the networks that the job trains, or None if it trains none.

        A recipe that has none trains on the grid as that lies.
        """
        north, grid = self.recipe.bundle.north, self.site.grid
        if north is None and (boxes := [*map(grid.box, self.training.blocks)]):
            north = round(float(grid.north(boxes).mean()), 1)
        return north if self.recipe.steps else None

    @property
    def inputs(self) -> tuple[Any, ...]:
        """What identifies the imagery, the labels and the first weights, and how they are read."""
        site, labels, bundle = self.site, self.labels, self.recipe.bundle
        chosen = {"classes", "north", "zoom"}  # by the plan
        init = self.job.init and bundle.model_dump(mode="json", exclude=chosen)
        ground = site.key, site.photo_stamps, self.train_area_wkt
        return ground, labels.identity, self.recipe.start, init, bundle.bands

    @property
    def training_inputs(self) -> tuple[Any, ...]:
        """All that the user gave and that the models follow from, but the `recipe_settings`."""
        job = self.job
        return self.inputs, job.seed, bool(job.rounds), self.recipe.reviewed, bool(self.streaming)

    @property
    def recipe_settings(self) -> dict[str, Any]:
        """The job's `RECIPE_SETTINGS`."""
        return self.job.model_dump(mode="json", include=RECIPE_SETTINGS)
