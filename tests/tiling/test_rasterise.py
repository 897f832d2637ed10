import geopandas as gpd
import numpy as np
import pytest
import shapely
from rasterio.features import rasterize

from mapmend.core.classes import BUILDING
from mapmend.tiling.grid import Box, Grid
from mapmend.tiling.rasterise import OUTLINE_M, burn, draw, validation

from support import GRID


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


def test_an_outline_is_the_walls_buffered():
    grid, box = Grid("EPSG:32611", 0.25, 512), Box(0, -200, 200, 0)
    yard = shapely.box(10, 10, 40, 32) - shapely.box(20, 16, 30, 24)
    polygons = np.array([shapely.affinity.rotate(yard, 17), shapely.box(38, 30, 60, 45.1)])
    frame = gpd.GeoDataFrame({"visible": True, "kind": ["building"] * 2}, geometry=polygons)
    walls = shapely.buffer(shapely.boundary(polygons), OUTLINE_M, quad_segs=1)
    ours, theirs = draw(frame, [BUILDING], grid, box)[1], burn(walls, grid, box)
    assert theirs.sum() > 4000 and (ours != theirs).sum() < 0.005 * theirs.sum()
