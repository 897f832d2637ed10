import pytest

from mapmend.dags import Job
from mapmend.dags.jobs.recipe import Recipe
from mapmend.dags.planning.schedule import choose_first_steps, choose_steps, choose_zoom
from mapmend.models.bundle import Bundle

JOB = Job(imagery="photo.tif", labels="map.gpkg")
BUNDLE = Bundle(encoder="", widths=(64, 32, 32), bands=3, resolution=1, classes=())


@pytest.mark.parametrize(
    ("settings", "km2", "steps"),
    [({}, 8.7, [200, 290]), ({}, 1, [150, 150]), ({"steps": 900}, 8.7, [900, 900])],
)
def test_the_first_round_is_brief_unless_the_steps_are_given(settings, km2, steps):
    job = JOB.replace(**settings)
    later = choose_steps(job, km2 * 1e6, False)
    first = choose_first_steps(job, later, km2 * 1e6, 1.5)
    recipe = Recipe(bundle=BUNDLE, start="none", steps=later, first_steps=first)
    assert [recipe.steps_in(1), recipe.steps_in(2)] == pytest.approx(steps, abs=10)


def test_only_a_new_u_net_that_mends_coarse_pixels_enlarges_them():
    assert choose_zoom(JOB, BUNDLE) == 1.5
    assert choose_zoom(JOB.replace(rounds=0), BUNDLE) == 1
    for change in {"resolution": 0.6}, {"architecture": "cyclegan"}, {"widths": (64,) * 4}:
        assert choose_zoom(JOB, BUNDLE.model_copy(update=change)) == 1
    for zoom in 1, 1.5:
        assert choose_zoom(JOB.replace(init="m"), BUNDLE.model_copy(update={"zoom": zoom})) == zoom
