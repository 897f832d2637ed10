"""A job checked against its inputs and laid on the grid."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely
from dask.system import cpu_count
from pydantic import BaseModel, Field

from ...core.classes import FeatureClass, split_tag
from ...core.errors import InputError
from ...core.files import key, read_json, sealed, write_json
from ...core.folder import RunFolder
from ...core.lazy import cached_property
from ...core.secrets import redact
from ...models.bundle import WEIGHTS, Bundle
from ...models.inference.views import AS_IT_IS, View
from ...models.training.augmentation import Augmentation
from ...pipeline.align.shift import CommonShift
from ...results.reviewed import Reviewed
from ...sources.areas import merge
from ...sources.imagery.scenes import Scene
from ...sources.labels.downloads import Download
from ...sources.layers.choice import LayerChoice
from ...sources.services.web import Cache
from ...tiling.grid import WGS84, Block, Grid, project
from ...tiling.margins import with_margin
from ...tiling.rasterise import VALIDATION_CELL_M
from .job import Job
from .labels import LabelHistory

CONTEXT_M = 128
"""Imagery is read this far beyond the area, for the buildings on its edge."""
WAVE_BLOCKS, WORKER_BLOCKS = 2048, 16
"""About so many blocks of a streamed job are worked on at a time: on a cluster, and for each worker
on one machine."""
SAMPLE_BLOCKS = 64
"""A streamed job trains on so many blocks. The preset `default` sees about as many pixels."""
NAMED_VIEWS = 3
"""A message names the views of at most so many flights."""
RECIPE_SETTINGS = {"preset", "steps", "model", "paired", "encoder", "widths", "sample_blocks"}
"""The settings from which a release derives the network and its schedule."""


class SampledBlocks(BaseModel, frozen=True):
    """The blocks that a streamed job trains on, and how many labels of each class they own."""

    blocks: tuple[Block, ...]
    counts: dict[str, int]


class FlightView(BaseModel, frozen=True):
    """How a model that is used as it is gets to see one flight."""

    is_later: bool
    """Whether the flight is of the later photo in a comparison."""
    scenes: tuple[int, ...]
    """The indexes of its scenes among that photo's."""
    view: View


class Plan(BaseModel, frozen=True, populate_by_name=True, ignored_types=(cached_property,)):
    """All that was decided about a job before it ran, as `plan.json` holds it.

    Its geometries are in the grid's CRS. A new field needs a default, as stored plans lack it.
    """

    job: Job
    as_of: float
    """When the folder's first plan was made, in seconds since 1970. Downloads date from then."""
    versions: dict[str, int] = {}
    """The stages that are past version 1. A stored run is opened with the versions that made it."""
    grid: Grid
    scenes: tuple[Scene, ...]
    """The newest first, but a stored run keeps its order. None in a plan from the outline."""
    later_scenes: tuple[Scene, ...] = ()
    """Likewise those of the later photo, if the job compares two."""
    labels: dict[str, str]
    """Each label file's path and stamp."""
    label_history: LabelHistory = LabelHistory()
    layers: tuple[LayerChoice, ...] = ()
    """What becomes of each layer of those files."""
    downloads: tuple[Download, ...]
    surveyed: bool = False
    """Whether the labels are counted. Until then there are taken to be enough of every class."""
    bundle: Bundle
    """Describes the network to train."""
    start: str
    """Identifies the model's first weights."""
    steps: int = 0
    """A round's minibatches; 0 when the `init` model is used as it is."""
    augmentation: Augmentation = Field(Augmentation.NONE, alias="variety")
    view: View = AS_IT_IS
    """That of the scenes outside `views`. Only a stored plan has another than the plain one."""
    views: tuple[FlightView, ...] = ()
    """Those of the flights that need one."""
    mapped_wkt: dict[str, str] = {}
    """By class name, the ground that its labels cover, if that is only a part of the imagery."""
    validation_cell_m: int = VALIDATION_CELL_M
    reviewed: tuple[Reviewed, ...] = ()
    """What the review of `learn_from` had decided when the plan was made."""
    streams: bool = False
    """Whether pixels are dropped as soon as they have been turned into vectors."""
    sample_size: int = 0
    """If it streams and has labels, the most blocks that its rounds work on."""
    sample: SampledBlocks | None = None
    """Those, once the labels are counted. They keep their pixels."""
    area_wkt: str
    train_area_wkt: str | None
    """The user's."""
    exact_margins: bool = True
    """Whether even a jagged area is buffered. That is slow, but a plan of version 1 has its scenes,
    downloads and blocks from it."""

    @classmethod
    def read(cls, folder: RunFolder) -> "Plan":
        """Return the plan that a folder records. Raise `InputError` if it has none."""
        if not folder.plan.is_file():
            raise InputError(
                f"{folder.root} holds no job. Record one with `mapmend plan` or `run`."
            )
        folder.check()
        return cls.model_validate(read_json(folder.plan))

    def write(self, folder: RunFolder) -> None:
        """Record the plan in a folder, with any token in an address hidden."""
        write_json(folder.plan, sealed(redact(self.model_dump(mode="json", by_alias=True))))

    def amend(self, folder: RunFolder) -> None:
        """Record what has been found out since, but not a command's own `workers` and the like."""
        self.replace(job=Plan.read(folder).job).write(folder)

    def __getstate__(self) -> dict[Any, Any]:
        """Leave out the lists of blocks. A country's would fill each worker, for every stage."""
        state = super().__getstate__()
        kept = state["__dict__"].keys() - {"blocks", "train_blocks"}
        return state | {"__dict__": {name: state["__dict__"][name] for name in kept}}

    def replace(self, **fields: Any) -> "Plan":
        """Return the plan with some fields replaced, and without what was cached from them."""
        return Plan(**{name: getattr(self, name) for name in Plan.model_fields} | fields)

    def streamed(self) -> "Plan":
        """Return the plan as one that drops its pixels, and trains on a sample of its blocks."""
        size = (self.job.sample_blocks or SAMPLE_BLOCKS) if self.job.has_labels else 0
        return self.model_copy(update={"streams": True, "sample_size": size})

    @property
    def cache(self) -> Cache:
        """The cache of downloads, as of the folder's first plan."""
        return Cache(self.job.cache_folder, self.as_of)

    @property
    def label_files(self) -> list[Path]:
        """The user's label files, and where the downloaded ones lie."""
        return [*map(Path, self.labels), *(one.path(self.cache) for one in self.downloads)]

    @property
    def label_stamps(self) -> list[str]:
        """What identifies the labels in a key. It survives moving their files."""
        stamps = [one for one in self.labels.values() if one not in self.label_history.unkeyed]
        return [*stamps, *(download.stamp for download in self.downloads)]

    @property
    def label_settings(self) -> list[dict[str, Any]]:
        """How the labels are read, for a key. Nothing while the settings are at their defaults."""
        layers = sorted({name.lower() for name in self.job.layer})
        own = [(c.own_class, self.labels[c.path], c.name) for c in self.layers if c.own_class]
        widths = [declared.width_m for declared in self.job.classes.values()]
        settings = {"layer": layers, "id_column": self.job.id_column, "classes": [*own, *widths]}
        return [{name: value} for name, value in settings.items() if value]

    @property
    def ground_settings(self) -> list[Any]:
        """The mapped ground, for a key. Nothing while the labels cover all of the imagery."""
        return [self.mapped_wkt, self.validation_cell_m] if self.mapped_wkt else []

    @property
    def photo_stamps(self) -> tuple[list[tuple[str, str, str]], ...]:
        """What identifies the imagery, and any later photo."""
        return scene_stamps(self.scenes), scene_stamps(self.later_scenes)

    @cached_property
    def ground_key(self) -> str:
        """A digest of the grid and the area."""
        return key(self.grid.crs, self.grid.resolution, self.grid.block_size, self.area_wkt)

    @cached_property
    def area(self) -> shapely.Geometry:
        """The ground to map."""
        return shapely.from_wkt(self.area_wkt)

    @cached_property
    def told_area(self) -> shapely.Geometry:
        """The part of the area whose labels may be trained on."""
        return shapely.from_wkt(self.train_area_wkt) if self.train_area_wkt else self.area

    @cached_property
    def train_area(self) -> shapely.Geometry:
        """The part of that which is. Of a sample, it keeps clear of the blocks without pixels."""
        if not self.sample:
            return self.told_area
        grid = self.grid
        squares = shapely.union_all([grid.polygon(grid.box(block)) for block in self.sample.blocks])
        rim_m = min(CONTEXT_M, grid.block_size * grid.resolution / 8)
        return squares.buffer(-rim_m, join_style="mitre") & self.told_area

    @property
    def trains_on_a_part(self) -> bool:
        """Whether the rounds work on less than the whole area."""
        return bool(self.train_area_wkt or self.sample_size)

    @property
    def only_streams(self) -> bool:
        """Whether it streams without a sample, for want of labels. It tiles as it goes."""
        return self.streams and not self.sample_size

    @property
    def wave_blocks(self) -> int:
        """About how many blocks make a wave, if it streams."""
        workers = self.job.workers or cpu_count()
        return WAVE_BLOCKS if self.job.scheduler else min(WORKER_BLOCKS * workers, WAVE_BLOCKS)

    @cached_property
    def mapped(self) -> dict[str, shapely.Geometry]:
        """`mapped_wkt` as geometries."""
        return {name: shapely.from_wkt(wkt) for name, wkt in self.mapped_wkt.items()}

    def mapped_at(self, shift: CommonShift) -> dict[str, shapely.Geometry]:
        """Return `mapped`, moved with the labels by their common shift."""
        return {name: shift.moved(ground) for name, ground in self.mapped.items()}

    @property
    def classes(self) -> list[FeatureClass]:
        """The bundle's, with any tags that the job gives. A new tag needs no other model."""
        tags = {name: declared.tag for name, declared in self.job.classes.items() if declared.tag}
        return [
            replace(one, tag=split_tag(tags[one.name])) if one.name in tags else one
            for one in self.bundle.feature_classes
        ]

    @cached_property
    def surroundings(self) -> shapely.Geometry:
        """The area with the margin in which imagery is read."""
        return with_margin(self.area, CONTEXT_M, self.exact_margins, quad_segs=2)

    @cached_property
    def imaged(self) -> shapely.Geometry:
        """The ground that the scenes cover, or the area until they are found."""
        if not self.scenes:
            return self.area
        return on_grid(merge([scene.footprint for scene in self.scenes]), self.grid)

    @cached_property
    def ground(self) -> shapely.Geometry:
        """The part of the area that has imagery."""
        return self.area & self.imaged if self.scenes else self.area

    @cached_property
    def train_ground(self) -> shapely.Geometry:
        """The part of the training area that has imagery."""
        return self.train_area & self.imaged if self.trains_on_a_part else self.ground

    @cached_property
    def scene_trees(self) -> list[shapely.STRtree]:
        """Spatial indexes of the outlines of `scenes` and of `later_scenes`, in their order."""
        photos = ([scene.outline for scene in one] for one in (self.scenes, self.later_scenes))
        return [
            shapely.STRtree(project(shapely.from_wkt(one), WGS84, self.grid.crs)) for one in photos
        ]

    @cached_property
    def blocks(self) -> list[Block]:
        """The blocks with imagery, west to east."""
        return self.grid.blocks(self.surroundings & self.imaged) if self.scenes else []

    @cached_property
    def train_blocks(self) -> list[Block]:
        """The blocks with imagery in or near the training area."""
        if self.sample:
            return [*self.sample.blocks]
        if not (self.train_area_wkt and self.scenes):
            return self.blocks
        near = with_margin(self.train_area, CONTEXT_M, self.exact_margins, quad_segs=2)
        return sorted(set(self.grid.blocks(near)) & set(self.blocks))

    @property
    def trained_north(self) -> float | None:
        """The `Bundle.north` of the models that the job trains, or None if it trains none.

        A stored plan that has none trains on its grid as that lies.
        """
        if not self.steps:
            return None
        if self.bundle.north is not None:
            return self.bundle.north
        boxes = [self.grid.box(block) for block in self.train_blocks]
        return round(float(self.grid.north(boxes).mean()), 1) if boxes else None

    def describe_views(self) -> str:
        """Return the views in words, such as `a_2012 and 3 more scenes mirrored`, or nothing."""
        words = [f"the imagery {self.view}"] if self.view != AS_IT_IS else []
        for flight in self.views[:NAMED_VIEWS]:
            first = (self.later_scenes if flight.is_later else self.scenes)[flight.scenes[0]]
            more = f" and {len(flight.scenes) - 1:,} more scene(s)" if flight.scenes[1:] else ""
            words.append(f"{first.name}{more} {flight.view}")
        if others := len(self.views[NAMED_VIEWS:]):
            words.append(f"{others} more flight(s) in views of their own")
        return "; ".join(words)

    def with_recipe_of(self, earlier: "Plan") -> "Plan | None":
        """Return the plan with an earlier one's network and schedule, if both train the same job.

        This is why a stored run keeps its models when a release has other presets or classes.
        """
        if not earlier.surveyed or self._training_inputs() != earlier._training_inputs():
            return None
        recipe = "bundle", "steps", "augmentation", "view", "views"
        survey = "surveyed", "mapped_wkt", "validation_cell_m"
        kept = *recipe, *survey, "sample_size", "sample"
        return self.replace(**{name: getattr(earlier, name) for name in kept})

    def _training_inputs(self) -> tuple[Any, ...]:
        """Return all that the user gave and that the network and the schedule follow from."""
        job = self.job
        settings = job.model_dump(include=RECIPE_SETTINGS), bool(job.rounds)
        init = self.start, job.init and self.bundle.model_dump(exclude={"classes", "north"})
        data = self.ground_key, self.train_area_wkt, self.label_stamps, self.photo_stamps
        return settings, init, data, self.bundle.bands, self.label_settings, self.streams


def scene_stamps(scenes: Sequence[Scene]) -> list[tuple[str, str, str]]:
    """Return what identifies some scenes in a key. It survives moving their files."""
    return [(scene.name, scene.stamp, scene.outline) for scene in scenes]


def first_weights_key(job: Job) -> str:
    """Return `imagenet`, `none`, or a digest of the file of weights that training starts from."""
    if not job.init and job.encoder_weights in ("imagenet", "none"):
        return job.encoder_weights
    path = Path(job.init) / WEIGHTS if job.init else Path(job.encoder_weights)
    if not path.is_file():
        raise InputError(f"The weights {path} do not exist. Check the path.")
    return hashlib.sha256(path.read_bytes()).hexdigest()


def on_grid(area: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    """Return an area in degrees as valid polygons in a grid's CRS."""
    return shapely.make_valid(project(area, WGS84, grid.crs), method="structure").buffer(0)
