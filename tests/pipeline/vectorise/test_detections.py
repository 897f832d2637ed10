import numpy as np
import pytest
import shapely
from scipy import ndimage

from mapmend.pipeline.evaluate.scores import score_lines
from mapmend.pipeline.topology import clusters
from mapmend.tiling.grid import Grid

from support import GRID

ONE_BLOCK = Grid(GRID.crs, 1.0, 1024)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_any_probabilities_give_valid_vectors_that_do_not_depend_on_the_blocks(
    trace, tmp_path, seed
):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(3, 1024, 1024)), (0, 5, 5)
    )
    array = (75 + 90 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    (polygons, lines), (same, joined) = (trace(tmp_path, array, g) for g in (GRID, ONE_BLOCK))
    assert len(polygons) > 100 and shapely.is_valid(polygons).all()
    assert shapely.union_all(polygons).area == pytest.approx(shapely.area(polygons).sum())
    assert sorted(shapely.to_wkb(polygons)) == sorted(shapely.to_wkb(same))
    assert clusters(lines).max() == clusters(joined).max() and len(joined) > 200
    assert score_lines(lines, joined, lines[:0], shapely.box(0, 0, 1024, 1024)).f1 > 0.999
