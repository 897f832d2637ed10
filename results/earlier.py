"""Which of an earlier run's decisions hold for this run's changes.

Another flight shows the same thing a few metres off and traced a little otherwise, so shapes are
compared after their middles are laid on each other.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from ..core.status import Change, Status
from ..pipeline.mend.moving import moved_by
from ..tiling.grid import WGS84, project
from .finished import FinishedMap
from .review import LINE_BUFFER_M, RESHAPED, Decision, Review, are_same, asks, surface
from .table import Row, Table, names, rows

APART_M = 6
"""How far apart two flights may show one thing."""
GROWN = 1.35
"""A change that is so many times as large or as long as it was is asked about anew."""
OTHER_OUTLINE = 0.5
"""A new outline is another if it differs from the decided one by this share of what it changes."""


def carried_decisions(finished: FinishedMap, earlier: Review) -> Iterator[dict[str, Any]]:
    """Yield a line for the review for each undecided change that an earlier one rejected.

    An accepted change that is proposed again was not applied, or was undone, and is asked anew.
    """
    for table in finished.written():
        asked = table[table.question != ""]
        own = finished.review.entries_for(names(asked), asked.geometry.to_numpy())
        for change in (row for row, entry in zip(rows(asked), own) if not entry):
            if (line := _decided(change, table, earlier)) and line["decision"] == Decision.REJECTED:
                shape = shapely.geometry.mapping(project(change.geometry, earlier.crs, WGS84))
                name = dict(zip(("class", "status", "id"), change.name))
                yield (
                    line | name | {"geometry": shape, "carried": line.get("carried", line["time"])}
                )


def _decided(change: Row, table: Table, earlier: Review) -> dict[str, Any] | None:
    """Return the decision that stood in an earlier review on the same change, if any."""
    reach = 0 if change.geometry.area else LINE_BUFFER_M
    for index in np.sort(earlier.tree.query(change.geometry, "dwithin", distance=reach))[::-1]:
        line = json.loads((entry := earlier.latest[index]).line) | {"decision": entry.decision}
        is_loss = change.change == Change.GONE and change.status != Status.UNSEEN
        is_alike = asks(earlier.names[index]) == asks(change.name) and is_loss == ("change" in line)
        if is_alike and _is_still(change, earlier.tree.geometries[index], table):
            return {name: value for name, value in line.items() if name != "drawn"}
    return None


def _is_still(change: Row, decided: shapely.Geometry, table: Table) -> bool:
    """Return whether a change has the place, the size and the shape of one that was decided."""
    now, decided = change.geometry, shapely.force_2d(shapely.make_valid(decided))
    if not now.area:
        is_grown = now.length > GROWN * decided.length
        return not is_grown and bool(are_same(np.array([now]), np.array([decided]))[0])
    step = shapely.get_coordinates(now.centroid) - shapely.get_coordinates(decided.centroid)
    if np.hypot(*step[0]) > APART_M or now.area > GROWN * decided.area:
        return False
    [aligned] = moved_by(np.array([decided]), step)
    if change.question != RESHAPED:
        return bool(are_same(np.array([now]), np.array([aligned]))[0])
    is_label = (table.kind == change.kind) & (table.id == change.id) & (table.status != RESHAPED)
    changed = surface(now) ^ surface(table.geometry[is_label].iloc[0])
    return bool((surface(now) ^ aligned).area < OTHER_OUTLINE * changed.area)
