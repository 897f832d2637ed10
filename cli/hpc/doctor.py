"""Checking that a job could run here: in this process, or on all ranks of `mpiexec` or `srun`."""

import logging
import socket
from collections.abc import Callable
from pathlib import Path

from ...core.errors import MapmendError
from ...core.folder import RunFolder
from ...dags.executor import mpi
from . import checks, exchange, sharing

log = logging.getLogger("mapmend")


def doctor(out: str | Path, device: str = "auto") -> None:
    """Log a line for each check, and raise `MapmendError` at the end if any has failed.

    Args:
        out: The run folder, or where it will be. Nothing is left there.
        device: `auto`, `cpu`, `cuda` or `mps`.
    """
    folder, rank = RunFolder(out).root, 0
    if mpi.launched_ranks() == 1:
        failed = _check_all(folder, lambda: checks.device(device, 0), exchange.on_this_machine)
    else:
        with mpi.world() as group:
            rank = group.rank
            failed = _check_all(
                folder,
                lambda: checks.device(device, group.own_gpu(device)),
                lambda: exchange.among(group),
                rank,
                group.gather,
            )
    if failed and rank == 0:
        raise MapmendError(f"Failed: {', '.join(failed)}. Each one's line gives the remedy.")


def _check_all(
    folder: Path,
    check_device: Callable[[], str],
    check_mpi: Callable[[], str],
    rank: int = 0,
    gather: sharing.Gather = lambda value: [value],
) -> list[str]:
    """Run each check on all ranks, let the first log the outcomes, and return those that failed."""
    failed = []
    for title, check in {
        "Geodata": checks.geodata,
        "Device": check_device,
        "MPI": check_mpi,
        "Folder": lambda: sharing.check(folder, rank, gather),
    }.items():
        hosts: dict[tuple[bool, str], set[str]] = {}
        for outcome, host in gather((_outcome(check), socket.gethostname())):
            hosts.setdefault(outcome, set()).add(host)
        for (passed, words), where in hosts.items() if rank == 0 else ():
            note = f" [{', '.join(sorted(where))}]" if len(hosts) > 1 else ""
            log.info("%-8s%-8s%s%s", title, "ok" if passed else "FAILED", words, note)
        if not all(passed for passed, _ in hosts):
            failed.append(title)
    return failed


def _outcome(check: Callable[[], str]) -> tuple[bool, str]:
    """Return whether a check passes, and its words on one line."""
    try:
        return True, check()
    except MapmendError as error:
        words = str(error)
    except Exception as error:
        words = f"{type(error).__name__}: {error}. Install mapmend in a new environment."
    return False, " ".join(words.split())
