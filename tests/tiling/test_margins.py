import numpy as np
import shapely

from mapmend.tiling.margins import with_margin


def saw(vertices):
    points = np.resize([1000, 1020], vertices) * np.exp(2j * np.pi * np.arange(vertices) / vertices)
    return np.c_[points.real, points.imag]


def test_a_plain_area_gets_its_buffer_however_large():
    for area in shapely.Polygon(saw(200)), shapely.box(0, 0, 4e6, 2e6).segmentize(500):
        assert with_margin(area, 128, quad_segs=2) == area.buffer(128, quad_segs=2)


def test_a_jagged_areas_margin_holds_its_buffer_and_keeps_holes_and_islands():
    island = shapely.box(3000, 0, 3001, 1)
    area = shapely.MultiPolygon([shapely.Polygon(saw(20_000), [saw(100) / 2]), island])
    margin = with_margin(area, 100)
    ring = shapely.Point(0, 0).buffer(1020) - shapely.Point(0, 0).buffer(500) | island
    assert (
        margin.is_valid and margin.contains(ring.buffer(99)) and ring.buffer(230).contains(margin)
    )
    assert shapely.get_num_coordinates(margin) < 500
