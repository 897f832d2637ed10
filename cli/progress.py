"""Messages and progress: one display on a terminal, and a line a minute elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..core.secrets import redact

if TYPE_CHECKING:
    from ..dags.reporting.forecast import Forecast

LINE_SECONDS = 60
VERBOSE = "mapmend.verbose"
"""The key of `--verbose` in a click context's `meta`."""
Progress = Callable[[str, int, int], None]
Display = Callable[[str, int, int, float | None], None]
"""Told what `Progress` is, and the seconds that are left if those are known."""
log = logging.getLogger("mapmend")


class Messages(logging.Handler):
    """Prints a job's messages, and keeps the warnings that its progress may have scrolled away."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self.recent: list[str] = []
        self.buried: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        """Print a message."""
        words = (
            redact(record.getMessage()) if record.levelno < logging.INFO else record.getMessage()
        )
        print(words, flush=True)  # the display redirects `sys.stdout` while it shows
        if record.levelno >= logging.WARNING:
            self.recent.append(words)

    def bury(self) -> None:
        """Note that work has gone on since the warnings so far."""
        self.buried += self.recent
        self.recent = []

    def repeat_warnings(self) -> None:
        """Print once more each warning that came before the end."""
        for words in dict.fromkeys(self.buried):
            if words not in self.recent:
                print(words, flush=True)


class Clock:
    """Logs each stage's beginning and end, and tells a display how long is left.

    Args:
        display: Shows the progress.
        folder: The run folder, if the command does its whole job. Else the time is the stage's.
    """

    def __init__(self, display: Display, folder: Path | None) -> None:
        self.display, self.folder = display, folder
        self.forecast: Forecast | None = None
        self.title, self.first, self.has_trained = "", 0, False
        self.began = self.last = time.monotonic()

    def __call__(self, title: str, done: int, total: int) -> None:
        """Take a stage's report."""
        now = time.monotonic()
        if title != self.title:
            self._begin(title, done, total, now)
        elif done == total:
            log.debug("%s: %d of %d in %.0f s", title, done, total, now - self.began)
        left = None
        if self.forecast:
            self.forecast.note(title, done, now - self.last)
            left = self.forecast.seconds_left
        elif done > self.first:
            left = (now - self.began) * (total - done) / (done - self.first)
        self.last = now
        self.display(title, done, total, left)

    def _begin(self, title: str, done: int, total: int, now: float) -> None:
        """Begin a stage. The first training renews the forecast, as its steps are then known."""
        from ..core.folder import RunFolder
        from ..dags.reporting.forecast import Forecast
        from ..dags.workflow import Run

        self.title, self.first, self.began = title, done, now
        log.debug("%s: %d of %d", title, done, total)
        if self.folder and (not self.forecast or (_is_training(title) and not self.has_trained)):
            self.forecast, self.last = Forecast(Run.open(RunFolder(self.folder))), now
        self.has_trained |= _is_training(title)


class Lines:
    """Prints a line when a training begins, and else one a minute."""

    def __init__(self) -> None:
        self.title, self.printed = "", time.monotonic()

    def __call__(self, title: str, done: int, total: int, left: float | None) -> None:
        """Print a report if one is due."""
        begins_training = title != self.title and _is_training(title)
        if begins_training or time.monotonic() - self.printed >= LINE_SECONDS:
            note = "" if left is None else f"; {time_left(left)}"
            print(f"{title}: {done:,} of {total:,}{note}", flush=True)
            self.printed = time.monotonic()
        self.title = title


@contextmanager
def _bar() -> Iterator[Display]:
    """Yield a display of one line: the stage, and a bar for the time that has gone and is left."""
    from rich import progress as rich

    columns = (
        "{task.description}",
        rich.BarColumn(),
        rich.TimeElapsedColumn(),
        "{task.fields[left]}",
    )
    bar, began = rich.Progress(*columns, transient=True), time.monotonic()
    task = bar.add_task("", total=None, visible=False, left="")

    def show(title: str, done: int, total: int, left: float | None) -> None:
        gone, words = time.monotonic() - began, "" if left is None else time_left(left)
        whole = None if left is None else gone + left + 1
        stage = f"{title}: {done:,} of {total:,}".ljust(40)
        bar.update(task, description=stage, completed=gone, total=whole, visible=True, left=words)

    with bar:
        yield show


def time_left(seconds: float) -> str:
    """Return words such as `about 4 min left`."""
    minutes = max(seconds / 60, 1)
    return f"about {minutes:.0f} min left" if minutes < 120 else f"about {minutes / 60:,.0f} h left"


def _is_training(title: str) -> bool:
    return title.lower().endswith("train")


@contextmanager
def reporting(folder: str | Path | None = None) -> Iterator[Progress]:
    """Print a command's messages, and yield the function that shows its progress.

    Args:
        folder: The run folder, if the command does all that is left of its job.
    """
    context = click.get_current_context(silent=True)
    is_verbose = bool(context and context.meta.get(VERBOSE))
    messages = Messages(logging.DEBUG if is_verbose else logging.INFO)
    log.setLevel(logging.DEBUG)
    with ExitStack() as stack:
        stack.callback(setattr, log, "propagate", log.propagate)
        stack.callback(log.removeHandler, messages)
        log.propagate = False
        log.addHandler(messages)
        display = stack.enter_context(_bar()) if sys.stdout.isatty() else Lines()
        clock = Clock(display, Path(folder) if folder else None)

        def progress(title: str, done: int, total: int) -> None:
            messages.bury()
            clock(title, done, total)

        yield progress
        messages.repeat_warnings()
