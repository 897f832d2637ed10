import numpy as np
import pytest
from scipy.stats import binomtest

from mapmend.results.sample import precision, rank, sample_sizes

YES, NO = "accepted", "rejected"


def test_only_a_whole_sample_counts():
    assert sample_sizes([YES] * 49 + [None] + [YES] * 900) == (0, 50)
    assert precision([YES] * 49 + [None] + [YES] * 900) is None and precision([]) is None
    assert sample_sizes([NO] * 120 + [None] * 30) == (100, 150)
    whole = precision([YES, NO, YES, YES])
    assert (whole.sampled, whole.low, whole.high) == (4, 0.75, 0.75)


def test_the_interval_of_a_long_list_is_wilsons():
    estimate = precision([YES] * 45 + [NO] * 5 + [None] * 100_000)
    wilson = binomtest(45, 50).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(wilson, abs=0.001)


def test_deciding_the_surest_first_does_not_bias_it():
    rng, shares, covered = np.random.default_rng(0), [], []
    for trial in range(200):
        chance = np.linspace(1, 0, 300)
        truth = np.where(rng.random(300) < chance, YES, NO)
        order = np.argsort([rank(("building", "added", f"{trial}/{n}")) for n in range(300)])
        decisions = np.where(chance > 0.4, truth, None)  # 70% of these are right, and 50% of all
        assert precision([*decisions[order]]) is None
        decisions[order[:50]] = truth[order[:50]]
        estimate = precision([*decisions[order]])
        shares.append(estimate.accepted / estimate.sampled)
        covered.append(estimate.low <= np.mean(truth == YES) <= estimate.high)
    assert np.mean(shares) == pytest.approx(0.5, abs=0.02) and np.mean(covered) > 0.9
