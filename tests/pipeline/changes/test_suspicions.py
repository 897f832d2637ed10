import numpy as np
import pytest
import shapely
from scipy.special import expit

from mapmend.core.classes import BUILDING
from mapmend.pipeline.changes.inputs import Evidence
from mapmend.pipeline.changes.suspicions import Fault, prior, suspect
from mapmend.pipeline.mend.polygons import NEEDED

from support import SCENE, features, pixels

SQUARES = np.array([shapely.box(40 * n, 50, 41 * n, 50 + n) for n in (6, 12, 20)])
"""A shed, a house and a hall."""


def gone(probability, bundle, folder):
    image = pixels(folder, "image", np.full((3, *SCENE.shape), 120, np.uint8))
    seen = pixels(folder, "seen", np.full((3, *SCENE.shape), round(255 * probability), np.uint8))
    evidence = Evidence(image, seen, features(), None, bundle)
    return expit(suspect(SQUARES, np.arange(3), BUILDING, evidence, {}).log_odds[Fault.GONE])


def test_a_blank_shed_is_listed_but_after_a_house(bundle, tmp_path):
    shed, house, hall = gone(0, bundle, tmp_path)
    assert NEEDED[Fault.GONE] < shed < 0.5 < house < hall


def test_the_larger_a_footprint_the_less_faint_it_need_be(bundle, tmp_path):
    assert [*(gone(0.05, bundle, tmp_path) > NEEDED[Fault.GONE])] == [False, False, True]


def test_only_a_large_map_with_few_clear_faults_asks_for_more_evidence():
    assert prior(0, 0) == prior(100, 10_000) == prior(5000, 10_000) == 0
    assert prior(24, 10_000) == pytest.approx(-0.7, abs=0.01) and prior(0, 10_000) == -1.5
    assert prior(0, 30) > -0.15
