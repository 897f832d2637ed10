"""Starting MPI ranks on this machine, and telling whether this process is one."""

import json
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from ...core.errors import InputError, MapmendError
from ..workflow import Run

INSTALL = "Several ranks need MPI. Install it with `pip install mpich`, or load the cluster's own."
WHERE = {"device", "strategy", "node_size", "allreduce"}
"""The settings of training that may differ from those that the folder records."""
SIZES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"
OPEN_MPI = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
RANK = "from mapmend.dags.rank import main; main()"
STEP, FAILURE = "step ", "mapmend: "
LOST = (
    "A rank was killed, or MPI failed ({}). If memory ran out, use fewer `--ranks`. "
    "The same command resumes."
)
PATIENCE_S = 30
log = logging.getLogger("mapmend")


def launched_ranks() -> int:
    """How many processes `mpiexec` or `srun` started, this one among them."""
    return next((int(os.environ[name]) for name in SIZES if name in os.environ), 1)


def mpiexec() -> str:
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if not (found := shutil.which("mpiexec", path=folders)):
        raise InputError(INSTALL)
    return found


def launch(run: Run, on_step: Callable[[int], None]) -> None:
    """Train the next round. The ranks stop when their input closes, so none outlives us."""
    job, failures = run.plan.job, []
    arguments = str(run.folder.root), json.dumps(job.model_dump(include=WHERE))
    process = subprocess.Popen(
        [mpiexec(), "-n", str(job.ranks), sys.executable, "-Pc", RANK, *arguments],
        env=OPEN_MPI | dict(os.environ),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    )
    try:
        for line in map(str.strip, process.stdout or ()):
            if line.startswith(STEP):
                on_step(int(line.removeprefix(STEP)))
            elif line.startswith(FAILURE):
                failures.append(line.removeprefix(FAILURE))
            elif line:
                log.debug("mpiexec: %s", line)
    finally:
        try:
            process.communicate(timeout=PATIENCE_S)
        except subprocess.TimeoutExpired:
            process.kill()
    if process.returncode:
        lost = LOST.format(f"exit code {process.returncode}; run.log has mpiexec's words")
        raise (InputError if process.returncode == 2 and failures else MapmendError)(
            failures[0] if failures else lost
        )
