"""Putting the labels and the imagery onto the grid."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...core.classes import BASE_CLASSES
from ...core.errors import InputError
from ...core.files import stamp
from ...core.records import Record
from ...pipeline.metrics import SkippedLabel
from ...tiling.grid import WINDOW, Block
from ...tiling.imagery.mosaic import SCENE_CELL, mosaic
from ...tiling.labels.partition import SKIPPED, LabelSummary, partition
from ...tiling.labels.reader import label_stamp
from ...tiling.schema import LABELS, LabelFrame
from ...tiling.services.web import is_url
from ...tiling.stores import RasterStore, VectorStore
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
            _require_unchanged(Path(path), label_stamp, planned)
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


class ImageryRecord(Record, frozen=True):
    """How many of a block's pixels have imagery."""

    pixels: int


class TileImagery(Stage[ImageryRecord]):
    """Warps the scenes onto the grid as one mosaic.

    Attributes:
        store: (bands, rows, columns) of 8 bits, with 0 where there is no imagery.
        scene_numbers: Which of the plan's scenes, counted from 1, lies under each small cell.
    """

    name, version, record_type = "imagery", 1, ImageryRecord

    def __init__(self, scope: Scope) -> None:
        plan, bands = scope.plan, scope.plan.bundle.bands
        # A streamed job drops its pixels, so another model needs them tiled again.
        consumer = plan.streams and (plan.start, plan.bundle.fingerprint(), plan.job.precision)
        inputs = plan.ground_key, plan.scene_stamps, bands, consumer
        super().__init__(scope, "tile imagery", *inputs)
        self.store = RasterStore(self.folder, "image", plan.grid, bands)
        self.scene_numbers = RasterStore(self.folder, "source", plan.grid, 1, "int32", SCENE_CELL)

    @property
    def blocks(self) -> list[Block]:
        """All that have imagery."""
        return self.plan.blocks

    @property
    def is_finished(self) -> bool:
        """Whether all of the imagery is tiled. Listing a country's blocks is the slow part."""
        return self.folder.exists() and not self.pending()

    def require_unchanged(self) -> None:
        """Check that the imagery's files are as planned."""
        for scene in self.plan.scenes:
            if not is_url(scene.path):
                _require_unchanged(Path(scene.path), stamp, scene.stamp)

    def task(self, block: Block) -> ImageryRecord:
        """Write a block's pixels, their overviews and their scene numbers."""
        plan = self.plan
        near = plan.grid.polygon(plan.grid.box(block).pad(WINDOW))
        indexes = np.sort(plan.scene_tree.query(near))
        scenes, ground = [plan.scenes[index] for index in indexes], plan.surroundings & near
        image, numbers = mosaic(scenes, plan.bundle.bands, plan.grid, block, ground, plan.job)
        if pixels := int(np.count_nonzero(image[0])):
            self.store.write(block, image)
            self.store.write_overviews(block, image, image[0] > 0)
            self.scene_numbers.write(block, np.r_[0, indexes + 1][numbers])
        return ImageryRecord(pixels=pixels)


def _require_unchanged(path: Path, stamp_of: Callable[[Path], str], planned: str) -> None:
    """Refuse a file that differs from the plan, as results are filed under its planned stamp."""
    if not path.exists() or stamp_of(path) != planned:
        raise InputError(f"{path} has changed or gone since the plan. Run `mapmend plan` again.")
