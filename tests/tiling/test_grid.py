import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize

from mapmend.tiling.grid import Block, Box, Grid, crs_for
from mapmend.tiling.rasterise import burn, validation

from support import GRID, SCENE, pixels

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


def test_pixels_read_across_blocks_as_from_one_array(tmp_path):
    array = np.random.default_rng(0).integers(1, 255, (2, *SCENE.shape), np.uint8)
    store, world = pixels(tmp_path, "a", array), SCENE.pad(2000)
    whole = np.pad(array, ((0, 0), (2000, 2000), (2000, 2000)))

    @given(boxes)
    def check(box):
        assert np.array_equal(store.read(box), whole[box.within(world)])
        corner = GRID.from_pixels(np.array([box[:2]]) + 0.5)
        assert np.array_equal(store.sample(corner)[0], store.read(box)[:, 0, 0])

    check()


@pytest.mark.parametrize(
    ("place", "crs"),
    [((-118.2, 34.2), 5070), ((-81.8, 24.55), 5070), ((-157.9, 21.3), 32604), ((18, -34), 32734)],
)
def test_the_grid_is_albers_in_the_contiguous_us_and_utm_elsewhere(place, crs):
    assert crs_for(shapely.Point(place).buffer(0.01)) == f"EPSG:{crs}"


def test_validation_is_a_tenth_and_every_default_block_has_some():
    assert validation(GRID, Box(-2560, 0, 0, 2560)).mean() == pytest.approx(0.1)
    assert all(validation(GRID, box).any() for _, box in Box(0, 0, 6144, 6144).squares(2048))


@pytest.mark.parametrize("seed", range(3))
def test_burning_marks_the_pixels_that_rasterio_does(seed):
    rng, grid, box = np.random.default_rng(seed), Grid("EPSG:5070", 0.7, 512), Box(5, -90, 120, 0)
    lines = shapely.linestrings(rng.uniform(-20, 110, (6, 5, 2)))
    polygons = np.r_[shapely.buffer(lines, 1.5), shapely.reverse(shapely.buffer(lines[:2], 2))]
    theirs = rasterize(polygons, box.shape, transform=grid.transform(box))
    assert 0.1 < theirs.mean() < 0.9 and np.array_equal(burn(polygons, grid, box), theirs)
    assert not burn(polygons[:0], grid, box).any()
