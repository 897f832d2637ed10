"""Cutting label files into blocks, in steps whose pieces may run side by side.

| step | a piece is | and it |
| --- | --- | --- |
| read | a layer | copies the features, undecoded, into batches |
| convert | a batch | projects, repairs and classifies them, and finds their blocks |
| name | a shard of the ids | goes through all batches in order, and finds the repeats |
| route | a batch | renames or drops those, and sorts the labels by shard |
| write | a shard of the blocks | gathers its labels in order, and writes one file a block |

So the result is that of one pass through the files, whatever runs where and when.
"""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import shapely

from ...core.classes import FeatureClass
from ...core.files import read_json, write_json
from ...core.lazy import cached_property
from ...core.nfs import refresh
from ...tiling.stores import VectorStore
from ..formats.layer import Layer
from ..vectors import find_layers
from .column_types import columns_of, write_types
from .files import label_date
from .ids import Ids, Origin, id_shards
from .intake import Sieve
from .osm import is_osm
from .shuffle import verdicts
from .shuffle.copies import block_shards, by_block, copy_into_blocks
from .shuffle.lists import write_lists, write_shard_list
from .shuffle.notes import BatchNote, LabelSummary, ShardNote, summarise
from .shuffle.scratch import read_shard, read_table, write_in_turn, write_shards, write_table
from .shuffle.spool import spool, unspool

SKIPPED = "skipped.jsonl"
"""The file in the store's folder that lists the unusable features, each with its reason."""
OUTSIDE = "outside.csv"
"""The file there that lists the features outside the area, by `id`, `file` and `layer`."""
SCRATCH = "scratch"
"""The folder there for the steps' files. It is gone when the labels are tiled."""
SHARD_FEATURES = 50_000
"""A shard has about so many, until there are `MOST_SHARDS`."""
MOST_SHARDS = 512
"""Every shard reads a part of every batch, so the reads grow with the square of these."""


class Step(StrEnum):
    """The steps, in order."""

    READ = "read"
    CONVERT = "convert"
    NAME = "name"
    ROUTE = "route"
    WRITE = "write"


class Piece(NamedTuple):
    """What one worker does of a step.

    Attributes:
        step: The step.
        number: Of its layer, batch or shard, from 0.
        batches: How many there are in all. It is not known while they are read.
        shards: Likewise.
        layer: To convert a batch, the number of its layer.
        part: And its number within that.
    """

    step: Step
    number: int
    batches: int = 0
    shards: int = 0
    layer: int = 0
    part: int = 0

    @property
    def name(self) -> str:
        """A path in the store's folder, without a suffix, that is free for its record."""
        return f"{SCRATCH}/{self.step}-{self.number}"


class Partition:
    """Writes each label in or near the area into the blocks that it crosses, with a unique id.

    Args:
        paths: The label files. An OpenStreetMap object that several hold is taken once.
        classes: The job's classes.
        area: What is mapped, in the grid's CRS. A label that meets it gets one owner block.
        store: With the schema `LABELS`. Its folder also gets `SKIPPED` and `OUTSIDE`.
        layers: Those to read of each file. By default, all.
        id_column: The column that holds the user's key.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        classes: Sequence[FeatureClass],
        area: shapely.Geometry,
        store: VectorStore,
        layers: Mapping[Path, Sequence[Layer]] | None = None,
        id_column: str | None = None,
    ) -> None:
        self.paths, self.classes, self.area = paths, classes, area
        self.store, self.scratch, self.id_column = store, store.folder / SCRATCH, id_column
        self.sources: list[Layer | Path] = []
        for path in paths:
            chosen = (layers or {}).get(path)
            self.sources += (
                [path] if is_osm(path) else find_layers(path) if chosen is None else chosen
            )

    @property
    def reads(self) -> list[Piece]:
        """The pieces of the first step."""
        return [Piece(Step.READ, number) for number in range(len(self.sources))]

    @property
    def is_begun(self) -> bool:
        """Whether there is work to go on with."""
        refresh(self.scratch)
        return self.scratch.exists()

    @property
    def is_read(self) -> bool:
        """Whether a step after the first has written anything."""
        return any(any(self.scratch.glob(f"{step}-*")) for step in Step if step != Step.READ)

    def clear(self) -> None:
        """Delete the store's folder, with all that was begun."""
        shutil.rmtree(self.store.folder, ignore_errors=True)

    def steps(self) -> Iterator[tuple[str, list[Piece]]]:
        """Yield each step and its pieces. Have them all done before asking for the next."""
        yield Step.READ, self.reads
        places, shards = self._layout()
        counts = len(places), shards
        converts = [Piece(Step.CONVERT, n, *counts, *place) for n, place in enumerate(places)]
        yield Step.CONVERT, converts
        for step, count in (Step.NAME, shards), (Step.ROUTE, len(places)), (Step.WRITE, shards):
            refresh(self.scratch)
            yield step, [Piece(step, number, *counts) for number in range(count)]

    def do(self, piece: Piece) -> None:
        """Do one piece of a step."""
        refresh(self.scratch)
        {
            Step.READ: self._read,
            Step.CONVERT: self._convert,
            Step.NAME: self._name,
            Step.ROUTE: self._route,
            Step.WRITE: self._write,
        }[piece.step](piece)

    def finish(self) -> LabelSummary:
        """After the last step, write the lists and return the summary."""
        places, shards = self._layout()
        lists = [self._path(Step.NAME, shard, "jsonl") for shard in range(shards)]
        return summarise(
            (BatchNote.read(self._path(Step.ROUTE, n, "note")) for n in range(len(places))),
            [ShardNote.read(self._path(Step.WRITE, shard, "note")) for shard in range(shards)],
            write_lists(lists, self.store.folder / SKIPPED, self.store.folder / OUTSIDE),
            {*map(label_date, self.paths)},
        )

    def do_all(self) -> LabelSummary:
        """Empty the store's folder, do every step in this process, and return the summary."""
        self.clear()
        for _, pieces in self.steps():
            for piece in pieces:
                self.do(piece)
        summary = self.finish()
        self.tidy()
        return summary

    def tidy(self) -> None:
        """Delete the steps' files. Work that is stopped after this begins again."""
        shutil.rmtree(self.scratch, ignore_errors=True)

    @cached_property
    def _sieve(self) -> Sieve:
        return Sieve(self.store.grid.crs, self.classes, self.area, self.id_column)

    def _path(self, step: Step, number: int, suffix: str) -> Path:
        return self.scratch / f"{step}-{number}.{suffix}"

    def _layout(self) -> tuple[list[tuple[int, int]], int]:
        """Return each batch's layer and its number within that, and the number of shards."""
        refresh(self.scratch)
        sizes = [read_json(self._path(Step.READ, piece.number, "note")) for piece in self.reads]
        places = [(layer, part) for layer, parts in enumerate(sizes) for part in range(len(parts))]
        shards = math.ceil(sum(map(sum, sizes)) / SHARD_FEATURES)
        return places, min(max(shards, 1), MOST_SHARDS)

    def _read(self, piece: Piece) -> None:
        sizes = []
        for part, (table, about) in enumerate(spool(self.sources[piece.number], self.classes)):
            write_table(self._path(Step.READ, piece.number, f"{part}.arrow"), table, about)
            sizes.append(len(table))
        write_json(self._path(Step.READ, piece.number, "note"), sizes)

    def _convert(self, piece: Piece) -> None:
        source = self.sources[piece.layer]
        sieve = deepcopy(self._sieve)  # GEOS is not thread-safe
        spooled = read_table(self._path(Step.READ, piece.layer, f"{piece.part}.arrow"))
        batch = unspool(source, *spooled)
        path, layer = (source, "") if isinstance(source, Path) else (source.path, source.name)
        labels, origin, claims = sieve.sift(batch, path, layer)
        copies = copy_into_blocks(labels.assign(teaches=True), sieve.near, self.store.grid)
        columns = write_types(columns_of(batch.where(~claims["is_far"].to_numpy())))
        write_table(self._path(Step.CONVERT, piece.number, "copies"), copies, columns)
        shards = id_shards(claims["id"].to_pylist(), piece.shards)
        path = self._path(Step.CONVERT, piece.number, "claims")
        write_shards(path, claims, shards, piece.shards, origin)

    def _name(self, piece: Piece) -> None:
        with closing(Ids()) as ids:

            def settled() -> Iterator[pa.RecordBatch]:
                for batch in range(piece.batches):
                    path = self._path(Step.CONVERT, batch, "claims")
                    claims, origin = read_shard(path, piece.number)
                    yield verdicts.to_rows(ids.settle(batch, Origin(*origin), claims))

            write_in_turn(
                self._path(Step.NAME, piece.number, "verdicts"), verdicts.SCHEMA, settled()
            )
            write_shard_list(self._path(Step.NAME, piece.number, "jsonl"), ids.listed())

    def _route(self, piece: Piece) -> None:
        copies, columns = read_table(self._path(Step.CONVERT, piece.number, "copies"))
        paths = (self._path(Step.NAME, shard, "verdicts") for shard in range(piece.shards))
        copies = verdicts.apply(copies, [read_shard(path, piece.number)[0] for path in paths])
        path = self._path(Step.ROUTE, piece.number, "copies")
        write_shards(path, copies, block_shards(copies, piece.shards), piece.shards)
        BatchNote.of(copies, columns).write(self._path(Step.ROUTE, piece.number, "note"))

    def _write(self, piece: Piece) -> None:
        paths = (self._path(Step.ROUTE, batch, "copies") for batch in range(piece.batches))
        parts = [read_shard(path, piece.number)[0] for path in paths]
        homes, sizes = [], {}
        for block, labels in by_block(parts):
            self.store.write(block, labels)
            homes += [block] if labels.is_home.any() else []
            for path in self.store.paths(block):
                sizes[path.relative_to(self.store.folder).as_posix()] = path.stat().st_size
        ShardNote(blocks=homes, files=sizes).write(self._path(Step.WRITE, piece.number, "note"))


def partition(
    paths: Sequence[Path],
    classes: Sequence[FeatureClass],
    area: shapely.Geometry,
    store: VectorStore,
    layers: Mapping[Path, Sequence[Layer]] | None = None,
    id_column: str | None = None,
) -> LabelSummary:
    """Empty the store's folder, and do all of a `Partition` in this process."""
    return Partition(paths, classes, area, store, layers, id_column).do_all()
