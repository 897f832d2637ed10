"""Putting the labels onto the grid."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import shapely

from ....core.classes import BASE_CLASSES
from ....core.errors import InputError
from ....core.files import atomic, key
from ....core.lazy import cached_property
from ....core.nfs import refresh
from ....core.records import Record
from ....pipeline.metrics import SkippedLabel
from ....sources.formats.layer import Layer
from ....sources.labels.column_types import read_types
from ....sources.labels.downloads import describe_empty_boxes
from ....sources.labels.files import label_bytes
from ....sources.labels.partition import OUTSIDE, SKIPPED, Partition, Piece
from ....sources.labels.shuffle.notes import LabelSummary
from ....sources.layers.choice import Chooser, LayerChoice, layers_to_read
from ....sources.layers.ground import GROUND, REMEDY, tiles_the_ground
from ....sources.services.overpass import is_empty
from ....tiling.grid import Block
from ....tiling.schema import LABELS, LabelFrame
from ....tiling.stores import VectorStore, meets, shapes
from ...executor.keys import Key
from ...executor.stage import Progress, Stage
from ...planning.labels import LabelHistory
from ...planning.scope import Scope

SMALL_BYTES = 2_000_000
"""Label files of no more than this in all are tiled sooner by one task than by many."""
log = logging.getLogger("mapmend")
OSM_CREDIT = "© OpenStreetMap contributors, ODbL 1.0 (https://www.openstreetmap.org/copyright)"


@dataclass(frozen=True)
class SampledStore(VectorStore):
    """Labels of which only those on some `ground` are in the training area."""

    ground: shapely.Geometry = field(compare=False)

    def read(self, block: Block) -> LabelFrame:
        """Return a block's labels."""
        labels = super().read(block)
        return labels.assign(
            in_train_area=labels.in_train_area & meets(shapes(labels), self.ground)
        )


class TileLabels(Stage[Record]):
    """Copies each label into the blocks that it crosses.

    All workers share its steps, and its one block then writes the summary.

    Attributes:
        whole_store: The labels as they are on disk.
        store: The same, but in a streamed job only the sample's are in the training area.
    """

    name, version, record_type = "labels", 3, LabelSummary

    def __init__(self, scope: Scope) -> None:
        plan = scope.plan
        further_classes = plan.bundle.output_classes[len(BASE_CLASSES) :]
        inputs = plan.ground_key, plan.label_stamps, plan.train_area_wkt, *further_classes
        unkeyed = [Key("", key(stamp)) for stamp in plan.label_history.unkeyed]
        super().__init__(scope, "tile labels", *inputs, *plan.label_settings, follows=unkeyed)
        self.store = self.whole_store = VectorStore(self.folder, plan.grid, LABELS)
        if plan.sample:
            self.store = SampledStore(self.folder, plan.grid, LABELS, plan.train_area)

    @property
    def blocks(self) -> Sequence[None]:
        """One task, if the job has labels."""
        return [None] if self.plan.job.has_labels else []

    def fetch(self, progress: Progress) -> None:
        """Download the labels that are not files, and check that the files are as planned."""
        for path in self._changed_files():
            raise InputError(
                f"{path} has changed or gone since the plan. Run `mapmend plan` again."
            )
        downloads = self.plan.downloads
        for done, download in enumerate(downloads):
            progress("Fetch labels", done, len(downloads))
            download.fetch(self.plan.cache)
        if downloads:
            progress("Fetch labels", len(downloads), len(downloads))
            self._refuse_empty_downloads()
        if fact := describe_empty_boxes(downloads, self.plan.cache):
            log.warning("Warning: %s", fact)
        for choice in self._late_choices():
            fate = f"passed over ({choice.passed_over})" if choice.passed_over else "read"
            log.info("The layer %s of %s is %s.", choice.name, Path(choice.path).name, fate)

    def _refuse_empty_downloads(self) -> None:
        """Stop before nothing is tiled for good, so that the same command asks Overpass again."""
        plan, files = self.plan, [one.path(self.plan.cache) for one in self.plan.downloads]
        if all(map(is_empty, files)) and not (plan.labels or plan.job.init):
            raise InputError(
                "Too few labels to learn from: Overpass answers that the area has none. Give "
                "other labels, or `--init BUNDLE`; or try again later, if it should have some."
            )

    def _changed_files(self, history: LabelHistory | None = None) -> Iterator[Path]:
        """Yield the user's label files that are gone, or hold other features than were planned."""
        history, layers = history or self.plan.label_history, layers_to_read(self.plan.layers)
        for name, stamp in self.plan.labels.items():
            refresh((path := Path(name)).parent)
            if not (path.exists() and history.holds(path, layers.get(path, ()), stamp)):
                yield path

    def history(self) -> LabelHistory:
        """Return the plan's history of its label files, with digests of their features if it can.

        Version 2 of this stage recorded none. Its files have the same features, whatever their
        bytes, if they still give the labels that it stored.
        """
        plan = self.plan
        if self.planned_version == 2 and not self.pending() and any(self._changed_files()):
            with suppress(InputError, FileNotFoundError), TemporaryDirectory() as folder:
                store = replace(self.whole_store, folder=Path(folder))
                summary = self._partition_into(store).do_all()
                if summary.blocks == self.owner_blocks and all(
                    _given(store.read(block)) == _given(self.whole_store.read(block))
                    for block in summary.blocks
                ):
                    return plan.label_history.with_features(plan.labels, plan.layers)
        return plan.label_history

    def _late_choices(self) -> list[LayerChoice]:
        """Choose the layers of the files that the plan did not look into, such as downloads."""
        plan, planned = self.plan, layers_to_read(self.plan.layers)
        files = {str(path): [path] for path in plan.label_files if path not in planned}
        chooser = Chooser(plan.grid.crs, plan.bundle.feature_classes, plan.job.layer)
        return chooser.choose(files, plan.job.id_column, is_all=not plan.layers)

    def _layers(self) -> dict[Path, list[Layer]]:
        return layers_to_read([*self.plan.layers, *self._late_choices()])

    def layers_again(self) -> dict[Path, list[Layer]]:
        """Return the layers that were read. Refuse if they would not give the same labels."""
        plan = self.plan
        if self.planned_version == 1:
            raise InputError(
                "An earlier mapmend gave these labels their ids. "
                "First give the job to `mapmend run` again."
            )
        gone = (path for path in plan.label_files if not path.exists())
        for path in chain(gone, self._changed_files(self.history())):
            raise InputError(
                f"This format is made from {path}, which has changed or gone since the run. "
                "Put it back as it was, use `mapmend apply`, or run the job into a new `--out`."
            )
        return self._layers()

    @cached_property
    def _partition(self) -> Partition:
        return self._partition_into(self.whole_store)

    def _partition_into(self, store: VectorStore) -> Partition:
        plan, classes = self.plan, self.plan.bundle.feature_classes
        ground = plan.area, plan.told_area
        return Partition(
            plan.label_files, classes, *ground, store, self._layers(), plan.job.id_column
        )

    def steps(self) -> Iterator[tuple[str, list[Piece]]]:
        """Return the steps of the partition, unless the labels are few."""
        is_small = sum(map(label_bytes, self.plan.label_files)) <= SMALL_BYTES
        return iter(()) if is_small else self._steps()

    def _steps(self) -> Iterator[tuple[str, list[Piece]]]:
        partition = self._partition
        # What is read again may differ, as a download can, so nothing made of it is kept.
        if not partition.is_begun or (partition.is_read and self.pending(partition.reads)):
            partition.clear()
        return partition.steps()

    def task(self, block: Piece | None) -> Record:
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
    def summary(self) -> LabelSummary | None:
        """The counts, origin and date of the labels, once they are tiled."""
        return LabelSummary.read(self.summary_path) if self.has_summary else None

    @property
    def owner_blocks(self) -> list[Block]:
        """The blocks that own a label. Some may have no imagery."""
        summary = self.summary
        return summary.blocks if summary else []

    @property
    def column_types(self) -> dict[str, pa.Schema]:
        """By class name, the types that the user's files gave their columns."""
        stored = summary.column_types if (summary := self.summary) else {}
        return {kind: read_types(text) for kind, text in stored.items()}

    @property
    def train_blocks(self) -> list[Block]:
        """The blocks of the training area that have imagery and own a label."""
        return sorted({*self.plan.train_blocks} & {*self.owner_blocks})

    @property
    def training_counts(self) -> dict[str, int]:
        """By class name, the visible labels that `train_blocks` own."""
        if sample := self.plan.sample:
            return sample.counts
        return summary.training_counts if (summary := self.summary) else {}

    def frames(self, blocks: Sequence[Block] = ()) -> Iterator[LabelFrame]:
        """Yield the labels that some blocks own, by default all, block by block."""
        for block in blocks or self.owner_blocks:
            labels = self.store.read(block)
            yield labels[labels.is_owner]

    def skipped(self) -> list[SkippedLabel]:
        """Return the labels that had no usable geometry."""
        lines = (self.folder / SKIPPED).read_bytes().splitlines() if self.blocks else []
        return [SkippedLabel.model_validate_json(line) for line in lines]

    def notes(self) -> dict[str, str]:
        """Return what each file of the map says of the labels in it: their credit and date."""
        notes = {}
        if (summary := self.summary) and summary.from_osm:
            notes["attribution"] = OSM_CREDIT
        if summary and self.plan.job.rounds:
            notes["labels_date"] = summary.date
        return notes

    def publish(self) -> None:
        """Write into the run folder what users need to know of labels that are not in the map."""
        summary, target = self.summary, self.scope.folder.root / OUTSIDE
        if not (summary and (count := summary.counts.get("outside"))):
            target.unlink(missing_ok=True)
            return
        with (self.folder / OUTSIDE).open("rb") as source, atomic(target) as file:
            shutil.copyfileobj(source, file)
        log.info(
            "%s label(s) lie outside the area, so not in the map: see %s.", f"{count:,}", OUTSIDE
        )


def _given(labels: LabelFrame) -> list[tuple[object, ...]]:
    """Return all that each of some labels has from the user's file."""
    return [*zip(labels.kind, labels.id, labels.tags, labels.heights, labels.geometry.to_wkb())]
