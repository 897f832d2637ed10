import numpy as np
import pytest
import shapely
from shapely import affinity

from mapmend.pipeline.align.shift import CommonShift, common_shift, edge_peaks

from support import SCENE, features, houses, pixels, probabilities

HOUSES = houses()


@pytest.mark.parametrize("shift", [(0, 0), (4, 0), (-2.5, 7)])
def test_image_edges_show_a_common_shift(tmp_path, shift):
    noise = np.random.default_rng(0).normal(0, 5, (3, *SCENE.shape))
    image = pixels(tmp_path, "image", (90 + probabilities(HOUSES)[0] / 4 + noise).astype(np.uint8))
    labels = features([affinity.translate(house, *shift) for house in HOUSES])
    moves = np.concatenate([edge_peaks(labels, image, block) for block, _ in SCENE.squares(512)])
    assert common_shift(moves) == pytest.approx(-np.array(shift), abs=0.3)


def test_each_place_has_its_own_shift():
    cells = {0: [(12, 0)] * 30, 50: [(0, -4)] * 5, 100: [(0.5, 0)], 150: [(11, 1)], 200: []}
    middles = np.array([(1000 * km, 0) for km in cells])
    moves, counts = np.concatenate([*cells.values()][:-1]), [*map(len, cells.values())]
    ground = shapely.multipoints(middles).buffer(500)
    shift = CommonShift.of(moves, middles.repeat(counts, 0), ground)
    assert shift.at(middles).tolist() == [[12, 0], [0, -4], [0, 0], [12, 0], [12, 0]]


def test_scenes_near_each_other_share_one_shift():
    middles = np.array([(0, 0), (9000, 0)])
    moves, ground = np.array([(3, 0)] * 9 + [(0, 0)]), shapely.multipoints(middles).buffer(500)
    assert CommonShift.of(moves, middles.repeat([9, 1], 0), ground).key == [3, 0]
