"""What is mapped but not taught is not added again, and is not background."""

import json

import numpy as np
import pytest
import shapely
from shapely import LineString

from mapmend.core.classes import BASE_CLASSES, BUILDING, ROAD
from mapmend.pipeline.changes.unmapped import unmapped_lines, unmapped_polygons
from mapmend.pipeline.targets import make_targets
from mapmend.pipeline.untaught import footprints, with_street_widths
from mapmend.sources.labels.tags import classify
from mapmend.tiling.grid import Block
from mapmend.tiling.stores import join, shapes

from support import SCENE, features, pixels, probabilities

ROOF = shapely.box(100, 100, 120, 115)
WAY = LineString([(50, 200), (350, 200)])
PLAZA = shapely.box(40, 180, 360, 220)
BUILDINGS = [
    ({"building": "construction"}, True),
    ({"BUILDING": "Abandoned"}, True),
    ({"building": "construction", "location": "underground"}, False),
    ({"building": "yes", "parking": "underground"}, False),
    ({"building": "demolished"}, False),
    ({"building": "proposed"}, False),
    ({"building": "no"}, False),
    ({"osm_id": 1, "landuse": "construction"}, False),
]
ROADS = [
    *(({"highway": kind}, WAY, True) for kind in ("pedestrian", "construction", "cycleway")),
    ({"fclass": "footway"}, WAY, True),
    ({"subtype": "road", "class": "pedestrian"}, WAY, True),
    (
        {"subtype": "road", "class": "footway", "road_flags": [{"values": ["is_tunnel"]}]},
        WAY,
        False,
    ),
    ({"subtype": "rail", "class": "subway"}, WAY, False),
    ({"highway": "pedestrian"}, PLAZA, True),
    ({"highway": "service", "area": "yes"}, LineString(PLAZA.exterior), True),
    ({"highway": "pedestrian"}, LineString(PLAZA.exterior), False),
    ({"highway": "rest_area"}, PLAZA, False),
    ({"highway": "footway", "footway": "sidewalk"}, WAY.offset_curve(4.5), False),
    ({"highway": "footway", "tunnel": "yes"}, WAY, False),
    ({"highway": "construction", "tunnel": "yes"}, WAY, False),
    ({"highway": "primary", "tunnel": "yes"}, WAY, False),
    ({"highway": "proposed"}, WAY, False),
    ({"osm_id": 1, "waterway": "drain"}, WAY, False),
]


def label(tags, geometry):
    classified = classify(tags, geometry.area > 0, BASE_CLASSES)
    return features([geometry]).assign(**classified._asdict(), tags=json.dumps(tags))


def weight_at(folder, bundle, labels, plane, x, y):
    others = features([shapely.box(10, 10, 20, 20)], [LineString([(10, 50), (400, 50)])])
    image = pixels(folder, "image", np.ones((1, *SCENE.shape), np.uint8))
    area = shapely.box(0, 0, 512, 512)
    return make_targets(join([labels, others]), bundle, image, Block(0, -1), area)[1][plane, -y, x]


@pytest.mark.parametrize(("tags", "covers"), BUILDINGS, ids=str)
def test_a_building_is_new_unless_its_label_stands(tmp_path, bundle, tags, covers):
    labels = label(tags, ROOF)
    unmapped, _ = unmapped_polygons(BUILDING, np.array([ROOF]), footprints(labels))
    assert len(unmapped) == (not covers)
    assert (weight_at(tmp_path, bundle, labels, bundle.planes(BUILDING), 110, 110) != covers).all()


@pytest.mark.parametrize(("tags", "geometry", "covers"), ROADS, ids=lambda value: str(value)[:50])
def test_a_road_is_new_unless_it_is_a_mapped_path(tmp_path, bundle, tags, geometry, covers):
    labels = label(tags, geometry)
    left = unmapped_lines(np.array([WAY.offset_curve(1)]), with_street_widths(labels))
    assert shapely.length(left).sum() == (0 if covers else WAY.length)
    assert weight_at(tmp_path, bundle, labels, bundle.planes(ROAD)[0], 200, 200) != covers


def test_a_road_stays_whole_where_it_crosses_a_path_and_ends_where_it_becomes_one():
    across = label({"highway": "footway"}, LineString([(100, 150), (120, 250)]))
    onward = [LineString([(x, 200), (x + 10, 200)]) for x in range(250, 350, 10)]
    labels = join([across, *(label({"highway": "path"}, piece) for piece in onward)])
    [left] = unmapped_lines(np.array([WAY]), labels)
    assert left.bounds == pytest.approx((50, 200, 250, 200), abs=3)


def test_a_new_road_joins_one_under_construction(make_world, tmp_path):
    lane = LineString([(200, 200), (200, 300)])
    labels = label({"highway": "construction"}, WAY)
    world = make_world(tmp_path, labels, probabilities(roads=[WAY, lane]))
    [way], [added] = shapes(world.labels), shapes(world.added)
    assert added.hausdorff_distance(lane) < 6 and way.coords[1] in added.coords
