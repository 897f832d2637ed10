"""One MPI rank of a training job."""

import json
import logging
import os
import signal
import sys
import threading
from typing import Any

from ..core.errors import InputError
from ..core.folder import RunFolder, logging_to
from ..core.memory import collect_seldom
from .executor.mpi import FAILURE, STEP, world
from .executor.stage import Progress
from .stages.train import Train
from .workflow import Run

log = logging.getLogger("mapmend")


def train_as_rank(
    folder: RunFolder, settings: dict[str, Any], stem: str, progress: Progress
) -> None:
    """Train a network of a folder's next round together with all other ranks.

    Args:
        folder: The run folder. Its next round is prepared, and someone holds its lock.
        settings: Those of the job's settings that replace the recorded ones, such as `strategy`.
        stem: The network's.
        progress: Told of each step, on the first rank.
    """
    from ..models.distributed.distributed_strategy import DistributedStrategy
    from ..models.distributed.group import ProcessGroup

    run = Run.open(folder, **settings)
    job, networks = run.plan.job, run.current_round().networks
    [network] = (one for one in networks if isinstance(one, Train) and one.stem == stem)
    group = ProcessGroup(node_size=job.node_size, rings=job.allreduce == "rings")
    log.debug("Rank %d of %d trains %s.", group.rank, group.size, stem)
    network.finish(progress, DistributedStrategy(job.strategy, group))


def main() -> None:
    """Run as a rank that `mpi.launch` started, with the first arguments of `train_as_rank`."""

    def stop_when_input_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def print_step(title: str, done: int, total: int) -> None:
        print(f"{STEP}{done}", flush=True)

    collect_seldom()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    folder, settings = RunFolder(sys.argv[1]), json.loads(sys.argv[2])
    try:
        with world() as group, logging_to(folder.log, group.rank):
            if group.rank == 0:
                threading.Thread(target=stop_when_input_closes, daemon=True).start()
            train_as_rank(folder, settings, sys.argv[3], print_step)
    except InputError as error:
        print(f"{FAILURE}{error}", flush=True)
        sys.exit(2)
