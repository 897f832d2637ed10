"""How far a job has come."""

import shlex
from pathlib import Path
from typing import Any

from ...core.files import read_whole_json
from ...core.folder import RunFolder
from ..guards.outputs import Edition, Outputs
from ..workflow import Result, Run
from .progress import JobProgress, JobState, StageProgress


def status(out: str | Path) -> dict[str, Any]:
    """Return how far the job in the folder `out` has come. Takes no lock.

    Returns:
        `finished`; `stopped`, which says why no further round runs, or is None; `stages`, each
        with its title as `stage`, and `done` of `total` in blocks or training steps; `state`, which
        is `running`, `stopped`, `reviewed` or `finished`; the `command` that goes on, or None; and
        `stale_exports`, the names of the exports that lack the latest decisions or the latest map.
    """
    return job_progress(Run.open(RunFolder(out))).to_json()


def job_progress(run: Run) -> JobProgress:
    """Return the progress of every stage that has work, up to the current round and the export."""
    was_claimed = run.folder.is_claimed  # or a job that ends meanwhile would seem to have stopped
    job, rounds = run.plan.job, run.rounds()
    stages = list(run.stages)
    for one in rounds:
        stages += [one.prepare, one.train]
        if job.rounds:
            stages += one.mapping.stages
    result = Result(rounds[-1])
    if not job.rounds or result.mapping.mend.key != rounds[-1].mapping.mend.key:
        stages += result.mapping.stages
    rows = []
    for stage in stages + result.exporting:
        done, total = stage.progress()
        if total:
            rows.append(StageProgress(stage=stage.title, done=done, total=total))
    stopped = rounds[-1].stop_reason
    state = JobState.RUNNING if was_claimed else _state(result)
    command = None
    if state in (JobState.STOPPED, JobState.REVIEWED):
        command = shlex.join(["mapmend", "export" if stopped else "resume", str(run.folder.root)])
    finished = bool(stopped) and result.is_published
    return JobProgress(
        finished=finished,
        stopped=stopped,
        stages=rows,
        state=state,
        command=command,
        stale_exports=Outputs(run.folder).stale_exports(Edition.of(result)),
    )


def _state(result: Result) -> JobState:
    """Return the state of a job whose lock was free a moment ago."""
    folder, review = result.run.folder, result.review
    if result.last.stop_reason and result.is_published:
        exported = (read_whole_json(folder.metrics) or {}).get("review_bytes", review.size)
        return JobState.FINISHED if exported == review.size else JobState.REVIEWED
    is_chosen = result.last.stop_reason and review.moves is not None
    if is_chosen and Result(result.last, moves=not result.moves).is_published:
        return JobState.REVIEWED
    return JobState.RUNNING if folder.is_claimed else JobState.STOPPED
