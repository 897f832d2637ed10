"""What the reviewed map asks of the user's features, in the grid's CRS.

Labels stay in their own frame, and what is new is carried into it, unless the routine moves are
taken. Even then a kept label stays exactly where it was given, although the mended map applies its
small offset. So that nothing comes apart, a moved line holds on to those that stay, and additions
are joined anew.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pandas as pd
import scipy
import shapely

from ....core.classes import FeatureClass
from ....core.status import Status
from ....pipeline.mend.joining import SNAP_M
from ....pipeline.mend.moving import move
from ....pipeline.topology import clusters
from ....tiling.schema import LabelFrame
from ....tiling.stores import shapes
from ...features import geometries
from ...finished import FinishedMap
from ...review import MISPLACED, RESHAPED, Decision
from ...table import Row, rows
from ..accepted import additions, is_taken
from ..fitting import SAME_M, carried_back, joined, trimmed

log = logging.getLogger("mapmend")


@dataclass
class Change:
    """What becomes of a label, which may be nothing, or what is added.

    Attributes:
        feature: Its row in the reviewed map.
        is_deleted: Whether the review takes it out.
        outline: An addition's geometry, or a label's new one.
        vertices: (n, 2): those of a label that moves, as it was given.
        steps: (n, 2): the move of each.
        is_put_back: Whether that includes a misplaced label's own move.
        junctions: The (x, y) of each point where an addition ends on it, once it has moved.
    """

    feature: Row
    is_deleted: bool = False
    outline: shapely.Geometry | None = None
    vertices: np.ndarray | None = None
    steps: np.ndarray | None = None
    is_put_back: bool = False
    junctions: list[np.ndarray] = field(default_factory=list)

    @property
    def is_edit(self) -> bool:
        """Whether the feature's row must change."""
        return bool(self.is_deleted or self.outline or self.junctions) or self.steps is not None


def takes_routine(finished: FinishedMap) -> bool:
    """Return whether the edits have the routine moves, and so lie in the imagery's frame."""
    return finished.takes_routine and _takes_moves(finished)


def log_moves(finished: FinishedMap) -> None:
    """Log why moves that the user asked for or accepted are not among the edits, if so."""
    decided = (decision for (_, status, _), decision in finished.decisions() if status == MISPLACED)
    view = finished.view
    if not view.map.is_moved and (finished.takes_routine or Decision.ACCEPTED in decided):
        why = "the map is trusted" if view.trusts_map else "the job or the review leaves the moves"
        log.info("The edits move nothing, as %s.", why)


def _takes_moves(finished: FinishedMap) -> bool:
    return finished.view.map.is_moved and Status.MOVED in (finished.statuses or [*Status])


class ClassChanges:
    """The changes to one class.

    Args:
        finished: Its `statuses` narrow the changes to make, and `min_confidence` the additions.
        feature_class: The class.
        staying: The user's lines that are not in the map, and so do not move.

    Attributes:
        labels: By its id, what becomes of each label in the area.
        additions: Those that are taken, in the labels' frame but not yet `fitted` to them.
    """

    def __init__(
        self,
        finished: FinishedMap,
        feature_class: FeatureClass,
        staying: Collection[shapely.Geometry],
    ) -> None:
        self.finished, self.feature_class, self.view = finished, feature_class, finished.view
        self.is_routine = takes_routine(finished)
        self.labels: dict[str, Change] = {}
        self._misplaced: dict[str, bool] = {}
        self._read_decisions()
        given = self.view.labels.of_class(feature_class)
        given = given[~given.id.isin([name for name, one in self.labels.items() if one.is_deleted])]
        is_polygon = feature_class.is_polygon
        placed = self._place_polygons(given) if is_polygon else self._place_lines(given, staying)
        self._placed = given.set_geometry(placed)
        added = additions(finished, feature_class)
        outlines = geometries(added, self.view.crs, self.view.crs)
        if len(added) and not (self.is_routine or self.view.trusts_map):
            outlines = carried_back(outlines, self._placed, self.view.map.offsets)
        self.additions = [Change(row, outline=shape) for row, shape in zip(rows(added), outlines)]

    def fitted(self, added: Sequence[Change]) -> list[Change]:
        """Return some additions trimmed or joined to the labels, which gain their junctions."""
        outlines, placed = np.array([one.outline for one in added], object), self._placed
        if self.feature_class.is_polygon:
            names = [one.feature.id for one in added]
            outlines = trimmed(self.feature_class, outlines, names, placed)
        elif added:
            outlines, junctions = joined(outlines, placed, SNAP_M)
            for number, points in junctions.items():
                if placed.id[number] in self.labels:
                    self.labels[placed.id[number]].junctions = points
        return [replace(one, outline=shape) for one, shape in zip(added, outlines) if shape]

    def _read_decisions(self) -> None:
        """Fill `labels` with the deletions and the new outlines, and note whose move is taken."""
        finished, crs = self.finished, self.view.crs
        statuses = finished.statuses or [*Status]
        for table in finished.reviewed(self.feature_class):
            for row in rows(table[table.status.isin([Status.KEPT, Status.MOVED, Status.UNSEEN])]):
                if row.question == MISPLACED:
                    self._misplaced[row.id] = is_taken(finished, MISPLACED, row.review)
                if row.status == Status.UNSEEN or not row.is_left_out:
                    self.labels[row.id] = Change(row, row.is_left_out and row.status in statuses)
            outlines = table[table.status == RESHAPED]
            for row, shape in zip(rows(outlines), geometries(outlines, crs, crs)):
                change = self.labels[row.id]
                if is_taken(finished, RESHAPED, row.review) and change.feature.status in statuses:
                    change.outline = shape

    def _place_lines(self, labels: LabelFrame, staying: Collection[shapely.Geometry]) -> np.ndarray:
        """Note the moves of a class of lines, and return all of its labels as placed."""
        placed = shapes(labels)
        if not self.is_routine:
            return placed
        members = np.flatnonzero(labels.id.isin(self.labels))
        names = labels.id.iloc[members].tolist()
        xy, owner = shapely.get_coordinates(placed[members], return_index=True)
        steps, longest = self.view.map.offsets.at(xy), np.zeros(len(members))
        np.maximum.at(longest, owner, np.hypot(*steps.T))
        goes = self._go_along(names, longest)
        steps[~goes[owner]] = 0
        steps[_touching(xy, [*np.delete(placed, members[goes]), *staying])] = 0
        placed[members] = self._moved(names, placed[members], steps)
        return placed

    def _place_polygons(self, labels: LabelFrame) -> np.ndarray:
        """Note the moves of a class of polygons, and return all of its labels as placed."""
        placed, members = shapes(labels), np.flatnonzero(labels.id.isin(self.labels))
        names, given = labels.id.iloc[members].tolist(), placed[members]
        in_map, steps = np.zeros((2, len(members), 2))
        if self.view.map.is_moved and names:
            tables = self.finished.written(self.feature_class)
            mended = pd.concat(
                one[one.status != RESHAPED].set_index("id").geometry for one in tables
            )
            in_map = _whole_steps(given, mended[names].to_numpy())
        if _takes_moves(self.finished) and names:
            steps = self._taken_steps(labels, members, in_map)
        owner = shapely.get_coordinates(given, return_index=True)[1]
        placed[members] = self._moved(names, given, steps[owner])
        for member, name, back in zip(members, names, steps - in_map):
            if (change := self.labels[name]).outline:
                outline = shapely.affinity.translate(change.outline, *back)
                placed[member] = change.outline = _on_vertices(outline, placed[member])
        return placed

    def _taken_steps(
        self, labels: LabelFrame, members: np.ndarray, in_map: np.ndarray
    ) -> np.ndarray:
        """Return (members, 2): as much of some polygons' moves in the map as is taken.

        A misplaced one's is the routine move of its neighbourhood and a move of its own.
        """
        names, misplaced = labels.id.iloc[members].tolist(), self._misplaced
        routine, is_misplaced = in_map.copy(), np.array([name in misplaced for name in names])
        if misplaced:
            offsets = move(labels, self.view.map.offsets)[["dx", "dy"]].to_numpy()
            routine[is_misplaced] = offsets[members[is_misplaced]]
        is_put_back = np.array([misplaced.get(name, False) for name in names])
        for name in compress(names, is_put_back):
            self.labels[name].is_put_back = True
        lengths = np.hypot(*routine.T)
        goes = self._go_along(names, lengths)
        goes[is_misplaced] = (is_put_back | (lengths > self.view.map.moved_over_m))[is_misplaced]
        return (
            routine * (goes & self.is_routine)[:, None] + (in_map - routine) * is_put_back[:, None]
        )

    def _go_along(self, names: Sequence[str], offsets_m: np.ndarray) -> np.ndarray:
        """Return which labels take a routine move: the moved, and the unseen that are far off."""
        statuses = np.array([self.labels[name].feature.status for name in names], str)
        is_far = offsets_m > self.view.map.moved_over_m
        return (statuses == Status.MOVED) | ((statuses == Status.UNSEEN) & is_far)

    def _moved(self, names: Sequence[str], given: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Note the steps of some labels' vertices, and return those labels as moved."""
        xy, owner = shapely.get_coordinates(given, return_index=True)
        starts = np.flatnonzero(np.diff(owner)) + 1
        for name, vertices, own in zip(names, np.split(xy, starts), np.split(steps, starts)):
            if own.any():
                self.labels[name].vertices, self.labels[name].steps = vertices, own
        return shapely.set_coordinates(given.copy(), xy + steps)


def _whole_steps(given: np.ndarray, mended: np.ndarray) -> np.ndarray:
    """Return (polygons, 2): each one's move. Those that moved as one get the very same numbers."""
    before, after = (shapely.get_coordinates(shapely.centroid(one)) for one in (given, mended))
    steps = after - before
    _, firsts, group = np.unique(clusters(given), return_index=True, return_inverse=True)
    shared = steps[firsts[group]]
    return np.where(np.hypot(*(steps - shared).T)[:, None] < SAME_M, shared, steps)


def _on_vertices(outline: shapely.Geometry, label: shapely.Geometry) -> shapely.Geometry:
    """Return a new outline with the corners that it keeps exactly where its label has them."""
    xy, corners = shapely.get_coordinates(outline), shapely.get_coordinates(label)
    distances, nearest = scipy.spatial.KDTree(corners).query(xy)
    snapped = np.where(distances[:, None] < SAME_M, corners[nearest], xy)
    exact = shapely.set_coordinates(outline, snapped)
    return exact if exact.is_valid else outline


def _touching(xy: np.ndarray, lines: Collection[shapely.Geometry]) -> np.ndarray:
    """Return the indexes of those of (points, 2) that lie on any of some lines."""
    return shapely.STRtree(lines).query(shapely.points(xy), "dwithin", distance=SAME_M)[0]
