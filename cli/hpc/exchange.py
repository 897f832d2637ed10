"""Trying MPI with a real exchange, on the ranks that were launched or on two new ones."""

import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from ...core.errors import InputError, MapmendError
from ...dags.executor import mpi

if TYPE_CHECKING:
    from ...models.distributed.group import ProcessGroup

FLOATS = 3_500_000
"""About as many as the default network has weights."""
PATIENCE_S = 120
PROGRAM = "from mapmend.cli.hpc.exchange import main; main()"
FOUND = "found "
"""How the line begins in which new ranks report."""


def among(group: "ProcessGroup") -> str:
    """Average a model's worth of numbers on a second thread, as training does, and check them."""
    array = np.full(FLOATS, group.rank, np.float32)
    hosts = set(group.gather(socket.gethostname()))
    started = time.monotonic()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(group.average, array).result()
    seconds = max(group.gather(time.monotonic() - started))
    if not np.allclose(array, (group.size - 1) / 2):
        raise MapmendError("The ranks' average is wrong. Load another MPI.")
    return (
        f"{group.size} ranks on {len(hosts)} host(s) averaged {array.nbytes / 1e6:.0f} MB "
        f"in {seconds:.2f} s"
    )


def on_this_machine() -> str:
    """Start two ranks as `--ranks` does, and return what `among` finds. MPI may be absent."""
    try:
        process = mpi.start(2, PROGRAM)
    except InputError:
        return "not installed; one rank needs none, and for more there is `pip install mpich`"
    try:
        lines = process.communicate(timeout=PATIENCE_S)[0].splitlines()
    except subprocess.TimeoutExpired:
        lines = [f"no answer in {PATIENCE_S} s"]
    finally:
        process.terminate()
    for line in lines:
        if line.startswith(mpi.FAILURE):
            raise MapmendError(line.removeprefix(mpi.FAILURE))
    found = [line.removeprefix(FOUND) for line in lines if line.startswith(FOUND)]
    if process.returncode != 0 or not found:
        words = next(filter(str.strip, lines), f"exit code {process.returncode}")
        raise MapmendError(
            f"Two ranks did not meet ({words}). Use the `mpiexec` of the MPI that mpi4py loads."
        )
    return found[0]


def main() -> None:
    """Run as a rank that `on_this_machine` started."""
    try:
        with mpi.world() as group:
            line = f"{FOUND}{among(group)}"
    except InputError as error:
        line = f"{mpi.FAILURE}{error}"
    os.write(1, f"{line}\n".encode())
