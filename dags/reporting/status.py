"""How far a job has come."""

from pathlib import Path
from typing import Any

from ...core.folder import RunFolder
from ...preview.progress import JobProgress, StageProgress
from ..workflow import Result, Run


def status(out: str | Path) -> dict[str, Any]:
    """Return how far the job in the folder `out` has come. Takes no lock.

    Returns:
        `finished`; `stopped`, which says why no further round runs, or is None; and `stages`, each
        with its title as `stage`, and `done` of `total` in blocks or training steps.
    """
    return job_progress(Run.open(RunFolder(out))).to_json()


def job_progress(run: Run) -> JobProgress:
    """Return the progress of every stage that has work, up to the current round and the export."""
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
    return JobProgress(finished=bool(stopped) and result.is_published, stopped=stopped, stages=rows)
