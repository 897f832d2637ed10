"""Running a stage on Dask."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError, MapmendError, explain
from ...models.gpus import gpus, visibility_variable
from ..jobs.job import Job
from .base import Executor, task_name
from .code import code_digest
from .cores import cpu_count
from .stage import DeviceStage, Part, Progress, Stage
from .tasks import Dealer, Task

if TYPE_CHECKING:
    from distributed import Client

RECOUNT_S = 2
"""How often the workers are counted, as they may come late."""
RESTART_S = 300
"""How long a worker may take to start again. Imports are slow on a shared file system."""
log = logging.getLogger("mapmend")


class Cluster(Executor):
    """Dask workers, started or joined when the first task needs them, and left on exit.

    Args:
        progress: As for `Executor`.
        job: Gives the number of `workers` to start, by default one a core, or the `scheduler` of a
            cluster to join instead.
    """

    def __init__(self, progress: Progress, job: Job) -> None:
        super().__init__(progress, job)
        self.workers, self.scheduler = job.workers or cpu_count(), job.scheduler
        self._client: Client | None = None
        self._names: dict[Stage, str] = {}
        self._has_used_gpus = False

    @contextmanager
    def sharing(self, *stages: Stage) -> Iterator[None]:
        """Keep some stages on the workers. Sending one costs seconds if it has many scenes."""
        from .worker import shared

        with ExitStack() as stack:
            for stage in set(stages) - self._names.keys():
                self._names[stage] = stack.enter_context(shared(self.connect(), stage))
                stack.callback(self._names.pop, stage)
            yield

    def check(self) -> None:
        """Refuse a scheduler that does not answer. Local workers still start only when needed."""
        if self.scheduler:
            self.connect()

    def release_gpus(self) -> None:
        """Restart the local workers that hold a GPU, as a process lets go of one only by ending."""
        if self._has_used_gpus and not self.scheduler:
            self.connect().restart_workers(self._gpu_workers(), timeout=RESTART_S)
            self._has_used_gpus = False

    def connect(self) -> "Client":
        """Return the Dask client. The first call starts or joins the cluster."""
        if not self._client:
            self._client = self.enter_context(self._join() if self.scheduler else self._start())
        return self._client

    def _run(self, stage: Stage, pending: list[Part | None], total: int, title: str) -> None:
        """Have the workers do the `pending` blocks, of `total` in all, of a shared stage."""
        from distributed import KilledWorker

        dealer = Dealer(pending, stage.remote_tasks)
        self.progress(title, done := total - len(pending), total)
        for task, future in self._completed(stage, dealer):
            try:
                outcome = future.result()
            except MapmendError:
                raise
            except Exception as error:
                if isinstance(error, KilledWorker) and not task.is_trial:
                    dealer.split(task)
                    continue
                stage.scope.folder.refresh()
                failed, *_ = stage.pending(task.blocks) or task.blocks
                raise MapmendError(f"{task_name(title, failed)}: {explain(error)}") from error
            dealer.settle(task, outcome.done, outcome.seconds)
            for block in task.blocks[: outcome.done]:
                log.debug("%s: finished on %s", task_name(title, block), outcome.where)
            done += outcome.done
            self.progress(title, done, total)
        stage.scope.folder.refresh()

    def _completed(self, stage: Stage, dealer: Dealer) -> Iterator[tuple[Task, Any]]:
        """Submit a bounded number of tasks at a time, and yield each with its ended future."""
        from distributed import as_completed

        from .worker import GPU, perform

        client, name, is_remote = self.connect(), self._names[stage], bool(dealer.most_tasks)
        on_gpus = isinstance(stage, DeviceStage) and self._takes_gpus(stage)
        self._has_used_gpus |= on_gpus
        running, recount = as_completed(loop=client.loop), 0.0
        submitted: dict[Any, Task] = {}
        while dealer or submitted:
            if time.monotonic() > recount:
                dealer.threads = (
                    len(self._gpu_workers()) if on_gpus else sum(client.nthreads().values())
                )
                recount = time.monotonic() + RECOUNT_S
            while dealer and len(submitted) < dealer.in_flight:
                task = dealer.deal()
                future = client.submit(
                    perform,
                    code_digest(),
                    name,
                    task,
                    is_remote,
                    pure=False,
                    resources={GPU: 1} if on_gpus else None,
                )
                submitted[future.key] = task
                running.add(future)
            future = next(running)
            yield submitted.pop(future.key), future

    def _takes_gpus(self, stage: DeviceStage) -> bool:
        """Return whether a stage's tasks are to run on the workers with a GPU, and on no other."""
        if not stage.uses_gpu:
            return False
        if not self.scheduler:
            return bool(gpus(stage.device))
        if stage.device == "auto":
            self.connect().wait_for_workers(1)
            return bool(self._gpu_workers())
        if not self._gpu_workers():
            log.info("Waiting for a worker that was started with `--resources GPU=1`.")
        return True

    def _gpu_workers(self) -> list[str]:
        """Return the addresses of the workers that own a GPU."""
        from .worker import GPU

        workers = self.connect().scheduler_info(n_workers=-1)["workers"]
        return [address for address, worker in workers.items() if worker["resources"].get(GPU)]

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
        from distributed import Client, Nanny, Scheduler, SpecCluster

        settings = {
            # These reach this process too, and its ranks, so torch's threads are set in `env`.
            "distributed.nanny.pre-spawn-environ": {"OPENBLAS_NUM_THREADS": 1},
            "distributed.worker.profile.enabled": False,
            "distributed.admin.tick.interval": "500ms",
        }
        self.enter_context(dask.config.set(settings))
        self.enter_context(_without_the_script())
        on_loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        cluster = SpecCluster(
            scheduler={"cls": Scheduler, "options": on_loopback | {"port": 0}},
            workers={
                number: {"cls": Nanny, "options": on_loopback | self._worker_options(number)}
                for number in range(self.workers)
            },
            silence_logs=logging.CRITICAL,
        )
        return Client(self.enter_context(cluster), set_as_default=False)

    def _worker_options(self, number: int) -> dict[str, Any]:
        """Return a local worker's options. Each of the first sees one GPU, and owns it."""
        from .worker import GPU

        threads, variable = str(max(cpu_count() // self.workers, 1)), visibility_variable()
        env = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        if owns_gpu := self.job.device != "cpu" and number < gpus():
            visible = os.environ.get(variable)
            env[variable] = visible.split(",")[number] if visible else str(number)
        return {
            "nthreads": 1,
            "env": env,
            "resources": {GPU: 1} if owns_gpu else None,
            "memory_limit": 0,
            "silence_logs": logging.CRITICAL,
            "preload": ["mapmend.dags.executor.worker"],
        }


@contextmanager
def _without_the_script() -> Iterator[None]:
    """Keep new processes from running the user's script again, so that it needs no guard.

    Python's `spawn` leaves out a main module whose own name is `__main__`, as a package's is.
    """
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
