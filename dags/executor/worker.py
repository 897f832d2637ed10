"""The workers' side of a stage. Local workers preload this module."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from uuid import uuid4

from distributed import Client, Worker, WorkerPlugin, get_worker

from ...core.errors import InputError
from ...core.memory import keep_freed_memory, release_memory
from .stage import Part, Stage


def dask_setup(worker: Worker) -> None:
    """Give a local worker the GPU of its number, and make it ignore Ctrl-C.

    Ctrl-C reaches the whole process group. The driver alone answers it, and ends the workers.
    """
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    keep_freed_memory()
    number = int(worker.name)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        os.environ["CUDA_VISIBLE_DEVICES"] = str(number)
    else:
        devices = visible.split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = devices[number] if number < len(devices) else ""


@dataclass
class StagePlugin(WorkerPlugin):
    """A stage that stays on a worker while its tasks run."""

    stage: Stage

    def teardown(self, worker: Worker) -> None:
        """Hand the memory that the stage used back to the system."""
        release_memory()


@contextmanager
def shared(client: Client, stage: Stage) -> Iterator[str]:
    """Send a stage to every worker, and yield the name by which its tasks find it there.

    A stage holds the whole plan, which is too large to send with each task.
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


def perform(name: str, block: Part | None) -> str:
    """Run a block of the stage that is shared as `name`, and write its record.

    Returns:
        The worker's host and process, for the log.
    """
    where = f"{socket.gethostname()} (process {os.getpid()})"
    try:
        stage: Stage = get_worker().plugins[name].stage  # type: ignore[attr-defined]
        if not stage.folder.parent.is_dir():
            raise InputError(
                f"The worker on {where} cannot see {stage.folder.parent}. "
                "Put the run folder on a file system that all workers share."
            )
        if stage.damage(block):
            stage.perform(block)
    except Exception as error:
        error.add_note(f"On {where}")
        raise
    return where
