from types import SimpleNamespace

import pytest

from mapmend.dags import Job
from mapmend.dags.jobs.recipe import Recipe, ranks_fed_by
from mapmend.dags.jobs.streaming import Streaming
from mapmend.dags.planning.schedule import (
    choose_first_steps,
    choose_most_steps,
    choose_steps,
    choose_zoom,
)
from mapmend.models.bundle import Bundle

JOB = Job(imagery="photo.tif", labels="map.gpkg")
BUNDLE = Bundle(encoder="", widths=(64, 32, 32), bands=3, resolution=1, classes=())


@pytest.mark.parametrize(
    ("settings", "km2", "steps"),
    [({}, 8.7, [200, 290]), ({}, 1, [150, 150]), ({"steps": 900}, 8.7, [900, 900])],
)
def test_the_first_round_is_brief_unless_the_steps_are_given(settings, km2, steps):
    job = JOB.replace(**settings)
    later = choose_steps(job, km2 * 1e6, km2 * 1e6, False)
    first = choose_first_steps(job, later, km2 * 1e6, 1.5)
    recipe = Recipe(bundle=BUNDLE, start="none", steps=later, first_steps=first)
    assert [recipe.steps_in(1), recipe.steps_in(2)] == pytest.approx(steps, abs=10)


def test_only_a_new_u_net_that_mends_or_a_model_that_adapts_enlarges_coarse_pixels():
    assert choose_zoom(JOB, BUNDLE) == 1.5
    assert choose_zoom(JOB.replace(rounds=0), BUNDLE) == 1
    for change in {"resolution": 0.6}, {"architecture": "cyclegan"}, {"widths": (64,) * 4}:
        assert choose_zoom(JOB, BUNDLE.model_copy(update=change)) == 1
    for zoom in 1, 1.5:
        assert choose_zoom(JOB.replace(init="m"), BUNDLE.model_copy(update={"zoom": zoom})) == zoom
    assert choose_zoom(JOB.replace(init="m", rounds=0), BUNDLE, is_adapting=True) == 1.5


def recipe_for(job, km2):
    pixels = km2 * 1e6
    steps, most = choose_steps(job, pixels, pixels, False), choose_most_steps(job, pixels, 1.5)
    first = choose_first_steps(job, steps, pixels, 1.5)
    return Recipe(bundle=BUNDLE, start="none", steps=steps, first_steps=first, most_steps=most)


@pytest.mark.parametrize(
    ("settings", "km2", "ranks", "steps", "used"),
    [
        ({}, 50, 1, 1500, 1),
        ({}, 1000, 1, 13_560, 1),
        ({}, 1000, 64, 32_000, 64),
        ({}, 150, 2, 2030, 2),
        ({}, 150, 64, 5090, 20),  # five passes
        ({"rounds": 0}, 150, 64, 15_260, 61),
        ({}, 1, 64, 150, 4),
        ({"preset": "quick"}, 1000, 64, 300, 4),
        ({"steps": 1500}, 1000, 64, 1500, 6),
    ],
)
def test_the_steps_grow_with_the_ground_and_the_ranks(settings, km2, ranks, steps, used):
    assert recipe_for(JOB.replace(**settings), km2).steps_in(2, ranks) == steps
    assert min(ranks, ranks_fed_by(steps)) == used


def test_many_ranks_do_not_let_the_first_round_learn_the_maps_errors():
    recipe = recipe_for(JOB, 150)
    assert recipe.steps_in(1) < recipe.steps_in(1, 64) == 3430 < recipe.steps_in(2, 64)


@pytest.mark.parametrize(
    ("km2", "ranks", "blocks"), [(10_000, 1, 64), (8e6, 1, 1381), (10_000, 64, 384)]
)
def test_the_sample_grows_with_the_ground_and_the_ranks(km2, ranks, blocks):
    grid = SimpleNamespace(block_size=2048, resolution=1)
    site = SimpleNamespace(ground=SimpleNamespace(area=km2 * 1e6), grid=grid)
    assert Streaming.of(JOB.replace(ranks=ranks), site).sample_size == blocks
