"""The tables of a PostGIS database, or a query of it."""

from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import shapely

from ...core.errors import InputError
from ...tiling.grid import WGS84, project
from ..services.postgis import Column, Database, Relation, quoted
from .features import GEOMETRY, Bounds, Features, Reader

if TYPE_CHECKING:
    from psycopg import Connection

BATCH = 20_000
TYPES = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "date": pa.date32(),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
    "bytea": pa.binary(),
}
"""By their names in PostgreSQL. A number of up to 15 digits is real, and any other type is text."""


def readers(database: Database) -> dict[str, Reader]:
    """Return by name the tables or the query that a source names, or else all with geometry."""
    with database.connected() as connection:
        names = database.layers(connection)
    return {name: partial(_read, database, name) for name in names}


def _read(database: Database, name: str, bounds: Bounds) -> Features:
    with database.connected() as connection:
        return read_relation(connection, database.relation(connection, name), bounds)


def read_relation(connection: "Connection", relation: Relation, bounds: Bounds | None) -> Features:
    """Return a relation's rows whose bounds meet a box, or all of its rows."""
    geometry = f"{quoted(relation.geometry)}::geometry"
    crs, rows = _crs(connection, relation), f"FROM {relation.sql}"
    if bounds:
        box = shapely.box(*bounds)
        edges = ", ".join(map(repr, project(box.segmentize(box.length / 64), WGS84, crs).bounds))
        rows += f" WHERE {geometry} && ST_MakeEnvelope({edges}, {relation.srid})"
    selected = [_selected(column, column.name == relation.key) for column in relation.columns]
    fields, values = zip(*selected) if selected else ((), ())
    schema = pa.schema([*fields, (GEOMETRY, pa.binary())])
    tables = [schema.empty_table()]
    with connection.cursor("features", binary=True) as cursor:
        cursor.execute(f"SELECT {', '.join([*values, f'ST_AsBinary({geometry})'])} {rows}")
        while batch := cursor.fetchmany(BATCH):
            tables.append(pa.table([*map(list, zip(*batch))], schema=schema))
    table = pa.concat_tables(tables)
    if relation.key and len(table[relation.key].drop_null().unique()) < len(table):
        raise InputError(
            f"The column {relation.key} of {relation.name} is empty or repeated in some rows, so "
            "it is no key. Name another, or none."
        )
    return Features(table, crs, relation.key, geometry_name=relation.geometry)


def _selected(column: Column, is_key: bool) -> tuple[pa.Field, str]:
    """Return a column's field, and the SQL that gives its values."""
    kind = "double precision" if column.is_short_number else column.type
    kind = kind if kind in TYPES else "text"
    kind = ("bigint" if column.is_integer else "text") if is_key else kind
    value = f"{quoted(column.name)}::{kind}"
    if kind.startswith(("date", "timestamp")):
        value = f"CASE WHEN isfinite({value}) THEN {value} END"
    rules = {"GDAL:OGR:unique": "true"} if column.is_unique else {}
    rules |= {"GDAL:OGR:width": str(column.width)} if column.width else {}
    field = pa.field(column.name, TYPES.get(kind, pa.string()), metadata=rules)
    return field, value


def _crs(connection: "Connection", relation: Relation) -> str:
    """Return the CRS of a relation's geometries."""
    query = "SELECT auth_name, auth_srid, srtext FROM spatial_ref_sys WHERE srid = %s"
    if not (row := connection.execute(query, [relation.srid]).fetchone()):
        raise InputError(
            f"The geometries of {relation.name} have no coordinate reference system (SRID). "
            "Assign one with `UpdateGeometrySRID`, or with `ST_SetSRID` in a query."
        )
    authority, code, wkt = row
    return f"{authority}:{code}" if authority in ("EPSG", "ESRI") else wkt
