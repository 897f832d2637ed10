"""Putting the labels onto the grid."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...core.classes import BASE_CLASSES
from ...core.files import require_unchanged
from ...pipeline.metrics import SkippedLabel
from ...tiling.grid import Block
from ...tiling.labels.partition import SKIPPED, LabelSummary, partition
from ...tiling.labels.reader import label_stamp
from ...tiling.schema import LABELS, LabelFrame
from ...tiling.stores import VectorStore
from ..executor.stage import Progress, Stage
from ..planning.scope import Scope

OSM_CREDIT = "© OpenStreetMap contributors, ODbL 1.0 (https://www.openstreetmap.org/copyright)"


class TileLabels(Stage[LabelSummary]):
    """Copies each label into the blocks that it crosses, in one task."""

    name, version, record_type = "labels", 1, LabelSummary

    def __init__(self, scope: Scope) -> None:
        plan = scope.plan
        further_classes = plan.bundle.output_classes[len(BASE_CLASSES) :]
        inputs = plan.ground_key, plan.label_stamps, plan.train_area_wkt, *further_classes
        super().__init__(scope, "tile labels", *inputs)
        self.store = VectorStore(self.folder, plan.grid, LABELS)

    @property
    def blocks(self) -> Sequence[None]:
        """One task, if the job has labels."""
        return [None] if self.plan.job.labels else []

    def fetch(self, progress: Progress) -> None:
        """Download the labels that are not files, and check that the files are as planned."""
        for path, planned in self.plan.labels.items():
            require_unchanged(Path(path), label_stamp, planned)
        downloads = self.plan.downloads
        for done, download in enumerate(downloads):
            progress("Fetch labels", done, len(downloads))
            download.fetch(self.plan.cache)
        if downloads:
            progress("Fetch labels", len(downloads), len(downloads))

    def task(self, block: None) -> LabelSummary:
        """Read every label file into the store."""
        plan, classes = self.plan, self.plan.bundle.feature_classes
        return partition(plan.label_files, classes, plan.area, plan.train_area, self.store)

    @property
    def summary(self) -> LabelSummary | None:
        """The counts, origin and date of the labels, once they are tiled."""
        return LabelSummary.read(self.summary_path) if self.summary_path.exists() else None

    @property
    def owner_blocks(self) -> list[Block]:
        """The blocks that own a label. Some may have no imagery."""
        summary = self.summary
        return summary.blocks if summary else []

    def frames(self) -> Iterator[LabelFrame]:
        """Yield every label in the area once, block by block."""
        for block in self.owner_blocks:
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
