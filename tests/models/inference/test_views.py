from itertools import product

import numpy as np
import pytest

from mapmend.models.bundle import Bundle
from mapmend.models.inference.engines import Engine
from mapmend.models.inference.views import AS_IT_IS, View, choose_view

BUNDLE = Bundle(
    encoder="resnet18",
    widths=(16, 16),
    bands=3,
    resolution=1,
    classes=("building",),
    decisiveness={"building": 0.95},
)
TURNS = [View(quarter_turns=n, is_mirrored=m) for n, m in product(range(4), (False, True))]
ROOF, SHADOW, GROUND = 200, 10, 100


def engine(predict):
    return Engine("mock", 3, 1, lambda images: predict(images).astype(np.uint8))


def photo():
    """Roofs of one pixel, each with its shadow a knight's move away."""
    image = np.full((3, 768, 1024), GROUND, np.uint8)
    image[:, ::4, ::8], image[:, 1::4, 2::8] = ROOF, SHADOW
    return image


def knows_one_sun(images):
    """Half sure of any roof, and sure of a bright one with its shadow as in `photo`."""
    has_shadow = np.roll(images, (-1, -2), (2, 3)) < 2 * SHADOW
    return np.where(has_shadow & (images >= 0.95 * ROOF), 255, 100 * (images > 1.4 * GROUND))


@pytest.mark.parametrize("view", TURNS, ids=str)
def test_a_prediction_is_turned_back_onto_the_imagery(view):
    images = np.random.default_rng(0).integers(0, 256, (2, 3, 32, 64), np.uint8)
    assert (view.of(engine(np.copy)).predict(images) == images).all()


def test_brightening_keeps_no_data_and_stops_at_white():
    images = np.array([[[[0, 1, 100, 250]]]], np.uint8)
    assert View(gain=1.3).of(engine(np.copy)).predict(images).tolist() == [[[[0, 1, 130, 255]]]]


@pytest.mark.parametrize("view", TURNS, ids=str)
def test_the_chosen_view_puts_the_sun_where_the_model_knows_it(view):
    other_flight = np.rot90(photo(), -view.quarter_turns, (1, 2))
    other_flight = other_flight[..., ::-1] if view.is_mirrored else other_flight
    assert choose_view(engine(knows_one_sun), BUNDLE, [other_flight]) == view


def test_dark_imagery_is_brightened_no_more_than_helps():
    dark = (photo() * 0.85).astype(np.uint8)
    assert choose_view(engine(knows_one_sun), BUNDLE, [dark]) == View(gain=1.15)


def test_a_view_in_which_the_model_is_sure_of_the_little_that_it_sees_is_not_chosen():
    def sees_little_if_turned(images):
        seen = np.zeros_like(images)
        if images.shape[-1] == 1024:
            seen[..., :100, :], seen[..., 100:200, :] = 255, 100
        else:
            seen[..., :10, :] = 255
        return seen

    assert choose_view(engine(sees_little_if_turned), BUNDLE, [photo()]) == AS_IT_IS


def test_a_model_that_is_as_sure_as_at_home_still_gets_a_view_in_which_it_is_surer():
    def sure_anyway(images):
        seen = knows_one_sun(images)
        seen[..., :700, :][seen[..., :700, :] > 0] = 255
        return seen

    upside_down = np.rot90(photo(), 2, (1, 2))
    assert choose_view(engine(sure_anyway), BUNDLE, [upside_down]) == View(quarter_turns=2)
    assert choose_view(engine(sure_anyway), BUNDLE, [photo()]) == AS_IT_IS
