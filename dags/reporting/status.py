"""How far a job has come."""

from pathlib import Path

from ...core.folder import RunFolder
from .. import order as stages
from ..executor.cluster import Record, Stage
from ..learn import steps_done
from ..planning.plan import Plan
from ..publish import published
from ..workflow import Run


def status(out: str | Path) -> Record:
    """How far the job in a folder has come. Takes no lock."""
    folder = RunFolder(out)
    return standing(Run(folder, Plan.read(folder)))


def standing(run: Run) -> Record:
    rounds, job = run.rounds(), run.plan.job
    rows: list[Record] = []

    def show(*listed: Stage) -> None:
        for stage in (stage for stage in listed if stage.blocks):
            size = len(stage.blocks)
            rows.append({"stage": stage.title, "done": size - len(stage.pending()), "total": size})

    show(*stages.tiling(run))
    for round in rounds:
        show(stages.preparing(round))
        if run.plan.steps:
            rows.append(
                {
                    "stage": stages.title(round, "train"),
                    "done": steps_done(round),
                    "total": run.plan.steps,
                }
            )
        if job.rounds:
            show(*stages.mapping(round))
    last = rounds[-1]
    if not job.rounds or job.train_area or not run.moves:
        show(*stages.mapping(last.final))
    show(*stages.exporting(last.final))
    return {"finished": bool(last.stop) and published(last), "stopped": last.stop, "stages": rows}
