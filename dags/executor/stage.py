"""What every stage has: a key, a folder, blocks, a task for each block, and a summary."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from ...core.errors import DamagedFileError, InputError
from ...core.files import checksum, has_size, noting_writes, read_whole_json, sealed, write_json
from ...core.nfs import refresh
from ...core.records import Record
from ..planning.scope import Scope
from . import version_1
from .keys import SUMMARY, Key

Progress = Callable[[str, int, int], None]
"""Told a stage's title, how much of it is done, and how much there is."""
CHECKSUMS = "_checksums"
"""The member of a stored record that has the CRC-32 of each of its `files`."""
RecordType = TypeVar("RecordType", bound=Record)


class Part(Protocol):
    """What one task is about: mostly a `Block`."""

    @property
    def name(self) -> str:
        """The name of its record's file."""


class Stage(Generic[RecordType]):
    """One step of a job. A block is finished while its record and the files it lists are whole.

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
    kept_files: ClassVar[tuple[str, ...]] = ()
    """A result that has any of these outlives new versions of this stage and of those before it."""

    def __init__(
        self, scope: Scope, action: str, *inputs: Any, follows: Sequence[Key] = ()
    ) -> None:
        self.scope, self.plan, self.title = scope, scope.plan, scope.title(action)
        self.planned_version = self.plan.versions.get(self.name, 1)
        self.key = Key.of(scope.prefix + self.name, self.planned_version, *inputs, follows=follows)
        if self.kept_files and self.key.revision:
            kept = self.key.finished_revisions(scope.folder.work, self.kept_files)
            self.key = next(iter(kept), self.key)

    @property
    def folder(self) -> Path:
        """Where its results and records lie."""
        return self.scope.folder.work / self.key.name

    @property
    def summary_path(self) -> Path:
        """The file of its summary, which is also the record of a stage that is a single task."""
        return self.folder / SUMMARY

    @property
    def has_summary(self) -> bool:
        """Whether `summary_path` is there and whole."""
        refresh(self.folder.parent, self.folder)
        return read_whole_json(self.summary_path) is not None

    @property
    def blocks(self) -> Sequence[Part | None]:
        """What it has a task for. By default, the scope's blocks with imagery.

        None stands for a task that is about no one block.
        """
        return self.scope.image_blocks

    @property
    def remote_tasks(self) -> int | None:
        """If its tasks read from a remote host, the most that may run at a time."""
        return None

    def steps(self) -> Iterator[tuple[str, Sequence[Part]]]:
        """Return the work that must be done before any of `blocks`, each step a name and parts.

        Each step's parts are finished, as blocks are, before the next step is asked for.
        """
        return iter(())

    def task(self, block: Any) -> RecordType:
        """Do one block's work on a worker: read its inputs, write its result, return a record."""
        raise NotImplementedError

    def perform(self, block: Part | None) -> None:
        """Run a block's task, and write its record with the files that it left in the folder.

        The task's record may list further ones, which its steps wrote.
        """
        started, folder = time.monotonic(), self.folder
        with noting_writes() as paths:
            record = self.task(block)
        ours = sorted(path for path in paths if path.is_relative_to(folder) and path.exists())
        seconds = round(time.monotonic() - started, 2)
        self.write_record(block, record.model_copy(update={"seconds": seconds}), ours)

    def write_record(self, block: Part | None, record: RecordType, paths: Iterable[Path]) -> None:
        """Write a block's record, with the size and the checksum of each of the block's files."""
        folder = self.folder
        sizes = {path.relative_to(folder).as_posix(): path.stat().st_size for path in paths}
        sizes = record.files | sizes
        listing = {"files": sizes, CHECKSUMS: {name: checksum(folder / name) for name in sizes}}
        # Waiting for the disk costs more than a quick block does, and a cut record is redone.
        write_json(self.record_path(block), sealed(record.to_json() | listing), sync=block is None)

    def summarise(self) -> None:
        """Write `summary_path` from the records, if the stage has a summary.

        It is called on the driver when every block is finished and that file is missing or damaged.
        """

    def record_path(self, block: Part | None) -> Path:
        """Return the file of a block's record."""
        return self.folder / f"{block.name}.json" if block else self.summary_path

    def record(self, block: Part | None) -> RecordType:
        """Return a finished block's record."""
        return self.record_type.read(self.record_path(block))

    def records(self) -> Iterator[RecordType]:
        """Yield every block's record, in the order of `blocks`."""
        return map(self.record, self.blocks)

    def damage(self, block: Part | None, unneeded: Collection[Path] = ()) -> list[Path]:
        """Return a block's files that are missing or damaged: its record, or what that lists.

        Those that are `unneeded` are not looked for.
        """
        path, folder = self.record_path(block), self.folder
        if (record := read_whole_json(path)) is None:
            return [path]
        if "files" not in record:
            return [
                f for f in version_1.damaged_files(self.name, path, record) if f not in unneeded
            ]
        sizes = {folder / name: size for name, size in record["files"].items()}
        return [
            file for file, size in sizes.items() if not (file in unneeded or has_size(file, size))
        ]

    def pending(self, blocks: Sequence[Part | None] | None = None) -> list[Part | None]:
        """Return those of some blocks, by default all, that are not done or are damaged."""
        blocks = self.blocks if blocks is None else blocks
        return [block for block in blocks if self.damage(block)]

    def progress(self) -> tuple[int, int]:
        """Return how much is done and how much there is, in blocks. It reads no record."""
        blocks = self.blocks
        return sum(self.record_path(block).exists() for block in blocks), len(blocks)

    @contextmanager
    def naming_damage(self) -> Iterator[None]:
        """If going on with a stage that was begun is refused, say which of its files is wanted."""
        try:
            yield
        except InputError as error:
            lost = (path for block in self.blocks for path in self.damage(block))
            if self.folder.exists() and (path := next(lost, None)):
                raise DamagedFileError(f"{path} is missing or damaged. {error}") from error
            raise

    def require_same_version(self) -> None:
        """Refuse to go on with a result that another version of the algorithm began."""
        if self.planned_version != self.version and any(self.folder.glob("*")):
            raise InputError(
                f"Another release of mapmend began the stage `{self.title}`. Give the job to "
                "`mapmend run` or `mapmend plan` again; its trained models and its review are kept."
            )
