"""Clearing away what a job no longer needs."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from ..core.files import PARTIAL, read_whole_json
from ..core.folder import RunFolder
from .executor.graph import upstream
from .executor.stage import Stage
from .guards.scrub import DAMAGED
from .jobs.job import MOST_ROUNDS
from .jobs.plan import Plan
from .workflow import Result, Run


def tidy(run: Run) -> None:
    """Delete half-written and damaged files, and the work and the models of other jobs."""
    folder, goals, trained = run.folder, list[Stage](), 0
    for current in run.begun_rounds():
        goals += *current.tiles, *current.trial.shown, current.outcome, *Result(run, current).stages
        trained += current.is_trained
    stages = upstream(goals)
    keep = {stage.folder for stage in stages} | {run.plan.models_in(folder)}
    _remove({*folder.work.glob("*-*/"), *folder.jobs_models} - keep)
    for pixels in filter(None, (stage.dropped for stage in stages)):
        pixels.drop_all()  # an interrupted wave has left them
    sheets = trained if run.plan.recipe.bundle.architecture == "cyclegan" else 0
    for number in range(sheets + 1, MOST_ROUNDS + 1):
        folder.sheet(number).unlink(missing_ok=True)
    damaged = *folder.work.rglob(f"*{DAMAGED}"), *folder.models.rglob(f"*{DAMAGED}")
    for path in *folder.root.rglob(f".*{PARTIAL}"), *damaged:
        path.unlink(missing_ok=True)


def outdated_work(folder: RunFolder, plan: Plan) -> list[Path]:
    """Return the work folders that other code has made, and that a new plan cannot use."""
    recorded = read_whole_json(folder.plan) if folder.work.is_dir() else None
    is_outdated = recorded and recorded.get("code") != plan.code
    return [*folder.work.glob("*-*/")] if is_outdated else []


def drop_outdated_work(folder: RunFolder, plan: Plan) -> None:
    """Delete `outdated_work`, so that a job needs no more of the disk after an upgrade."""
    _remove(outdated_work(folder, plan))


def _remove(folders: Iterable[Path]) -> None:
    for path in folders:  # each is first renamed, so that it is never half there under its key
        shutil.rmtree(path.rename(path.with_name(f"{path.name}-{uuid4().hex}")))
