"""Finding the shift that all labels share, from the edges in the imagery."""

import logging
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import shapely

from ....core.classes import BUILDING
from ....core.lazy import cached_property
from ....core.records import Record
from ....pipeline.align.shift import FEWEST_CELLS, CommonShift, edge_peaks
from ....pipeline.metrics import Shift
from ....tiling.grid import WGS84, Block, ground_axes, project
from ...executor.stage import Halo, Kept, Stage
from .imagery import Imagery
from .labels import TileLabels

log = logging.getLogger("mapmend")


class EdgesRecord(Record, frozen=True):
    """For each built-up cell of a block, the move on the grid, in metres, that fits it best."""

    peaks: list[tuple[float, float]]


class ShiftRecord(Record, frozen=True):
    """The move that all labels of each place have in common."""

    shift: CommonShift


@dataclass(frozen=True, eq=False)
class MatchEdges(Stage[EdgesRecord]):
    """Correlates the labels' walls with the edges in the photo."""

    photo: Annotated[Imagery, Halo(blocks=1)]
    labels: TileLabels

    name, action, record_type = "edges", "match edges", EdgesRecord

    def task(self, block: Block) -> EdgesRecord:
        """Find the best move of each of a block's built-up cells."""
        labels = self.region.marking(self.labels.store).around(block)
        peaks = edge_peaks(labels[labels.teaches], self.photo.pixels, block)
        return EdgesRecord(peaks=peaks.tolist())


@dataclass(frozen=True, eq=False)
class FindShift(Kept[ShiftRecord]):
    """Finds the shift that each place's cells agree on. The models learn the labels with it.

    Attributes:
        edges: None leaves the labels where they are.
    """

    edges: MatchEdges | None

    name, record_type = "shift", ShiftRecord

    def task(self, block: None) -> ShiftRecord:
        """Find the shift, and log it."""
        if not self.edges:
            return ShiftRecord(shift=CommonShift())
        grid, peaks = self.grid, [record.peaks for record in self.edges.records()]
        moves = np.reshape([move for some in peaks for move in some], (-1, 2))
        middles = [grid.polygon(grid.box(block)).centroid for block in self.region.blocks]
        xy = shapely.get_coordinates(middles).repeat([len(some) for some in peaks], 0)
        shift = CommonShift.of(moves, xy, self.region.site.ground)
        if any(one.name == BUILDING.name for one in self.edges.labels.sources.classes):
            self._log(shift, len(moves))
        return ShiftRecord(shift=shift)

    def _log(self, shift: CommonShift, cells: int) -> None:
        words = "By the image edges, %s belong %+.1f m east and %+.1f m north."
        if cells < FEWEST_CELLS:
            log.info("There are too few buildings to tell whether all labels share a shift.")
        elif shift.places:
            for point in shapely.point_on_surface(shift.outlines):
                middle, move = project(point, self.grid.crs, WGS84), self._on_ground(shift, point)
                near = f"the labels near {middle.x:.2f},{middle.y:.2f}"
                log.info(words, near, move.dx_m, move.dy_m)
        elif any(shift.shift):
            move = self._on_ground(shift, self.region.teaching.centroid)
            log.info(words, "all labels", move.dx_m, move.dy_m)
        else:
            log.info("Image edges show no shift that is common to all labels.")

    @cached_property
    def value(self) -> CommonShift:
        """The shift in metres along the grid's axes. It is 0 until it is found."""
        return summary.shift if (summary := self.summary) else CommonShift()

    def on_ground(self) -> Shift:
        """Return the shift in the middle of the teaching ground, or of the largest place."""
        if len(places := self.value.outlines):
            return self._on_ground(self.value, max(places, key=shapely.area).point_on_surface())
        return self._on_ground(self.value, self.region.teaching.centroid)

    def _on_ground(self, shift: CommonShift, point: shapely.Point) -> Shift:
        """Return a shift at a point, in metres true east and north."""
        xy = shapely.get_coordinates(point)
        east, north = (ground_axes(xy, self.grid.crs)[0] @ shift.at(xy)[0]).tolist()
        return Shift(dx_m=round(east, 2), dy_m=round(north, 2))
