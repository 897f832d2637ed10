import pyarrow as pa
import shapely

from mapmend.results.writers import columns
from mapmend.tiling.grid import WGS84

HOUSE = shapely.box(0, 0, 10, 10)


def test_mixed_clashing_and_surplus_columns_lose_nothing(monkeypatch):
    monkeypatch.setattr(columns, "MOST_COLUMNS", 5)
    tags = [
        {"FID": 1, "a": 1, "A": 1, "mixed": 1, "huge": 2**64, "rare": [1]},
        {"FID": 2, "a": 2.5, "A": None, "mixed": "two", "huge": 1},
    ]
    features = [{"properties": {"tags": t}, "geometry": HOUSE.__geo_interface__} for t in tags]
    table = columns.Columns(features, columns.OWN_COLUMNS).batch(features, WGS84)
    assert table.schema.field("src_FID").type == pa.int64()
    assert table.drop_columns("geometry").to_pydict() == {
        "src_FID": [1, 2],
        "a": [1, 2.5],
        "mixed": ["1", "two"],
        "huge": [str(2**64), "1"],
        "src_A": [1, None],
        "other_tags": ['{"rare": [1]}', None],
    }
