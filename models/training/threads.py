"""Training on only as many threads as there are free cores.

Torch shares each operation evenly among its threads and waits for the last. So one thread that
loses its core to another program makes a step slower than it is without that thread.
"""

import time
from contextlib import AbstractContextManager

import psutil
import torch

WATCHED_SECONDS = 1
"""The cores' load is averaged over at least this long."""
NEARLY_FREE = 0.25
"""A core counts as free if other programs take no more than this share of it."""


class FreeCores(AbstractContextManager):
    """Lowers torch's threads while other programs are busy, and restores them at the end."""

    def __init__(self) -> None:
        self.most, self.since = torch.get_num_threads(), _clocks()

    def __exit__(self, *error: object) -> None:
        torch.set_num_threads(self.most)

    def follow(self) -> None:
        """Take a thread for each core that was lately ours or idle. Call it between steps."""
        (wall, free), (wall_before, free_before) = (now := _clocks()), self.since
        if wall - wall_before >= WATCHED_SECONDS:
            cores = int((free - free_before) / (wall - wall_before) + NEARLY_FREE)
            torch.set_num_threads(min(max(cores, 1), self.most))
            self.since = now


def _clocks() -> tuple[float, float]:
    """Return the time, and the core seconds that this process used or could have used."""
    cores, process = psutil.cpu_times(percpu=True), psutil.Process()
    allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(cores))
    idle = sum(core.idle for number, core in enumerate(cores) if number in allowed)
    return time.monotonic(), time.process_time() + idle
