"""The parts of a run that are shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import shapely

from ..core.folder import RunFolder
from ..tiling.grid import WGS84, Block, Grid, project
from ..tiling.imagery.scenes import Scene
from ..tiling.stores import RasterStore, VectorStore

MARGIN_M = 300
"""Imagery and labels reach a little beyond the area."""


@dataclass(frozen=True)
class View:
    folder: RunFolder
    area: shapely.Geometry
    """The ground that has imagery, on the grid."""
    blocks: Sequence[Block]
    scenes: Sequence[Scene]
    image: RasterStore
    source: RasterStore
    seen: RasterStore
    given: VectorStore
    maps: Sequence[VectorStore]
    """The newest first. A block is shown from the first that has finished it."""
    mends: bool
    keeps_pixels: bool
    moves: bool
    moved_over_m: float
    odds: tuple[tuple[str, tuple[float, ...]], ...]
    imagery_credit: str
    labels_credit: str

    @property
    def grid(self) -> Grid:
        return self.image.grid

    @cached_property
    def bounds(self) -> tuple[float, ...]:
        """West, south, east and north of all that there is to show, in degrees."""
        frame = self.area.envelope.buffer(MARGIN_M + self.grid.block_size * self.grid.resolution)
        return project(frame.segmentize(frame.length / 64), self.grid.crs, WGS84).bounds

    @cached_property
    def outline(self) -> shapely.Geometry:
        """The area in degrees, simplified for drawing."""
        plain = self.area.simplify(self.area.envelope.length / 8000)
        return project(plain, self.grid.crs, WGS84)

    def store(self, layer: str, block: Block) -> VectorStore | None:
        if layer == "given":
            return self.given
        return next((s for s in self.maps if (s.folder / f"{block.name}.json").exists()), None)
