"""Parquet's types, from a label file through the JSON of `tags` to an exported table."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyogrio
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.results.table import to_table
from mapmend.results.writers.columns import OWN_COLUMNS, Columns
from mapmend.sources.labels.reader import to_labels
from mapmend.sources.vectors import Batch
from mapmend.tiling.grid import WGS84

HOUSE = shapely.box(0, 0, 1, 1)
VALUES = {
    pa.uint64(): 2**64 - 1,
    pa.int8(): -7,
    pa.float32(): float("inf"),
    pa.large_string(): "007",
    pa.binary(2): b"\0\xff",
    pa.date64(): date(1899, 12, 31),
    pa.time64("us"): time(1, 2, 3, 4),
    pa.timestamp("ns", "America/Denver"): 1_600_000_000_123_456_789,
    pa.timestamp("s"): datetime(2020, 1, 2),
    pa.duration("s"): timedelta(days=2, seconds=1),
    pa.decimal128(30, 2): Decimal("1234567890123456789012.50"),
    pa.list_(pa.struct({"day": pa.date32()})): [{"day": date(2020, 1, 2)}, None],
    pa.map_(pa.string(), pa.int32()): [("en", 1)],
    pa.uuid(): bytes(range(16)),
    pa.json_(): '{"a":1}',
    pa.null(): None,
}
TABLE = pa.table({f"c{n}": pa.array([VALUES[kind], None], kind) for n, kind in enumerate(VALUES)})


def exported(is_gdal):
    labels = to_labels(Batch(np.array([HOUSE] * 2), TABLE.to_pylist()), WGS84, BASE_CLASSES)
    table = to_table(labels)
    batch = Columns([table], OWN_COLUMNS, TABLE.schema, is_gdal).batch(table, table.geometry)
    return pa.table(batch)


def test_parquet_gets_every_type_back():
    assert exported(is_gdal=False).drop_columns("geometry").equals(TABLE)


def test_what_a_geopackage_cannot_hold_is_text_without_loss(tmp_path):
    options = {"geometry_name": "geometry", "geometry_type": "Unknown", "crs": WGS84}
    pyogrio.write_arrow(exported(is_gdal=True), tmp_path / "a.gpkg", **options)
    row = pyogrio.read_arrow(tmp_path / "a.gpkg", datetime_as_string=True)[1].to_pylist()[0]
    assert (row["c0"], row["c10"]) == (str(2**64 - 1), "1234567890123456789012.50")
    assert (row["c4"], row["c7"]) == (b"\0\xff", "2020-09-13T06:26:40.123-06:00")
