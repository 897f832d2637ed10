"""Rasterising a round's labels into training targets and weights."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ...core.records import Record
from ...models.training.augmentation import Augmentation
from ...models.training.sampler import Sample, Sampler, centres
from ...pipeline.align.offsets import OffsetField
from ...pipeline.align.shift import CommonShift
from ...pipeline.targets import MAPPED_WITHIN_M, disputed, hold_out, make_targets, packed, uncertain
from ...results.reviewed import reviewed_ground, with_reviewed
from ...tiling.grid import Block
from ...tiling.rasterise import burn
from ...tiling.schema import LabelFrame
from ...tiling.stores import RasterStore, VectorStore
from ..executor.keys import Key
from ..executor.stage import Stage
from ..planning.scope import Scope
from .inputs.imagery import TileImagery
from .inputs.labels import TileLabels

Split = Literal["weight", "validation"]
"""The pixels that are trained on, or those that are held out, by their name on disk."""


@dataclass(frozen=True)
class Feedback:
    """What a round hands to the next: its mended map, that map's key, and the evidence for it."""

    key: Key
    mended: VectorStore
    proposals: VectorStore
    probabilities: RasterStore
    offsets: OffsetField
    later: "Feedback | None" = None
    """The same of the later photo, in a comparison."""


class TargetsRecord(Record, frozen=True):
    """For each split, the number of a block's crop centres: in all, and on a labelled pixel."""

    weight: tuple[int, int]
    validation: tuple[int, int]
    later: "TargetsRecord | None" = None
    """The same of the later photo, in a comparison."""


@dataclass(frozen=True)
class TargetStores:
    """The rasters that one photo's training crops are cut from.

    Attributes:
        folder: The stage's.
        image: The photo.
        prefix: The start of the rasters' names.
    """

    folder: Path
    image: RasterStore
    prefix: str = ""

    @property
    def target(self) -> RasterStore:
        """(1, rows, columns), with one bit for each of the network's outputs."""
        return RasterStore(self.folder, f"{self.prefix}target", self.image.grid, 1)

    def weights(self, split: Split) -> RasterStore:
        """Return the store of the pixels that count in a split, packed like `target`."""
        return RasterStore(self.folder, self.prefix + split, self.image.grid, 1)

    def _centres(self, split: Split) -> RasterStore:
        name = f"{self.prefix}{split}-centres"
        return RasterStore(self.folder, name, self.image.grid, 1, "int16")

    def write(
        self, block: Block, target: np.ndarray, weight: np.ndarray, cell_m: float
    ) -> TargetsRecord:
        """Write a block's target, and each split's weights and crop centres.

        Args:
            block: The block.
            target: Boolean (outputs, rows, columns).
            weight: Likewise.
            cell_m: A side of the validation cells.
        """
        grid, counts, target = self.image.grid, [], packed(target)
        if weight.any():
            self.target.write(block, target)
        splits: tuple[Split, Split] = "weight", "validation"
        for split, mask in zip(
            splits, map(packed, hold_out(weight, grid, grid.box(block), cell_m))
        ):
            anywhere, labelled = centres(target, mask)
            counts.append((len(anywhere), len(labelled)))
            if weight.any():
                self.weights(split).write(block, mask)
                self._centres(split).write(block, np.concatenate([anywhere, labelled]))
        return TargetsRecord(weight=counts[0], validation=counts[1])

    def samples(self, split: Split, records: Iterable[tuple[Block, TargetsRecord]]) -> list[Sample]:
        """Return the files of those blocks that have a pixel in a split."""
        stores = self.image, self.target, self.weights(split), self._centres(split)
        samples = []
        for block, record in records:
            cells = record.weight if split == "weight" else record.validation
            if cells[0]:
                image, target, weight, places = (store.path(block) for store in stores)
                [north] = self.image.grid.north([self.image.grid.box(block)])
                samples.append(Sample(image, target, weight, places, cells, north))
        return samples


class Prepare(Stage[TargetsRecord]):
    """Draws what a round trains on: the labels at first, and later the last round's mended map.

    Args:
        scope: The round.
        imagery: The tiled imagery.
        labels: The tiled labels.
        shift: The labels' common shift, in metres along the grid's axes.
        feedback: From the round before, if there is one.
        more: The keys of the further stages that a subclass reads.

    Attributes:
        target: (1, rows, columns), with one bit for each of the network's outputs.
    """

    name, version, record_type = "lessons", 3, TargetsRecord

    def __init__(
        self,
        scope: Scope,
        imagery: TileImagery,
        labels: TileLabels,
        shift: CommonShift,
        feedback: Feedback | None,
        *more: Key,
    ) -> None:
        if feedback:
            super().__init__(scope, "prepare", feedback.key)
        else:
            bundle = scope.plan.bundle
            inputs = imagery.key, labels.key, shift.key, bundle.classes
            scales = [one.scale for one in bundle.definitions]
            settings = *scales, *scope.plan.ground_settings, *scope.plan.reviewed
            super().__init__(scope, "prepare", *inputs, *settings, *more)
        self.imagery, self.labels, self.shift, self.feedback = imagery, labels, shift, feedback
        self.stores = TargetStores(self.folder, imagery.store)
        self.target = self.stores.target

    def weights(self, split: Split) -> RasterStore:
        """Return the store of the pixels that count in a split, packed like `target`."""
        return self.stores.weights(split)

    @property
    def blocks(self) -> list[Block]:
        """Those of the training area, if the job trains."""
        return self.plan.train_blocks if self.plan.steps else []

    def task(self, block: Block) -> TargetsRecord:
        """Write a block's target, and each split's weights and crop centres."""
        plan, image = self.plan, self.imagery.store
        labels = with_reviewed(self._features(block, self.feedback), plan.reviewed, plan.bundle)
        target, weight = self._draw(block, labels, image, self.feedback)
        weight |= self._reviewed_ground(block, image)
        return self.stores.write(block, target, weight, plan.validation_cell_m)

    def _features(self, block: Block, feedback: Feedback | None) -> LabelFrame:
        """Return the features to teach in and around a block, where they lie on the imagery."""
        halo = self.plan.grid.pixels(MAPPED_WITHIN_M)
        if feedback:
            labels = feedback.mended.around(block, halo)
        else:
            labels = self.shift.applied(self.labels.store.around(block, halo))
        return labels[labels.in_train_area]

    def _draw(
        self, block: Block, labels: LabelFrame, image: RasterStore, feedback: Feedback | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's target and weight for a photo, each boolean (outputs, rows, columns)."""
        plan, box = self.plan, self.plan.grid.box(block)
        target, weight = make_targets(
            labels, plan.bundle, image, block, plan.train_area, plan.mapped_at(self.shift)
        )
        if feedback:
            proposals = feedback.proposals.around(block)
            weight &= ~disputed(labels, proposals, plan.bundle, plan.grid, box)
            evidence = feedback.probabilities, feedback.offsets
            weight &= ~uncertain(labels, target, plan.bundle, *evidence, box)
        return target, weight

    def _reviewed_ground(self, block: Block, image: RasterStore) -> np.ndarray | bool:
        """Return the pixels that count, whatever the model thinks, as a reviewer decided them."""
        plan, box = self.plan, self.plan.grid.box(block)
        if not plan.reviewed:
            return False
        usable = (image.read(box)[0] > 0) & burn([plan.train_area], plan.grid, box)
        return usable & reviewed_ground(plan.reviewed, plan.bundle, plan.grid, box)

    def _samples(self, split: Split) -> list[Sample]:
        return self.stores.samples(split, zip(self.blocks, self.records()))

    def sampler(self, split: Split) -> Sampler | None:
        """Return a sampler of a split's crops, or None if no pixel of it counts."""
        if not (samples := self._samples(split)):
            return None
        augmentation = self.plan.augmentation if split == "weight" else Augmentation.NONE
        bundle = self.plan.bundle
        return Sampler(samples, len(bundle.outputs), augmentation, bundle.north)
