import shapely

from mapmend.core.classes import BUILDING, ROAD
from mapmend.pipeline.doubts import possibly_unmapped
from mapmend.pipeline.targets import make_targets
from mapmend.tiling.grid import Block

from support import GRID, features, houses, probabilities

HOUSES = houses()
AREA = shapely.box(0, 0, 1024, 1024)


def test_unmapped_ground_has_no_weight_and_neither_has_what_may_be_missing(
    make_world, bundle, tmp_path
):
    west = HOUSES[shapely.bounds(HOUSES)[:, 2] < 200]
    world, block = make_world(tmp_path, features(west), probabilities(HOUSES)), Block(0, -1)
    buildings_only = bundle.model_copy(update={"classes": (BUILDING.name,)})
    [roof, _], [road] = bundle.planes(BUILDING), bundle.planes(ROAD)
    labels = world.labels.reset_index()
    target, weight = make_targets(labels, buildings_only, world.image, block, AREA)
    assert weight[roof, :, :420].all() and not weight[roof, :, 480:].any()
    assert not weight[road].any()
    doubt = possibly_unmapped(target, bundle, world.probabilities, world.offsets, GRID.box(block))
    roofs = world.probabilities.read(GRID.box(block))[roof] > 128
    assert doubt[roof, :, 210:][roofs[:, 210:]].all() and doubt[roof].mean() < 0.2
    assert not doubt[target].any()
