import numpy as np
import pytest

from mapmend.pipeline.mend.reliability import calibrate, calibrated, examples

from support import features, houses, pixels


@pytest.fixture
def found():
    frame = features(houses(step=25))
    return frame.assign(confidence=np.random.default_rng(0).uniform(0.5, 1, len(frame)))


def fits(tmp_path, found, labelled):
    held = pixels(tmp_path, "validation", np.full((1, 1024, 1024), 255, np.uint8))
    return calibrate(examples(found, found[labelled], held))


def test_confidence_becomes_the_hit_rate_of_the_cells_that_are_completely_mapped(tmp_path, found):
    chance = 1 / (1 + (2 * (1 / found.confidence - 1)) ** 2.5)
    real, east = np.random.default_rng(1).random(len(found)) < chance, found.centroid.x > 512
    [fit] = fits(tmp_path, found, real & (~east | (found.index % 3 == 0))).values()
    assert fit["examples"] == (~east).sum()
    assert max(abs(confidence - rate) for confidence, rate in fit["tenths"]) < 0.12

    given = found.assign(status=np.where(east, "kept", "added"))
    after = calibrated(given, {"building": fit["odds"]}).confidence
    assert abs(after - chance)[~east].mean() < 0.04 < abs(found.confidence - chance).mean()
    assert after[east].equals(found.confidence[east])


def test_nothing_is_calibrated_on_an_incomplete_map(tmp_path, found):
    assert fits(tmp_path, found, found.index % 2 == 0) == {}
