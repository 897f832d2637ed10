"""An encoder of Mapbox vector tiles, which are Protocol Buffers.

It works on whole arrays: feature by feature, Python takes seconds for a town.
"""

import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd
import shapely

EXTENT = 4096
"""A tile's side, in the whole units of its coordinates."""
POINT, LINE, POLYGON = range(3)
"""Shapely's dimensions. A tile's geometry types are 1 more."""
FEATURE = b"\x12%b%b\x18%c\x22%b%b"
"""Fields 2, 3 and 4 of a feature: its tags, its type and its geometry."""
MOVE_TO, LINE_TO, CLOSE_PATH = 9, 2, 15
"""Geometry commands. The first and the last include their count of 1."""


def encode(name: str, shapes: np.ndarray, properties: pd.DataFrame) -> bytes:
    """Return a tile of one layer, or no bytes if rounding leaves nothing of the shapes.

    Args:
        name: The layer's.
        shapes: Shapely geometries of one part each, running right and down from 0 to `EXTENT`.
        properties: A row of strings, numbers and booleans for each shape. Nulls are left out.
    """
    values: list[bytes] = []
    pairs = np.zeros((*properties.shape, 2), np.int64)  # the index of a key, and of its value
    for key, (_, column) in enumerate(properties.items()):
        codes, distinct = pd.factorize(column)
        pairs[:, key, 0], pairs[:, key, 1] = key, np.where(codes < 0, -1, codes + len(values))
        values += map(_value, distinct.tolist())
    present = pairs[..., 1] >= 0
    tags = _packed(pairs[present].ravel(), 2 * present.sum(1))
    features = [
        FEATURE % (_varint(len(tags[i])), tags[i], dimension + 1, _varint(len(commands)), commands)
        for dimension in (POLYGON, LINE, POINT)
        for i, commands in _commands(shapes, dimension)
    ]
    version_and_extent = bytes([15 << 3, 2, 5 << 3]) + _varint(EXTENT)
    head = version_and_extent + _field(1, name.encode())
    keys = (_field(3, key.encode()) for key in properties.columns)
    layer = b"".join([head, *_fields(2, features), *keys, *_fields(4, values)])
    return _field(3, layer) if features else b""


def _commands(shapes: np.ndarray, dimension: int) -> Iterator[tuple[int, bytes]]:
    """Return the index and the encoded geometry of each shape of a dimension that rounding leaves.

    A path is a point, a line or a ring. `path` holds each vertex's, and `parent` each path's shape.
    """
    indices = np.flatnonzero(shapely.get_dimensions(shapes) == dimension)
    paths, parent = shapes[indices], np.arange(len(indices))
    if dimension == POLYGON:
        paths, parent = shapely.get_rings(shapely.orient_polygons(paths), return_index=True)
    xy, path = shapely.get_coordinates(paths, return_index=True)
    xy = xy.round().astype(np.int64)

    # Drop repeated vertices and each ring's closing one, and then paths that have too few.
    last = np.diff(path, append=-1) != 0
    needed = np.where(last, dimension != POLYGON, np.diff(xy, axis=0, append=xy[:1]).any(1))
    xy, path = xy[needed], path[needed]
    drawn = np.bincount(path, minlength=len(paths)) > dimension
    drawn &= drawn[np.searchsorted(parent, parent)]  # a hole goes with its outer ring
    xy, path = xy[drawn[path]], path[drawn[path]]

    steps = np.diff(xy, axis=0, prepend=xy[:1])
    starts_shape = np.diff(parent[path], prepend=-1) != 0
    steps[starts_shape] = xy[starts_shape]
    first, last = np.diff(path, prepend=-1) != 0, np.diff(path, append=-1) != 0
    integers = np.zeros((len(xy), 5), np.int64)  # a command, x, y, and up to two commands after
    integers[:, 0] = MOVE_TO
    integers[:, 1:3] = (steps << 1) ^ (steps >> 63)  # zigzag encoding
    integers[:, 3] = LINE_TO | (np.bincount(path)[path] - 1) << 3
    integers[:, 4] = CLOSE_PATH
    always = np.ones_like(first)
    goes_on, closes = first & (dimension > POINT), last & (dimension == POLYGON)
    used = np.stack([first, always, always, goes_on, closes], 1)
    sizes = np.bincount(parent[path], used.sum(1), len(indices)).astype(int)
    return zip(indices[sizes > 0].tolist(), _packed(integers[used], sizes[sizes > 0]))


def _packed(numbers: np.ndarray, sizes: np.ndarray) -> list[bytes]:
    """Return numbers as varints, cut into runs of `sizes` numbers."""
    places = np.arange(int(numbers.max(initial=0)).bit_length() // 7 + 2, dtype=np.int32)
    groups = numbers.astype(np.int32)[:, None] >> 7 * places
    used = (groups[:, :-1] > 0) | (places[:-1] == 0)
    continues = groups[:, 1:] > 0
    data = ((groups[:, :-1] & 127) | (continues << 7))[used].astype(np.uint8).tobytes()
    ends = np.r_[0, used.sum(1).cumsum()][np.r_[0, sizes.cumsum()]]
    return [data[start:end] for start, end in pairwise(ends.tolist())]


@lru_cache(2048)
def _varint(number: int) -> bytes:
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, data: bytes) -> bytes:
    return _fields(number, [data])[0]


def _fields(number: int, payloads: list[bytes]) -> list[bytes]:
    """Return each payload as a length-delimited field of that number."""
    return [b"%c%b%b" % (number << 3 | 2, _varint(len(data)), data) for data in payloads]


def _value(value: str | float) -> bytes:
    """Return a property's value as a message: field 1 for a string, 3 a double, 7 a boolean."""
    if isinstance(value, bool):
        return bytes([7 << 3, value])
    if isinstance(value, str):
        text = value.encode()
        return b"\x0a%b%b" % (_varint(len(text)), text)
    return struct.pack("<Bd", 3 << 3 | 1, value)
