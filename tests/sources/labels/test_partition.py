import json

import geopandas as gpd
import numpy as np
import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.sources.labels.column_types import read_types
from mapmend.sources.labels.partition import OUTSIDE, SKIPPED, partition
from mapmend.sources.labels.shuffle.notes import LabelSummary
from mapmend.tiling.grid import Block
from mapmend.tiling.rasterise import draw
from mapmend.tiling.schema import LABELS
from mapmend.tiling.stores import VectorStore, join

from geodata import HOUSE, PARKING, STREET, save
from support import GRID


def test_each_feature_has_one_owner_a_unique_id_and_a_copy_in_each_block_it_crosses(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    stub, far = shapely.LineString([(5, 5), (5, 5)]), shapely.box(5000, 0, 5010, 10)
    shapes = [
        HOUSE,
        bow_tie,
        shapely.force_3d(HOUSE, 9),
        STREET,
        None,
        stub,
        shapely.Point(1, 1),
        far,
    ]
    path = save(tmp_path / "a.gpkg", shapes, osm_id=["a", "a", "a-2", "a", "x", "y", "z", "far"])
    store, area = VectorStore(tmp_path / "out", GRID, LABELS), shapely.box(0, 0, 1100, 400)
    summary = partition([path], BASE_CLASSES, area, store)
    copies = join([store.read(Block(col, -1)) for col in range(3)])
    owned = copies[copies.is_owner].set_index(["kind", "id"])
    assert (
        summary.counts == {"building": 3, "road": 1, "skipped": 3, "not_taught": 0, "outside": 1}
        and len(owned) == 4
    )
    assert sorted(owned.loc["building"].index) == ["a", "a-2", "a-2-2"]
    assert owned.geometry["building", "a-2"].area == pytest.approx(50, abs=0.01)
    assert copies[copies.kind == "road"].length.round().tolist() == [1490] * 3
    lines = (store.folder / SKIPPED).read_text().splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["x", "y", "z"]
    assert (store.folder / OUTSIDE).read_text() == "id,file,layer\nfar,a.gpkg,a\n"


def test_a_label_just_outside_the_area_is_kept_without_an_owner(tmp_path):
    store, area = VectorStore(tmp_path / "out", GRID, LABELS), shapely.box(0, 0, 495, 400)
    partition([save(tmp_path / "a.gpkg", [HOUSE])], BASE_CLASSES, area, store)
    assert store.around(Block(0, -1), 50).is_owner.tolist() == [False]
    assert (store.folder / OUTSIDE).read_text().splitlines()[1:] == ["1,a.gpkg,a"]


@pytest.mark.parametrize(
    ("id_column", "ids"), [(None, ["1", "2", "south:1"]), ("pin", ["007", "008", "3"])]
)
def test_a_layers_own_key_or_the_named_column_is_the_id(tmp_path, id_column, ids):
    path = tmp_path / "a.gpkg"
    for layer, pins in ("north", ["007", "008"]), ("south", [3.0]):
        frame = gpd.GeoDataFrame({"PIN": pins}, geometry=[HOUSE] * len(pins), crs=5070)
        frame.to_file(path, layer=layer, FID="OBJECTID")
    store, area = VectorStore(tmp_path / "out", GRID, LABELS), shapely.box(0, 0, 1000, 400)
    summary = partition([path], BASE_CLASSES, area, store, id_column=id_column)
    labels = store.around(Block(0, -1))
    assert [*labels.id] == ids and json.loads(labels.tags[1]) == {"OBJECTID": 2, "PIN": "008"}
    assert read_types(summary.column_types["building"]).names == ["OBJECTID"]  # PIN has two types


def test_a_further_class_is_counted_stored_and_drawn(tmp_path):
    lot = shapely.box(100, 100, 140, 120)
    path = save(tmp_path / "a.geojson", [HOUSE, lot], amenity=[None, "parking"])
    store, area = VectorStore(tmp_path / "out", GRID, LABELS), shapely.box(0, 0, 1000, 400)
    classes, block = [*BASE_CLASSES, PARKING], Block(0, -1)
    summary = partition([path], classes, area, store)
    assert summary.counts == {"building": 1, "parking": 1, "not_taught": 0}
    assert block in LabelSummary.model_validate(summary.to_json()).blocks
    labels, box = store.read(block), GRID.box(block)
    *base, mask, outline = draw(labels, classes, GRID, box)
    assert np.array_equal(base, draw(labels, BASE_CLASSES, GRID, box))
    assert mask.sum() == lot.area and not (mask & base[0]).any()
    assert outline.sum() == pytest.approx(2 * lot.length, abs=4)


def test_ids_stay_text_when_a_spreadsheet_opens_the_list_of_outsiders(tmp_path):
    ids = ["=1+1", "+1+1", "@a", "-1+1", "-12", "a=b"]
    path = save(tmp_path / "=a.gpkg", [HOUSE] * len(ids), layer="a", osm_id=ids)
    store, area = VectorStore(tmp_path / "out", GRID, LABELS), shapely.box(900, 0, 1100, 400)
    partition([path], BASE_CLASSES, area, store)
    cells = "'=1+1", "'+1+1", "'@a", "'-1+1", "-12", "a=b"
    rows = (store.folder / OUTSIDE).read_text().splitlines()[1:]
    assert [row.split(",")[:2] for row in rows] == [[cell, "'=a.gpkg"] for cell in cells]
