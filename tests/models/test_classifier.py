import numpy as np
import pytest

from mapmend.models.classifier import fit_classifier


def cloud(rng, count, centre):
    return rng.normal(centre, 1, (count, 3))


@pytest.mark.parametrize("real_cases", [60, 600])
def test_chances_are_calibrated_though_the_real_cases_are_not_marked(real_cases):
    rng = np.random.default_rng(0)
    real = np.r_[cloud(rng, 1500, 0), cloud(rng, real_cases, 2)]
    simulated = np.r_[np.zeros(len(real), int), np.ones(800, int)]
    classifier = fit_classifier(np.r_[real, cloud(rng, 800, 2)], simulated, 3)
    chances = classifier.chances(real)
    assert classifier.shares[0] == pytest.approx(real_cases / len(real), rel=0.25)
    assert chances[:, 1].sum() == pytest.approx(real_cases, rel=0.3)
    assert np.median(chances[1500:, 1]) > 0.6 > np.quantile(chances[:1500, 1], 0.95)
    assert chances[:, 2].max() < 1e-6  # a class without examples
