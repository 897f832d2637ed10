"""A row for each change, and the totals of those rows by polygon."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from ....core.status import Change, Status
from ....tiling.grid import WGS84, project
from ...finished import FinishedMap
from ...layers import DIFFERENCES, DIFFERENT, is_change
from ...review import CANDIDATE, CLAIMED, RESHAPED, Decision
from ...table import Row, Table, rows

UNITS = {"m": 1.0, "ft": 0.3048}
"""The metres in each."""
UNDECIDED = "undecided"
PREVIEW = "http://127.0.0.1:8000/#{zoom}/{latitude}/{longitude}"
"""A place in `mapmend serve`, at its default address."""
ZOOM = 19
AREAS = "area_before", "area_after", "area_change"


def listed_changes(finished: FinishedMap) -> list[tuple[Row, float]]:
    """Return each change, decided or not, with the m² of its label as given. A line has NaN.

    A candidate is one only if it was accepted.
    """
    changes = []
    for written, table in zip(finished.written(), finished.reviewed()):
        labels = written[written.status != RESHAPED]
        areas = dict(zip(zip(labels.kind, labels.id), labels.area_m2))
        is_listed = is_change(table)
        listed = rows(finished.filtered(table[is_listed | _is_unasked_difference(table)]))
        changes += [(row, areas.get((row.kind, row.id), 0)) for row in listed]
    return changes


def _is_unasked_difference(table: Table) -> pd.Series:
    """Return which labels changed between two photos, and are already mapped as they now are."""
    is_asked = table.id.isin(table.id[table.question != ""])
    return table.change.isin(DIFFERENT) & ~is_asked


def change_table(
    finished: FinishedMap, changes: list[tuple[Row, float]], units: str
) -> pd.DataFrame:
    """Return the table of some `listed_changes`, with areas and lengths in `m` or `ft`."""
    middles = shapely.point_on_surface(np.array([row.geometry for row, _ in changes], object))
    places = shapely.get_coordinates(project(middles, finished.view.crs, WGS84)).round(6).tolist()
    blank = _values(Row(), 0, 0, 0, units)
    values = [_values(row, m2, x, y, units) for (row, m2), (x, y) in zip(changes, places)]
    table = pd.DataFrame(values, columns=[*blank]).astype(
        {name: type(blank[name]) for name in blank if isinstance(blank[name], float)}
    )
    return table if DIFFERENCES in finished.view.layers else table.drop(columns="change")


def _values(
    row: Row, given_m2: float, longitude: float, latitude: float, units: str
) -> dict[str, Any]:
    """Return a change's values by column."""
    kind = Status.ADDED if row.question == CANDIDATE else row.question
    is_gone = kind == Status.UNSEEN or row.change == Change.GONE
    is_new = not is_gone and (kind == Status.ADDED or row.change == Change.NEW)
    metres = UNITS[units]
    before, after = np.round(
        np.array([given_m2 * (not is_new), row.area_m2 * (not is_gone)]) / metres**2, 1
    ).tolist()
    return {
        "id": row.id,
        "class": row.kind,
        "kind": str(kind),
        "change": row.change,
        "decision": row.review or UNDECIDED,
        "reviewer": row.reviewer,
        "confidence": row.confidence,
        **dict(zip(area_columns(units), (before, after, round(after - before, 1)))),
        f"length_{units}": round(row.length_m / metres, 1),
        "longitude": longitude,
        "latitude": latitude,
        "imagery_date": row.imagery_date,
        "link": PREVIEW.format(zoom=ZOOM, latitude=latitude, longitude=longitude),
    }


def area_columns(units: str) -> list[str]:
    """Return the names of the columns of the area before, the area after and their difference."""
    return [f"{name}_{units}2" for name in AREAS]


def totals(table: pd.DataFrame, column: str, names: list[str], units: str) -> pd.DataFrame:
    """Return a row for each of some polygons' names, and one with no name for changes in none.

    The kinds and the areas are of the changes that were not rejected.
    """
    stands = table.decision != Decision.REJECTED
    counts = {"changes": np.ones(len(table), int)}
    counts |= {str(one): table.decision == one for one in (*Decision, UNDECIDED)}
    counts |= {str(kind): (table.kind == kind) & stands for kind in CLAIMED}
    counts |= {name: table[name].fillna(0) * stands for name in area_columns(units)}
    sums = pd.DataFrame(counts, table.index).groupby(table[column].to_numpy()).sum().round(1)
    every = [*dict.fromkeys([*names, *sums.index])]
    return sums.reindex(every, fill_value=0).rename_axis(column).reset_index()
