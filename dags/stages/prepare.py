"""Rasterising a round's labels into training targets and weights."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from ...core.records import Record
from ...models.bundle import Bundle
from ...models.training.sampler import Sample, centres
from ...pipeline.doubts import doubted, ground_of, is_sure_addition, possibly_unmapped
from ...pipeline.mend.block import HALO_M
from ...pipeline.mend.moving import move
from ...pipeline.selftest.faults import with_faults
from ...pipeline.targets import MAPPED_WITHIN_M, hold_out, make_targets, packed, unpacked
from ...results.reviewed import Reviewed, reviewed_ground, with_reviewed
from ...tiling.grid import Block
from ...tiling.rasterise import burn
from ...tiling.schema import LabelFrame
from ...tiling.stores import RasterStore
from ..executor.stage import Halo, Stage
from .align import Align
from .detection.assess import Assess
from .detection.predict import Predict
from .inputs.faults import PlantFaults
from .inputs.imagery import Imagery
from .inputs.labels import TileLabels
from .inputs.shift import FindShift
from .maps import MendedMap

Split = Literal["weight", "validation"]
"""The pixels that are trained on, or those that are held out, by their name on disk."""
SPLITS: tuple[Split, Split] = "weight", "validation"


class TargetsRecord(Record, frozen=True):
    """For each split, the number of a block's crop centres: in all, and on a labelled pixel."""

    centres: dict[Split, tuple[int, int]]


class Feedback(NamedTuple):
    """What a round hands to the next.

    Attributes:
        map: Its mended map.
        probabilities: Those that the map was mended by.
        assess: Says which classes they are evidence of.
        align: The map's offsets.
        targets: What the round trained on, with the doubts of all rounds before it.
    """

    map: MendedMap
    probabilities: Predict
    assess: Assess
    align: Align
    targets: "Prepare"


@dataclass(frozen=True, eq=False)
class Prepare(Stage[TargetsRecord]):
    """Draws what a round trains on in one photo: the labels, or the last round's mended map.

    Attributes:
        photo: The photo that the crops are cut from.
        labels: The user's labels.
        shift: Their common shift.
        faults: Those of the self-test. The first round is taught them, and later rounds are
            taught nothing on their ground.
        feedback: The map of the round before, with its evidence. None in the first round.
        bundle: The description of the network to train.
        reviewed: Features that a reviewer has decided. They count whatever the model thinks.
        cell_m: A side of the validation cells.
    """

    photo: Annotated[Imagery, Halo(blocks=1)]
    labels: TileLabels
    shift: FindShift
    faults: PlantFaults | None
    feedback: Annotated[Feedback | None, Halo(blocks=1)]
    bundle: Bundle
    reviewed: tuple[Reviewed, ...]
    cell_m: int

    name, action, record_type = "targets", "prepare", TargetsRecord

    @property
    def target(self) -> RasterStore:
        """(1, rows, columns), with one bit for each of the network's outputs."""
        return RasterStore(self.folder, "target", self.grid, 1)

    @property
    def doubts(self) -> RasterStore:
        """The pixels that any round before this one has doubted, packed like `target`."""
        return RasterStore(self.folder, "doubts", self.grid, 1)

    def weights(self, split: Split) -> RasterStore:
        """Return the store of the pixels that count in a split, packed like `target`."""
        return RasterStore(self.folder, split, self.grid, 1)

    def _centres(self, split: Split) -> RasterStore:
        return RasterStore(self.folder, f"{split}-centres", self.grid, 1, "int16")

    def task(self, block: Block) -> TargetsRecord:
        """Write a block's target, and each split's weights and crop centres."""
        target, weight = self._draw(block, self._features(block))
        weight |= self._reviewed_ground(block)
        target, counts = packed(target), {}
        masks = hold_out(weight, self.grid, self.grid.box(block), self.cell_m)
        if weight.any():
            self.target.write(block, target)
        for split, mask in zip(SPLITS, map(packed, masks)):
            anywhere, labelled = centres(target, mask)
            counts[split] = len(anywhere), len(labelled)
            if weight.any():
                self.weights(split).write(block, mask)
                self._centres(split).write(block, np.concatenate([anywhere, labelled]))
        return TargetsRecord(centres=counts)

    def _features(self, block: Block) -> LabelFrame:
        """Return the features to teach in and around a block, where they lie on the imagery."""
        halo = self.grid.pixels(MAPPED_WITHIN_M)
        if self.feedback:
            features = self.feedback.map.store.around(block, halo)
        else:
            labels = self.region.marking(self.labels.store).around(block, halo)
            if self.faults:
                labels = with_faults(labels, self.faults.store.around(block, halo))
            features = self.shift.value.applied(labels)
        return features[features.teaches]

    def _draw(self, block: Block, features: LabelFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's target and weight, each boolean (outputs, rows, columns)."""
        bundle, box, region = self.bundle, self.grid.box(block), self.region
        features, shift = with_reviewed(features, self.reviewed, bundle), self.shift.value
        target, weight = make_targets(
            features, bundle, self.photo.pixels, block, region.teaching, region.mapped_at(shift)
        )
        if feedback := self.feedback:
            evidence = feedback.probabilities.pixels, feedback.align.offsets
            weight &= ~possibly_unmapped(target, bundle, *evidence, box)
            doubts = self._doubts(block, features, feedback)
            self.doubts.write(block, packed(doubts))
            mended = self._features(block)
            weight &= ~doubts | ground_of(mended[self._is_settled(mended)], bundle, self.grid, box)
        return target, weight

    def _doubts(self, block: Block, features: LabelFrame, feedback: Feedback) -> np.ndarray:
        """Return boolean (outputs, rows, columns): what any round before this one doubted."""
        mended, probabilities, assess, align, before = feedback
        bundle, box, proposals = assess.bundle, self.grid.box(block), mended.proposals
        doubts = doubted(features, proposals.around(block), bundle, probabilities.pixels, box)
        if self.faults:
            faults = self.faults.store.around(block, self.grid.pixels(HALO_M))
            doubts |= ground_of(move(faults, align.offsets), bundle, self.grid, box)
        return doubts | unpacked(before.doubts.read(box), len(bundle.outputs))

    def _is_settled(self, features: LabelFrame) -> np.ndarray:
        """Return which mended features are sure enough to be taught, whatever was doubted there."""
        return is_sure_addition(features)

    def _reviewed_ground(self, block: Block) -> np.ndarray | bool:
        """Return the pixels that count, whatever the model thinks, as a reviewer decided them."""
        if not self.reviewed:
            return False
        box = self.grid.box(block)
        usable = (self.photo.pixels.read(box)[0] > 0) & burn([self.region.teaching], self.grid, box)
        return usable & reviewed_ground(self.reviewed, self.bundle, self.grid, box)

    def samples(self, split: Split) -> list[Sample]:
        """Return the files of the blocks that have a pixel in a split."""
        stores = self.photo.pixels, self.target, self.weights(split), self._centres(split)
        samples = []
        for block in self.region.blocks:
            if (cells := self.record(block).centres[split])[0]:
                image, target, weight, places = (store.path(block) for store in stores)
                [north] = self.grid.north([self.grid.box(block)])
                samples.append(Sample(image, target, weight, places, cells, north))
        return samples
