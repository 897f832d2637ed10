import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mapmend.sources.areas import merge
from mapmend.tiling.antimeridian import continuous
from mapmend.tiling.grid import WGS84, crs_for, project

FIJI, X, Y = "EPSG:32760", 819_789, 8_140_148
"""A point of the antimeridian."""
YARD = shapely.box(X - 30, Y - 20, X + 30, Y + 20) - shapely.box(X - 9, Y - 5, X + 9, Y + 5)
ZIGZAG = shapely.LineString([(X + 40, Y), (X - 40, Y + 10), (X + 40, Y + 20)])


@given(
    st.sampled_from([YARD, ZIGZAG, YARD | shapely.box(X + 35, Y, X + 50, Y + 9)]),
    st.floats(-25, 25),
)
def test_a_crossing_is_cut_in_degrees_and_whole_again_on_a_grid(shape, east):
    shape = shapely.affinity.translate(shape, east)
    [in_degrees] = project(np.array([shape]), FIJI, WGS84)
    west, _, east, _ = shapely.bounds(shapely.get_parts(in_degrees)).T
    assert in_degrees.is_valid and (east - west < 0.001).all()
    assert (west.min(), east.max()) == (-180, 180)
    back = project(in_degrees, WGS84, FIJI)
    assert back.is_valid and back.geom_type == shape.geom_type
    assert back.hausdorff_distance(shape) < 0.001 and back.length == pytest.approx(shape.length)


def test_a_line_keeps_its_direction_and_its_heights():
    line = shapely.LineString([(X + 40, Y, 1), (X - 40, Y, 3)])
    back = project(project(line, FIJI, WGS84, keep_heights=True), WGS84, FIJI, keep_heights=True)
    assert np.array(back.coords)[[0, -1]] == pytest.approx(np.array(line.coords), abs=0.001)


@pytest.mark.parametrize(
    "shape",
    [
        shapely.box(-180, -80, 180, 80),
        shapely.multipoints([(-122, 47), (140, 36)]).buffer(0.1),
        shapely.box(-170, 0, 170, 1).segmentize(1),
    ],
    ids=["the world", "either side of the Pacific", "the long way round"],
)
def test_a_wide_geometry_that_does_not_cross_is_left_alone(shape):
    assert project(shape, WGS84, WGS84).equals_exact(shape, 0)


def test_an_area_that_crosses_gets_one_true_grid():
    area = merge([project(YARD, FIJI, WGS84)])
    assert continuous(area).centroid.x == pytest.approx(180, abs=1e-4)
    on_grid = project(area, WGS84, crs_for(area))
    assert on_grid.geom_type == "Polygon" and on_grid.area == pytest.approx(YARD.area, 0.005)
