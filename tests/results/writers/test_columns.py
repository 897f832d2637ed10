import json

import pyarrow as pa
import shapely

from mapmend.results.table import to_table
from mapmend.results.writers import columns

HOUSE = shapely.box(0, 0, 10, 10)


def test_mixed_clashing_and_surplus_columns_lose_nothing(monkeypatch):
    monkeypatch.setattr(columns, "MOST_COLUMNS", 5)
    tags = [
        {"FID": 1, "a": 1, "A": 1, "mixed": 1, "huge": 2**64, "rare": [1]},
        {"FID": 2, "a": 2.5, "A": None, "mixed": "two", "huge": 1},
    ]
    features = to_table({"tags": [*map(json.dumps, tags)], "geometry": [HOUSE] * 2})
    table = columns.Columns([features], columns.OWN_COLUMNS).batch(features, features.geometry)
    assert table.schema.field("src_FID").type == pa.int64()
    assert table.drop_columns("geometry").to_pydict() == {
        "src_FID": [1, 2],
        "a": [1, 2.5],
        "mixed": ["1", "two"],
        "huge": [str(2**64), "1"],
        "src_A": [1, None],
        "other_tags": ['{"rare": [1]}', None],
    }


def test_a_column_called_reason_keeps_its_name_where_mapmend_writes_none():
    tables = [to_table({"tags": ['{"reason": "survey"}'], "geometry": [HOUSE]})]
    assert {"reason", "mapmend_reason"} <= {*columns.Columns(tables).schema.names}
    assert "mapmend_reason" not in columns.Columns(tables, columns.FOOTPRINT_COLUMNS).schema.names
