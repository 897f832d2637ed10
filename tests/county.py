"""A county's database of a few rows, with one of each kind that an export must bring back."""

import sqlite3
from contextlib import closing
from datetime import date

import pyarrow as pa
import pyogrio
import shapely
from shapely import LineString, MultiPolygon, box

from mapmend.core.classes import BUILDING, ROAD
from mapmend.results.apply.blobs import add_functions
from mapmend.tiling.grid import project

from mended import Mended, on_imagery
from support import GRID

CRS = "EPSG:32615"
HOUSES = {
    "kept": box(20, 20, 30, 30),
    "moved": box(50, 20, 60, 30),
    "attached": box(60, 20, 70, 30),
    "gone": box(90, 20, 100, 30),
    "pair": box(120, 20, 150, 30),
    "outside": box(900, 20, 910, 30),
    "nowhere": None,
}
STREETS = {
    "Stays": LineString([(20, 100), (200, 100)]),
    "Moves": LineString([(200, 100), (300, 100), (700, 100)]),
    "Beyond": LineString([(700, 100), (900, 100)]),
}
HALVES = on_imagery(MultiPolygon([box(120, 20, 135, 30), box(140, 20, 150, 30)]))
NEW_HOUSE = on_imagery(box(180, 20, 190, 30))
LANES = [LineString([(100.3, 100.4), (103, 204)]), on_imagery(LineString([(300, 100), (300, 200)]))]
"""One ends on the middle of the kept street, and one on a vertex of the moved one."""


def write(path, layer, geometries, geometry_type, columns, crs=CRS, **options):
    """Add a layer to a file. Geometries are in the grid's CRS, unless they are WKB already."""
    wkb = [
        one if isinstance(one, bytes | None) else project(one, GRID.crs, crs).wkb
        for one in geometries
    ]
    table = pa.table(columns).append_column("shape", pa.array(wkb, pa.binary()))
    geometry = {"geometry_name": "shape", "geometry_type": geometry_type, "crs": crs}
    driver = "OpenFileGDB" if path.suffix == ".gdb" else None
    pyogrio.write_arrow(table, path, layer, driver, append=path.exists(), **geometry, **options)
    return path


def read(path, layer=None):
    """Return a layer's rows, with their `number` in it and their `wkb` as it is stored."""
    with pyogrio.open_arrow(path, layer, return_fids=True, use_pyarrow=True) as (meta, reader):
        table = reader.read_all()
    names = {table.column_names[0]: "number", meta["geometry_name"] or "wkb_geometry": "wkb"}
    return table.rename_columns(names).to_pylist()


def execute(path, statement, *values):
    """Run a statement on a GeoPackage, as a colleague's program would, and return its rows."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        add_functions(connection)
        return connection.execute(statement, values).fetchall()


def on_grid(row, crs=CRS):
    return project(shapely.force_2d(shapely.from_wkb(row["wkb"])), crs, GRID.crs)


def county(folder, suffix=".gpkg", **settings):
    """Return the county's file, and its map."""
    path, count = folder / f"county{suffix}", len(HOUSES)
    required = pa.field("use", pa.string(), False, {"GDAL:OGR:default": "'unknown'"})
    houses = pa.table(
        {
            "OBJECTID": pa.array(range(10, 10 + 2 * count, 2), pa.int32()),
            "ID": [*HOUSES],
            "floors": pa.array([2] * count, pa.int16()),
            "GlobalID": [f"{{0000000{n}-0000-4000-8000-00000000000A}}" for n in range(count)],
        }
    ).append_column(required, [["home"] * count])
    if suffix == ".gpkg":
        houses = houses.append_column("built", [[date(1999, 9, 9)] * count])
    keyed = {"layer_options": {"FID": "OBJECTID"}}
    write(path, "Footprints", HOUSES.values(), "Polygon", houses, **keyed)
    write(path, "Streets", STREETS.values(), "LineString", {"name": [*STREETS]})
    changes = {
        "kept": ["kept", "1"],
        "gone": ["gone"],
        "outlines": {"pair": HALVES},
        "added": {BUILDING: [NEW_HOUSE], ROAD: LANES},
    }
    return path, Mended(folder, [path], **changes | settings)
