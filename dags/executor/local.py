"""Running a stage in the driver's own process, which spares a small job the start of workers."""

import copy
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ...core.errors import MapmendError, explain
from ...core.memory import keep_freed_memory, release_memory
from ..jobs.job import Job
from .base import Executor, task_name
from .stage import Part, Progress, Stage

log = logging.getLogger("mapmend")


class InProcess(Executor):
    """Does one block after another, on the calling thread."""

    def __init__(self, progress: Progress, job: Job) -> None:
        super().__init__(progress, job)
        self._copies: dict[Stage, Stage] = {}

    @contextmanager
    def sharing(self, *stages: Stage) -> Iterator[None]:
        """Keep a copy of some stages for their tasks, so that what they cache ends with it."""
        keep_freed_memory()
        with ExitStack() as stack:
            for stage in set(stages) - self._copies.keys():
                self._copies[stage] = copy.copy(stage)
                stack.callback(release_memory)
                stack.callback(self._copies.pop, stage)
            yield

    def _run(self, stage: Stage, pending: list[Part | None], total: int, title: str) -> None:
        where = f"{socket.gethostname()} (process {os.getpid()})"
        self.progress(title, first := total - len(pending), total)
        for done, block in enumerate(pending, first + 1):
            try:
                self._copies[stage].perform(block)
            except MapmendError:
                raise
            except Exception as error:
                raise MapmendError(f"{task_name(title, block)}: {explain(error)}") from error
            log.debug("%s: finished on %s", task_name(title, block), where)
            self.progress(title, done, total)
