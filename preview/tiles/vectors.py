"""Vector tiles of the labels and of the reviewed map's layers."""

from functools import lru_cache

import numpy as np
import pandas as pd
import shapely

from ...core.classes import FeatureClass
from ...results.layers import (
    CANDIDATES,
    CHANGES,
    DROPPED,
    GIVEN,
    MAP,
    MEMBERS,
    RESHAPES,
    is_routine,
)
from ...results.pictures import nearby
from ...results.pictures.window import Window
from ...results.table import Table
from ...results.view import View
from ...tiling.grid import Grid
from . import mvt

LAYERS = GIVEN, MAP, CHANGES, RESHAPES, CANDIDATES, DROPPED
LOWEST_ZOOM, DETAIL_ZOOM = 10, 14
"""From the first up to the second, tiles are overviews: polygons are dots, and lines simplified."""
DOT_M = 40
"""A block's overview has one dot of each of `SORTS` in a square of this side."""
DOT_UNITS = 16
"""A tile thins them again, in squares of so many of its `mvt.EXTENT` units."""
SORTS = ["kind", "status", "question", "change", "is_left_out", "is_drawn"]
"""The columns that decide which layers have a feature, and how it is drawn."""
TEXTS = "id", "status", "review", "change"
FIELDS = {
    **dict.fromkeys(["class", *TEXTS], "String"),
    "confidence": "Number",
    "routine": "Boolean",
}
"""The properties of a tile's features, with their types as TileJSON names them."""


def tile(view: View, layer: str, window: Window, detail: bool, routine: bool = False) -> bytes:
    """Return a Mapbox vector tile, or no bytes if it would be empty.

    Args:
        view: The run.
        layer: One of `LAYERS`.
        window: The tile's ground.
        detail: Whether to give whole features with their ids and decisions, and not an overview.
        routine: Whether the changes include the routine moves.
    """
    table = within(view, layer, window) if detail else _overview_within(view, layer, window)
    is_member = MEMBERS[layer](table)
    if routine and layer == CHANGES:
        is_member = is_member | is_routine(table)
    if not is_member.any():
        return b""
    members = np.flatnonzero(is_member)
    shapes, origins = nearby.to_window(table.geometry.to_numpy()[members], window, mvt.EXTENT)
    if not detail:
        is_shown = ~_hidden_dots(shapes, table[SORTS].iloc[members[origins]])
        shapes, origins = shapes[is_shown], origins[is_shown]
    return mvt.encode(layer, shapes, _properties(table.take(members[origins]), layer))


def within(view: View, layer: str, window: Window) -> Table:
    """Return the rows near a window of the table that a layer is chosen from."""
    return (nearby.labels_within if layer == GIVEN else nearby.map_within)(view, window)


def _properties(table: Table, layer: str) -> pd.DataFrame:
    """Return those of `FIELDS` that a table has, with nulls for empty text."""
    texts = {"class": table.kind} | {name: table[name] for name in TEXTS if name in table}
    columns = {name: np.where(one.to_numpy() == "", None, one) for name, one in texts.items()}
    if layer != GIVEN:
        columns |= {"confidence": table.confidence.round(3), "routine": is_routine(table)}
    return pd.DataFrame({name: np.asarray(one) for name, one in columns.items()}, dtype=object)


def _overview_within(view: View, layer: str, window: Window) -> Table:
    blocks = (nearby.label_blocks if layer == GIVEN else nearby.map_blocks)(view, window)
    tables = [_overview(block, view.classes, view.grid) for block in blocks]
    return nearby.near(tables, nearby.bounds_of(window))


@lru_cache(512)
def _overview(block: nearby.Reviewed, classes: tuple[FeatureClass, ...], grid: Grid) -> Table:
    """Return a block's surest polygons as dots, and its lines simplified and cut to the block."""
    if not len(table := nearby.read_reviewed(block)):
        return table
    table = table[[*SORTS, "confidence", *nearby.BOUNDS, "geometry", "is_owner"]]
    table = table.sort_values("confidence", ascending=False, kind="stable")
    shapes = table.geometry.to_numpy(copy=True)
    is_line = table.kind.isin([one.name for one in classes if not one.is_polygon]).to_numpy()

    middles = table[nearby.BOUNDS].to_numpy().reshape(-1, 2, 2).mean(1)
    places = pd.DataFrame(middles // DOT_M, table.index).assign(**table[SORTS])
    is_dot = ~is_line & table.is_owner.to_numpy() & ~places.duplicated().to_numpy()
    shapes[is_dot] = shapely.points(middles[is_dot])

    lines = nearby.clipped(shapes[is_line], grid.polygon(grid.box(block.stored.block)).bounds)
    shapes[is_line] = shapely.simplify(lines, DOT_M / 6, preserve_topology=False)
    return table.assign(geometry=shapes)[(is_line | is_dot) & ~shapely.is_empty(shapes)]


def _hidden_dots(shapes: np.ndarray, sorts: pd.DataFrame) -> np.ndarray:
    """Return which shapes of a tile are dots under an earlier one of the same sort."""
    is_dot = shapely.get_dimensions(shapes) == 0
    places = pd.DataFrame(shapely.get_coordinates(shapes[is_dot]) // DOT_UNITS)
    places = places.assign(**{name: sorts[name].array[is_dot] for name in sorts})
    hidden = np.zeros(len(shapes), bool)
    hidden[is_dot] = places.duplicated()
    return hidden
