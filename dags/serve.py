"""Handing a run, finished or not, to the preview. Takes no lock."""

import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TypeVar

from ..core.folder import RunFolder
from ..core.memory import release_memory
from ..preview.view import View
from .guards.review import require_whole_review
from .planning.job import Job
from .planning.plan import Plan
from .reporting.dates import older_photo
from .reporting.status import job_progress
from .workflow import Mapping, Result, Run, read_plan

FRESH_S, PROGRESS_FRESH_S = 2, 0.5
"""How long the server goes on showing one view of a job that may be running, and its progress."""
Value = TypeVar("Value")


def make_view(result: Result) -> View:
    """Return the stores and settings that the preview and the report show of a result."""
    run, plan, last = result.run, result.run.plan, result.last
    newest_first = [one.mapping for one in reversed(last.history)]
    if plan.job.rounds:
        other_way = Mapping(
            last, result.scope, result.policy._replace(moves=not result.moves)
        )  # until a new choice is exported
        mends = [mapping.mend for mapping in (result.mapping, other_way, *newest_first)]
        maps, proposals = [mend.store for mend in mends], [mend.proposals for mend in mends]
    else:
        maps, proposals = [result.mapping.vectorise.store], []
    photos, shown = result.mapping.photos.tiled, result.mapping.mend.vectorise.predict.imagery
    earlier = photos[0].source if plan.streams else photos[0].store
    predictions = [mapping.mend.vectorise.predict for mapping in newest_first]
    predict = next((one for one in predictions if one.folder.exists()), predictions[0])
    return View(
        folder=run.folder,
        area=plan.ground,
        blocks=result.export.blocks,
        scenes=shown.scenes,
        image=photos[-1].source if plan.streams else shown.store,
        scene_numbers=shown.scene_numbers,
        probabilities=predict.store,
        labels=run.labels.store,
        maps=maps,
        classes=tuple(plan.bundle.feature_classes),
        mends=bool(plan.job.rounds),
        keeps_pixels=not plan.streams,
        moves=result.moves and not result.policy.trusts_map,
        moved_over_m=result.export.moved_over_m,
        odds=tuple(result.calibrate.odds.items()),
        imagery_credit=imagery_credit(plan.job),
        labels_credit=run.labels.notes().get("attribution", ""),
        proposals=proposals,
        trusts_map=result.policy.trusts_map,
        takes_reshapes=plan.job.reshape,
        mapped=plan.mapped,
        earlier=earlier if plan.job.later else None,
        earlier_scenes=plan.scenes if plan.job.later else (),
        older_photo=older_photo(run),
    )


def imagery_credit(job: Job) -> str:
    """Return the attribution that a job's imagery asks for, or an empty string."""
    return "Imagery: USDA NAIP" if job.uses_naip else ""


def serve(out: str | Path, host: str, port: int, ready: Callable[[str], None]) -> None:
    """Serve a run folder until interrupted.

    Args:
        out: The run folder.
        host: The address to listen on.
        port: The port, or 0 for any free one.
        ready: Told the page's URL, which holds the secret, once the server listens.
    """
    from ..preview.server import app
    from ..preview.server.routes import Routes

    folder = RunFolder(out)
    read_plan(folder)
    require_whole_review(folder)

    @lru_cache(1)
    def plan_saved_at(_mtime_ns: int) -> Plan:
        return Plan.read(folder)

    def current_run() -> Run:
        return Run(folder, plan_saved_at(folder.plan.stat().st_mtime_ns))

    def read_view() -> View:
        release_memory()
        return make_view(Result(current_run().rounds()[-1]))

    current_progress = _reused(lambda: job_progress(current_run()), PROGRESS_FRESH_S)
    routes = Routes(_reused(read_view, FRESH_S), current_progress)
    routes.warm_up()
    app.serve(routes.table(), host, port, ready)


def _reused(read: Callable[[], Value], seconds: float) -> Callable[[], Value]:
    """Return `read`, made to run once in a period of so many seconds, however many threads ask."""
    lock, read_in = Lock(), lru_cache(1)(lambda _period: read())

    def current() -> Value:
        with lock:
            return read_in(time.monotonic() // seconds)

    return current
