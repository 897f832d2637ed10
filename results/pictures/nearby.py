"""The reviewed feature table around a place, read from the stores of a run that may be unfinished.

The tables here are not measured, and have the further columns `BOUNDS`. They are cached and shared
between requests, so do not change them.
"""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from pyarrow import ArrowInvalid

from ...core.files import stamp
from ...tiling.grid import Block, Box, Grid
from ...tiling.stores import VectorStore
from ..decisions import apply_review
from ..review import Review
from ..stored import StoredMap
from ..table import Table, names, to_table
from ..view import View
from .window import Window

MARGIN = 1 / 64
"""Shapes reach beyond a window's edge by this share of its side."""
OVERHANG_M = 100
"""An added polygon lies in one block's file, and may reach this far into the next block."""
BOUNDS = ["west", "south", "east", "north"]
"""The columns that hold each feature's bounds."""
READING = Lock()
"""After a decision, a page asks for many tiles of one block at once. Only the first redoes it."""


class Stored(NamedTuple):
    """A block of the labels or of a map, as it is on disk."""

    source: VectorStore | StoredMap
    block: Block
    modified_ns: tuple[int, ...]


class Reviewed(NamedTuple):
    """A block with its review's file. As a cache's key, it changes with the decisions near it."""

    stored: Stored
    review: Path
    decisions: tuple[bytes, ...] = ()
    takes_reshapes: bool = False


def label_blocks(view: View, window: Window) -> list[Reviewed]:
    """Return the blocks of the labels that reach a window."""
    store, blocks = view.labels.store, _blocks_near(view.grid, window.box())
    stored = (Stored(store, block, _modified_ns(block, store)) for block in blocks)
    return [Reviewed(one, view.folder.review) for one in stored]


def map_blocks(view: View, window: Window) -> list[Reviewed]:
    """Return the finished blocks of the map that reach a window, with the review as it is now."""
    return _reviewed_blocks(view, window.box())


def newest(view: View, block: Block) -> Stored | None:
    """Return a block of the newest map that has finished it, or None if none has."""
    for stored in view.maps:
        if stored.is_finished(block):
            return Stored(stored, block, _modified_ns(block, stored.features, stored.proposals))
    return None


def labels_within(view: View, window: Window) -> Table:
    """Return each label near a window, once."""
    return _within(tuple(label_blocks(view, window)), bounds_of(window))


def map_within(view: View, window: Window) -> Table:
    """Return each row of the reviewed map near a window, once. Use `select` for a layer."""
    bounds = bounds_of(window)
    table = _within(tuple(map_blocks(view, window)), bounds)
    copies = table.geometry.to_numpy()[~table.is_owner.to_numpy()]
    if len(copies := copies[shapely.get_dimensions(copies) == 2]):
        # Only the block that owns a polygon has its new outline, so that block is read as well.
        wider = shapely.total_bounds([shapely.box(*bounds), *copies])
        return _within(tuple(_reviewed_blocks(view, _box(view.grid, wider))), tuple(wider))
    return table


def bounds_of(window: Window) -> tuple[float, ...]:
    """Return the bounds on the grid of a window with its `MARGIN`."""
    grid = window.grid
    return grid.polygon(window.box().pad(grid.pixels(window.metres * MARGIN))).bounds


def near(tables: list[Table], bounds: tuple[float, ...]) -> Table:
    """Return the rows of some tables whose own bounds meet a west, south, east and north."""
    west, south, east, north = bounds
    parts = []
    for table in tables:
        left, bottom, right, top = (table[edge].to_numpy() for edge in BOUNDS)
        is_near = (left <= east) & (bottom <= north) & (right >= west) & (top >= south)
        if is_near.any():
            parts.append(table if is_near.all() else table.take(np.flatnonzero(is_near)))
    return pd.concat(parts, ignore_index=True) if parts else NOTHING


def to_window(shapes: np.ndarray, window: Window, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return geometries cut to a window as shapes of one part, and the index that each came from.

    Args:
        shapes: In the grid's CRS.
        window: The ground to cut them to, with its `MARGIN`.
        size: The window's side in the result's units, which run right and down from its corner.
    """
    rough = window.box().pad(window.grid.pixels(window.metres / 16))
    shapes = clipped(shapes, window.grid.polygon(rough).bounds)
    shapes = shapely.transform(shapes, lambda xy: window.shares(xy) * size)
    margin = size * MARGIN
    shapes = clipped(shapes, (-margin, -margin, size + margin, size + margin))
    single = shapely.get_type_id(shapes) <= shapely.GeometryType.POLYGON
    parts, parent = shapely.get_parts(shapes[~single], return_index=True)
    origins = np.r_[np.flatnonzero(single), np.flatnonzero(~single)[parent]]
    return np.r_[shapes[single], parts], origins


def clipped(shapes: np.ndarray, bounds: tuple[float, ...]) -> np.ndarray:
    """Return shapes cut to a rectangle. Only those that reach beyond it are worked on."""
    edges, shapes = shapely.bounds(shapes), shapes.copy()
    cut = (edges[:, :2] < bounds[:2]).any(1) | (edges[:, 2:] > bounds[2:]).any(1)
    shapes[cut] = shapely.clip_by_rect(shapes[cut], *bounds)
    return shapes


def current_review(view: View) -> Review:
    """Return the review as it is on disk."""
    return _review_at(view.folder.review, view.crs)


@lru_cache(48)
def read_stored(stored: Stored) -> Table:
    """Return a block's table before the review. It is empty if the block is cleared or damaged."""
    source, block, modified_ns = stored
    if any(modified_ns):
        with suppress(FileNotFoundError, ArrowInvalid):
            if isinstance(source, StoredMap):
                return _with_bounds(source.table(block))
            return _with_bounds(to_table(source.read(block).drop(columns="width_m")))
    return NOTHING


def read_reviewed(key: Reviewed) -> Table:
    """Return a block's table as `apply_review` leaves it."""
    with READING:
        return _read_reviewed(key)


@lru_cache(48)
def _read_reviewed(key: Reviewed) -> Table:
    table, (source, block, _) = read_stored(key.stored), key.stored
    if not (isinstance(source, StoredMap) and (key.decisions or key.takes_reshapes)):
        return table
    review = _review_at(key.review, source.features.grid.crs)
    return _with_bounds(apply_review(table, review, source, block, key.takes_reshapes))


def _review_at(path: Path, crs: str) -> Review:
    return _read_review(path, crs, stamp(path) if path.exists() else "")


@lru_cache(1)
def _read_review(path: Path, crs: str, _stamp: str) -> Review:
    """Return the review, which is read again when its file's stamp changes."""
    return Review(path, crs)


def _reviewed_blocks(view: View, box: Box) -> list[Reviewed]:
    grid, review, keys = view.grid, current_review(view), []
    for stored in filter(None, (newest(view, block) for block in _blocks_near(grid, box))):
        ground = grid.polygon(grid.box(stored.block).pad(grid.pixels(OVERHANG_M)))
        decisions = review.lines_near(ground)
        keys.append(Reviewed(stored, view.folder.review, decisions, view.takes_reshapes))
    return keys


def _blocks_near(grid: Grid, box: Box) -> list[Block]:
    margin = grid.pixels(OVERHANG_M) + int(max(box.shape) * MARGIN)
    return [block for block, _ in box.pad(margin).squares(grid.block_size)]


def _box(grid: Grid, bounds: np.ndarray) -> Box:
    pixels = grid.to_pixels(bounds.reshape(2, 2))
    return Box(*map(int, np.r_[pixels.min(0), pixels.max(0) + 1]))


def _modified_ns(block: Block, *stores: VectorStore) -> tuple[int, ...]:
    """Return when each store last wrote a block, or 0 if it has nothing there."""
    times = [0] * len(stores)
    for number, store in enumerate(stores):
        with suppress(FileNotFoundError):
            times[number] = (store.folder / block.name).stat().st_mtime_ns
    return tuple(times)


@lru_cache(16)
def _within(blocks: tuple[Reviewed, ...], bounds: tuple[float, ...]) -> Table:
    """Return a row for each feature near some bounds: its owner's, if that is among the blocks."""
    table = near([*map(read_reviewed, blocks)], bounds)
    if (is_owner := table.is_owner.to_numpy()).all():
        return table
    every = names(table)
    chosen = {every[row]: row for row in np.argsort(is_owner, kind="stable")}  # owners come last
    return table.take(sorted(chosen.values()))


def _with_bounds(table: Table) -> Table:
    bounds = pd.DataFrame(shapely.bounds(table.geometry.to_numpy()), table.index, BOUNDS)
    return pd.concat([table.drop(columns=BOUNDS, errors="ignore"), bounds], axis=1)


NOTHING = _with_bounds(to_table({"geometry": []}))
"""A table without rows."""
