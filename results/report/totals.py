"""The report's first screen: the ground that was checked, and what changed on it."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.status import Status
from ...tiling.grid import Box
from ...tiling.rasterise import burn
from ..finished import FinishedMap
from ..review import MISPLACED, RESHAPED, Decision
from ..view import View
from ..writers.changes.rows import change_table, listed_changes

TITLES = {
    Status.ADDED: "New",
    Status.UNSEEN: "Gone",
    RESHAPED: "Changed shape",
    MISPLACED: "Misplaced",
}


class Total(NamedTuple):
    """One kind of change to one class. Its count and its sizes leave out what was rejected.

    Attributes:
        title: The kind, in a manager's words.
        style: Its CSS class.
        features: How many there are.
        area_m2: The footprint that they add, or if negative take away.
        length_m: Their length, if they are lines.
        decisions: How many are `accepted`, `rejected` and `undecided`.
    """

    title: str
    style: str
    features: int
    area_m2: float
    length_m: float
    decisions: Counter[str]


def totals(finished: FinishedMap) -> dict[FeatureClass, list[Total]]:
    """Return by class a total of each kind of change. Lines are never reshaped or misplaced."""
    table = change_table(finished, listed_changes(finished), "m")
    found: dict[FeatureClass, list[Total]] = {}
    if "change" in table:  # what was never mapped and is gone by a later photo is no addition
        table = table.assign(kind=table.kind.mask(table.change == "gone", Status.UNSEEN.value))
    for one in finished.view.classes:
        found[one] = []
        for kind in [*TITLES][: 4 if one.is_polygon else 2]:
            rows = table[(table["class"] == one.name) & (table.kind == kind)]
            stand = rows[rows.decision != Decision.REJECTED]
            sizes = stand.area_change_m2.sum(), stand.length_m.sum()
            decisions = Counter(rows.decision)
            style = Status.MOVED if kind == MISPLACED else kind
            found[one].append(Total(TITLES[kind], style, len(stand), *sizes, decisions))
    return found


def imaged_m2(view: View) -> float:
    """Return how much of a job's area has imagery, in every photo. A scene may be partly blank."""
    cell = view.photo.scene_numbers.cell
    shapely.prepare(view.ground)
    cells = replace(view.grid, resolution=view.grid.resolution * cell)
    area = 0.0
    for box in map(view.grid.box, view.blocks):
        is_imaged = np.all([photo.scene_numbers.read(box)[0] > 0 for photo in view.photos], axis=0)
        if not view.ground.contains(square := view.grid.polygon(box)):
            is_imaged &= burn([view.ground & square], cells, Box(*(edge // cell for edge in box)))
        area += is_imaged.sum() * cells.resolution**2
    return min(area, view.ground.area)
