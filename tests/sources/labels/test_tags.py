import pytest

from mapmend.core.classes import BASE_CLASSES
from mapmend.sources.labels.tags import classify, highway_of

from geodata import MORE_CLASSES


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
        ({"width": "8.5E+00"}, False, ("road", True, 8.5)),
        ({"width": 900}, False, ("road", True, 20)),
        ({"width": "wide", "lanes": "4"}, False, ("road", True, 14)),
        ({"subtype": "road", "class": "primary"}, False, ("road", True, 9)),
        ({"subtype": "road", "class": "steps"}, False, ("road", False, 0)),
        ({"subtype": "rail", "class": "unknown"}, False, ("road", False, 0)),
        ({"subtype": "water", "class": None}, False, ("road", False, 0)),
        ({"road_flags": [{"values": ["is_tunnel"]}]}, False, ("road", False, 0)),
        ({"class": "residential"}, True, ("building", True, 0)),
        ({"subtype": "service", "is_underground": True}, True, ("building", False, 0)),
        ({"fclass": "stream"}, False, ("road", False, 0)),
        ({"fclass": "residential", "code": 7203, "osm_id": "1"}, True, ("building", False, 0)),
        ({"fclass": "building", "code": 1500, "osm_id": "1"}, True, ("building", True, 0)),
        ({"MTFCC": "S1400"}, False, ("road", True, 7)),
        ({"MTFCC": "H3010"}, False, ("road", False, 0)),
    ],
)
def test_tags_say_a_labels_class_visibility_and_width(tags, polygon, expected):
    kind, visible, width = classify(tags, polygon, BASE_CLASSES)
    assert (kind, visible, round(width, 3)) == expected


@pytest.mark.parametrize(
    ("tags", "polygon", "expected"),
    [
        ({"amenity": "parking"}, True, ("parking", True, 0)),
        ({"AMENITY": " Parking", "building": None}, True, ("parking", True, 0)),
        ({"amenity": "parking", "building": "no"}, True, ("parking", True, 0)),
        ({"railway": "tram"}, False, ("railway", True, 4)),
        ({"railway": "rail", "width": "2"}, False, ("railway", True, 2)),
    ],
)
def test_a_further_class_takes_the_labels_with_its_tag(tags, polygon, expected):
    assert classify(tags, polygon, MORE_CLASSES) == expected
    assert classify(tags, polygon, BASE_CLASSES).kind == ("building" if polygon else "road")


@pytest.mark.parametrize(
    ("tags", "polygon"),
    [
        ({"amenity": "parking", "building": "garage"}, True),
        ({"amenity": "school"}, True),
        ({"amenity": "parking"}, False),
        ({"railway": "rail"}, True),
        ({"railway": "no", "highway": "service"}, False),
    ],
)
def test_a_further_class_leaves_buildings_other_values_and_the_other_geometry(tags, polygon):
    assert classify(tags, polygon, MORE_CLASSES) == classify(tags, polygon, BASE_CLASSES)


@pytest.mark.parametrize(
    ("columns", "highway"),
    [
        ({"HIGHWAY": "Footway", "fclass": "primary"}, "footway"),
        ({"fclass": "track_grade2"}, "track"),
        ({"subtype": "road", "class": "parking_aisle"}, "service"),
        ({"class": "cycleway"}, "cycleway"),
        ({"MTFCC": "S1710"}, "footway"),
        ({"subtype": "rail", "class": "tram"}, ""),
        ({"CLASS": "A41"}, ""),
    ],
)
def test_the_highway_is_told_in_any_publishers_words(columns, highway):
    assert highway_of(columns) == highway
