import numpy as np
import pytest
import shapely
from shapely import affinity

from mapmend.core.classes import BASE_CLASSES, BUILDING
from mapmend.pipeline.align.offsets import OffsetField
from mapmend.pipeline.align.shift import CommonShift
from mapmend.tiling.grid import Block, Grid
from mapmend.tiling.rasterise import draw
from mapmend.tiling.stores import meets

from support import GRID, SCENE, features, houses, probabilities

HOUSES = houses()


@pytest.mark.slow
def test_labels_outside_the_training_area_affect_nothing_inside(make_world, tmp_path):
    west, predicted = shapely.box(0, 0, 485, 1024), probabilities(HOUSES)
    inside, outside = HOUSES[meets(HOUSES, west)], HOUSES[~meets(HOUSES, west)]
    offsets = []
    for name, others in ("true", outside), ("off", [affinity.translate(p, 4, 4) for p in outside]):
        world = make_world(
            tmp_path / name, features([*inside, *others]), predicted, train_area=west
        )
        offsets.append(world.labels[["dx", "dy"]].to_numpy())
    assert np.array_equal(offsets[0][: len(inside)], offsets[1][: len(inside)])
    assert np.median(offsets[1][len(inside) :], 0) == pytest.approx([-4, -4], abs=0.3)


@pytest.mark.slow
def test_offsets_are_in_metres_on_a_fine_grid(make_world, tmp_path):
    grid, true = Grid(GRID.crs, 0.25, 512), HOUSES[(shapely.bounds(HOUSES)[:, 2:] < 240).all(1)]
    predicted = (draw(features(true), BASE_CLASSES, grid, SCENE) * 255).astype(np.uint8)
    world = make_world(
        tmp_path, features([affinity.translate(p, 3, -2) for p in true]), predicted, grid
    )
    assert np.allclose(world.labels[["dx", "dy"]], [-3, 2], atol=0.3) and world.added.empty
    assert world.offsets.missing_rasters(grid.box(Block(0, -1)))[BUILDING].shape == (512, 512)


def test_the_common_shift_fades_away_from_the_imagery(tmp_path):
    field = OffsetField(tmp_path, GRID, CommonShift(shift=(4, 0)), [], shapely.box(0, 0, 400, 400))
    xy = np.c_[[200, 600, 1150, 10_400], np.full(4, 200)].astype(float)
    assert field.at(xy).tolist() == [[4, 0], [4, 0], [2, 0], [0, 0]]
