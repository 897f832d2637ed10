"""The C library's heap, and Python's garbage collector."""

import atexit
import ctypes
import gc
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    Otherwise each large array's pages are handed back to the system, and faulted in again.
    """
    if sys.platform == "linux":
        for setting in M_TRIM_THRESHOLD, M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(setting, 2**30)


def collect_seldom() -> None:
    """Make full garbage collections rare, and skip the one at exit. Only for our own processes.

    Importing torch and the geodata libraries sets off many, which take a quarter of that time.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def release_memory() -> None:
    """Hand the memory that glibc has kept back to the system."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
