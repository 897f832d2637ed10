"""Serving a run folder, finished or not. Takes no lock."""

import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TypeVar

from ..core.folder import RunFolder
from ..core.memory import release_memory
from ..dags.guards.review import require_whole_review
from ..dags.planning.plan import Plan
from ..dags.reporting.status import job_progress
from ..dags.view import make_view
from ..dags.workflow import Result, Run, read_plan
from ..results.view import View

FRESH_S, PROGRESS_FRESH_S = 2, 0.5
"""How long the server goes on showing one view of a job that may be running, and its progress."""
Value = TypeVar("Value")


def serve(out: str | Path, host: str, port: int, ready: Callable[[str], None]) -> None:
    """Serve a run folder until interrupted.

    Args:
        out: The run folder.
        host: The address to listen on.
        port: The port, or 0 for any free one.
        ready: Told the page's URL, which holds the secret, once the server listens.
    """
    from .server import app
    from .server.routes import Routes

    folder = RunFolder(out)
    read_plan(folder)
    require_whole_review(folder)

    @lru_cache(1)
    def plan_saved_at(_mtime_ns: int) -> Plan:
        return Plan.read(folder)

    def current_run() -> Run:
        return Run(folder, plan_saved_at(folder.plan.stat().st_mtime_ns))

    def read_view() -> View:
        release_memory()
        return make_view(Result(current_run().rounds()[-1]))

    current_progress = _reused(lambda: job_progress(current_run()), PROGRESS_FRESH_S)
    routes = Routes(_reused(read_view, FRESH_S), current_progress)
    routes.warm_up()
    app.serve(routes.table(), host, port, ready)


def _reused(read: Callable[[], Value], seconds: float) -> Callable[[], Value]:
    """Return `read`, made to run once in a period of so many seconds, however many threads ask."""
    lock, read_in = Lock(), lru_cache(1)(lambda _period: read())

    def current() -> Value:
        with lock:
            return read_in(time.monotonic() // seconds)

    return current
