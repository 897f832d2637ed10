import pytest

from mapmend.pipeline.exports.openstreetmap import osm_object


@pytest.mark.parametrize(
    ("name", "tags", "expected"),
    [
        ("relation/3", {}, "relation/3"),
        ("way/-3", {}, None),
        ("7", {"name": "A"}, None),
        ("7", {"OSM_ID": 7.0}, "way/7"),
        ("-7", {"osm_id": -7}, "relation/7"),
        ("7", {"osm_id": "7", "osm_way_id": None}, "relation/7"),
        ("x", {"osm_id": None, "osm_way_id": "8"}, "way/8"),
    ],
)
def test_the_openstreetmap_object_is_found_in_the_usual_columns(name, tags, expected):
    assert osm_object(name, tags) == expected
