import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mapmend.core.errors import InputError
from mapmend.tiling.grid import GEOD, WGS84, Block, Box, Grid, crs_for, project, turn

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


@pytest.mark.parametrize(
    ("place", "crs"),
    [((-118.2, 34.2), 5070), ((-81.8, 24.55), 5070), ((-157.9, 21.3), 32604), ((18, -34), 32734)],
)
def test_the_grid_is_albers_in_the_contiguous_us_and_utm_elsewhere(place, crs):
    assert crs_for(shapely.Point(place).buffer(0.01)) == f"EPSG:{crs}"


places = st.tuples(st.integers(-179, 179), st.integers(-60, 70))


@given(places, places)
def test_one_grid_is_true_to_scale_in_any_two_places(one, other):
    crs = crs_for(shapely.multipoints([one, other]).buffer(0.01))
    for x, y in one, other:
        step = shapely.LineString([(x, y), GEOD.fwd(x, y, 90, 100)[:2]])
        assert project(step, WGS84, crs).length == pytest.approx(100, 0.053)


@pytest.mark.parametrize("other", [(85.5, 39), (2, 44), (-122, 47)])
def test_north_stays_up_in_places_of_like_latitude(other):
    crs = crs_for(area := shapely.multipoints([(-71, 42), other]).buffer(0.01))
    assert turn(crs, project(area, WGS84, crs)) < 20


def test_places_that_no_grid_fits_are_refused():
    with pytest.raises(InputError, match="from -34° to 60° of latitude"):
        crs_for(shapely.multipoints([(18, -34), (100, 14), (-150, 60)]).buffer(0.01))
