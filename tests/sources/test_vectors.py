import json
import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.core.errors import InputError
from mapmend.sources.labels.reader import read_labels
from mapmend.tiling.stores import join

from geodata import HOUSE, STREET, save
from support import GRID


def read(path, classes=BASE_CLASSES):
    return join([*read_labels(path, GRID.crs, classes)])


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp", "shp.zip", "parquet", "fgb"])
@pytest.mark.parametrize("crs", [4326, 3857])
def test_every_format_gives_the_same_feature(tmp_path, suffix, crs):
    path = save(tmp_path / f"a.{suffix}", [HOUSE], crs, OSM_ID=[7], name=["Café <b>"], levels=[2.5])
    [row] = read(path).itertuples()
    assert (row.id, row.kind, row.visible) == ("7", "building", True)
    assert json.loads(row.tags) == {"OSM_ID": 7, "name": "Café <b>", "levels": 2.5}
    assert row.geometry.hausdorff_distance(HOUSE) < 0.001


def test_a_zipped_folder_gives_its_shapefiles(tmp_path):
    (folder := tmp_path / "all" / "my map").mkdir(parents=True)
    save(folder / "a.shp", [HOUSE]), save(folder / "b.shp", [STREET])
    (folder / "._a.shp").write_text("as macOS adds")
    archive = shutil.make_archive(tmp_path / "map", "zip", folder.parent)
    assert [*read(tmp_path / archive).kind] == ["building", "road"]


def test_every_layer_is_read_and_an_id_key_is_kept(tmp_path):
    path = save(tmp_path / "a.gpkg", [HOUSE], layer="houses")
    gpd.GeoDataFrame({"id": [41]}, geometry=[STREET], crs=5070).to_file(
        path, layer="ways", FID="id"
    )
    labels = read(path)
    assert [*labels.kind] == ["building", "road"] and labels.id[1] == "41"


@pytest.mark.parametrize(
    ("corner", "cause"), [((34.1, -118.2), "swapped"), ((380_000, 3_780_000), "look projected")]
)
def test_impossible_degrees_are_refused_with_the_likely_cause(tmp_path, corner, cause):
    (path := tmp_path / "a.geojson").write_text(shapely.to_geojson(shapely.Point(corner).buffer(1)))
    with pytest.raises(InputError, match=cause):
        read(path)


def test_an_unclosed_ring_empty_geometry_and_multi_parts_are_repaired_or_listed(tmp_path):
    ring = [[-96, 40], [-95.9999, 40], [-95.9999, 40.0001]]
    geometries = [("Polygon", [ring]), ("Polygon", []), ("MultiLineString", [ring[:2], ring[1:]])]
    features = [
        {"type": "Feature", "properties": {}, "geometry": {"type": kind, "coordinates": xy}}
        for kind, xy in geometries
    ]
    (path := tmp_path / "a.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    labels = read(path)
    assert [*labels.problem] == ["", "no usable geometry", ""]
    assert labels.area[0] == pytest.approx(47.4, abs=0.1) and labels.kind[2] == "road"


def test_a_feature_past_the_vertex_limit_is_refused(tmp_path):
    zigzag = shapely.linestrings(np.arange(1_000_001) / 100, np.arange(1_000_001) % 2)
    with pytest.raises(InputError, match="1,000,001 vertices"):
        read(save(tmp_path / "a.parquet", [zigzag]))
