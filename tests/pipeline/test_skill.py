import numpy as np
import pytest

from mapmend.pipeline.skill import LEAST_SKILL, pixel_counts, skill

from support import houses, probabilities

KNOWN = np.ones((1024, 1024), bool)


def mask(buildings):
    return probabilities(buildings)[0] > 127


def skill_of(detected, labelled):
    return skill(pixel_counts(detected, labelled, KNOWN, 1), 1)


def test_labels_that_are_mostly_missing_and_metres_off_are_not_held_against_a_model():
    labelled = np.roll(mask(houses()[::5]), (8, -9), (0, 1))
    assert skill_of(mask(houses()), labelled) > 0.85


def test_a_model_that_sees_nothing_everything_or_noise_has_no_skill():
    noise = np.random.default_rng(0).random((128, 128)).repeat(8, 0).repeat(8, 1) > 0.5
    labelled = mask(houses())
    assert skill_of(~KNOWN, labelled) == 0 == pytest.approx(skill_of(KNOWN, labelled))
    assert skill_of(noise, labelled) < LEAST_SKILL


def test_a_few_labels_prove_nothing():
    assert skill_of(~KNOWN, mask(houses()[:5])) is None
