"""Slurm's own commands."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...core.errors import InputError

OF_A_JOB = re.compile(
    r"(?!SLURM_(CONF|CLUSTERS|JWT|MPI_TYPE))(SLURMD?_|SRUN_|PMIX?_|(CUDA|HIP|ROCR)_VISIBLE_DEVICES)"
)
"""Matches the start of the variables that describe the job or step in which a process runs."""


def sbatch(script: Path, options: Sequence[str], after: str | None) -> str:
    """Submit a script to run in its own folder, with its output beside it. Return the job's id.

    Args:
        script: The file.
        options: For `sbatch`.
        after: A job that must succeed first. If that fails, this one is cancelled.
    """
    order = [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"] if after else []
    output = str(script.with_suffix(".out")).replace("%", "%%")  # Slurm reads it as a pattern
    place = f"--chdir={script.parent}", f"--output={output}"
    printed = _call("sbatch", *place, *options, "--parsable", *order, script)
    job = printed.strip().rpartition("\n")[2].partition(";")[0]
    if not job.isdigit():
        raise InputError(f"`sbatch` queued no job for {script.name}. Check the `--sbatch` options.")
    return job


def queued() -> set[str]:
    """Return the ids of this user's jobs that wait or run."""
    return set(_call("squeue", "--me", "--all", "--noheader", "--format=%A").split())


def cancel(jobs: Iterable[str]) -> None:
    """Cancel jobs by their ids."""
    _call("scancel", *jobs)


def _call(program: str, *arguments: str | Path) -> str:
    """Return what one of Slurm's programs prints. Raise `InputError` with its words if it fails."""
    try:
        done = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=_outside_any_job(),
        )
    except FileNotFoundError:
        raise InputError(
            f"Slurm's `{program}` is not on the path. Submit from a login node, or do the job "
            "here with `mapmend resume`."
        ) from None
    if done.returncode:
        words = " ".join(done.stderr.split()).rstrip(".")
        raise InputError(
            f"`{program}` failed ({words}). See what the cluster offers with `sinfo`, and check "
            "`--nodes`, `--gpus`, `--cpus`, memory and the `--sbatch` options against it."
        )
    return done.stdout


def _outside_any_job() -> dict[str, str]:
    """Return this process's environment without what Slurm says of a job around it.

    `sbatch` passes its environment on, and a new job would take those CPUs and tasks for its own.
    """
    is_inside = "SLURM_JOB_ID" in os.environ
    return {
        name: text for name, text in os.environ.items() if not (is_inside and OF_A_JOB.match(name))
    }
