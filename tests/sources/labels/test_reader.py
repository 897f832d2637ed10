import json

import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.sources.labels.reader import read_labels
from mapmend.tiling.stores import join

from geodata import HOUSE, MORE_CLASSES, save
from support import GRID


def read(path, classes=BASE_CLASSES):
    return join([*read_labels(path, GRID.crs, classes)])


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


def test_a_polygon_or_a_closed_line_with_the_tag_of_a_further_class_is_its_polygon(tmp_path):
    ring = shapely.LineString(HOUSE.exterior)
    path = save(tmp_path / "a.geojson", [HOUSE, ring, ring], amenity=["parking", "parking", None])
    labels = read(path, MORE_CLASSES)
    assert [*labels.kind] == ["parking", "parking", "road"] and labels.visible.all()
    assert [*labels.area] == pytest.approx([HOUSE.area, HOUSE.area, 0], abs=0.01)
    assert [*read(path).kind] == ["building", "road", "road"]
