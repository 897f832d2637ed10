"""A reviewer's decisions: a line of JSON each, in a file that only grows."""

import json
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from ..core.errors import DamagedFileError
from ..core.files import key
from ..core.lazy import cached_property
from ..core.status import Proposal, Status
from ..pipeline.mend.moving import moved_by
from ..tiling.grid import WGS84, project

RESHAPED, MISPLACED, CANDIDATE = "reshaped", "misplaced", Proposal.CANDIDATE.value
"""Stand for the status of a new outline, a move that is not routine, and a candidate."""
CLAIMED = Status.ADDED, Status.UNSEEN, RESHAPED, MISPLACED
"""The kinds of change that mending takes to be real."""
REVIEWED = *CLAIMED, CANDIDATE
"""All that a reviewer decides on. Each is a `status` in the review file."""
SAME_IOU = 0.5
"""A decision passes to a feature that overlaps the decided one by so much."""
SAME_ID_M = 25
"""How far a feature may be from where it was decided, if it still has that id."""
LINE_BUFFER_M = 5
"""Lines are compared as bands that reach this far."""
LINE_END = re.compile(rb'"time": "[^"]*"}$')
"""How every line ends that was written whole."""
CACHED_LINES = 2**17
"""So many lines are parsed only once, as a server reads the file again after each decision."""
Name = tuple[str, str, str]
"""A feature's class, status and id. The status is one of `REVIEWED`."""


class Decision(StrEnum):
    """Whether a reviewer agrees with a feature's status. The values are on disk."""

    ACCEPTED = "accepted"
    REJECTED = "rejected"


class Entry(NamedTuple):
    """One line about a feature in a review file."""

    name: Name
    decision: str | None
    """The value of a `Decision`, or None if it withdraws one."""
    reviewer: str | None
    """None if the line names nobody."""
    line: bytes
    uid: str = ""
    """Names the line, so that it is saved once and can be undone."""
    undoes: str | None = None
    """The `uid` of the decision that it takes back, if it is an undo."""
    is_carried: bool = False
    """Whether it was made in an earlier run, on the same change."""
    is_drawn: bool = False
    """Whether its feature is an addition that a reviewer has drawn."""
    outline: dict[str, Any] | None = None
    """The shape that a reviewer has given the feature, as GeoJSON."""


def record(path: Path, *entries: dict[str, Any]) -> None:
    """Append entries with the time to a review file, and return once they are on disk.

    Args:
        path: The review file. It is made if it is absent.
        entries: Each has a `reviewer`, and either `moves`, or a feature's `class`, `status`, `id`,
            `geometry` (GeoJSON) and `decision`. `docs/preview.md` lists their further members.
    """
    now = {"time": datetime.now(UTC).isoformat(timespec="seconds")}
    lines = "".join(json.dumps(entry | now) + "\n" for entry in entries)
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read() not in (b"", b"\n"):  # a crash cut the last line short
            lines = "\n" + lines
        file.write(lines.encode())
        file.flush()
        os.fsync(file.fileno())


class Review:
    """The decisions in a review file, which need not exist.

    Attributes:
        crs: A CRS of metres, in which geometries are compared.
        size: The file's bytes when it was read.
        moves: Whether the moves were taken or left, if that was decided.
        entries: Every decision on a feature and every undo, in the order in which they were made.
        latest: On each feature, the last decision that was not undone, the most recent last. If
            all were, it is the last undo, whose `decision` is None.
        names: The features of `latest`.
        by_name: `latest` by those.
    """

    def __init__(self, path: Path, crs: str) -> None:
        text = path.read_bytes() if path.exists() else b""
        parsed = []
        for number, line in enumerate(text.splitlines(), 1):
            try:
                parsed.append(_parse(line))
            except (ValueError, KeyError, TypeError) as error:
                raise DamagedFileError(
                    f"Line {number} of {path} is damaged. Restore it from the backup beside that "
                    "file, or delete the line and decide that change again."
                ) from error
        self.crs, self.size = crs, len(text)
        self.moves = next((one for one in reversed(parsed) if isinstance(one, bool)), None)
        self.entries = [one for one in parsed if isinstance(one, Entry)]
        undone = {entry.undoes for entry in self.entries}
        undos = [entry._replace(decision=None) for entry in self.entries if entry.undoes]
        decisions = [one for one in self.entries if not one.undoes and one.uid not in undone]
        latest: dict[Name, Entry] = {}
        for entry in undos + decisions:
            latest.pop(entry.name, None)  # so that it goes to the end
            latest[entry.name] = entry
        self.by_name, self.names, self.latest = latest, list(latest), list(latest.values())

    @cached_property
    def by_uid(self) -> dict[str, Entry]:
        """`entries` by their `uid`."""
        return {entry.uid: entry for entry in self.entries}

    @cached_property
    def drawn(self) -> list[Entry]:
        """Those of `latest` that decide on an addition which a reviewer has drawn."""
        return [entry for entry in self.latest if entry.is_drawn and entry.decision]

    def shape(self, entry: Entry) -> shapely.Geometry:
        """Return the geometry that was decided on, in `crs`."""
        return _geometry(entry.line, self.crs)

    def corrected(self, entry: Entry, now: shapely.Geometry) -> shapely.Geometry:
        """Return an entry's `outline` in `crs`, for a change that has some geometry now.

        If the change has since moved whole, as when the moves are left, the outline moves too,
        unless its reviewer had already dragged it there.
        """
        outline = project(shapely.geometry.shape(entry.outline), WGS84, self.crs)
        then = self.shape(entry)
        step = shapely.get_coordinates(now.centroid) - shapely.get_coordinates(then.centroid)
        moved, moved_outline = moved_by(np.array([then, outline]), step.repeat(2, 0))
        choices = [outline, moved_outline] if moved.hausdorff_distance(now) < 0.1 else [outline]
        return min(choices, key=lambda one: one.centroid.distance(now.centroid))

    @cached_property
    def tree(self) -> shapely.STRtree:
        """The index of the decided geometries. It is lazy: most readers ask only for `moves`."""
        return shapely.STRtree([_geometry(entry.line, self.crs) for entry in self.latest])

    def lines_near(self, ground: shapely.Geometry) -> tuple[bytes, ...]:
        """Return the lines of those of `latest` whose bounds meet the bounds of some ground."""
        return tuple(self.latest[index].line for index in np.sort(self.tree.query(ground)))

    def entries_for(self, names: Sequence[Name], shapes: np.ndarray) -> list[Entry | None]:
        """Return the latest entry on each feature, or on one that it overlaps and that has gone.

        Args:
            names: Each feature's class, status and id.
            shapes: Their geometries, in `crs`.
        """
        # In a pair, `now` indexes the features asked about and `then` the decided ones.
        near = self.tree.query(shapes, "dwithin", distance=SAME_ID_M).T.tolist()
        pairs = [(now, then) for now, then in near if asks(names[now]) == asks(self.names[then])]
        nows, thens = np.array(pairs, int).reshape(-1, 2).T
        decided = self.tree.geometries
        overlapping = {*compress(pairs, are_same(shapes[nows], decided[thens]))}
        covered = {then for _, then in overlapping}
        by_id = {  # an id counts unless it has passed to a neighbour
            (now, then)
            for now, then in pairs
            if names[now][2] == self.names[then][2]
            and ((now, then) in overlapping or then not in covered)
            and (names[now][1] != Status.UNSEEN or _is_same_label(shapes[now], decided[then]))
        }
        present = {then for _, then in by_id}
        inherited = {(now, then) for now, then in overlapping if then not in present}
        entries: list[Entry | None] = [None] * len(names)
        for now, then in sorted(by_id | inherited):
            entries[now] = self.latest[then]
        return entries


@lru_cache(CACHED_LINES)
def _parse(line: bytes) -> Entry | bool | None:
    """Return a line's decision, or its choice about the moves."""
    try:
        entry = json.loads(line)
    except ValueError:
        if LINE_END.search(line):
            raise
        return None  # a line that a crash cut short was never acknowledged
    if "moves" in entry:
        return entry["moves"]
    name = entry["class"], entry["status"], entry["id"]
    return Entry(
        name,
        entry["decision"],
        entry.get("reviewer"),
        line,
        uid=entry.get("uid") or key(entry),
        undoes=entry.get("undoes"),
        is_carried="carried" in entry,
        is_drawn="drawn" in entry,
        outline=entry["geometry"] if "drawn" in entry else entry.get("outline"),
    )


@lru_cache(CACHED_LINES)
def _geometry(line: bytes, crs: str) -> shapely.Geometry:
    return project(shapely.geometry.shape(json.loads(line)["geometry"]), WGS84, crs)


def asks(name: Name) -> tuple[str, str]:
    """Return the class and the question. One run's candidate may be the next run's addition."""
    kind, status, _ = name
    return kind, Status.ADDED if status == CANDIDATE else status


def _is_same_label(label: shapely.Geometry, decided: shapely.Geometry) -> bool:
    """Return whether a label meets a decided one, or is that shape in another place.

    Its id alone is not enough for a deletion, as a table's keys may have been renumbered.
    """
    move = shapely.get_coordinates(decided.centroid) - shapely.get_coordinates(label.centroid)
    [moved] = moved_by(np.array([label]), move)
    return bool(surface(label).intersects(decided) or moved.hausdorff_distance(decided) < 0.1)


def are_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return whether each pair of geometries has an IoU of `SAME_IOU`. Few need working out."""
    same = shapely.equals_exact(first, second, tolerance=0.01)
    reach = np.where(shapely.get_dimensions(first) == 1, 2 * LINE_BUFFER_M, 0)
    for index in np.flatnonzero(~same & shapely.dwithin(first, second, reach)):
        a, b = surface(first[index]), surface(second[index])
        same[index] = (a & b).area / (a | b).area >= SAME_IOU
    return same


def surface(shape: shapely.Geometry) -> shapely.Geometry:
    """Return a polygon made valid, or the band that stands for a line."""
    return shapely.make_valid(shape) if shape.area else shape.buffer(LINE_BUFFER_M)
