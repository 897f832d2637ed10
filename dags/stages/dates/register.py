"""Laying the later photo on the earlier one."""

import logging
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ....core.errors import InputError
from ....core.records import Record
from ....pipeline.dates.register import CELL, REACH_M, SUPPORT_M, register
from ....pipeline.dates.similarity import similarity
from ....pipeline.metrics import PhotoOffset
from ....tiling.grid import Block
from ....tiling.stores import RasterStore
from ...executor.stage import Halo, Stage, Summary
from ..inputs.imagery import Imagery, TileImagery

LEAST_MATCHED = 0.2
"""With a smaller share of their common ground matched, two photos are refused."""
SMOOTHING = Halo(SUPPORT_M, coarse_pixels=3 * CELL)
log = logging.getLogger("mapmend")


class RegisterRecord(Record, frozen=True):
    """How many of a block's nodes lie on both photos, how many matched, and their offsets."""

    nodes: int
    matched: int
    median_m: float
    longest_m: float


class OffsetRecord(Record, PhotoOffset, frozen=True):
    """How far apart two photos lay."""


@dataclass(frozen=True, eq=False)
class Register(Imagery[RegisterRecord]):
    """Warps the later photo into the earlier one's frame. Its scene numbers stay as tiled."""

    earlier: Annotated[TileImagery, SMOOTHING]
    later: Annotated[TileImagery, SMOOTHING]

    name, action, record_type = "registered", "register", RegisterRecord

    @property
    def tiled(self) -> TileImagery:
        """The later photo, before it is warped."""
        return self.later

    def task(self, block: Block) -> RegisterRecord:
        """Write a block of the warped photo."""
        box = self.grid.box(block)
        image, offsets, is_matched = register(self.earlier.pixels, self.later.pixels, box)
        self._write(block, image, self.later.scene_numbers.read(box))
        lengths = np.hypot(*offsets[is_matched].T) if is_matched.any() else np.zeros(1)
        return RegisterRecord(
            nodes=len(offsets),
            matched=int(is_matched.sum()),
            median_m=round(float(np.median(lengths)), 2),
            longest_m=round(float(lengths.max()), 2),
        )


@dataclass(frozen=True, eq=False)
class MeasureOffset(Summary[OffsetRecord]):
    """Sums up how far apart two photos lay, and refuses those that could not be matched."""

    registered: Register

    name, record_type = "offset", OffsetRecord

    def task(self, block: None) -> OffsetRecord:
        """Measure the offset, and log it."""
        records = [record for record in self.registered.records() if record.nodes]
        if not records:
            raise InputError(
                "The two photos share no ground where the model trains. Give an `--area` or a "
                "`--train-area` that both show."
            )
        matched = [record.matched for record in records]
        share = sum(matched) / sum(record.nodes for record in records)
        if share < LEAST_MATCHED:
            raise InputError(
                f"The two photos match on only {share:.0%} of the ground that both show. They lie "
                f"over {REACH_M} m apart, or one is of another place or is covered by cloud. "
                "Check their georeferencing."
            )
        medians = [record.median_m for record in records]
        offset = OffsetRecord(
            median_m=float(np.quantile(medians, 0.5, weights=matched, method="inverted_cdf")),
            longest_m=max(record.longest_m for record in records),
            matched=round(share, 3),
        )
        words = "The later photo lay %.1f m from the earlier, and up to %.1f m. It is laid on that."
        log.info(words, offset.median_m, offset.longest_m)
        return offset


@dataclass(frozen=True, eq=False)
class MeasureSimilarity(Stage[Record]):
    """Measures where two photos in one frame look alike."""

    earlier: Annotated[Imagery, Halo(blocks=1)]
    later: Annotated[Imagery, Halo(blocks=1)]

    name, action = "similarity", "match photos"

    @property
    def pixels(self) -> RasterStore:
        """(1, rows, columns) of the coarse grid's pixels, from 0 to 255."""
        return RasterStore(self.folder, "similarity", self.grid, 1, cell=self.grid.thinning)

    def task(self, block: Block) -> Record:
        """Write a block's similarity."""
        alike = similarity(self.earlier.pixels, self.later.pixels, block)
        self.pixels.write(block, (255 * alike[None].clip(0, 1)).round())
        return Record()
