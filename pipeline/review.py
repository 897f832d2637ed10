"""A reviewer's decisions: a line of JSON each, in a file that only grows."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..core.status import Status
from ..tiling.grid import WGS84, project

RESHAPED = "reshaped"
"""Stands for the status of a proposed outline, in the review file and in the preview."""
REVIEWED = Status.ADDED, Status.UNSEEN, RESHAPED
"""The statuses that a reviewer decides on."""
SAME_IOU = 0.5
"""A decision passes to a feature that overlaps the decided one by so much."""
SAME_ID_M = 25
"""How far a feature may be from where it was decided, if it still has that id."""
LINE_BUFFER_M = 5
"""Lines are compared as bands that reach this far."""
Name = tuple[str, str, str]
"""A feature's class, status and id."""


class Decision(StrEnum):
    """Whether a reviewer agrees with a feature's status. The values are on disk."""

    ACCEPTED = "accepted"
    REJECTED = "rejected"


def record(path: Path, entry: dict[str, Any]) -> None:
    """Append an entry with the time to a review file, and return once it is on disk.

    Args:
        path: The review file. It is made if it is absent.
        entry: Either `moves`, or a feature's `class`, `status`, `id`, `geometry` (GeoJSON) and
            `decision`, which is None to undo an earlier one.
    """
    line = json.dumps(entry | {"time": datetime.now(UTC).isoformat(timespec="seconds")}) + "\n"
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read() not in (b"", b"\n"):  # a crash cut the last line short
            line = "\n" + line
        file.write(line.encode())
        file.flush()
        os.fsync(file.fileno())


def left_out(status: str, decision: str | None) -> bool:
    """Return whether a decision takes a feature of this status out of its layer."""
    if status in (Status.ADDED, RESHAPED):
        return decision == Decision.REJECTED
    return status == Status.UNSEEN and decision == Decision.ACCEPTED


class Review:
    """The latest decision on each feature in a review file, which need not exist.

    Attributes:
        crs: A CRS of metres, in which geometries are compared.
        moves: Whether the moves were taken or left, if that was decided.
        names: The decided features, the most recent last.
        decisions: For each of `names`, the value of a `Decision`, or None if it was undone.
    """

    def __init__(self, path: Path, crs: str) -> None:
        self.crs = crs
        self.moves: bool | None = None
        latest: dict[Name, dict[str, Any]] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):  # a line that a crash cut short was never acknowledged
                entry = json.loads(line)
                if "moves" in entry:
                    self.moves = entry["moves"]
                else:
                    name = entry["class"], entry["status"], entry["id"]
                    latest.pop(name, None)  # so that it goes to the end
                    latest[name] = entry
        self.names = list(latest)
        self.decisions: list[str | None] = [entry["decision"] for entry in latest.values()]
        self._geometries = [entry["geometry"] for entry in latest.values()]

    @cached_property
    def tree(self) -> shapely.STRtree:
        """The index of the decided geometries. It is lazy: most readers ask only for `moves`."""
        shapes = np.array([*map(shapely.geometry.shape, self._geometries)], object)
        return shapely.STRtree(project(shapes, WGS84, self.crs))

    def verdicts(self, names: Sequence[Name], shapes: np.ndarray) -> list[str | None]:
        """Return the latest decision on each feature, or on one that it overlaps and that has gone.

        Args:
            names: Each feature's class, status and id.
            shapes: Their geometries, in `crs`.
        """
        verdicts: list[str | None] = [None] * len(names)
        # In a pair, `now` indexes the features asked about and `then` the decided ones.
        near = self.tree.query(shapes, "dwithin", distance=SAME_ID_M).T.tolist()
        pairs = [(now, then) for now, then in near if names[now][:2] == self.names[then][:2]]
        overlapping = {
            (now, then)
            for now, then in pairs
            if _iou(shapes[now], self.tree.geometries[then]) >= SAME_IOU
        }
        covered = {then for _, then in overlapping}
        by_id = {  # an id counts unless it has passed to a neighbour
            (now, then)
            for now, then in pairs
            if names[now] == self.names[then]
            and ((now, then) in overlapping or then not in covered)
        }
        present = {then for _, then in by_id}
        inherited = {(now, then) for now, then in overlapping if then not in present}
        for now, then in sorted(by_id | inherited):
            verdicts[now] = self.decisions[then]
        return verdicts


def _iou(first: shapely.Geometry, second: shapely.Geometry) -> float:
    a, b = _surface(first), _surface(second)
    return (a & b).area / (a | b).area


def _surface(shape: shapely.Geometry) -> shapely.Geometry:
    return shapely.make_valid(shape) if shape.area else shape.buffer(LINE_BUFFER_M)
