import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mapmend.core.errors import InputError
from mapmend.tiling.grid import GEOD, WGS84, Block, Box, Grid, crs_for, north_angles, project

edges, sides = st.integers(-1200, 1200), st.integers(1, 700)
boxes = st.builds(lambda x, y, w, h: Box(x, y, x + w, y + h), edges, edges, sides, sides)
coordinates = st.floats(-3e6, 3e6)


@given(boxes)
def test_squares_cover_a_box_exactly_once(box):
    cover = np.zeros(box.shape, int)
    for _, square in box.squares(512):
        assert min(box.clip(square).shape) > 0
        cover[box.clip(square).within(box)] += 1
    assert (cover == 1).all()


@given(coordinates, coordinates, st.sampled_from([0.3, 0.6, 1.0]))
def test_a_shape_meets_the_block_that_owns_it(x, y, resolution):
    grid, shape = Grid("EPSG:5070", resolution, 1024), shapely.Point(x, y).buffer(5)
    assert Block(*grid.owners(np.array([shape]))[0]) in grid.blocks(shape)


def north_at(place, crs):
    """By two points of a meridian, in degrees anticlockwise from up."""
    meridian = shapely.LineString([place, (place[0], place[1] + 1e-4)])
    [(dx, dy)] = np.diff(shapely.get_coordinates(project(meridian, WGS84, crs)), axis=0)
    return np.degrees(np.arctan2(-dx, dy))


def scale_at(place, crs, azimuth):
    step = shapely.LineString([place, GEOD.fwd(*place, azimuth, 100)[:2]])
    return project(step, WGS84, crs).length / 100


@given(st.floats(-179, 179), st.floats(-70, 70), st.sampled_from([0, 0, -13.4, 15]))
def test_a_towns_grid_is_true_to_scale_and_has_north_where_it_is_wanted(x, y, north):
    crs = crs_for(shapely.Point(x, y).buffer(0.05), north)
    for place in (x, y), (x + 0.03, y + 0.03):
        assert north_at(place, crs) == pytest.approx(north, abs=0.1)
        assert [scale_at(place, crs, way) for way in (0, 90)] == pytest.approx([1, 1], 0.003)


def test_north_angles_are_those_of_the_meridians():
    seattle_and_boston = (-122.3, 47.6), (-71.06, 42.36)
    xy = shapely.get_coordinates(project(shapely.points(seattle_and_boston), WGS84, "EPSG:5070"))
    expected = [north_at(place, "EPSG:5070") for place in seattle_and_boston]
    assert north_angles(xy, "EPSG:5070") == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(
    ("bounds", "error"),
    [((-125, 25, -67, 49), 0.015), ((-107, 26, -93, 36.5), 0.01), ((-76, -56, -67, -17), 0.01)],
    ids=["the contiguous US", "Texas", "Chile"],
)
def test_a_large_areas_grid_is_true_to_scale_all_over(bounds, error):
    crs = crs_for(shapely.box(*bounds))
    for x in np.linspace(bounds[0], bounds[2], 5):
        for y in np.linspace(bounds[1], bounds[3], 5):
            assert scale_at((x, y), crs, 45) == pytest.approx(1, error)


places = st.tuples(st.integers(-179, 179), st.integers(-60, 70))


@given(places, places)
def test_one_grid_is_true_to_scale_in_any_two_places(one, other):
    crs = crs_for(shapely.multipoints([one, other]).buffer(0.01))
    for x, y in one, other:
        assert scale_at((x, y), crs, 90) == pytest.approx(1, 0.01)


@pytest.mark.parametrize("other", [(85.5, 42.5), (2, 41.5), (-122, 42)])
def test_north_stays_up_in_places_of_like_latitude(other):
    crs = crs_for(shapely.multipoints([(-71, 42), other]).buffer(0.01))
    assert [north_at(place, crs) for place in ((-71, 42), other)] == pytest.approx([0, 0])


def test_places_that_no_grid_fits_are_refused():
    with pytest.raises(InputError, match="from -34° to 60° of latitude"):
        crs_for(shapely.multipoints([(18, -34), (100, 14), (-150, 60)]).buffer(0.01))
