import numpy as np
import pytest

from mapmend.core.classes import BUILDING
from mapmend.pipeline.mend.reliability import calibrate, calibrated, examples

from support import features, houses, pixels


@pytest.fixture
def detections():
    frame = features(houses(step=25))
    return frame.assign(confidence=np.random.default_rng(0).uniform(0.5, 1, len(frame)))


def fits(bundle, tmp_path, detections, labelled):
    validation = pixels(tmp_path, "validation", np.full((1, 1024, 1024), 255, np.uint8))
    return calibrate(examples(detections, detections[labelled], validation, bundle))


def test_confidence_becomes_the_hit_rate_of_the_cells_that_are_completely_mapped(
    bundle, tmp_path, detections
):
    chance = 1 / (1 + (2 * (1 / detections.confidence - 1)) ** 2.5)
    real, east = (
        np.random.default_rng(1).random(len(detections)) < chance,
        detections.centroid.x > 512,
    )
    [fit] = fits(
        bundle, tmp_path, detections, real & (~east | (detections.index % 3 == 0))
    ).values()
    assert fit.examples == (~east).sum()
    assert max(abs(confidence - rate) for confidence, rate in fit.tenths) < 0.12

    labels = detections.assign(status=np.where(east, "kept", "added"))
    after = calibrated(labels, {BUILDING.name: fit.odds}).confidence
    assert abs(after - chance)[~east].mean() < 0.04 < abs(detections.confidence - chance).mean()
    assert after[east].equals(detections.confidence[east])


def test_nothing_is_calibrated_on_an_incomplete_map(bundle, tmp_path, detections):
    assert fits(bundle, tmp_path, detections, detections.index % 2 == 0) == {}
