"""One rank of a training job."""

import json
import logging
import os
import signal
import sys
import threading
from typing import Any

from ..core.folder import RunFolder, logging_to
from ..core.memory import collect_seldom
from ..core.secrets import redact
from .executor.mpi import FAILURE, STEP, exit_of, world
from .executor.stage import Progress
from .stages.train import Train
from .workflow import Run

log = logging.getLogger("mapmend")


def train_as_rank(
    folder: RunFolder, settings: dict[str, Any], stem: str, progress: Progress
) -> None:
    """Train a network of a folder's next round together with all other ranks.

    A rank that has no GPU left, or that the steps cannot feed, only waits for the others.

    Args:
        folder: The run folder. Its next round is prepared, and someone holds its lock.
        settings: Those of the job's settings that replace the recorded ones, such as `strategy`.
        stem: The network's.
        progress: Told of each step, on the first rank.
    """
    from ..models.distributed.distributed_strategy import DistributedStrategy
    from ..models.distributed.group import ProcessGroup
    from ..models.training.loop import deferred_signals

    network, everyone = _network(folder, settings, stem), ProcessGroup()
    job, gpu = network.job, everyone.own_gpu(network.job.device)
    able = [rank for rank, one in enumerate(everyone.gather(gpu)) if one is not None]
    useful = everyone.gather(everyone.rank or network.useful_ranks(everyone.size, len(able)))[0]
    comm = everyone.comm.Split(trains := everyone.rank in able[:useful])
    if trains:
        rings = job.allreduce == "rings" and useful == everyone.size  # they need equal nodes
        group = ProcessGroup(comm, job.node_size, rings)
        log.debug("Rank %d of %d trains %s.", group.rank, group.size, stem)
        network.finish(progress, DistributedStrategy(job.strategy, group, gpu or 0))
    with deferred_signals():  # an idle rank must not end the others before their checkpoint
        everyone.barrier()


def _network(folder: RunFolder, settings: dict[str, Any], stem: str) -> Train:
    networks = Run.open(folder, **settings).current_round().networks
    [network] = (one for one in networks if isinstance(one, Train) and one.stem == stem)
    return network


def main() -> None:
    """Run as a rank that `mpi.launch` started, with the first arguments of `train_as_rank`."""
    from ..models.distributed.strategy import Strategy

    def stop_when_input_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def print_step(title: str, done: int, total: int) -> None:
        print(f"{STEP}{done}", flush=True)

    collect_seldom()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    folder, settings, stem = RunFolder(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3]
    watch = threading.Thread(target=stop_when_input_closes, daemon=True)
    try:
        if settings["ranks"] == 1:
            with logging_to(folder.log, 0):
                watch.start()
                _network(folder, settings, stem).finish(print_step, Strategy())
            return
        with world() as group, logging_to(folder.log, group.rank):
            if group.rank == 0:
                watch.start()
            train_as_rank(folder, settings, stem, print_step)
    except BaseException as error:
        code, cause = exit_of(error)
        print(f"{FAILURE}{redact(cause)}", flush=True)
        sys.exit(code)
