import numpy as np
import pytest
from shapely import affinity

from mapmend.pipeline.mend.fit import measure_fit, misfits

from support import features, houses, probabilities

HOUSES = houses(step=60)
HALF_OFF = [affinity.translate(house, 30 * (n % 2), 0) for n, house in enumerate(HOUSES)]
OFFSET = [affinity.translate(house, 4, -3) for house in HOUSES]


@pytest.mark.parametrize(
    ("drawn", "predicted", "expected"),
    [
        pytest.param(OFFSET[::2], HOUSES, {}, id="incomplete and metres off"),
        pytest.param(HALF_OFF, HOUSES, {"buildings": 0.5}, id="half far off"),
        pytest.param(HALF_OFF, HALF_OFF, {"buildings": 0.5}, id="and learnt by heart"),
    ],
)
def test_only_a_map_that_mending_cannot_lay_on_the_photo_is_a_misfit(
    make_world, tmp_path, drawn, predicted, expected
):
    grain = np.random.default_rng(0).integers(60, 100, (1024, 1024), np.uint8)
    photo = np.stack([grain + probabilities(HOUSES)[0] // 3] * 3)
    world = make_world(
        tmp_path, features(drawn), probabilities(predicted), photo=photo, moves=False
    )
    fits = []
    for block, (labels, evidence) in world.inputs.items():
        owned = world.features[world.features.id.isin(labels.id[labels.is_owner])]
        fits.append(measure_fit(owned, block, evidence, are_moved=False))
    assert misfits(fits) == pytest.approx(expected, abs=0.1)
