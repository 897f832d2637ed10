"""Messages and progress: bars on a terminal, plain lines elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

LINE_SECONDS = 15
Progress = Callable[[str, int, int], None]


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), flush=True)  # the bars redirect `sys.stdout` while they show


class _Lines:
    """Prints a line when a stage begins, when it ends, and now and then in between."""

    title, first, began, printed = "", 0, 0.0, 0.0

    def __call__(self, title: str, done: int, total: int) -> None:
        now, note = time.monotonic(), ""
        if title != self.title:
            self.title, self.first, self.began = title, done, now
        elif done == total:
            note = f" in {timedelta(seconds=round(now - self.began))}"
        elif now - self.printed >= LINE_SECONDS:
            left = (now - self.began) * (total - done) / (done - self.first)
            note = f", {timedelta(seconds=round(left))} left"
        else:
            return
        self.printed = now
        print(f"{title}: {done} of {total}{note}", flush=True)


@contextmanager
def _bars() -> Iterator[Progress]:
    from rich import progress as rich

    columns = rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeElapsedColumn()
    bars = rich.Progress(
        "{task.description:20}", *columns, rich.TimeRemainingColumn(), "left", transient=True
    )
    tasks: dict[str, rich.TaskID] = {}

    def show(title: str, done: int, total: int) -> None:
        if title not in tasks:
            tasks[title] = bars.add_task(title, total=total, completed=done)
        bars.update(tasks[title], completed=done)
        if done == total:
            print(f"{title:20} done in {timedelta(seconds=round(bars.tasks[-1].elapsed or 0))}")
            bars.remove_task(tasks.pop(title))

    with bars:
        yield show


@contextmanager
def reporting() -> Iterator[Progress]:
    """Print the job's messages, and yield the function that shows its progress."""
    log, handler = logging.getLogger("mapmend"), _Messages(logging.INFO)
    log.setLevel(logging.DEBUG)
    propagates, log.propagate = log.propagate, False
    log.addHandler(handler)
    try:
        if sys.stdout.isatty():
            with _bars() as show:
                yield show
        else:
            yield _Lines()
    finally:
        log.removeHandler(handler)
        log.propagate = propagates
