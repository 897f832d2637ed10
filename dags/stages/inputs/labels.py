"""Putting the labels onto the grid."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated

import pyarrow as pa

from ....core.errors import InputError
from ....core.lazy import cached_property
from ....core.nfs import refresh
from ....core.records import Record
from ....pipeline.metrics import SkippedLabel
from ....sources.formats.layer import Layer
from ....sources.labels.column_types import read_types
from ....sources.labels.downloads import describe_empty_boxes
from ....sources.labels.files import label_bytes
from ....sources.labels.partition import SKIPPED, Partition, Piece
from ....sources.labels.shuffle.notes import LabelSummary
from ....sources.layers.choice import Chooser, LayerChoice, layers_to_read
from ....sources.layers.ground import GROUND, REMEDY, tiles_the_ground
from ....sources.services.overpass import is_empty
from ....sources.services.web import Cache
from ....tiling.grid import Block
from ....tiling.schema import LABELS, LabelFrame
from ....tiling.stores import VectorStore
from ...executor.stage import UNKEYED, Progress, Stage
from ...jobs.labels import LabelSources
from ...jobs.region import Region

SMALL_BYTES = 2_000_000
"""Label files of no more than this in all are tiled sooner by one task than by many."""
OSM_CREDIT = "© OpenStreetMap contributors, ODbL 1.0 (https://www.openstreetmap.org/copyright)"
log = logging.getLogger("mapmend")


@dataclass(frozen=True, eq=False)
class TileLabels(Stage[LabelSummary]):
    """Copies each label into the blocks that it crosses.

    All workers share its steps, and its one task then writes the summary.

    Attributes:
        sources: The files and the downloads.
        cache: Where the downloads go.
        may_be_empty: Whether the job can go on if the downloads hold no label.
    """

    sources: LabelSources
    cache: Annotated[Cache, UNKEYED]
    may_be_empty: Annotated[bool, UNKEYED]

    name, action, record_type = "labels", "tile labels", LabelSummary
    shapes_graph = True

    @property
    def store(self) -> VectorStore:
        """The labels as they were given."""
        return VectorStore(self.folder, self.grid, LABELS)

    @property
    def paths(self) -> list[Path]:
        """The files that are read, in order."""
        return self.sources.paths(self.cache)

    @property
    def blocks(self) -> Sequence[None]:
        """One task, if there is a source."""
        return [None] if self.sources else []

    def check(self) -> None:
        """Refuse files that are not as they were planned."""
        for path in self.changed_files():
            raise InputError(
                f"{path} has changed or gone since the plan. Run `mapmend plan` again."
            )

    def changed_files(self) -> Iterator[Path]:
        """Yield the user's files that are gone, or hold other features than were planned."""
        layers = layers_to_read(self.sources.layers)
        for name, stamp in self.sources.files.items():
            refresh((path := Path(name)).parent)
            if not path.exists() or not self.sources.history.holds(
                path, layers.get(path, ()), stamp
            ):
                yield path

    def steps(self, progress: Progress) -> Iterable[tuple[str, list[Piece]]]:
        """Fetch the downloads, and return the steps of the partition unless the labels are few."""
        self._fetch(progress)
        for choice in self._late_choices():
            fate = f"passed over ({choice.passed_over})" if choice.passed_over else "read"
            log.info("The layer %s of %s is %s.", choice.name, Path(choice.path).name, fate)
        return self._steps() if sum(map(label_bytes, self.paths)) > SMALL_BYTES else ()

    def _fetch(self, progress: Progress) -> None:
        """Fetch the downloads. Refuse empty ones, so that the same command asks Overpass again."""
        if not (downloads := self.sources.downloads):
            return
        for done, download in enumerate(downloads):
            progress("Fetch labels", done, len(downloads))
            download.fetch(self.cache)
        progress("Fetch labels", len(downloads), len(downloads))
        if not (self.sources.files or self.may_be_empty) and all(map(is_empty, self.paths)):
            raise InputError(
                "Too few labels to learn from: Overpass answers that the area has none. Give "
                "other labels, or `--init BUNDLE`; or try again later, if it should have some."
            )
        if fact := describe_empty_boxes(downloads, self.cache):
            log.warning("Warning: %s", fact)

    def _late_choices(self) -> list[LayerChoice]:
        """Choose the layers of the files that the plan did not look into, such as downloads."""
        sources, planned = self.sources, layers_to_read(self.sources.layers)
        files = {str(path): [path] for path in self.paths if path not in planned}
        chooser = Chooser(self.grid.crs, sources.classes, sources.wanted_layers)
        return chooser.choose(files, sources.id_column, is_all=not sources.layers)

    def _layers(self) -> dict[Path, list[Layer]]:
        return layers_to_read([*self.sources.layers, *self._late_choices()])

    def layers_again(self) -> dict[Path, list[Layer]]:
        """Return the layers that were read. Refuse if they would not give the same labels."""
        if not self.sources.are_repeatable:
            raise InputError(
                "Reading these labels again would give them other ids. "
                "First give the job to `mapmend run` again."
            )
        for path in chain((path for path in self.paths if not path.exists()), self.changed_files()):
            raise InputError(
                f"This format is made from {path}, which has changed or gone since the run. "
                "Put it back as it was, use `mapmend apply`, or run the job into a new `--out`."
            )
        return self._layers()

    def partition(self, store: VectorStore) -> Partition:
        """Return the work of copying the labels into the blocks of a store."""
        sources, area = self.sources, self.region.area
        return Partition(
            self.paths, sources.classes, area, store, self._layers(), sources.id_column
        )

    @cached_property
    def _partition(self) -> Partition:
        return self.partition(self.store)

    def _steps(self) -> Iterator[tuple[str, list[Piece]]]:
        partition = self._partition
        # What is read again may differ, as a download can, so nothing made of it is kept.
        if not partition.is_begun or (partition.is_read and self.pending(partition.reads)):
            partition.clear()
        return partition.steps()

    def task(self, block: Piece | None) -> Record:  # type: ignore[override]
        """Do one piece of a step; or else any that are left, and then sum them up."""
        if block:
            self._partition.do(block)
            return Record()
        for _, pieces in self._steps():
            for piece in self.pending(pieces):
                self.perform(piece)
        summary = self._partition.finish()
        self._refuse_ground(summary.blocks)
        self._partition.tidy()
        return summary

    def _refuse_ground(self, blocks: Sequence[Block]) -> None:
        """Refuse parcels by the fullest block. A plan sees a layer's first, which may lie apart."""
        sizes = {one: sum(path.stat().st_size for path in self.store.paths(one)) for one in blocks}
        if sizes and tiles_the_ground(self.store.read(max(sizes, key=sizes.__getitem__))):
            raise InputError(f"Cannot use a layer of the labels: {GROUND}. {REMEDY}")

    @property
    def owner_blocks(self) -> list[Block]:
        """The blocks that own a label, once the labels are tiled. Some may have no imagery."""
        return summary.blocks if (summary := self.summary) else []

    def blocks_in(self, region: Region) -> list[Block]:
        """Return the blocks of a region that have imagery and own a label."""
        return region.blocks_among(self.owner_blocks)

    @property
    def column_types(self) -> dict[str, pa.Schema]:
        """By class name, the types that the user's files gave their columns."""
        stored = summary.column_types if (summary := self.summary) else {}
        return {kind: read_types(text) for kind, text in stored.items()}

    @property
    def credit(self) -> str:
        """The attribution that the labels ask for, or an empty string."""
        return OSM_CREDIT if (summary := self.summary) and summary.from_osm else ""

    def frames(self, blocks: Iterable[Block]) -> Iterator[LabelFrame]:
        """Yield the labels that some blocks own, block by block."""
        for labels in map(self.store.read, blocks):
            yield labels[labels.is_owner]

    def skipped(self) -> list[SkippedLabel]:
        """Return the labels that had no usable geometry."""
        lines = (self.folder / SKIPPED).read_bytes().splitlines() if self.blocks else []
        return [SkippedLabel.model_validate_json(line) for line in lines]
