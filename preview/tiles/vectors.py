"""The given map, the mended map and the changes, a few blocks at a time."""

from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import shapely

from ...pipeline.mend.block import conclude
from ...pipeline.mend.reliability import calibrated
from ...pipeline.review import REVIEWED, Review
from ...tiling.grid import Block
from ...tiling.stores import VectorStore
from ..view import View
from . import mvt
from .window import Window

LAYERS = "given", "map", "changes"
LOWEST_ZOOM, DETAIL_ZOOM = 10, 14
"""Between them, buildings are dots and roads are simplified."""
DOT_M = 40
DOT_UNITS = 16
BUFFER = 64
OVERHANG_M = 100
"""An added building lies in one block's file, and may reach this far into the next block."""
BOUNDS = ["west", "south", "east", "north"]
FIELDS = dict.fromkeys(["class", "id", "status", "review"], "String") | {"confidence": "Number"}


def tile(view: View, layer: str, window: Window, detail: bool) -> bytes:
    frame = within(view, layer, window, detail)
    if not len(frame):
        return b""
    if detail and layer != "given":
        frame = frame.assign(review=verdicts(view, frame))
    shapes, owner = drawn(frame, window, mvt.EXTENT)
    properties = frame.rename(columns={"kind": "class"}).filter(FIELDS).iloc[owner]
    if not detail:
        dots = np.flatnonzero(shapely.get_dimensions(shapes) == 0)
        places = pd.DataFrame(shapely.get_coordinates(shapes[dots]) // DOT_UNITS)
        hidden = dots[places.assign(status=properties.status.array[dots]).duplicated()]
        shapes, properties = (
            np.delete(shapes, hidden),
            properties[~np.isin(range(len(shapes)), hidden)],
        )
    return mvt.encode(layer, shapes, properties.round(3))


def within(view: View, layer: str, window: Window, detail: bool = True) -> pd.DataFrame:
    """Each feature near a window, once."""
    grid = view.grid
    box = window.box().pad(grid.pixels(window.metres * BUFFER / mvt.EXTENT))
    west, south, east, north = grid.polygon(box).bounds
    frames = []
    for block, _ in box.pad(grid.pixels(OVERHANG_M)).squares(grid.block_size):
        if (frame := features(view, layer, block, detail)) is not None:
            left, bottom, right, top = (frame[edge].to_numpy() for edge in BOUNDS)
            near = (left <= east) & (bottom <= north) & (right >= west) & (top >= south)
            if near.any():
                frames.append(frame if near.all() else frame.take(np.flatnonzero(near)))
    if not frames:
        return pd.DataFrame()
    frame = pd.concat(frames, ignore_index=True)
    if detail and len(frames) > 1:
        frame = frame.sort_values("home", ascending=False, kind="stable")
        frame = frame.drop_duplicates(["kind", "id"])
    return frame[frame.status != "kept"] if layer == "changes" else frame


def drawn(frame: pd.DataFrame, window: Window, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Single parts, cut to a window of that size, and the row of each."""
    rough = window.box().pad(window.grid.pixels(window.metres / 16))
    shapes = _clipped(frame.geometry.to_numpy(), window.grid.polygon(rough).bounds)
    shapes = shapely.transform(shapes, lambda xy: window.shares(xy) * size)
    margin = size * BUFFER / mvt.EXTENT
    shapes = _clipped(shapes, (-margin, -margin, size + margin, size + margin))
    whole = shapely.get_type_id(shapes) <= shapely.GeometryType.POLYGON
    parts, owner = shapely.get_parts(shapes[~whole], return_index=True)
    return np.r_[shapes[whole], parts], np.r_[np.flatnonzero(whole), np.flatnonzero(~whole)[owner]]


def features(view: View, layer: str, block: Block, detail: bool = True) -> pd.DataFrame | None:
    """Shared between requests, so not to be changed."""
    store = view.store(layer, block)
    try:
        if store is None:
            return None
        saved = (store.folder / block.name).stat().st_mtime_ns
        return (_detail if detail else _overview)(store, block, view.moved_over_m, view.odds, saved)
    except FileNotFoundError:  # the block is empty, or a job has just cleared it away
        return None


def verdicts(view: View, frame: pd.DataFrame) -> np.ndarray:
    out, path = np.full(len(frame), None), view.folder.review
    if path.exists():
        asked = frame[which := frame.status.isin(REVIEWED).to_numpy()]
        names = [*zip(asked.kind, asked.status, asked.id)]
        review = _review(path, view.grid.crs, path.stat().st_size)
        out[which] = review.verdicts(names, asked.geometry.to_numpy())
    return out


@lru_cache(1)
def _review(path: Path, crs: str, _size: int) -> Review:
    return Review(path, crs)


@lru_cache(48)
def _detail(
    store: VectorStore, block: Block, moved_over_m: float, odds: tuple, _saved: int
) -> pd.DataFrame | None:
    if not (files := sorted((store.folder / block.name).glob("*.parquet"))):
        return None
    frame = pd.concat(pq.ParquetFile(file).read(use_threads=False).to_pandas() for file in files)
    shapes = shapely.from_wkb(frame.geometry.to_numpy())
    frame = frame.assign(geometry=shapes, **dict(zip(BOUNDS, shapely.bounds(shapes).T)))
    if "status" in frame:
        return calibrated(conclude(frame.reset_index(drop=True), moved_over_m), dict(odds))
    return frame.assign(status=None, confidence=np.nan, seen_width_m=np.nan, dx=np.nan, dy=np.nan)


@lru_cache(512)
def _overview(store: VectorStore, block: Block, *state: Hashable) -> pd.DataFrame | None:
    """The surest building of each status in each small square, and the roads inside the block."""
    if (frame := _detail(store, block, *state)) is None:
        return None
    frame = frame.sort_values("confidence", ascending=False, kind="stable")
    middles = frame[BOUNDS].to_numpy().reshape(-1, 2, 2).mean(1)
    road, shapes = (frame.kind == "road").to_numpy(), frame.geometry.to_numpy(copy=True)
    places = pd.DataFrame(middles // DOT_M).assign(status=frame.status.array, road=road)
    dot = ~road & frame.home.to_numpy() & ~places.duplicated().to_numpy()
    shapes[dot] = shapely.points(middles[dot])
    square = store.grid.polygon(store.grid.box(block)).bounds
    shapes[road] = shapely.simplify(_clipped(shapes[road], square), DOT_M / 6, False)
    kept = frame[["kind", "status", "confidence", *BOUNDS]].assign(geometry=shapes)[road | dot]
    return kept[~shapely.is_empty(kept.geometry.to_numpy())]


def _clipped(shapes: np.ndarray, bounds: tuple[float, ...]) -> np.ndarray:
    edges, shapes = shapely.bounds(shapes), shapes.copy()
    cut = (edges[:, :2] < bounds[:2]).any(1) | (edges[:, 2:] > bounds[2:]).any(1)
    shapes[cut] = shapely.clip_by_rect(shapes[cut], *bounds)
    return shapes
