"""A lock for one job at a time, which also holds where a file system's locks do not.

NFS with `nolock`, Lustre with `localflock` and GPFS keep `flock` within one machine, and some
mounts refuse it. So a holder also keeps a lease: a file that it rewrites while it lives.
No clocks are compared to take a lease over.

`filelock.SoftFileLease` cannot replace this module. It takes over a killed holder's lease only by
`RENAME_EXCHANGE`, which NFS refuses, so there the folder would stay locked for good.
"""

import _thread
import errno
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

from .errors import MapmendError
from .files import key
from .nfs import fresh_stat, refresh

PROBE_S = 0.1
"""A lock that is held for longer is a job's, and not that of a look at `is_held`."""
BEAT_S = 2.0
"""Between two renewals of a lease."""
EXPIRY_S = 60.0
"""A lease that is not renewed for so long is a dead job's."""
UNSUPPORTED = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP
log = logging.getLogger("mapmend")


class HeldError(Exception):
    """Another job holds the lock. The message is its host, if that is known."""


@contextmanager
def holding(path: Path) -> Iterator[None]:
    """Hold the lock at `path`, or raise `HeldError`.

    The lease of a killed holder is taken over at once on its own machine, and elsewhere after
    `EXPIRY_S`. A holder that finds its own lease taken is interrupted.
    """
    with _system_lock(path, 10 * PROBE_S) as is_locked, _lease(path) as ours:
        others = [lease for lease in _leases(path) if lease != ours]
        _await_expiry([lease for lease in others if not (is_locked and _is_from_here(lease))])
        for lease in others:
            lease.unlink(missing_ok=True)
        yield


def is_held(path: Path) -> bool:
    """Return whether a job holds the lock. Another machine's lease is judged by its age."""
    is_locked = False
    try:
        if path.exists():
            with _system_lock(path, PROBE_S) as is_locked:
                pass
    except HeldError:
        return True
    except OSError:  # one who may not write here still sees the leases
        pass
    for lease in _leases(path):
        with suppress(OSError):
            is_renewed = time.time() - fresh_stat(lease).st_mtime < EXPIRY_S
            if is_renewed and not (is_locked and _is_from_here(lease)):
                return True
    return False


@contextmanager
def _system_lock(path: Path, seconds: float) -> Iterator[bool]:
    """Hold the operating system's lock, and yield whether the file system has such a thing."""
    descriptor, deadline = os.open(path, os.O_RDWR | os.O_CREAT, 0o666), time.monotonic() + seconds
    try:
        while (is_locked := _try_lock(descriptor)) is None:
            if time.monotonic() > deadline:
                raise HeldError
            time.sleep(PROBE_S / 4)
        yield is_locked
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool | None:
    """Return True if a file is now locked, False if it cannot be, and None if another has it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return None
    except OSError as error:
        if error.errno in UNSUPPORTED:
            return False
        raise
    return True


@contextmanager
def _lease(path: Path) -> Iterator[Path]:
    """Keep a lease renewed, and yield its file.

    Each job makes its own before it looks for others, so of two that start together at least one
    sees the other.
    """
    lease = path.with_name(f"{path.name}.{_machine()}.{uuid4().hex}")
    ended, lost = threading.Event(), threading.Event()
    is_main = threading.current_thread() is threading.main_thread()

    def renew() -> None:
        for beat in count(1):
            if ended.wait(BEAT_S):
                return
            try:
                with lease.open("r+") as file:
                    file.write(f"{socket.gethostname()} {beat}")
            except FileNotFoundError:
                lost.set()
                if is_main:
                    _interrupt_main()
                return
            except OSError:  # the next beat may get through
                continue

    with ExitStack() as stack:
        stack.callback(lease.unlink, missing_ok=True)
        lease.write_text(f"{socket.gethostname()} 0")
        (renewer := threading.Thread(target=renew, daemon=True)).start()
        stack.callback(renewer.join)
        stack.callback(ended.set)
        try:
            yield lease
        except (KeyboardInterrupt, SystemExit):
            if not lost.is_set():
                raise
    if lost.is_set():
        raise MapmendError(
            f"This job lost its lock on {path.parent}: the folder was deleted, or another job took "
            "it while this one was suspended. Once no other is running, the same command resumes."
        )


def _interrupt_main() -> None:
    """Stop the main thread as Ctrl-C would, or as SIGTERM in the background of a script."""
    is_ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    _thread.interrupt_main(signal.SIGTERM if is_ignored else signal.SIGINT)


def _await_expiry(leases: list[Path]) -> None:
    """Return once some leases are gone or have expired. Raise `HeldError` if one is renewed."""
    first = {lease: text for lease in leases if (text := _read(lease)) is not None}
    started, is_told = time.monotonic(), False
    while first and (waited := time.monotonic() - started) < EXPIRY_S:
        if waited > 2 * BEAT_S and not is_told:
            words = "A job has left its lock in %s. It is taken over if it stays silent for %d s."
            log.info(words, leases[0].parent, EXPIRY_S)
            is_told = True
        time.sleep(BEAT_S / 4)
        for lease in [*first]:
            if (text := _read(lease)) is None:
                del first[lease]
            elif text != first[lease]:
                raise HeldError(text.partition(" ")[0])


def _read(lease: Path) -> str | None:
    """Return what a lease says, or None if it is gone."""
    try:
        return lease.read_text()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ESTALE):
            return None
        raise


def _leases(path: Path) -> list[Path]:
    refresh(path.parent)
    return sorted(path.parent.glob(f"{path.name}.*"))


def _is_from_here(lease: Path) -> bool:
    """Return whether a lease's holder would show in this machine's own locks."""
    return lease.name.split(".")[-2] == _machine()


def _machine() -> str:
    """Return a digest of this host's name and, on Linux, of this boot."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    return key(socket.gethostname(), boot.exists() and boot.read_text())
