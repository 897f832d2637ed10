"""What every stage is: declared inputs and parameters, a task for each block, and its records."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Protocol, TypeVar

from ...core.files import (
    checksum,
    has_size,
    noting_writes,
    read_whole_json,
    sealed,
    write_json,
)
from ...core.lazy import cached_property
from ...core.nfs import refresh
from ...core.records import Record
from ...tiling.grid import Block, Grid
from ...tiling.stores import RasterStore
from ..jobs.region import Region
from ..jobs.value import digest_of
from .scope import Scope

Progress = Callable[[str, int, int], None]
"""Told a stage's title, how much of it is done, and how much there is."""
SUMMARY = "summary.json"
"""The record of a task that is about no one block."""
CHECKSUMS = "_checksums"
"""The member of a stored record that has the CRC-32 of each of its `files`."""
UNKEYED = "unkeyed"
"""Annotates a stage's field that does not change its result, such as the device."""
RecordType = TypeVar("RecordType", bound=Record)


@dataclass(frozen=True)
class Halo:
    """Annotates an input of which a task reads its own block and so far around. The parts add up.

    An input without one may be read anywhere, but only its records, vectors and lasting rasters.

    Attributes:
        metres: A distance on the ground.
        coarse_pixels: A distance on the coarse grid, whose pixels are 1 m or more.
        blocks: Whole blocks. One is enough for a margin of up to 512 pixels.
    """

    metres: float = 0
    coarse_pixels: int = 0
    blocks: int = 0

    def reach(self, grid: Grid) -> int:
        """Return how many blocks beyond its own a task reads."""
        pixels = grid.pixels(self.metres + self.coarse_pixels * grid.coarse.resolution)
        return self.blocks - (-pixels // grid.block_size)


class Part(Protocol):
    """What one task is about: mostly a `Block`."""

    @property
    def name(self) -> str:
        """The name of its record's file."""


@dataclass(frozen=True, eq=False)
class Stage(Generic[RecordType]):
    """One step of a job. A block is finished while its record and the files it lists are whole.

    A subclass is a dataclass that writes `task`. A field that holds a stage, or a tuple of stages,
    is an input, and any other is a parameter. The key, the order, the waves, healing and clean-up
    all follow from the fields, so a task must read nothing else. Stages are pickled for workers.
    """

    scope: Scope

    name: ClassVar[str]
    """The start of its folder's name."""
    action: ClassVar[str]
    """A few words for the progress line."""
    record_type: ClassVar[Any] = Record
    is_regional: ClassVar[bool] = True
    """Whether a block's result depends on the region. If not, all regions share one folder."""
    shapes_graph: ClassVar[bool] = False
    """Whether its result decides the keys or the blocks of the stages that follow."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and self._work == other._work

    def __hash__(self) -> int:
        return hash(self._work)

    @cached_property
    def _work(self) -> tuple[Path, str]:
        return self.record_path(None), self.region.key

    @cached_property
    def inputs(self) -> list[tuple["Stage", Halo | None]]:
        """The stages that it reads, each with its halo if it has one."""
        return [
            (stage, next((note for note in notes if isinstance(note, Halo)), None))
            for _, value, notes in self._fields()
            for stage in _stages_in(value)
        ]

    @cached_property
    def key(self) -> str:
        """A digest of all that its result depends on: the code, its region and its fields."""
        scope, fields = self.scope, self._fields()
        values = {name: _identity(value) for name, value, notes in fields if UNKEYED not in notes}
        region = scope.region.key if self.is_regional else None
        return digest_of(scope.code, self.name, region, scope.drops_pixels, values)

    def _fields(self) -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
        """Yield the name, the value and the annotations of each field but the scope."""
        for one in fields(self)[1:]:
            yield one.name, getattr(self, one.name), getattr(one.type, "__metadata__", ())

    @cached_property
    def folder(self) -> Path:
        """Where its results and records lie."""
        prefix = f"{self.scope.round_number}-" if self.scope.round_number else ""
        return self.scope.folder.work / f"{prefix}{self.name}-{self.key}"

    @property
    def title(self) -> str:
        """Its line in the progress."""
        return self.scope.title(self.action)

    @property
    def region(self) -> Region:
        """The ground that it works on."""
        return self.scope.region

    @property
    def grid(self) -> Grid:
        """The job's grid."""
        return self.region.site.grid

    @property
    def blocks(self) -> Sequence[Part | None]:
        """What it has a task for: by default its region's blocks. None is about no one block."""
        return self.region.blocks

    @property
    def pixels(self) -> RasterStore | None:
        """The large raster in its result, which a scope may drop."""
        return None

    @property
    def dropped(self) -> RasterStore | None:
        """`pixels`, if its scope drops them."""
        return self.pixels if self.scope.drops_pixels else None

    @property
    def remote_tasks(self) -> int | None:
        """If its tasks read from a remote host, the most that may run at a time."""
        return None

    def distant_blocks(self) -> Mapping[Block, Sequence[Block]]:
        """Return by block those beyond its halo that its task reads too, with their neighbours."""
        return {}

    def check(self) -> None:
        """Refuse to run without the user's files as they were planned. Called before any work."""

    def steps(self, progress: Progress) -> Iterable[tuple[str, Sequence[Part]]]:
        """Return the work that must be done before any of `blocks`, each step a name and parts.

        It is called on the driver. Each step's parts are finished before the next is asked for.
        """
        return ()

    def task(self, block: Any) -> RecordType:
        """Do one block's work: read its inputs, write its result, and return a record."""
        raise NotImplementedError

    def perform(self, block: Part | None) -> None:
        """Run a block's task, and write its record with the files that it left in the folder.

        The task's record may list further ones, which its steps wrote.
        """
        started = time.monotonic()
        with noting_writes() as paths:
            record = self.task(block)
        ours = sorted(path for path in paths if path.is_relative_to(self.folder) and path.exists())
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

    def record_path(self, block: Part | None = None) -> Path:
        """Return the file of a block's record."""
        return self.folder / (f"{block.name}.json" if block else SUMMARY)

    def record(self, block: Part | None = None) -> RecordType:
        """Return a finished block's record."""
        return self.record_type.read(self.record_path(block))

    def records(self) -> Iterator[RecordType]:
        """Yield every block's record, in the order of `blocks`."""
        return map(self.record, self.blocks)

    @property
    def summary(self) -> RecordType | None:
        """The record of a stage that is a single task, if that is there and whole."""
        refresh(self.folder.parent, self.folder)
        return self.record() if read_whole_json(self.record_path()) is not None else None

    def damage(self, block: Part | None, unneeded: Collection[Path] = ()) -> list[Path]:
        """Return a block's files that are missing or damaged: its record, or what that lists.

        Those that are `unneeded` are not looked for.
        """
        if (record := read_whole_json(path := self.record_path(block))) is None:
            return [path]
        sizes = {self.folder / name: size for name, size in record["files"].items()}
        return [
            file for file, size in sizes.items() if not (file in unneeded or has_size(file, size))
        ]

    def pending(self, blocks: Sequence[Part | None] | None = None) -> list[Part | None]:
        """Return those of some blocks, by default all, that are not done or are damaged."""
        blocks = self.blocks if blocks is None else blocks
        return [block for block in blocks if self.damage(block)]

    @property
    def lost_file(self) -> Path | None:
        """The first file of its result that is missing or damaged, dropped pixels aside."""
        dropped: Any = self.dropped
        damage = (self.damage(b, dropped.paths(b) if dropped else ()) for b in self.blocks)
        return next((path for paths in damage for path in paths), None)

    @property
    def damaged_file(self) -> Path | None:
        """`lost_file`, unless that is only the record of a block that may not have been done."""
        path = self.lost_file
        return path if path and (path.suffix != ".json" or path.exists()) else None

    @property
    def is_finished(self) -> bool:
        """Whether every block is done and whole."""
        return not self.lost_file

    def progress(self) -> tuple[int, int]:
        """Return how much is done and how much there is, in blocks. It reads no record."""
        blocks = self.blocks
        return sum(self.record_path(block).exists() for block in blocks), len(blocks)


@dataclass(frozen=True, eq=False)
class DeviceStage(Stage[RecordType]):
    """A stage that runs a network. Its tasks go to the workers with a GPU, if there are any.

    Attributes:
        device: `auto`, `cpu`, `cuda` or `mps`. A worker without a GPU of its own gets `cpu`.
    """

    device: Annotated[str, UNKEYED] = field(kw_only=True)

    @property
    def uses_gpu(self) -> bool:
        """Whether its tasks can make use of a GPU."""
        return self.device != "cpu"


@dataclass(frozen=True, eq=False)
class Summary(Stage[RecordType]):
    """A stage that is one task on the driver, where it can log. It shows no progress."""

    action = "sum up"

    @property
    def blocks(self) -> Sequence[None]:
        """The one task."""
        return [None]

    @property
    def needs_gpus(self) -> bool:
        """Whether it starts processes that open this machine's GPUs."""
        return False

    def finish(self, progress: Progress) -> None:
        """Do the task."""
        self.perform(None)

    def progress(self) -> tuple[int, int]:
        """Return that there is nothing to count."""
        return 0, 0


@dataclass(frozen=True, eq=False)
class Kept(Summary[RecordType]):
    """A result that is no cache: it is stored with the job's models, and outlives every upgrade.

    Its readers key on what it holds, so none of them needs its inputs again.
    """

    shapes_graph = True

    def __getstate__(self) -> dict[str, Any]:
        """Leave its inputs out of a worker's copy, as they reach back through every round."""
        state = vars(self) | {"key": self.key, "inputs": []}
        return {name: None if any(_stages_in(value)) else value for name, value in state.items()}

    @cached_property
    def key(self) -> str:
        """A digest of its result, or a placeholder until it has one."""
        summary = self.summary
        return self.digest(summary) if summary else f"{self.stem} is unfinished"

    def digest(self, record: RecordType) -> str:
        """Return a digest of the result that a record stands for."""
        return digest_of(record.model_dump(mode="json", exclude={"seconds"}))

    @property
    def stem(self) -> str:
        """Its name among the job's models."""
        return self.name

    @cached_property
    def folder(self) -> Path:
        """The folder of the job's models."""
        return self.scope.models

    def record_path(self, block: Part | None = None) -> Path:
        """Return the file of its record."""
        return self.folder / f"{self.stem}.json"


def _stages_in(value: Any) -> Iterator[Stage]:
    if isinstance(value, Stage):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _stages_in(item)


def _identity(value: Any) -> Any:
    """Return what stands for a field's value in a key: its own `key`, if it has one."""
    if hasattr(value, "key"):
        return value.key
    return [*map(_identity, value)] if isinstance(value, tuple) else value
