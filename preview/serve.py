"""Serving a run folder, finished or not. It locks the folder only to migrate it."""

import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TypeVar

from ..core.folder import RunFolder
from ..core.memory import release_memory
from ..dags.guards.review import require_whole_review
from ..dags.migration.folders import readable
from ..dags.migration.plans import stored_plan
from ..dags.reporting.status import job_progress
from ..dags.view import make_view
from ..dags.workflow import Result, Run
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

    folder, opening = RunFolder(out), Lock()
    stored_plan(folder)
    require_whole_review(folder)

    @lru_cache(1)
    def run_planned_at(_mtime_ns: int) -> Run:
        return Run.open(readable(out))

    def current_run() -> Run:
        with opening:
            return run_planned_at(folder.plan.stat().st_mtime_ns)

    def read_view() -> View:
        release_memory()
        return make_view(Result(run := current_run(), run.current_round()))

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
