"""The real pipeline on a generated town."""

import logging
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.folder import RunFolder
from ...dags.commands import evaluate, run
from ...dags.executor.stage import Progress
from ...dags.jobs.job import Job
from ...dags.migration.plans import stored_plan
from .town import Town

SIZE_M = 1000
SMALL: dict[str, Any] = {"widths": (16, 16), "steps": 50, "rounds": 2}
"""A generated town is far easier to learn than a real one."""
log = logging.getLogger("mapmend")


def demo(out: Path, progress: Progress) -> None:
    """Generate a town in the run folder `out`, mend its map, and log the scores of both."""
    folder = RunFolder(out)
    town = Town(folder.root / "town")
    job = Job(imagery=town.photo, labels=town.damaged, encoder_weights="none", **SMALL)
    if folder.plan.exists():  # it keeps the network that it has trained
        job = stored_plan(folder).job
    if Path(job.imagery[0]).name != town.photo.name:
        raise InputError(f"{folder.root} holds another job's results. Name another folder.")
    with folder.claim():
        log.info("This town is generated: its photo and its labels show no real place.")
        log.info("Its map lacks about half the houses and some streets, and sits metres off.")
        town.generate(SIZE_M)
    run(job.replace(imagery=town.photo, labels=town.damaged), out, progress=progress, replace=True)
    before, after = (evaluate(source, town.truth) for source in (town.damaged, out))
    for layer in before:
        scores = before[layer]["f1"], after[layer]["f1"]
        log.info(
            "F1 of %s against the generated truth: %.2f as given, %.2f mended.", layer, *scores
        )
