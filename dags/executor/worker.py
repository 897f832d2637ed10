"""The workers' side of a stage. The local cluster's preload this module."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from distributed import Client, Worker, WorkerPlugin, get_worker

from ...core.errors import InputError
from ...core.files import write_json
from ...core.memory import keep_freed_memory
from .cluster import Part, Record, release_memory


def dask_setup(worker: Worker) -> None:
    """Ctrl-C reaches the whole process group; the driver alone answers it, and ends the workers."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    keep_freed_memory()
    number = int(worker.name)  # each takes the GPU of its number
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(number + 1))))
    os.environ["CUDA_VISIBLE_DEVICES"] = "".join(visible.split(",")[number : number + 1])


@dataclass
class Task(WorkerPlugin):
    function: Callable[[Any], Record]

    def teardown(self, worker: Worker) -> None:
        release_memory()


@contextmanager
def shared(client: Client, function: Callable[[Any], Record]) -> Iterator[str]:
    """A task holds the whole plan, so each worker gets it once, and then knows it by a name."""
    name = f"mapmend-{uuid4().hex}"
    try:
        client.register_plugin(Task(function), name)
    except OSError:  # a worker died just now; in a moment the scheduler knows
        time.sleep(2)
        client.register_plugin(Task(function), name)
    try:
        yield name
    finally:
        with suppress(OSError):
            client.unregister_worker_plugin(name)


def perform(name: str, block: Part | None, record: Path) -> str:
    started, where = time.monotonic(), f"{socket.gethostname()} (process {os.getpid()})"
    if not record.parent.parent.is_dir():
        raise InputError(
            f"The worker on {where} cannot see {record.parent.parent}. "
            "Put the run folder on a file system that all workers share."
        )
    try:
        task = get_worker().plugins[name].function  # type: ignore[attr-defined]
        if not record.exists():
            write_json(record, task(block) | {"seconds": round(time.monotonic() - started, 2)})
    except Exception as error:
        error.add_note(f"On {where}")
        raise
    return where
