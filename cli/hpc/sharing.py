"""Trying a folder for what a run needs: that all ranks write and see it, and that locks hold."""

import shutil
import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...core.errors import MapmendError
from ...core.files import write_bytes
from ...core.lock import HeldError, holding

Gather = Callable[[Any], list[Any]]
"""Returns every rank's value, in the order of the ranks, once all have called it."""


def check(folder: Path, rank: int, gather: Gather) -> str:
    """Return what was found. All ranks call it together, and all raise if one finds a fault.

    Args:
        folder: A run folder. If it is yet to be made, the nearest folder above it is tried.
        rank: This process's number.
        gather: Among all ranks.
    """
    folder = next(path for path in (folder, *folder.parents) if path.exists())
    host = socket.gethostname()

    def together(action: Callable[[], Any], fault: str) -> list[Any]:
        """Return each rank's result of an action; if it fails on any, raise `fault` on all."""
        value = error = None
        try:
            value = action()
        except OSError as failure:
            error = f"On {host}, {folder} {fault.format(failure.strerror)}"
        values, errors = zip(*gather((value, error)))
        if any(errors):
            raise MapmendError(next(filter(None, errors)))
        return list(values)

    with ExitStack() as stack:

        def make_scratch() -> str | None:
            if rank:
                return None
            scratch = TemporaryDirectory(prefix=".mapmend-doctor-", dir=folder)
            return stack.enter_context(scratch)

        unwritable = "cannot be written ({}). Name another folder."
        unshared = "is not the folder that other ranks see ({}). Name one on a shared file system."
        lockless = "cannot be locked ({}). Name another folder."
        names = together(make_scratch, unwritable)
        scratch, ranks = Path(names[0]), range(len(names))
        together(scratch.stat, unshared)
        together(lambda: write_bytes(scratch / str(rank), b"whole"), unwritable)
        together(lambda: all((scratch / str(other)).read_bytes() for other in ranks), unshared)
        together(lambda: rank or stack.enter_context(holding(scratch / "lock")), lockless)
        if any(together(lambda: _can_lock(scratch / "lock"), lockless)):
            raise MapmendError(
                f"A lock in {folder} does not keep others out. Name a folder on a file system "
                "whose locks hold between machines, or see that no two jobs use one run folder."
            )
    hosts, free = len(set(gather(host))), min(gather(shutil.disk_usage(folder).free)) / 1e9
    return f"{folder} is written, read and locked from {hosts} host(s); {free:,.0f} GB are free"


def _can_lock(path: Path) -> bool:
    """Return whether a second job would get a lock."""
    try:
        with holding(path):
            return True
    except HeldError:
        return False
