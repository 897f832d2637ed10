"""A way in with no labels: the folder of a drawing, its job file, and the page that fills it."""

import shlex
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

import tomli_w

from ...core.classes import BASE_CLASSES, Geometry, own_class
from ...core.errors import InputError
from ...core.files import write_bytes
from ...core.folder import RunFolder
from ...core.secrets import redact
from ...dags.jobs.job import Job
from ...dags.jobs.site import on_grid
from ...dags.planning.planner import find_ground
from ...dags.planning.sources import Sources
from ...dags.view import imagery_credit
from ...sources.areas import merge
from ...sources.services.web import Access, Cache
from ...tiling.grid import WINDOW, Grid, crs_for
from ..server import app
from .examples import Examples
from .photo import Photo
from .routes import DrawingRoutes

JOB, GROUND, LABELS = "job.toml", "ground.geojson", "labels.geojson"
"""The files of a drawing. The labels of a class of the user's own are named after it instead."""
PLACE = {"imagery", "area", "bands", "nodata", "year"}
"""The settings that `draw` takes. It leaves any others in the job file as they are."""


def draw(
    job: Job, out: Path, own: str | None, host: str, port: int, ready: Callable[[str, str], None]
) -> None:
    """Serve the page on which the user draws examples, until interrupted.

    Args:
        job: Has the settings of `PLACE`.
        out: The drawing's folder. It is new, empty, or holds an earlier drawing of the same class.
        own: The name of a class of the user's own, to draw in place of buildings and roads.
        host: The address to listen on.
        port: The port, or 0 for any free one.
        ready: Told the page's URL and the command that maps the rest, once the server listens.
    """
    folder, job = RunFolder(out).root, job.anchored()
    classes = BASE_CLASSES if own is None else [own_class(own, shape, 0) for shape in Geometry]
    labels = folder / (f"{own}.geojson" if own else LABELS)
    _require_drawing_or_nothing(labels, own)
    photo = _photo(job)
    examples = Examples(labels, folder / GROUND, classes, photo.outline, photo.crs)
    try:
        _write_job(job, labels, own)
        examples.create()
    except (PermissionError, NotADirectoryError) as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder."
        ) from error
    examples.shapes()  # fails early
    command = _command(job, folder)
    routes = DrawingRoutes(photo, examples, command)
    app.serve(routes.table(), host, port, lambda url: ready(url, command))


def _require_drawing_or_nothing(labels: Path, own: str | None) -> None:
    """Refuse a folder that holds anything but a drawing with this file of labels."""
    folder = labels.parent
    if (folder / JOB).is_file():
        job = Job.load(folder / JOB)
        named = job.classes[own].labels if own in job.classes else job.labels
        if str(labels) in named and job.train_area == str(folder / GROUND):
            return
    elif not (folder.is_file() or any(folder.glob("[!.]*"))):
        return
    raise InputError(
        f"{folder} holds files that are not a drawing of {own or 'buildings and roads'}. "
        "Name a new or empty folder, or the `--class` that was drawn there."
    )


def _photo(job: Job) -> Photo:
    """Return a job's imagery in its area."""
    now = time.time()
    scenes, area, _ = find_ground(Sources(job, Cache(job.cache_folder, now)), None, True)
    ground = area & merge([scene.footprint for scene in scenes])
    grid = Grid(crs_for(ground), 1, WINDOW)
    return Photo(scenes, grid.crs, on_grid(ground, grid), Access(job, now), imagery_credit(job))


def _write_job(job: Job, labels: Path, own: str | None) -> None:
    """Write the job file beside the labels, or bring its `PLACE` up to date."""
    path = labels.with_name(JOB)
    stored = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    drawn = {"classes": {own: {"labels": labels.name}}} if own else {"labels": labels.name}
    others = {name: value for name, value in stored.items() if name not in PLACE}
    place = redact(job.model_dump(mode="json", include=PLACE, exclude_none=True))
    if (settings := place | (others or drawn | {"train_area": GROUND})) != stored:
        write_bytes(path, tomli_w.dumps(settings).encode())


def _command(job: Job, folder: Path) -> str:
    """Return the command that runs a drawing's job. The user must fill in any hidden token."""
    words = ["mapmend", "run", "--config", str(folder / JOB), "--out", str(folder / "run")]
    if (hidden := redact([*job.imagery])) != [*job.imagery]:
        words += [f"--imagery={source}" for source in hidden]
    return shlex.join(words)
