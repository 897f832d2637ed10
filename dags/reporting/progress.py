"""How far a job has come, as the page and `mapmend status` show it."""

from enum import StrEnum

from ...core.records import JsonModel


class JobState(StrEnum):
    """What a run folder is waiting for."""

    RUNNING = "running"
    """A command is at work in it."""
    STOPPED = "stopped"
    """Work is left, and nothing is doing it."""
    REVIEWED = "reviewed"
    """The job is over, but its files lack the latest decisions."""
    FINISHED = "finished"


class StageProgress(JsonModel, frozen=True):
    """How much of one stage is done, in blocks, or in steps for training."""

    stage: str
    """Its title for people."""
    done: int
    total: int


class JobProgress(JsonModel, frozen=True):
    """The stages that a job has come to so far, in the order in which they run."""

    finished: bool
    """Whether the last round is over and its results are written."""
    stopped: str | None
    """Why no further round follows. None while one may."""
    stages: list[StageProgress]
    state: JobState
    command: str | None
    """The one that goes on, if one is needed."""
    stale_exports: tuple[str, ...] = ()
    """The names of those in `exports/` that lack the latest decisions, or hold an earlier map."""
