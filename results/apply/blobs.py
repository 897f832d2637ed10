"""Geometry as a GeoPackage stores it, and the SQL functions that its triggers call."""

import sqlite3
import struct
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import shapely

from ...sources.formats.wkb import from_wkb
from ..writers.database.geometry import Type

HEADER = struct.Struct("<2sBBi4d")
"""The magic, the version, the flags, the CRS's id, and the least and most x and y."""
WITH_ENVELOPE = 0b11
"""The flags of a little-endian header with an envelope in two dimensions."""
ENVELOPE_BYTES = 0, 32, 48, 48, 64
"""By the three bits of the flags that give its dimensions."""
TYPE_NAMES = [
    *("GEOMETRY", "POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING"),
    *("MULTIPOLYGON", "GEOMETRYCOLLECTION", "CIRCULARSTRING", "COMPOUNDCURVE", "CURVEPOLYGON"),
    *("MULTICURVE", "MULTISURFACE", "CURVE", "SURFACE", "POLYHEDRALSURFACE", "TIN", "TRIANGLE"),
]
"""By their codes in WKB."""
SUPERTYPES = {
    **dict.fromkeys(["LINESTRING", "CIRCULARSTRING", "COMPOUNDCURVE"], "CURVE"),
    **dict.fromkeys(["MULTIPOINT", "MULTICURVE", "MULTISURFACE"], "GEOMETRYCOLLECTION"),
    **{"POLYGON": "CURVEPOLYGON", "CURVEPOLYGON": "SURFACE"},
    **{"MULTILINESTRING": "MULTICURVE", "MULTIPOLYGON": "MULTISURFACE"},
}


def to_blob(wkb: bytes, srs_id: int) -> bytes:
    """Return a geometry as a GeoPackage stores it."""
    west, south, east, north = bounds(wkb)
    return HEADER.pack(b"GP", 0, WITH_ENVELOPE, srs_id, west, east, south, north) + wkb


def bounds(wkb: bytes) -> tuple[float, float, float, float]:
    """Return a geometry's least x and y, and its most."""
    return _shape(wkb).bounds


def add_functions(connection: sqlite3.Connection) -> None:
    """Define the functions that keep a spatial index, check types, and measure geometry."""
    of_shapes: dict[str, Callable[[shapely.Geometry], Any]] = {
        "ST_IsEmpty": lambda shape: shape.is_empty,
        "ST_MinX": lambda shape: shape.bounds[0],
        "ST_MinY": lambda shape: shape.bounds[1],
        "ST_MaxX": lambda shape: shape.bounds[2],
        "ST_MaxY": lambda shape: shape.bounds[3],
        "ST_Area": lambda shape: shape.area,
        "ST_Length": lambda shape: shape.length,
    }
    functions = {name: partial(_of_shape, one) for name, one in of_shapes.items()}
    for name, function in (functions | {"ST_SRID": _srs_id, "ST_GeometryType": _type}).items():
        connection.create_function(name, 1, function, deterministic=True)
    connection.create_function("GPKG_IsAssignable", 2, _is_assignable, deterministic=True)


def _wkb(blob: bytes) -> bytes:
    return blob[8 + ENVELOPE_BYTES[blob[3] >> 1 & 7] :]


@lru_cache(4)
def _shape(wkb: bytes) -> shapely.Geometry:
    return from_wkb(pa.chunked_array([[wkb]]))[0] or shapely.Polygon()


def _of_shape(function: Callable[[shapely.Geometry], Any], blob: bytes | None) -> Any:
    return blob and function(_shape(_wkb(blob)))


def _srs_id(blob: bytes | None) -> int | None:
    return struct.unpack_from("<i" if blob[3] & 1 else ">i", blob, 4)[0] if blob else None


def _type(blob: bytes | None) -> str | None:
    return TYPE_NAMES[Type.of(_wkb(blob)).code] if blob else None


def _is_assignable(declared: str, actual: str | None) -> bool:
    """Return whether a column of one type takes a geometry of another."""
    if actual is None or declared.upper() in (actual, "GEOMETRY"):
        return True
    return actual in SUPERTYPES and _is_assignable(declared, SUPERTYPES[actual])
