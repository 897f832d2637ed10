"""The C library's heap."""

import ctypes
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    Otherwise each large array's pages are handed back to the system, and faulted in again.
    """
    if sys.platform == "linux":
        for setting in M_TRIM_THRESHOLD, M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(setting, 2**30)


def release_memory() -> None:
    """Hand freed memory back to the system. Arrow's call trims the whole C heap."""
    from pyarrow import system_memory_pool

    system_memory_pool().release_unused()
