"""What every stage has: a key, a folder, blocks, a task for each block, and a summary."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from ...core.errors import InputError
from ...core.records import Record
from ..planning.scope import Scope
from .keys import SUMMARY, Key

Progress = Callable[[str, int, int], None]
"""Told a stage's title, how much of it is done, and how much there is."""
RecordType = TypeVar("RecordType", bound=Record)


class Part(Protocol):
    """What one task is about: mostly a `Block`."""

    @property
    def name(self) -> str:
        """The name of its record's file."""


class Stage(Generic[RecordType]):
    """One step of a job. A block is finished when its record is in the stage's folder.

    A subclass sets the class attributes, passes all that its result depends on to `__init__`, and
    writes `task`. It is sent to the workers, so it holds only what can be pickled.

    Args:
        scope: The job, and the round that the stage belongs to.
        action: A few words for the progress line.
        inputs: The keys of the stages that it reads, and the settings that change its result.
        follows: The keys of stages that it reads as well; see `Key.of`.
    """

    name: ClassVar[str]
    """The start of its folder's name. It is on disk, so it never changes."""
    version: ClassVar[int]
    """Raise it whenever the same inputs would give another result."""
    record_type: type[RecordType]
    uses_gpu: ClassVar[bool] = False
    is_kept: ClassVar[bool] = False
    """Whether a finished result outlives new versions of this stage and of those before it."""

    def __init__(
        self, scope: Scope, action: str, *inputs: Any, follows: Sequence[Key] = ()
    ) -> None:
        self.scope, self.plan, self.title = scope, scope.plan, scope.title(action)
        self.planned_version = self.plan.versions.get(self.name, 1)
        self.key = Key.of(scope.prefix + self.name, self.planned_version, *inputs, follows=follows)
        if self.is_kept and self.key.revision:
            self.key = next(iter(self.key.finished_revisions(scope.folder.work)), self.key)

    @property
    def folder(self) -> Path:
        """Where its results and records lie."""
        return self.scope.folder.work / self.key.name

    @property
    def summary_path(self) -> Path:
        """The file of its summary, which is also the record of a stage that is a single task."""
        return self.folder / SUMMARY

    @property
    def blocks(self) -> Sequence[Part | None]:
        """What it has a task for. By default, the scope's blocks with imagery.

        None stands for a task that is about no one block.
        """
        return self.scope.image_blocks

    def task(self, block: Any) -> RecordType:
        """Do one block's work on a worker: read its inputs, write its result, return a record."""
        raise NotImplementedError

    def summarise(self) -> None:
        """Write `summary_path` from the records, if the stage has a summary.

        It is called on the driver when every block is finished and that file does not exist.
        """

    def record_path(self, block: Part | None) -> Path:
        """Return the file of a block's record."""
        return self.folder / f"{block.name}.json" if block else self.summary_path

    def records(self) -> Iterator[RecordType]:
        """Yield every block's record, in the order of `blocks`."""
        return (self.record_type.read(self.record_path(block)) for block in self.blocks)

    def pending(self, blocks: Sequence[Part | None] | None = None) -> list[Part | None]:
        """Return those of some blocks, by default all, that have no record yet."""
        blocks = self.blocks if blocks is None else blocks
        return [block for block in blocks if not self.record_path(block).exists()]

    def progress(self) -> tuple[int, int]:
        """Return how much is done and how much there is, in blocks."""
        total = len(self.blocks)
        return total - len(self.pending()), total

    def require_same_version(self) -> None:
        """Refuse to go on with a result that another version of the algorithm began."""
        if self.planned_version != self.version and any(self.folder.glob("*")):
            raise InputError(
                f"Another release of mapmend began the stage `{self.title}`. Give the job to "
                "`mapmend run` or `mapmend plan` again; its trained models and its review are kept."
            )
