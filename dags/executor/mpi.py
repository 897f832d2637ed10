"""MPI ranks: starting them on this machine, and being one."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import InputError, MapmendError, explain
from ...core.folder import RunFolder
from ...core.secrets import redact
from ..jobs.job import Job

if TYPE_CHECKING:
    from ...models.distributed.group import ProcessGroup

INSTALL = "Several ranks need MPI. Install it with `pip install mpich`, or load the cluster's own."
RANK_SETTINGS = {"device", "strategy", "node_size", "allreduce"}
"""The settings of training that may differ from those that the folder records."""
SIZE_VARIABLES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"
ALLOCATION = "SLURM_", "PMI_", "PMIX_", "HYDRA_BOOTSTRAP", "HYDRA_LAUNCHER", "I_MPI_HYDRA_BOOTSTRAP"
"""How the variables begin by which Slurm tells MPI of an allocation or of a step."""
OPEN_MPI = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
"""Lets Open MPI start more ranks than there are cores, and bind none of them."""
RANK_PROGRAM = "from mapmend.dags.rank import main; main()"
STEP, FAILURE = "step ", "mapmend: "
"""How the lines begin in which a rank reports to the process that launched it."""
LOST = (
    "A rank was killed, or MPI failed ({}). If memory ran out, use fewer `--ranks`. "
    "The same command resumes."
)
PATIENCE_S = 30
"""How long ranks get to write a checkpoint and end, before they are killed."""
log = logging.getLogger("mapmend")


def launched_ranks() -> int:
    """Return how many processes `mpiexec` or `srun` started, this one among them."""
    if "SLURM_PTY_PORT" in os.environ and os.isatty(0):  # typed into the shell of `srun --pty`
        return 1
    return next((int(os.environ[name]) for name in SIZE_VARIABLES if name in os.environ), 1)


def mpiexec() -> str:
    """Return the path of MPI's launcher, preferring the one beside this Python."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if not (program := shutil.which("mpiexec", path=folders)):
        raise InputError(INSTALL)
    return program


def process_manager() -> str:
    """Return the `--mpi` with which `srun` starts the MPI that mpi4py loads."""
    asked = [sys.executable, "-Pm", "mpi4py", "--mpi-lib-version"]
    done = subprocess.run(asked, capture_output=True, errors="replace")
    if done.returncode:
        raise InputError(INSTALL)
    return "pmix" if "Open MPI" in done.stdout else "pmi2"


def start(ranks: int, program: str, *arguments: str) -> subprocess.Popen[str]:
    """Start ranks of a Python program on this machine, with their input and output piped.

    They are not told of an allocation around this process. A launcher that sees one asks the
    scheduler for a step, which may land on other nodes, crash, or wait for ever. One rank needs
    no MPI.
    """
    own = {name: value for name, value in os.environ.items() if not name.startswith(ALLOCATION)}
    launcher = [mpiexec(), "-n", str(ranks)] if ranks > 1 else []
    return subprocess.Popen(
        [*launcher, sys.executable, "-Pc", program, *arguments],
        env=OPEN_MPI | own,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    )


def launch(folder: RunFolder, job: Job, network: str, on_step: Callable[[int], None]) -> None:
    """Train a network of a folder's next round on `job.ranks` new processes, and wait for them.

    The ranks stop when their input closes, so none outlives this process.

    Args:
        folder: The run folder, whose lock the caller holds.
        job: Gives the number of ranks and the `RANK_SETTINGS`.
        network: Its `stem`.
        on_step: Told how many steps are done.
    """
    settings = job.model_dump(include={"ranks", *RANK_SETTINGS})
    arguments = str(folder.root), json.dumps(settings), network
    if os.environ.get("SLURM_JOB_NUM_NODES", "1") != "1":
        log.info("`--ranks` uses this node only. For all nodes, use `srun mapmend train`.")
    process = start(job.ranks, RANK_PROGRAM, *arguments)
    failures = []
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
    if not process.returncode:
        return
    if not failures:
        cause = f"exit code {process.returncode}; run.log has mpiexec's words"
        raise MapmendError(LOST.format(cause))
    raise InputError(failures[0]) if process.returncode == 2 else MapmendError(failures[0])


@contextmanager
def world() -> Iterator["ProcessGroup"]:
    """Yield the group of all ranks.

    A failure in one rank, on any thread, ends them all, as the others would wait for it forever.
    """
    _suit_slurm()
    try:
        from ...models.distributed.group import MPI, ProcessGroup
    except (ImportError, RuntimeError) as error:
        raise InputError(INSTALL) from error
    group = ProcessGroup()
    if group.size < launched_ranks():
        raise InputError(
            f"{launched_ranks()} processes were started, but MPI sees {group.size}. Use the "
            "launcher of the MPI that mpi4py loads; with MPICH, `srun` needs `--mpi=pmi2`."
        )
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise InputError("This MPI does not provide MPI_THREAD_MULTIPLE. Load one that does.")

    def abort(error: BaseException | None) -> None:
        code, cause = exit_of(error or Exception())
        line = f"Rank {group.rank} on {socket.gethostname()}: {redact(cause)}"
        if isinstance(error, MPI.Exception):  # a rank may notice a death before the launcher does
            line = LOST.format(f"rank {group.rank} lost its connection")
        os.write(sys.stderr.fileno(), f"{FAILURE}{line}\n".encode())
        time.sleep(0.3)  # for the launcher to pass it on
        group.comm.Abort(code)

    threading.excepthook = lambda failure: abort(failure.exc_value)
    try:
        yield group
        group.barrier()
    except BaseException as error:
        abort(error)


def _suit_slurm() -> None:
    """Have pip's MPICH connect by libfabric if `srun --mpi=pmi2` started this rank.

    Its default, UCX, has longer addresses than Slurm passes on, and the ranks then wait for ever.
    """
    is_pips = any(distributions(name="mpich")) and "MPI4PY_LIBMPI" not in os.environ
    if is_pips and "PMI_JOBID" in os.environ:
        os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")


def exit_of(error: BaseException) -> tuple[int, str]:
    """Return the exit code and the message with which an error ends a rank."""
    if isinstance(error, MapmendError):
        return 2 if isinstance(error, InputError) else 1, str(error)
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return getattr(error, "code", 130), "Stopped. The same command resumes."
    return 1, explain(error)
