"""The workers' side of a stage. Local workers preload this module."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple
from uuid import uuid4

from distributed import Client, Worker, WorkerPlugin, get_worker

from ...core.errors import InputError
from ...core.memory import collect_seldom, keep_freed_memory, release_memory
from .code import require_code
from .stage import DeviceStage, Stage
from .tasks import Task

GPU = "GPU"
"""The Dask resource of a worker that has a GPU to itself."""


def dask_setup(worker: Worker) -> None:
    """Make a local worker ignore Ctrl-C.

    Ctrl-C reaches the whole process group. The driver alone answers it, and ends the workers.
    """
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_seldom()
    keep_freed_memory()


@dataclass
class StagePlugin(WorkerPlugin):
    """A stage that stays on a worker while its tasks run."""

    stage: Stage

    def setup(self, worker: Worker) -> None:
        """Keep the stage off any GPU that the worker sees but does not own."""
        if isinstance(self.stage, DeviceStage) and not worker.state.total_resources.get(GPU):
            self.stage = replace(self.stage, device="cpu")

    def teardown(self, worker: Worker) -> None:
        """Hand the memory that the stage used back to the system."""
        release_memory()


@contextmanager
def shared(client: Client, stage: Stage) -> Iterator[str]:
    """Send a stage to every worker, and yield the name by which its tasks find it there.

    A stage holds its inputs and their scenes, which are too large to send with each task.
    """
    name = f"mapmend-{uuid4().hex}"
    try:
        client.register_plugin(StagePlugin(stage), name)
    except OSError:  # a worker died just now; in a moment the scheduler knows
        time.sleep(2)
        client.register_plugin(StagePlugin(stage), name)
    try:
        yield name
    finally:
        with suppress(OSError):
            client.unregister_worker_plugin(name)


class Outcome(NamedTuple):
    """What became of a task.

    Attributes:
        where: The worker's host and process, for the log.
        done: How many of its blocks are finished, from the first on.
        seconds: How long those took.
    """

    where: str
    done: int
    seconds: float


def perform(code: str, name: str, task: Task, is_remote: bool) -> Outcome:
    """Run a task's blocks of the stage that is shared as `name`, and write their records.

    Args:
        code: The driver's `code_digest`.
        name: As `shared` gave it.
        task: At least its first block is done.
        is_remote: Whether the blocks are read from a remote host.
    """
    where, plugins = f"{socket.gethostname()} (process {os.getpid()})", get_worker().plugins

    require_code(code, f"The worker on {where}")

    def run() -> Outcome:
        stage: Stage = plugins[name].stage  # type: ignore[attr-defined]
        stage.scope.folder.refresh()
        if not stage.folder.parent.is_dir():
            raise InputError(
                f"The worker on {where} cannot see {stage.folder.parent}. "
                "Put the run folder on a file system that all workers share."
            )
        started, done = time.monotonic(), 0
        for block in task.blocks:
            if stage.damage(block):
                stage.perform(block)
            done += 1
            if time.monotonic() - started > task.seconds or name not in plugins:
                break
        return Outcome(where, done, time.monotonic() - started)

    try:
        if not is_remote:
            return run()
        with ThreadPoolExecutor(1) as thread:  # GDAL keeps connections open until their thread ends
            return thread.submit(run).result()
    except Exception as error:
        error.add_note(f"On {where}")
        raise
