import json

import geopandas as gpd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.core.errors import InputError
from mapmend.sources.labels.files import find_labels
from mapmend.sources.labels.reader import read_labels
from mapmend.tiling.stores import join

from geodata import HOUSE, STREET, save
from support import GRID

FRAME = gpd.GeoDataFrame({"n": [7]}, geometry=[shapely.force_3d(HOUSE, 4)], crs=5070)


class Wkb(pa.ExtensionType):
    """pyarrow writes this as Parquet's own geometry type."""

    def __init__(self, about=b""):
        self.about = about
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return self.about

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, about):
        return cls(about)


def read(source):
    paths = find_labels(str(source))
    return join([frame for path in paths for frame in read_labels(path, GRID.crs, BASE_CLASSES)])


def assert_the_house(path):
    [row] = read(path).itertuples()
    assert row.geometry.hausdorff_distance(HOUSE) < 0.001
    assert (json.loads(row.tags), json.loads(row.heights)) == ({"n": 7}, [4] * 5)


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
@pytest.mark.parametrize("covering", [False, True])
def test_each_encoding_gives_the_feature_without_its_box(tmp_path, encoding, covering):
    path = tmp_path / "a.parquet"
    FRAME.to_parquet(path, geometry_encoding=encoding, write_covering_bbox=covering)
    assert_the_house(path)


@pytest.mark.parametrize("crs", ["OGC:CRS84", "EPSG:5070", FRAME.crs.to_json_dict()])
def test_parquets_own_geometry_type_is_read(tmp_path, crs):
    column = Wkb(json.dumps({"crs": crs}).encode()).wrap_array(
        pa.array(shapely.to_wkb(FRAME.to_crs(crs).geometry, flavor="iso").tolist())
    )
    pq.write_table(pa.table({"n": [7], "g": column}), tmp_path / "a.parquet", store_schema=False)
    assert_the_house(tmp_path / "a.parquet")


def test_a_missing_crs_is_degrees_and_a_null_one_is_unknown(tmp_path):
    table = pa.table({"n": [7], "g": FRAME.to_crs(4326).geometry.to_wkb().tolist()})
    for name, column in ("missing", {}), ("null", {"crs": None}):
        geo = {"primary_column": "g", "columns": {"g": {"encoding": "WKB", **column}}}
        stated = table.replace_schema_metadata({"geo": json.dumps(geo)})
        pq.write_table(stated, tmp_path / f"{name}.parquet")
    assert_the_house(tmp_path / "missing.parquet")
    with pytest.raises(InputError, match="no coordinate reference system"):
        read(tmp_path / "null.parquet")


def test_a_partitioned_folder_gives_its_columns_back(tmp_path):
    for highway in "footway", "primary":
        (folder := tmp_path / "all.parquet" / "county=037" / f"highway={highway}").mkdir(
            parents=True
        )
        save(folder / "part-0.parquet", [STREET])
    labels = read(tmp_path / "all.parquet")
    assert [*labels.visible] == [False, True]
    assert json.loads(labels.tags[1]) == {"county": "037", "highway": "primary"}
