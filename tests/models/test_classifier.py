import numpy as np
import pytest
from scipy.special import expit

from mapmend.models.classifier import fit_classifier


def cloud(rng, count, centre):
    return rng.normal(centre, 1, (count, 3))


@pytest.mark.parametrize("positives", [60, 600])
def test_probabilities_are_calibrated_though_the_unlabelled_examples_hold_positives(positives):
    rng = np.random.default_rng(0)
    unlabelled = np.r_[cloud(rng, 1500, 0), cloud(rng, positives, 2)]
    is_known = np.repeat([False, True], [len(unlabelled), 800])
    classifier, estimate = fit_classifier(np.r_[unlabelled, cloud(rng, 800, 2)], is_known)
    probabilities = expit(classifier.log_odds(unlabelled))
    assert estimate == pytest.approx(positives, rel=0.25)
    assert probabilities.sum() == pytest.approx(positives, rel=0.35)
    assert np.median(probabilities[1500:]) > 0.4 > np.quantile(probabilities[:1500], 0.95)
