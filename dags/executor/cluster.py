"""Stages as Dask tasks, one a block. A block is finished when its record exists."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pyarrow import system_memory_pool

from ...core.errors import InputError, MapmendError, explain
from ...core.files import read_json
from ...models.inference.engines import gpus

if TYPE_CHECKING:
    from distributed import Client

Record = dict[str, Any]
Progress = Callable[[str, int, int], None]
"""Told a stage's title, how much of it is done, and how much there is."""
IN_FLIGHT = 256
"""Tasks at a time, or two for each thread of a larger cluster."""
log = logging.getLogger("mapmend")


class Part(Protocol):
    """What a task is about: mostly a block."""

    @property
    def name(self) -> str: ...


@dataclass(frozen=True)
class Stage:
    title: str
    folder: Path
    task: Callable[[Any], Record]
    blocks: Sequence[Part | None]
    """None stands for a task that is about no one block."""
    on_gpu: bool = False

    def path(self, block: Part | None) -> Path:
        return self.folder / f"{block.name if block else 'summary'}.json"

    def pending(self) -> list[Part | None]:
        return [block for block in self.blocks if not self.path(block).exists()]

    def records(self) -> Iterator[Record]:
        return (read_json(self.path(block)) for block in self.blocks)


def affinity() -> set[int]:
    every = set(range(os.cpu_count() or 1))
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else every


def cores() -> int:
    return len(affinity())


def release_memory() -> None:
    """Hand what the last stage freed back to the system. Arrow's call trims the whole C heap."""
    system_memory_pool().release_unused()


class Cluster(ExitStack):
    """Workers, started or joined when the first task needs them."""

    def __init__(self, workers: int | None, scheduler: str | None, progress: Progress) -> None:
        super().__init__()
        self.workers, self.scheduler, self.progress = workers or cores(), scheduler, progress
        self._client: Client | None = None
        self._names: dict[Callable[[Any], Record], str] = {}

    @contextmanager
    def sharing(self, *stages: Stage) -> Iterator[None]:
        """Leave the stages' tasks with the workers, which costs seconds for a large plan."""
        from .worker import shared

        with ExitStack() as stack:
            for task in {stage.task for stage in stages} - self._names.keys():
                self._names[task] = stack.enter_context(shared(self.connect(), task))
                stack.callback(self._names.pop, task)
            yield

    def finish(self, stage: Stage) -> None:
        """Run the tasks that have no record yet, a bounded number at a time."""
        from distributed import as_completed

        from .worker import perform

        if not (pending := stage.pending()):
            return
        client, total = self.connect(), len(stage.blocks)
        self.progress(stage.title, total - len(pending), total)
        waiting, running = iter(pending), as_completed(loop=client.loop)
        blocks: dict[Any, str] = {}

        first = [*range(gpus())] if stage.on_gpu and not self.scheduler else []

        def room() -> int:
            return max(IN_FLIGHT, 2 * sum(client.nthreads().values()))

        def submit(most: int) -> None:
            for block in islice(waiting, max(most - len(blocks), 0)):
                arguments = self._names[stage.task], block, stage.path(block)
                future = client.submit(perform, *arguments, pure=False, workers=first or None)
                blocks[future.key] = f"{stage.title}, block {block.name}" if block else stage.title
                running.add(future)

        with self.sharing(stage):
            submit(most := room())
            for done, future in enumerate(running, total - len(pending) + 1):
                where = blocks.pop(future.key)
                try:
                    log.debug("%s: finished on %s", where, future.result())
                except MapmendError:
                    raise
                except Exception as error:
                    raise MapmendError(f"{where}: {explain(error)}") from error
                self.progress(stage.title, done, total)
                submit(most := most if done % IN_FLIGHT else room())  # workers may come late

    def connect(self) -> "Client":
        if not self._client:
            self._client = self.enter_context(self._join() if self.scheduler else self._start())
        return self._client

    def _join(self) -> "Client":
        from distributed import Client

        try:
            client = Client(self.scheduler, timeout=15, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self.scheduler}. Check the address, "
                "or leave `--scheduler` out to run on this machine."
            ) from error
        if not client.nthreads():
            log.info("The scheduler at %s has no workers yet; waiting for one.", self.scheduler)
        return client

    def _start(self) -> "Client":
        import dask
        from distributed import Client, LocalCluster

        threads = str(max(cores() // self.workers, 1))
        settings = {
            # These reach this process too, and its ranks, so torch's threads are set in `env`.
            "distributed.nanny.pre-spawn-environ": {"OPENBLAS_NUM_THREADS": 1},
            "distributed.worker.profile.enabled": False,
            "distributed.admin.tick.interval": "500ms",
        }
        self.enter_context(dask.config.set(settings))
        cluster = LocalCluster(
            n_workers=self.workers,
            threads_per_worker=1,
            env={"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads},
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            preload=["mapmend.dags.executor.worker"],
        )
        return Client(self.enter_context(cluster), set_as_default=False)
