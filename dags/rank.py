"""One MPI rank of a training job."""

import json
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..core.errors import InputError, MapmendError, explain
from ..core.folder import RunFolder, logging_to
from ..core.secrets import redact
from .executor.cluster import Progress
from .executor.mpi import FAILURE, INSTALL, LOST, STEP, launched_ranks
from .learn import learn
from .planning.plan import Plan
from .workflow import Run

if TYPE_CHECKING:
    from ..models.distributed.group import ProcessGroup

log = logging.getLogger("mapmend")


@contextmanager
def world() -> Iterator["ProcessGroup"]:
    """All ranks. A failure in one, on any thread, ends them all: the others would wait forever."""
    try:
        from ..models.distributed.group import MPI, ProcessGroup
    except (ImportError, RuntimeError) as error:
        raise InputError(INSTALL) from error
    team = ProcessGroup()
    if team.size < launched_ranks():
        raise InputError(
            f"{launched_ranks()} processes were started, but MPI sees {team.size}. Use the "
            "launcher of the MPI that mpi4py loads; with MPICH, `srun` needs `--mpi=pmi2`."
        )
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise InputError("This MPI does not provide MPI_THREAD_MULTIPLE. Load one that does.")

    def abort(error: BaseException | None) -> None:
        code, cause = 1, explain(error or Exception())
        if isinstance(error, MapmendError):
            code, cause = 1 + isinstance(error, InputError), str(error)
        elif isinstance(error, KeyboardInterrupt | SystemExit):
            code, cause = getattr(error, "code", 130), "Stopped. The same command resumes."
        line = f"Rank {team.rank} on {socket.gethostname()}: {redact(cause)}"
        if isinstance(error, MPI.Exception):  # a rank may notice a death before the launcher does
            line = LOST.format(f"rank {team.rank} lost its connection")
        os.write(sys.stderr.fileno(), f"{FAILURE}{line}\n".encode())
        time.sleep(0.3)  # for the launcher to pass it on
        team.comm.Abort(code)

    threading.excepthook = lambda failure: abort(failure.exc_value)
    try:
        yield team
        team.barrier()
    except BaseException as error:
        abort(error)


def learn_together(folder: RunFolder, where: dict[str, object], progress: Progress) -> None:
    """The next round, which is ready to be trained. Someone else holds the folder's lock."""
    from ..models.distributed.group import ProcessGroup

    plan = Plan.read(folder)
    job = plan.job.replace(**where)
    team = ProcessGroup(node_size=job.node_size, rings=job.allreduce == "rings")
    round = Run(folder, plan.model_copy(update={"job": job})).rounds()[-1]
    log.debug("Rank %d of %d trains round %d.", team.rank, team.size, round.number)
    learn(round, progress, team)


def main() -> None:
    """A rank that `launch` started."""

    def watch_the_driver() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def show(title: str, done: int, total: int) -> None:
        print(f"{STEP}{done}", flush=True)

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    folder, where = RunFolder(sys.argv[1]), json.loads(sys.argv[2])
    try:
        with world() as team, logging_to(folder.log, team.rank):
            if team.rank == 0:
                threading.Thread(target=watch_the_driver, daemon=True).start()
            learn_together(folder, where, show)
    except InputError as error:
        print(f"{FAILURE}{error}", flush=True)
        sys.exit(2)
