"""How far a job has come."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.files import read_whole_json
from ..executor.graph import unfinished, upstream
from ..executor.stage import Stage
from ..guards.outputs import Edition, Outputs
from ..migration.folders import readable
from ..workflow import Result, Run
from .progress import JobProgress, JobState, StageProgress


def status(out: str | Path) -> dict[str, Any]:
    """Return how far the job in the folder `out` has come. It waits for no lock.

    Like every command, it first migrates a folder of an older format.

    Returns:
        `finished`; `stopped`, which says why no further round runs, or is None; `stages`, each
        with its title as `stage`, and `done` of `total` in blocks or training steps; `state`, which
        is `running`, `stopped`, `reviewed` or `finished`; the `command` that goes on, or None; and
        `stale_exports`, the names of the exports that lack the latest decisions or the latest map.
    """
    return job_progress(Run.open(readable(out))).to_json()


def job_progress(run: Run) -> JobProgress:
    """Return the progress of a job, up to its current round and the export."""
    was_claimed = run.folder.is_claimed  # or a job that ends meanwhile would seem to have stopped
    return _progress(Result(run, run.current_round()), was_claimed)


def _progress(result: Result, was_claimed: bool) -> JobProgress:
    run, stopped = result.run, result.last.stop_reason
    state = JobState.RUNNING if was_claimed else _state(result)
    command = None
    if state in (JobState.STOPPED, JobState.REVIEWED):
        command = shlex.join(["mapmend", "export" if stopped else "resume", str(run.folder.root)])
    finished = bool(stopped) and result.is_published
    return JobProgress(
        finished=finished,
        stopped=stopped,
        stages=_rows(result, finished),
        state=state,
        command=command,
        stale_exports=Outputs(run.folder).stale_exports(Edition.of(result)),
    )


def store_finished(run: Run) -> None:
    """Store the status of a job whose lock the caller holds, if the job is finished."""
    with suppress(OSError):  # a reviewer's server may be replacing a file
        fingerprint = run.folder.fingerprint()
        progress = _progress(Result(run, run.current_round()), was_claimed=False)
        if progress.state == JobState.FINISHED:
            run.folder.store_status(progress.to_json(), fingerprint)


def _rows(result: Result, is_finished: bool) -> list[StageProgress]:
    """Return a row for each stage that is done, or that the job still has to do."""
    goals: list[Stage] = []
    for one in result.last.history:
        goals += *one.tiles, *one.networks, one.outcome
    counts = {stage: stage.progress() for stage in upstream([*goals, *result.stages])}

    def is_done(stage: Stage) -> bool:
        done, total = counts[stage]
        return done == total if total else stage.is_finished

    left = [] if is_finished else unfinished([*result.last.tiles, *result.stages], is_done)
    return [
        StageProgress(stage=stage.title, done=done, total=total)
        for stage, (done, total) in counts.items()
        if total and (done == total or stage in left)
    ]


def _state(result: Result) -> JobState:
    """Return the state of a job whose lock was free a moment ago."""
    run, last, review = result.run, result.last, result.review
    if last.stop_reason and result.is_published:
        exported = (read_whole_json(run.folder.metrics) or {}).get("review_bytes", review.size)
        return JobState.FINISHED if exported == review.size else JobState.REVIEWED
    is_chosen = last.stop_reason and review.moves is not None
    if is_chosen and Result(run, last, moves=not result.policy.moves).is_published:
        return JobState.REVIEWED
    return JobState.RUNNING if run.folder.is_claimed else JobState.STOPPED
