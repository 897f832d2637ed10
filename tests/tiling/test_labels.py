import json
import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely

from mapmend.core.errors import InputError
from mapmend.tiling.areas import read_area
from mapmend.tiling.grid import Block
from mapmend.tiling.labels.partition import SKIPPED, partition
from mapmend.tiling.labels.reader import read_labels
from mapmend.tiling.labels.tags import look
from mapmend.tiling.stores import VectorStore, join

from support import GRID

HOUSE, ROAD = shapely.box(500, 100, 520, 110), shapely.LineString([(10, 50), (1500, 50)])


def save(path, geometries, crs=4326, layer=None, **columns):
    frame = gpd.GeoDataFrame(columns, geometry=geometries, crs=5070).to_crs(crs)
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_file(path, layer=layer)
    return path


def read(path):
    return join([*read_labels(path, GRID.crs)])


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
    save(folder / "a.shp", [HOUSE]), save(folder / "b.shp", [ROAD])
    (folder / "._a.shp").write_text("as macOS adds")
    archive = shutil.make_archive(tmp_path / "map", "zip", folder.parent)
    assert [*read(tmp_path / archive).kind] == ["building", "road"]


def test_every_layer_is_read_and_an_id_key_is_kept(tmp_path):
    path = save(tmp_path / "a.gpkg", [HOUSE], layer="houses")
    gpd.GeoDataFrame({"id": [41]}, geometry=[ROAD], crs=5070).to_file(path, layer="ways", FID="id")
    labels = read(path)
    assert [*labels.kind] == ["building", "road"] and labels.id[1] == "41"


def test_each_feature_has_one_home_a_unique_id_and_a_copy_in_each_block_it_crosses(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    stub, far = shapely.LineString([(5, 5), (5, 5)]), shapely.box(5000, 0, 5010, 10)
    shapes = [
        HOUSE,
        bow_tie,
        shapely.force_3d(HOUSE, 9),
        ROAD,
        None,
        stub,
        shapely.Point(1, 1),
        far,
    ]
    path = save(tmp_path / "a.gpkg", shapes, osm_id=["a", "a", "a-2", "a", "x", "y", "z", "far"])
    store, area = VectorStore(tmp_path / "out", GRID), shapely.box(0, 0, 1100, 400)
    summary = partition([path], area, shapely.box(0, 0, 100, 100), store)
    copies = join([store.read(Block(col, -1)) for col in range(3)])
    homes = copies[copies.home].set_index(["kind", "id"])
    assert (
        summary["counts"] == {"building": 3, "road": 1, "skipped": 3, "not_taught": 0}
        and len(homes) == 4
    )
    assert sorted(homes.loc["building"].index) == ["a", "a-2", "a-2-2"]
    assert homes.geometry["building", "a-2"].area == pytest.approx(50, abs=0.01)
    assert homes.inside["building", "a-2"] and not homes.inside["building", "a"]
    assert copies[copies.kind == "road"].length.round().tolist() == [1490] * 3
    lines = (store.folder / SKIPPED).read_text().splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("corner", "cause"), [((34.1, -118.2), "swapped"), ((380_000, 3_780_000), "look projected")]
)
def test_impossible_degrees_are_refused_with_the_likely_cause(tmp_path, corner, cause):
    (path := tmp_path / "a.geojson").write_text(shapely.to_geojson(shapely.Point(corner).buffer(1)))
    with pytest.raises(InputError, match=cause):
        read(path)


@pytest.mark.parametrize(
    ("tags", "polygon", "expected"),
    [
        ({}, True, ("building", True, 0)),
        ({"BUILDING": "no"}, True, ("building", False, 0)),
        ({"building": "yes", "location": "underground"}, True, ("building", False, 0)),
        ({"building": None, "leisure": "park"}, True, ("building", False, 0)),
        ({"highway": "pedestrian", "area": "yes"}, True, ("road", False, 0)),
        ({"LANDUSE": "R1"}, True, ("building", True, 0)),
        ({}, False, ("road", True, 7)),
        ({"highway": "footway"}, False, ("road", False, 0)),
        ({"highway": "primary", "tunnel": "yes"}, False, ("road", False, 0)),
        ({"highway": "service"}, False, ("road", False, 6)),
        ({"width": "12'"}, False, ("road", True, 3.658)),
        ({"width": "19'4\""}, False, ("road", True, 5.893)),
        ({"width": "18 ft"}, False, ("road", True, 5.486)),
        ({"highway": "proposed"}, False, ("road", False, 0)),
        ({"highway": "service", "area": "yes"}, False, ("road", False, 0)),
        ({"width": "3,5"}, False, ("road", True, 3.5)),
        ({"width": 900}, False, ("road", True, 20)),
        ({"width": "wide", "lanes": "4"}, False, ("road", True, 14)),
    ],
)
def test_tags_say_how_a_feature_looks(tags, polygon, expected):
    kind, visible, width = look(tags, polygon)
    assert (kind, visible, round(width, 3)) == expected


def test_an_area_is_a_box_or_the_polygons_of_a_file(tmp_path):
    assert read_area("-71.2, 42.3,-71,42.4").bounds == (-71.2, 42.3, -71, 42.4)
    halves = [shapely.box(0, 0, 500, 500), shapely.box(500, 0, 1000, 300)]
    assert read_area(str(save(tmp_path / "a.gpkg", halves))).geom_type == "Polygon"
    with pytest.raises(InputError, match="no polygon"):
        read_area(str(save(tmp_path / "b.gpkg", [ROAD])))
    with pytest.raises(InputError, match="not a box"):
        read_area("34,-118,35,-117")


def test_a_label_just_outside_the_area_is_kept_without_a_home(tmp_path):
    store, area = VectorStore(tmp_path / "out", GRID), shapely.box(0, 0, 495, 400)
    partition([save(tmp_path / "a.gpkg", [HOUSE])], area, area, store)
    assert store.around(Block(0, -1), 50).home.tolist() == [False]


def feature_file(path, properties, **members):
    geometry = shapely.box(-71, 42, -70.9999, 42.0001).__geo_interface__
    feature = {"type": "Feature", "properties": properties, "geometry": geometry, **members}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    return path


@pytest.mark.parametrize("name", [4711, "way/4711"])
def test_the_id_of_a_geojson_feature_is_kept(tmp_path, name):
    assert read(feature_file(tmp_path / "a.geojson", {"a": 1}, id=name)).id[0] == str(name)


def test_our_own_map_is_read_back_with_the_users_columns_old_and_new(tmp_path):
    ours = dict.fromkeys(["confidence", "dx_m", "dy_m", "scene", "imagery_date", "area_m2"])
    ours |= {"id": "a", "status": "kept", "tags": {"building": "no"}, "owner": "Ann"}
    [row] = read(feature_file(tmp_path / "a.geojson", ours)).itertuples()
    assert json.loads(row.tags) == {"building": "no", "owner": "Ann"} and not row.visible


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
