import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mapmend.tiling.grid import Block, Box, Grid, crs_for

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
