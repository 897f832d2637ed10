import numpy as np

from mapmend.models.designs import DESIGNS, STARTS, Design, peak, starts


def quality(design):
    return np.log(design.coarsest * design.finest**2) + design.depth


def test_the_spline_finds_the_best_design_that_is_allowed():
    def allowed(design):
        return design.coarsest * design.depth < 500

    for seed in range(3):
        scores = {design: quality(design) for design in starts(allowed, seed)}
        design, expected = peak(scores, allowed)
        assert len(scores) == STARTS and all(map(allowed, scores))
        assert design == max(filter(allowed, set(DESIGNS) - set(scores)), key=quality)
        assert abs(expected - quality(design)) < 1e-6


def test_a_cap_may_leave_one_depth_or_nothing_to_try():
    scores = {design: quality(design) for design in starts(lambda d: d.depth == 3, 0)}
    assert peak(scores, lambda d: d.depth == 3)[0].depth == 3
    assert peak(scores, scores.__contains__) is None
    assert Design(4, 128, 32).widths == (128, 64, 32)
