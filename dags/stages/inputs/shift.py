"""Finding the shift that all labels share, from the edges in the imagery."""

import logging

import numpy as np
import shapely

from ....core.classes import BUILDING
from ....core.records import Record
from ....pipeline.align.shift import FEWEST_CELLS, CommonShift, edge_peaks
from ....pipeline.metrics import Shift
from ....tiling.grid import WGS84, Block, ground_axes, project
from ...executor.keys import SUMMARY
from ...executor.stage import Stage
from ...planning.scope import Scope
from .imagery import TileImagery
from .labels import TileLabels

log = logging.getLogger("mapmend")


class EdgesRecord(Record, frozen=True):
    """For each built-up cell of a block, the move on the grid, in metres, that fits it best."""

    peaks: list[tuple[float, float]]


class MatchEdges(Stage[EdgesRecord]):
    """Correlates the labels' walls with image edges.

    A finished result is kept, because the models have learnt the labels with that shift.
    """

    name, version, record_type, kept_files = "edges", 1, EdgesRecord, (SUMMARY,)

    def __init__(self, scope: Scope, imagery: TileImagery, labels: TileLabels) -> None:
        super().__init__(scope, "match edges", imagery.key, labels.key)
        self.imagery, self.labels = imagery, labels

    @property
    def blocks(self) -> list[Block]:
        """Those of the training area, if the job mends."""
        return self.plan.train_blocks if self.plan.job.rounds else []

    def task(self, block: Block) -> EdgesRecord:
        """Find the best move of each of a block's built-up cells."""
        labels = self.labels.store.around(block)
        peaks = edge_peaks(labels[labels.in_train_area], self.imagery.store, block)
        return EdgesRecord(peaks=peaks.tolist())

    def summarise(self) -> None:
        """Write and log the shift that the cells of each place agree on."""
        plan = self.plan
        if not plan.job.rounds:
            return
        peaks = [record.peaks for record in self.records()]
        moves = np.reshape([move for some in peaks for move in some], (-1, 2))
        middles = [plan.grid.polygon(plan.grid.box(block)).centroid for block in self.blocks]
        xy = shapely.get_coordinates(middles).repeat([len(some) for some in peaks], 0)
        (shift := CommonShift.of(moves, xy, plan.ground)).write(self.summary_path)
        if BUILDING.name not in plan.bundle.output_classes:
            return
        words = "By the image edges, %s belong %+.1f m east and %+.1f m north."
        if len(moves) < FEWEST_CELLS:
            log.info("There are too few buildings to tell whether all labels share a shift.")
        elif shift.places:
            for place in shift.outlines:
                middle = project(place.point_on_surface(), plan.grid.crs, WGS84)
                move = self._on_ground(place.point_on_surface())
                near = f"the labels near {middle.x:.2f},{middle.y:.2f}"
                log.info(words, near, move.dx_m, move.dy_m)
        elif any(shift.shift):
            move = self.shift_on_ground()
            log.info(words, "all labels", move.dx_m, move.dy_m)
        else:
            log.info("Image edges show no shift that is common to all labels.")

    @property
    def is_finished(self) -> bool:
        """Whether the shift is known, or not needed."""
        return not self.plan.job.rounds or self.has_summary

    @property
    def shift(self) -> CommonShift:
        """It is 0 until it is known, or if none is used."""
        if self.plan.job.rounds and self.has_summary:
            return CommonShift.read(self.summary_path)
        return CommonShift()

    def shift_on_ground(self) -> Shift:
        """Return the shift in the middle of the training area, or of the largest place."""
        if len(places := self.shift.outlines):
            return self._on_ground(max(places, key=shapely.area).point_on_surface())
        return self._on_ground(self.plan.train_area.centroid)

    def _on_ground(self, point: shapely.Point) -> Shift:
        """Return the shift at a point, in metres true east and north."""
        xy = shapely.get_coordinates(point)
        east, north = (ground_axes(xy, self.plan.grid.crs)[0] @ self.shift.at(xy)[0]).tolist()
        return Shift(dx_m=round(east, 2), dy_m=round(north, 2))
