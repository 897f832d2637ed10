"""WKB as the user's file has it, changed without the loss of curves, measures or faces."""

import io
import struct
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

NAMES = dict(enumerate(["Point", "LineString", "Polygon"], 1))
"""By their codes. The code of each one's multi-part type is `MULTI` more."""
MULTI = 3
MANY_PARTS = {4, 5, 6, 7, 11, 12, 15, 16}
"""The codes of the types that can have several parts."""
POINT, LINE, POLYGON, ARCS, TRIANGLE = 1, 2, 3, 8, 17
FAMILIES = {
    **dict.fromkeys([1, 4], "points"),
    **dict.fromkeys([2, 5, 8, 9, 11], "lines"),
    **dict.fromkeys([3, 6, 10, 12], "polygons"),
    **dict.fromkeys([7, 15, 16, 17], "collections"),
}
"""By a type's code, those that one feature class of a geodatabase can hold together."""
HAS_Z, HAS_M = 2**31, 2**30
"""The flags with which WKB from before ISO's marks its dimensions."""


class Type(NamedTuple):
    """A type of geometry: its code in two dimensions, and whether it has heights and measures."""

    code: int
    has_z: bool
    has_m: bool

    @classmethod
    def of(cls, wkb: bytes) -> "Type":
        """Return the type of a geometry."""
        [number] = struct.unpack_from(f"{_order(wkb)}I", wkb, 1)
        thousands, code = divmod(number % HAS_M, 1000)
        return cls(
            code, bool(thousands & 1 or number & HAS_Z), bool(thousands & 2 or number & HAS_M)
        )

    @property
    def head(self) -> bytes:
        """The first bytes of a geometry of this type, in ISO's little-endian WKB."""
        return struct.pack("<BI", 1, self.code + 1000 * self.has_z + 2000 * self.has_m)

    @property
    def family(self) -> str:
        """One of `FAMILIES`."""
        return FAMILIES[self.code]


def type_name(code: int, types: Collection[Type]) -> str:
    """Return pyogrio's name for a plain or multi-part type, with the dimensions of `types`."""
    name = NAMES.get(code) or f"Multi{NAMES[code - MULTI]}"
    has_z = any(one.has_z for one in types)
    if not any(one.has_m for one in types):
        return f"{name} Z" if has_z else name
    if has_z:
        return f"Measured 3D {name}"
    return "PointM" if code == POINT else f"Measured {name}"


def as_multi(wkb: bytes | None) -> bytes | None:
    """Return a point, a line or a polygon as one part of a multi-part geometry."""
    if wkb is None or (single := Type.of(wkb)).code not in NAMES:
        return wkb
    return single._replace(code=single.code + MULTI).head + struct.pack("<I", 1) + wkb


def with_dimensions(wkb: bytes, has_z: bool, has_m: bool) -> bytes:
    """Return little-endian lines or polygons without measures, with NaN in dimensions they lack."""

    def padded(vertices: np.ndarray, is_straight: bool) -> np.ndarray:
        lacking = 2 + has_z + has_m - vertices.shape[1]
        return np.c_[vertices, np.full((len(vertices), lacking), np.nan)]

    return with_vertices(wkb, padded, lambda head: Type(Type.of(head).code, has_z, has_m).head)


def with_vertices(
    wkb: bytes,
    change: Callable[[np.ndarray, bool], np.ndarray],
    retype: Callable[[bytes], bytes] = bytes,
) -> bytes:
    """Return a geometry in which each line and ring has been through a function.

    Args:
        wkb: Of any type.
        change: Gets (vertices, dimensions), and whether they are joined by straight lines.
        retype: Gets the first five bytes of the geometry and of each part, which state its type.
    """
    source = io.BytesIO(wkb)

    def geometry() -> bytes:
        head = source.read(5)
        order, (code, has_z, has_m) = _order(head), Type.of(head)
        head = retype(head)
        dimensions, counter, number = 2 + has_z + has_m, struct.Struct(f"{order}I"), f"{order}f8"

        def run() -> bytes:
            [count] = counter.unpack(source.read(4))
            vertices = np.frombuffer(source.read(8 * dimensions * count), number)
            if count:
                vertices = change(vertices.reshape(count, -1).astype(float), code != ARCS)
            return counter.pack(len(vertices)) + vertices.astype(number).tobytes()

        if code == POINT:
            return head + source.read(8 * dimensions)
        if code in (LINE, ARCS):
            return head + run()
        [count] = counter.unpack(source.read(4))
        part = run if code in (POLYGON, TRIANGLE) else geometry
        return head + counter.pack(count) + b"".join(part() for _ in range(count))

    return geometry()


def _order(wkb: bytes) -> str:
    return "<" if wkb[0] else ">"


def without_nan(wkb: bytes) -> bytes:
    """Return WKB with 0 for each unknown height and measure, as geodatabases and JSON need."""
    return with_vertices(wkb, lambda vertices, _: np.nan_to_num(vertices))
