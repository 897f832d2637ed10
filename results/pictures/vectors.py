"""The labels, the mended map, the changes and the proposals, a few blocks at a time.

The frames here are plain pandas, which is quicker than GeoPandas. They have the columns of
`FEATURES` and `BOUNDS`, and Shapely geometries in the grid's CRS. A label's `status` is None.
"""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import shapely
from pyarrow import ArrowInvalid

from ...core.classes import FeatureClass
from ...core.files import stamp
from ...core.status import Status
from ...tiling.grid import Block
from ...tiling.stores import VectorStore
from ..review import MISPLACED, REVIEWED, Entry, Review
from ..view import CHANGES_LAYER, LABELS_LAYER, MAP_LAYER, PROPOSAL_LAYERS, HashableOdds, View
from ..writers.shown import shown_features, shown_proposals
from . import mvt
from .window import Window

LAYERS = LABELS_LAYER, MAP_LAYER, CHANGES_LAYER, *PROPOSAL_LAYERS
LOWEST_ZOOM, DETAIL_ZOOM = 10, 14
"""From the first up to the second, tiles are overviews: polygons are dots, and lines simplified."""
DOT_M = 40
"""A block's overview has one dot of each class and status in a square of this side."""
DOT_UNITS = 16
"""A tile thins them again, in squares of so many of its `mvt.EXTENT` units."""
BUFFER = 64
"""Shapes reach so many units beyond a tile's edge."""
OVERHANG_M = 100
"""An added polygon lies in one block's file, and may reach this far into the next block."""
BOUNDS = ["west", "south", "east", "north"]
"""The columns that hold each feature's bounds."""
FIELDS = {
    **dict.fromkeys(["class", "id", "status", "review", "change"], "String"),
    "confidence": "Number",
    "routine": "Boolean",
}
"""The properties of a tile's features, with their types as TileJSON names them."""


class BlockKey(NamedTuple):
    """All that a block's cached frame depends on."""

    store: VectorStore
    block: Block
    has_proposals: bool
    classes: tuple[FeatureClass, ...]
    moved_over_m: float
    odds: HashableOdds
    modified_ns: int


def tile(view: View, layer: str, window: Window, detail: bool, routine: bool = False) -> bytes:
    """Return a Mapbox vector tile, or no bytes if it would be empty.

    Args:
        view: The run.
        layer: One of `LAYERS`.
        window: The tile's ground.
        detail: Whether to give whole features with their ids and decisions, and not an overview.
        routine: Whether the changes include the routine moves.
    """
    frame = within(view, layer, window, detail)
    if len(frame) and layer == CHANGES_LAYER and not routine:
        frame = frame[~frame.routine]
    if not len(frame):
        return b""
    if detail and layer != LABELS_LAYER:
        frame = frame.assign(review=decisions(view, frame))
    if not view.earlier:
        frame = frame.drop(columns="change", errors="ignore")
    shapes, rows = to_window(frame, window, mvt.EXTENT)
    properties = frame.rename(columns={"kind": "class"}).filter(FIELDS).iloc[rows]
    if not detail:
        shown = ~_hidden_dots(shapes, properties)
        shapes, properties = shapes[shown], properties[shown]
    return mvt.encode(layer, shapes, properties.round(3))


def within(view: View, layer: str, window: Window, detail: bool = True) -> pd.DataFrame:
    """Return each feature near a window, once. The arguments are those of `tile`.

    The frame may lack columns if it has no rows.
    """
    grid = view.grid
    box = window.box().pad(grid.pixels(window.metres * BUFFER / mvt.EXTENT))
    west, south, east, north = grid.polygon(box).bounds
    frames = []
    for block, _ in box.pad(grid.pixels(OVERHANG_M)).squares(grid.block_size):
        if (frame := read_block(view, layer, block, detail)) is not None:
            left, bottom, right, top = (frame[edge].to_numpy() for edge in BOUNDS)
            near = (left <= east) & (bottom <= north) & (right >= west) & (top >= south)
            if near.any():
                frames.append(frame if near.all() else frame.take(np.flatnonzero(near)))
    if not frames:
        return pd.DataFrame()
    frame = pd.concat(frames, ignore_index=True)
    if detail and len(frames) > 1:
        frame = frame.sort_values("is_owner", ascending=False, kind="stable")
        frame = frame.drop_duplicates(["kind", "id"])
    return frame[frame.status != Status.KEPT] if layer == CHANGES_LAYER else frame


def to_window(frame: pd.DataFrame, window: Window, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return features as shapes of one part, cut to a window, and each shape's row in the frame.

    Args:
        frame: Features in the grid's CRS.
        window: The ground to cut them to, with a margin of `BUFFER`.
        size: The window's side in the shapes' units, which run right and down from its corner.
    """
    rough = window.box().pad(window.grid.pixels(window.metres / 16))
    shapes = _clipped(frame.geometry.to_numpy(), window.grid.polygon(rough).bounds)
    shapes = shapely.transform(shapes, lambda xy: window.shares(xy) * size)
    margin = size * BUFFER / mvt.EXTENT
    shapes = _clipped(shapes, (-margin, -margin, size + margin, size + margin))
    single = shapely.get_type_id(shapes) <= shapely.GeometryType.POLYGON
    parts, parent = shapely.get_parts(shapes[~single], return_index=True)
    rows = np.r_[np.flatnonzero(single), np.flatnonzero(~single)[parent]]
    return np.r_[shapes[single], parts], rows


def read_block(view: View, layer: str, block: Block, detail: bool = True) -> pd.DataFrame | None:
    """Return a block's features, or without `detail` their overview. None if it has none yet.

    The frame is cached and shared between requests, so do not change it.
    """
    frame = read(key, detail) if (key := block_key(view, layer, block)) else None
    if frame is None or layer not in PROPOSAL_LAYERS:
        return frame
    return frame[frame.status == PROPOSAL_LAYERS[layer]]


def block_key(view: View, layer: str, block: Block) -> BlockKey | None:
    """Return what `read` takes, or None if a block has no features yet. Proposals share one."""
    if (store := view.store(layer, block)) is None:
        return None
    try:
        modified_ns = (store.folder / block.name).stat().st_mtime_ns
    except FileNotFoundError:
        return None
    settings = view.classes, view.moved_over_m, view.odds
    return BlockKey(store, block, layer in PROPOSAL_LAYERS, *settings, modified_ns)


def read(key: BlockKey, detail: bool = True) -> pd.DataFrame | None:
    """Return all of a store's features in a block, as `read_block` does for one layer."""
    try:
        return _read_detail(key) if detail else _read_overview(key)
    except (FileNotFoundError, ArrowInvalid):  # the block is cleared away, or to be healed
        return None


def review_statuses(frame: pd.DataFrame) -> pd.Series:
    """Return each row's status, or what stands for it in a review."""
    if "routine" not in frame:  # labels
        return frame.status
    return frame.status.mask((frame.status == Status.MOVED) & ~frame.routine, MISPLACED)


def entries(view: View, frame: pd.DataFrame) -> list[Entry | None]:
    """Return the review's entry on each row of a frame, or None where there is none."""
    if not (review := current_review(view)).names:
        return [None] * len(frame)
    statuses = review_statuses(frame)
    rows = np.flatnonzero(statuses.isin(REVIEWED))
    names = list(zip(frame.kind.array[rows], statuses.array[rows], frame.id.array[rows]))
    found = dict(zip(rows.tolist(), review.entries_for(names, frame.geometry.to_numpy()[rows])))
    return [found.get(row) for row in range(len(frame))]


def decisions(view: View, frame: pd.DataFrame) -> np.ndarray:
    """Return the `decision` of each of `entries`."""
    return np.array([entry and entry.decision for entry in entries(view, frame)], object)


def current_review(view: View) -> Review:
    """Return the review as it is on disk."""
    path = view.folder.review
    return _read_review(path, view.grid.crs, stamp(path) if path.exists() else "")


@lru_cache(1)
def _read_review(path: Path, crs: str, _stamp: str) -> Review:
    """Return the review, which is read again when its file's stamp changes."""
    return Review(path, crs)


@lru_cache(48)
def _read_detail(key: BlockKey) -> pd.DataFrame | None:
    """Return a block's features, with the status and the confidence that an export gives them."""
    if not (paths := key.store.paths(key.block)):
        return None
    stored = pd.concat(pq.ParquetFile(path).read(use_threads=False).to_pandas() for path in paths)
    frame = key.store.schema.from_stored(stored)
    shapes = shapely.from_wkb(frame.geometry.to_numpy())
    frame = frame.assign(geometry=shapes, **dict(zip(BOUNDS, shapely.bounds(shapes).T)))
    if "status" not in frame:  # labels
        unknown = dict.fromkeys(["confidence", "predicted_width_m", "dx", "dy"], np.nan)
        return frame.assign(status=None, **unknown)
    if key.has_proposals:
        return shown_proposals(frame.reset_index(drop=True))
    return shown_features(frame.reset_index(drop=True), key.moved_over_m, dict(key.odds))


@lru_cache(512)
def _read_overview(key: BlockKey) -> pd.DataFrame | None:
    """Return a block's surest polygons as dots, and its lines simplified and cut to the block."""
    if (frame := _read_detail(key)) is None:
        return None
    frame = frame.sort_values("confidence", ascending=False, kind="stable")
    shapes = frame.geometry.to_numpy(copy=True)
    is_line = frame.kind.isin([c.name for c in key.classes if not c.is_polygon]).to_numpy()

    middles = frame[BOUNDS].to_numpy().reshape(-1, 2, 2).mean(1)
    sorts = frame.filter(["kind", "status", "routine", "change"])
    places = pd.DataFrame(middles // DOT_M, frame.index).assign(**sorts)
    is_dot = ~is_line & frame.is_owner.to_numpy() & ~places.duplicated().to_numpy()
    shapes[is_dot] = shapely.points(middles[is_dot])

    grid = key.store.grid
    lines = _clipped(shapes[is_line], grid.polygon(grid.box(key.block)).bounds)
    shapes[is_line] = shapely.simplify(lines, DOT_M / 6, preserve_topology=False)

    overview = frame[[*sorts, "confidence", *BOUNDS]].assign(geometry=shapes)
    return overview[(is_line | is_dot) & ~shapely.is_empty(shapes)]


def _hidden_dots(shapes: np.ndarray, properties: pd.DataFrame) -> np.ndarray:
    """Return which shapes of a tile are dots under an earlier one of their class and status."""
    is_dot = shapely.get_dimensions(shapes) == 0
    places = pd.DataFrame(shapely.get_coordinates(shapes[is_dot]) // DOT_UNITS)
    for column in properties.filter(["class", "status", "routine", "change"]):
        places[column] = properties[column].array[is_dot]
    hidden = np.zeros(len(shapes), bool)
    hidden[is_dot] = places.duplicated()
    return hidden


def _clipped(shapes: np.ndarray, bounds: tuple[float, ...]) -> np.ndarray:
    """Return shapes cut to a rectangle. Only those that reach beyond it are worked on."""
    edges, shapes = shapely.bounds(shapes), shapes.copy()
    cut = (edges[:, :2] < bounds[:2]).any(1) | (edges[:, 2:] > bounds[2:]).any(1)
    shapes[cut] = shapely.clip_by_rect(shapes[cut], *bounds)
    return shapes
