import numpy as np
import pytest
from shapely import affinity

from mapmend.pipeline.align.shift import common_shift, edge_peaks

from support import SCENE, features, houses, pixels, probabilities

HOUSES = houses()


@pytest.mark.parametrize("shift", [(0, 0), (4, 0), (-2.5, 7)])
def test_image_edges_show_a_common_shift(tmp_path, shift):
    noise = np.random.default_rng(0).normal(0, 5, (3, *SCENE.shape))
    image = pixels(tmp_path, "image", (90 + probabilities(HOUSES)[0] / 4 + noise).astype(np.uint8))
    labels = features([affinity.translate(house, *shift) for house in HOUSES])
    moves = np.concatenate([edge_peaks(labels, image, block) for block, _ in SCENE.squares(512)])
    assert common_shift(moves) == pytest.approx(-np.array(shift), abs=0.3)
