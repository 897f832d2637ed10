"""The files of a drawing."""

import json

import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES, Geometry, own_class
from mapmend.core.errors import InputError
from mapmend.preview.drawing.examples import Count, Examples, Shape
from mapmend.preview.server.deciding import BadShapeError

SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]


def shape(name, points, kind="Polygon", is_ground=False):
    """A shape whose points are in ten-thousandths of a degree, which are some 11 m."""
    path = [[3 + x / 1e4, y / 1e4] for x, y in points]
    geometry = {"type": kind, "coordinates": [path] if kind == "Polygon" else path}
    return Shape(id=name, is_ground=is_ground, geometry=geometry)


def examples(folder, classes=BASE_CLASSES):
    files = folder / "labels.geojson", folder / "ground.geojson"
    return Examples(*files, classes, shapely.box(2.99, -0.01, 3.01, 0.01), "EPSG:32631")


def test_only_what_meets_the_ground_counts_and_a_second_try_adds_nothing(tmp_path):
    drawing = examples(tmp_path)
    assert [count.on_ground for count in drawing.counts([])] == [0, 0]
    for one in (
        shape("ground", [(x * 5, y * 5) for x, y in SQUARE], is_ground=True),
        *[shape("house", SQUARE)] * 2,
        shape("astray", [(x + 9, y) for x, y in SQUARE]),
        shape("lane", [(0, 2), (9, 2)], "LineString"),
    ):
        drawing.edit(None, one)
    assert drawing.counts(drawing.shapes()) == [
        Count("buildings", True, 1, 1, 20),
        Count("roads", False, 56, 44, 2000),
    ]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (shape("", [(0, 0), (1, 1), (1, 0), (0, 1), (0, 0)]), "crosses itself"),
        (shape("", [(0, 0), (1, 1), (0, 0)]), "too few corners"),
        (shape("", [(0, 0), (0, 0)]), "too few corners"),
        (shape("", [(0, 0)], "LineString"), "too few corners"),
        (shape("", SQUARE, "LineString", is_ground=True), "not a line"),
        (shape("", [(x + 500, y) for x, y in SQUARE]), "off the imagery"),
    ],
)
def test_a_bad_shape_is_refused(tmp_path, bad, cause):
    with pytest.raises(BadShapeError, match=cause):
        examples(tmp_path).edit(None, bad)
    assert not examples(tmp_path).shapes()


def test_the_first_example_decides_what_an_own_class_is(tmp_path):
    drawing = examples(tmp_path, [own_class("hedges", one, 0) for one in Geometry])
    drawing.edit(None, hedge := shape("hedge", SQUARE[:2], "LineString"))
    assert [count.needed for count in drawing.counts(drawing.shapes())] == [500]
    with pytest.raises(BadShapeError, match="hedges are lines"):
        drawing.edit(None, shape("field", SQUARE))
    drawing.edit(hedge, None)
    drawing.edit(None, shape("field", SQUARE))
    assert [one.columns for one in drawing.shapes()] == [{"id": "field"}]


def test_what_another_program_wrote_is_never_lost(tmp_path):
    drawing, properties = examples(tmp_path), {"building": "school", "name": "Śrī"}
    school = {"type": "Feature", "properties": properties, "geometry": shape("", SQUARE).geometry}
    drawing.labels.write_text(json.dumps({"type": "FeatureCollection", "features": [school]}))
    drawing.edit(None, shape("lane", SQUARE[:2], "LineString"))
    assert json.loads(drawing.labels.read_text())["features"][0] == school
    drawing.edit(deleted := drawing.shapes()[0], None)
    assert [one.id for one in drawing.shapes()] == ["lane"]
    drawing.edit(None, deleted)
    assert drawing.shapes()[1].columns.items() >= properties.items()

    drawing.labels.write_text(cut := drawing.labels.read_text()[:-20])
    with pytest.raises(InputError, match="not a whole GeoJSON"):
        drawing.edit(None, shape("house", SQUARE))
    assert drawing.labels.read_text() == cut
