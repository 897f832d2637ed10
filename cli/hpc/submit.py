"""Submitting what is left of a planned job to Slurm, as a chain of batch jobs."""

import logging
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import InputError
from ...core.files import read_whole_json, write_bytes, write_json
from ...core.folder import RunFolder
from ...dags.executor import mpi
from ...dags.migration.folders import claiming
from ...dags.migration.plans import stored_plan
from ...dags.stages.train import Train
from ...dags.workflow import Run
from . import slurm
from .script import Script

CPUS = 8
"""Of a node, unless the user or the job's `workers` says."""
DRIVER_GB, WORKER_GB, RANK_GB = 3, 2, 4
"""The memory that is asked for each process. A worker's is for blocks of up to 2,048 pixels."""
log = logging.getLogger("mapmend")


@dataclass(frozen=True)
class Resources:
    """What a chain asks Slurm for.

    Attributes:
        nodes: For training. The other stages take one.
        gpus: Of each node that trains or predicts, with a rank or a worker for each. By default 1
            if the job's device is `cuda`, and else none.
        cpus: Of each node. By default the job's `workers`, or `CPUS`.
        sbatch: Further options for every job.
        train_sbatch: Further options for the jobs that train or have GPUs, which override those.
    """

    nodes: int = 1
    gpus: int = 0
    cpus: int = 0
    sbatch: tuple[str, ...] = ()
    train_sbatch: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for option in *self.sbatch, *self.train_sbatch:
            if not option.startswith("-") or option in ("-", "--"):
                raise InputError(
                    f"`{option}` is not an option of sbatch. Give each as one word, like "
                    "`--sbatch=--time=4:00:00`."
                )


def submit(
    out: str | Path, resources: Resources, scheduler: str | None = None, dry_run: bool = False
) -> None:
    """Write a script for each stage that is left of the job in `out`, and queue them in order.

    Args:
        out: The run folder of a planned job. The scripts and their output go to its `slurm/`.
        resources: What to ask for.
        scheduler: A Dask cluster for the stages other than training, in place of the job's own.
        dry_run: Whether only to write the scripts.
    """
    folder = RunFolder(out)
    stored_plan(folder)  # refuses a folder without a job, before the lock would make it one
    scripts = folder.root / "slurm"
    if "\\" in str(scripts):
        raise InputError(f"Slurm drops the backslash from {folder.root}. Rename the folder.")
    record = scripts / "jobs.json"
    if (earlier := read_whole_json(record)) and (left := sorted(slurm.queued() & {*earlier})):
        raise InputError(
            f"Jobs for {folder.root} are still in the queue. Wait for them, or run "
            f"`scancel {' '.join(left)}`."
        )
    settings = {"scheduler": scheduler} if scheduler else {}
    with claiming(folder):  # let go before the first job can start
        run = Run.open(folder, **settings)
        paths = {scripts / f"{script.name}.sh": script for script in chain(run, resources)}
        for path, script in paths.items():
            write_bytes(path, os.fsencode(script.text(folder.work, scripts)))
        if not run.plan.job.scheduler and run.round(1).final.drops_pixels:
            log.info("All but training runs on one node. For more, give `--scheduler`.")
        if dry_run:
            log.info("Wrote %s to %s.", ", ".join(path.name for path in paths), scripts)
            return
        for network in run.round(1).networks:
            if isinstance(network, Train) and not network.summary:
                network.first_network()  # fetches the encoder, as compute nodes may be offline
    jobs = _queue(paths, record)
    for job, script in zip(jobs, paths.values()):
        log.info("%-10s job %s", script.name, job)
    log.info("Their output goes to %s. To stop them: scancel %s", scripts, " ".join(jobs))


def chain(run: Run, resources: Resources) -> list[Script]:
    """Return the jobs that finish a run, in order, with as many rounds as it may take.

    `tile` always comes first, as it also makes again the lost files that training needs.
    """
    job, current = run.plan.job, run.current_round()
    resources = replace(
        resources,
        cpus=resources.cpus or job.workers or CPUS,
        gpus=resources.gpus or int(job.device == "cuda"),
    )
    predicts_early = run.plan.recipe.is_adapting
    scripts = [_on_dask(run, resources if predicts_early else replace(resources, gpus=0), "tile")]
    if not current.stop_reason:
        training, mending = _training(run, resources), _on_dask(run, resources, "mend")
        last = max(job.rounds, 1) if run.plan.recipe.learns_labels else 1
        for number in range(current.number, last + 1):
            if number > current.number or not current.is_trained:
                scripts.append(replace(training, name=f"train-{number}"))
            scripts.append(replace(mending, name=f"mend-{number}"))
    return [*scripts, _on_dask(run, resources, "export")]


def _on_dask(run: Run, resources: Resources, command: str) -> Script:
    """Return the job of a command that runs on the job's Dask cluster, or on one node's workers."""
    job, arguments, cpus = run.plan.job, [command, str(run.folder.root)], resources.cpus
    if job.scheduler:
        arguments.append(f"--scheduler={job.scheduler}")
        return Script(command, arguments, cpus, DRIVER_GB + WORKER_GB, options=resources.sbatch)
    workers, gpus = max(min(job.workers or cpus, cpus), resources.gpus), resources.gpus
    arguments.append(f"--workers={workers}")
    if gpus or job.device == "cuda":
        arguments.append(f"--device={'cuda' if gpus else 'auto'}")
    memory_gb = DRIVER_GB + math.ceil(workers * WORKER_GB * max(job.block_size / 2048, 1) ** 2)
    options = (*resources.sbatch, *(resources.train_sbatch if gpus else ()))
    return Script(command, arguments, cpus, memory_gb, gpus=gpus, options=options)


def _training(run: Run, resources: Resources) -> Script:
    """Return the job that trains a round: a rank a GPU, or else the job's `ranks` on each node."""
    job, arguments = run.plan.job, ["train", str(run.folder.root), "--ranks=1"]
    if not run.plan.recipe.steps:  # the model is only copied
        return Script("train", [*arguments, "--device=cpu"], 1, DRIVER_GB, options=resources.sbatch)
    tasks = resources.gpus or job.ranks
    return Script(
        "train",
        [*arguments, "--device=cuda"] if resources.gpus else arguments,
        cpus=max(resources.cpus // tasks, 1),
        memory_gb=DRIVER_GB + tasks * RANK_GB,
        nodes=resources.nodes,
        tasks=tasks,
        gpus=resources.gpus,
        mpi=mpi.process_manager() if resources.nodes * tasks > 1 else None,
        options=(*resources.sbatch, *resources.train_sbatch),
    )


def _queue(scripts: dict[Path, Script], record: Path) -> list[str]:
    """Queue each script after the one before, and record and return the ids: all, or none."""
    jobs: list[str] = []
    try:
        for path, script in scripts.items():
            jobs.append(slurm.sbatch(path, script.options, after=jobs[-1] if jobs else None))
        write_json(record, jobs)
    except BaseException:
        if jobs:
            slurm.cancel(jobs)
        raise
    return jobs
