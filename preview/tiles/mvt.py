"""Mapbox vector tiles, encoded by array: feature by feature, Python takes seconds for a town."""

import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import shapely

EXTENT = 4096
POINT, LINE, POLYGON = range(3)
FEATURE = b"\x12%b%b\x18%c\x22%b%b"
"""Fields 2, 3 and 4 of a feature: its tags, its type and its drawing."""
MOVE_TO, LINE_TO, CLOSE_PATH = 9, 2, 15


def encode(name: str, shapes: np.ndarray, properties: pd.DataFrame) -> bytes:
    """A tile of one layer. The shapes have one part each, and run right and down to `EXTENT`."""
    values: list[bytes] = []
    pairs = np.zeros((*properties.shape, 2), np.int64)
    for key, (_, column) in enumerate(properties.items()):
        codes, distinct = pd.factorize(column)
        pairs[:, key, 0], pairs[:, key, 1] = key, np.where(codes < 0, -1, codes + len(values))
        values += map(_value, distinct.tolist())
    given = pairs[..., 1] >= 0
    tags = _packed(pairs[given].ravel(), 2 * given.sum(1))
    features = [
        FEATURE % (_varint(len(tags[i])), tags[i], kind + 1, _varint(len(commands)), commands)
        for kind in (POLYGON, LINE, POINT)
        for i, commands in _commands(shapes, kind)
    ]
    head = bytes([15 << 3, 2, 5 << 3]) + _varint(EXTENT) + _field(1, name.encode())
    keys = (_field(3, key.encode()) for key in properties.columns)
    layer = b"".join([head, *_fields(2, features), *keys, *_fields(4, values)])
    return _field(3, layer) if features else b""


def _commands(shapes: np.ndarray, kind: int) -> Iterator[tuple[int, bytes]]:
    """Each shape of one dimension that rounding leaves anything of: its index and its drawing."""
    owners = np.flatnonzero(shapely.get_dimensions(shapes) == kind)
    paths, owner = shapes[owners], np.arange(len(owners))
    if kind == POLYGON:
        paths, owner = shapely.get_rings(shapely.orient_polygons(paths), return_index=True)
    xy, path = shapely.get_coordinates(paths, return_index=True)
    xy = xy.round().astype(np.int64)
    last = np.diff(path, append=-1) != 0
    kept = np.where(last, kind != POLYGON, np.diff(xy, axis=0, append=xy[:1]).any(1))
    xy, path = xy[kept], path[kept]
    drawn = np.bincount(path, minlength=len(paths)) > kind
    drawn &= drawn[np.searchsorted(owner, owner)]  # a hole goes with its outer ring
    xy, path = xy[drawn[path]], path[drawn[path]]

    steps = np.diff(xy, axis=0, prepend=xy[:1])
    fresh = np.diff(owner[path], prepend=-1) != 0
    steps[fresh] = xy[fresh]
    first, last = np.diff(path, prepend=-1) != 0, np.diff(path, append=-1) != 0
    words = np.zeros((len(xy), 5), np.int64)  # a command, x, y, and up to two commands after
    words[:, 0], words[:, 1:3] = MOVE_TO, (steps << 1) ^ (steps >> 63)
    words[:, 3], words[:, 4] = LINE_TO | (np.bincount(path)[path] - 1) << 3, CLOSE_PATH
    always = np.ones_like(first)
    used = np.stack([first, always, always, first & (kind > POINT), last & (kind == POLYGON)], 1)
    sizes = np.bincount(owner[path], used.sum(1), len(owners)).astype(int)
    return zip(owners[sizes > 0].tolist(), _packed(words[used], sizes[sizes > 0]))


def _packed(numbers: np.ndarray, sizes: np.ndarray) -> list[bytes]:
    """Numbers as varints, cut into runs of so many."""
    places = np.arange(int(numbers.max(initial=0)).bit_length() // 7 + 2, dtype=np.int32)
    groups = numbers.astype(np.int32)[:, None] >> 7 * places
    used = (groups[:, :-1] > 0) | (places[:-1] == 0)
    data = (groups[:, :-1] & 127 | (groups[:, 1:] > 0) << 7)[used].astype(np.uint8).tobytes()
    ends = np.r_[0, used.sum(1).cumsum()][np.r_[0, sizes.cumsum()]]
    return [data[start:end] for start, end in pairwise(ends.tolist())]


@lru_cache(2048)
def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, data: bytes) -> bytes:
    return _fields(number, [data])[0]


def _fields(number: int, many: list[bytes]) -> list[bytes]:
    return [b"%c%b%b" % (number << 3 | 2, _varint(len(data)), data) for data in many]


def _value(value: Any) -> bytes:
    if isinstance(value, str):
        return b"\x0a%b%b" % (_varint(len(text := value.encode())), text)
    return struct.pack("<Bd", 3 << 3 | 1, value)
