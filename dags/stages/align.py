"""Finding how far the labels lie from what a network sees: by cell, and then as a smooth field."""

from dataclasses import dataclass
from typing import Annotated

from ...core.classes import FeatureClass
from ...core.records import Record
from ...pipeline.align.offsets import (
    CELL,
    SUPPORT_M,
    OffsetField,
    correlation_store,
    correlation_volume,
    smooth,
)
from ...pipeline.align.shift import REACH_M
from ...tiling.grid import Block
from ...tiling.margins import with_margin
from ...tiling.stores import RasterStore
from ..executor.stage import Halo, Stage
from .detection.assess import Assess
from .detection.predict import Predict
from .inputs.imagery import Imagery
from .inputs.labels import TileLabels
from .inputs.shift import FindShift


@dataclass(frozen=True, eq=False)
class Correlate(Stage[Record]):
    """Scores every small move of the labels against the probabilities, in each cell."""

    photo: Annotated[Imagery, Halo(blocks=1)]
    probabilities: Annotated[Predict, Halo(blocks=1)]
    assess: Assess
    labels: TileLabels
    shift: FindShift

    name, action = "correlation", "match"

    @property
    def classes(self) -> list[FeatureClass]:
        """The classes that the network has outputs for."""
        return self.probabilities.network.recipe.bundle.feature_classes

    @property
    def pixels(self) -> RasterStore:
        """The correlation volumes."""
        return correlation_store(self.folder, self.grid, self.classes)

    def task(self, block: Block) -> Record:
        """Write a block's correlation volume."""
        region, shift = self.region, self.shift.value
        labels = region.marking(self.labels.store).around(block, self.grid.pixels(REACH_M))
        labels = shift.applied(region.members(labels))
        rasters = self.photo.pixels, self.probabilities.pixels
        ground = region.teaching, region.site.area, region.mapped_at(shift)
        volume = correlation_volume(labels, *rasters, block, self.assess.bundle, *ground)
        self.pixels.write(block, volume)
        return Record()


@dataclass(frozen=True, eq=False)
class Align(Stage[Record]):
    """Smooths the correlation volumes into one offset field."""

    volumes: Annotated[Correlate, Halo(SUPPORT_M, coarse_pixels=5 * CELL)]

    name, action = "offsets", "align"

    @property
    def offsets(self) -> OffsetField:
        """The move from the labels to the photo at any point."""
        shift, classes = self.volumes.shift.value, self.volumes.classes
        return OffsetField(self.folder, self.grid, shift, classes, self.region.site.ground)

    @property
    def blocks(self) -> list[Block]:
        """Those that the smoothing reaches, as roads run on beyond the imagery."""
        if not self.region.blocks:
            return []
        style = {"cap_style": "square", "join_style": "mitre"}
        return self.grid.blocks(with_margin(self.region.ground, SUPPORT_M, **style))

    def task(self, block: Block) -> Record:
        """Write a block's nodes of the offset field."""
        nodes = smooth(self.volumes.pixels, block, self.region.teaching, self.volumes.classes)
        self.offsets.nodes.write(block, nodes)
        return Record()
