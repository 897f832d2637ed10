"""A job checked against its inputs and laid on the grid. Making a plan writes only to the cache."""

import hashlib
import time
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

import shapely
from pydantic import BaseModel

from ...core.errors import InputError
from ...core.files import key, read_json, write_json
from ...core.folder import RunFolder
from ...core.secrets import redact
from ...models.bundle import WEIGHTS, Bundle
from ...models.training.sampler import Augmentation
from ...tiling.areas import merge, square_km
from ...tiling.grid import WGS84, Block, Grid, crs_for, project, steady_wkt
from ...tiling.imagery.scenes import Scene
from ...tiling.labels.downloads import Download
from ...tiling.labels.reader import is_quick, label_stamp
from ...tiling.services.web import Cache
from . import schedule as syllabus
from .job import NAIP, Job
from .sources import Sources, widened

CONTEXT_M = 128
"""Imagery is read this far beyond the area, for the buildings on its edge."""
OUTLINE_KM2 = 20_000
"""Above this, a first plan asks no catalogue for scenes."""
KEPT_PIXELS = 1e10
"""Above this, a job without labels streams."""


class Plan(BaseModel, frozen=True):
    job: Job
    as_of: float
    """When the folder's first plan was made."""
    grid: Grid
    scenes: tuple[Scene, ...]
    """Empty in a plan from the outline alone."""
    labels: dict[str, str]
    """Each file's path and stamp."""
    downloads: tuple[Download, ...]
    surveyed: bool = False
    """Until the labels are counted, there are taken to be enough of both classes."""
    bundle: Bundle
    start: str
    """Identifies the model's first weights."""
    steps: int = 0
    """A round's; 0 when the `init` model is used as it is."""
    variety: Augmentation = "plain"
    """Of the training crops."""
    streams: bool = False
    """Whether pixels are dropped as soon as they have been turned into vectors."""
    area_wkt: str
    train_area_wkt: str | None

    @classmethod
    def read(cls, folder: RunFolder) -> "Plan":
        if not folder.plan.is_file():
            raise InputError(
                f"{folder.root} holds no job. Record one with `mapmend plan` or `run`."
            )
        folder.check()
        return cls.model_validate(read_json(folder.plan))

    def write(self, folder: RunFolder) -> None:
        write_json(folder.plan, redact(self.model_dump(mode="json")))

    @property
    def cache(self) -> Cache:
        return Cache(self.job.cache_folder, self.as_of)

    @property
    def label_files(self) -> list[Path]:
        return [*map(Path, self.labels), *(wanted.path(self.cache) for wanted in self.downloads)]

    @cached_property
    def area(self) -> shapely.Geometry:
        return shapely.from_wkt(self.area_wkt)

    @cached_property
    def train_area(self) -> shapely.Geometry:
        return shapely.from_wkt(self.train_area_wkt) if self.train_area_wkt else self.area

    @cached_property
    def surroundings(self) -> shapely.Geometry:
        return self.area.buffer(CONTEXT_M, quad_segs=2)

    @cached_property
    def imaged(self) -> shapely.Geometry:
        if not self.scenes:
            return self.area
        return _on_grid(merge([scene.footprint for scene in self.scenes]), self.grid)

    @cached_property
    def scene_tree(self) -> shapely.STRtree:
        outlines = shapely.from_wkt([scene.outline for scene in self.scenes])
        return shapely.STRtree(project(outlines, WGS84, self.grid.crs))

    @cached_property
    def blocks(self) -> list[Block]:
        """Those with imagery."""
        return self.grid.blocks(self.surroundings & self.imaged) if self.scenes else []

    @cached_property
    def train_blocks(self) -> list[Block]:
        if not (self.train_area_wkt and self.scenes):
            return self.blocks
        near = self.grid.blocks(self.train_area.buffer(CONTEXT_M, quad_segs=2))
        return sorted(set(near) & set(self.blocks))

    @cached_property
    def ground_key(self) -> str:
        return key(self.grid.crs, self.grid.resolution, self.grid.block_size, self.area_wkt)

    def teaching(self, amounts: Counter[str] | None) -> "Plan":
        """With the classes and steps that so many labels allow; None if they are not counted."""
        job = self.job
        init = Bundle.read(Path(job.init)) if job.init else None
        classes, trains = syllabus.classes(
            job, init, syllabus.FEWEST if amounts is None else amounts
        )
        if init and not trains and self.grid.resolution != init.resolution:
            raise InputError(
                f"The bundle {job.init} was trained at {init.resolution} m, and is used as it is. "
                "Leave `--resolution` out, or train it further."
            )
        pixels = (self.train_area & self.imaged).area / self.grid.resolution**2
        steps, variety = syllabus.schedule(job, pixels)
        changes: dict[str, Any] = {"steps": steps * trains, "variety": variety}
        changes["bundle"] = self.bundle.model_copy(update={"classes": classes})
        return self.model_copy(update=changes | {"surveyed": amounts is not None})


def make_plan(job: Job, as_of: float | None = None, whole: bool = False) -> Plan:
    """Unless `whole`, the NAIP scenes of a very large area are left for later."""
    job, as_of = job.anchored(), as_of or time.time()
    init = Bundle.read(Path(job.init)) if job.init else None
    if not init and job.steps == 0:
        raise InputError("With 0 steps no model is trained. Raise `--steps`, or give `--init`.")
    sources = Sources(job, Cache(job.cache_folder, as_of))
    files, start = sources.files(), start_key(job)
    scenes, area, train_area = _ground(sources, whole)
    imaged = merge([scene.footprint for scene in scenes]) if scenes else area
    resolution = job.resolution or (init.resolution if init else 1.0)
    grid = Grid(crs_for(area & imaged), resolution, job.block_size)
    plan = Plan(
        job=job,
        as_of=as_of,
        grid=grid,
        scenes=scenes,
        labels={str(path): label_stamp(path) for paths in files.values() for path in paths},
        downloads=sources.downloads(area),
        bundle=_bundle(job, init, scenes).model_copy(update={"resolution": resolution}),
        start=start,
        area_wkt=steady_wkt(_on_grid(area, grid), 3),
        train_area_wkt=steady_wkt(_on_grid(train_area, grid), 3) if job.train_area else None,
    )
    if not job.labels and (plan.area & plan.imaged).area / resolution**2 > KEPT_PIXELS:
        plan = plan.model_copy(update={"streams": True})
    quick = {source: paths for source, paths in files.items() if all(map(is_quick, paths))}
    amounts = syllabus.survey_files(quick, grid.crs, plan.imaged, plan.area, plan.train_area)
    counted = amounts >= syllabus.FEWEST or (quick == files and not plan.downloads)
    return plan.teaching(amounts if counted else None)


def start_key(job: Job) -> str:
    if not job.init and job.encoder_weights in ("imagenet", "none"):
        return job.encoder_weights
    path = Path(job.init) / WEIGHTS if job.init else Path(job.encoder_weights)
    if not path.is_file():
        raise InputError(f"The weights {path} do not exist. Check the path.")
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _ground(
    sources: Sources, whole: bool
) -> tuple[list[Scene], shapely.Geometry, shapely.Geometry]:
    """The scenes, the area and the training area, in degrees."""
    job = sources.job
    area = sources.area(job.area) if job.area else None
    if area and NAIP in job.imagery and square_km(area) > OUTLINE_KM2 and not whole:
        scenes, imaged = [], area
    else:
        scenes = sources.scenes(area)
        imaged = merge([scene.footprint for scene in scenes])
    area = area or imaged
    _require_overlap(f"area {job.area}", area, "the imagery", imaged)
    train_area = sources.area(job.train_area) if job.train_area else area
    ground = "the imagery in the area", area & imaged
    _require_overlap(f"training area {job.train_area}", train_area, *ground)
    near = widened(area)
    shapely.prepare(near)
    return [scene for scene in scenes if near.intersects(scene.footprint)], area, area & train_area


def _require_overlap(name: str, area: shapely.Geometry, what: str, other: shapely.Geometry) -> None:
    if not (area & other).area:
        raise InputError(
            f"The {name} ({syllabus.bounds(area)}) misses {what} ({syllabus.bounds(other)}). "
            "Check its CRS, and that longitude comes first."
        )


def _on_grid(area: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    return shapely.make_valid(project(area, WGS84, grid.crs), method="structure").buffer(0)


def _bundle(job: Job, init: Bundle | None, scenes: list[Scene]) -> Bundle:
    lacking = [scene.path for scene in scenes if len(scene.bands) < 4]
    if init and init.bands == 4 and lacking:
        raise InputError(
            f"The bundle {job.init} needs near-infrared, which {lacking[0]} lacks. "
            "Use four-band imagery, or a bundle trained on red, green and blue."
        )
    bundle = init or Bundle(
        architecture=job.model or "unet",
        encoder=job.encoder,
        widths=job.widths or syllabus.PRESETS[job.preset].widths,
        bands=3 if lacking else 4,
        resolution=1,
        classes=(),
    )
    if job.model not in (None, bundle.architecture):
        raise InputError(
            f"The bundle {job.init} holds a {bundle.architecture}. Leave `--model` or `--init` out."
        )
    if not job.paired and bundle.architecture != "cyclegan":
        raise InputError("Only a CycleGAN learns without pairs. Give `--model cyclegan`.")
    return bundle.model_copy(update={"paired": job.paired})
