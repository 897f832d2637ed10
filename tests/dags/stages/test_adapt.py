"""Adapting a model to a flight without its labels."""

import logging

import geopandas as gpd
import pytest

from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job, commands, evaluate, run, status
from mapmend.dags.jobs.plan import Plan
from mapmend.models.bundle import Bundle, copy_bundle, weights_digest
from mapmend.models.training.augmentation import Augmentation


@pytest.fixture
def job(hamlet_file, monkeypatch):
    monkeypatch.setattr("mapmend.models.training.translation.STEPS", 2)
    return Job.load(hamlet_file, paired=False, steps=6)


def test_a_model_adapts_without_labels_and_its_labels_teach_it_nothing(
    job, hamlet, tmp_path, caplog
):
    run(job.replace(labels=()), alone := tmp_path / "alone")
    assert evaluate(alone, hamlet.truth)["buildings"]["f1"] > 0.8 and status(alone)["finished"]
    assert not Bundle.read(alone / "model").paired
    digest = weights_digest(alone / "model")
    assert digest != weights_digest(tmp_path / job.init)

    metrics = run(job, mended := tmp_path / "mended")
    assert len(metrics["rounds"]) == 1 and metrics["map"]["buildings"]["added"]
    assert weights_digest(mended / "model") == digest

    with caplog.at_level(logging.INFO, "mapmend"):
        commands.plan(job.replace(init=alone / "model", paired=True), tmp_path / "further")
    assert "was trained `--unpaired`. This job trains it on your labels" in caplog.text


def test_a_u_net_adapts_as_a_cyclegan_in_stages(job, hamlet, tmp_path):
    commands.plan(job.replace(labels=(), model="cyclegan"), tmp_path)
    for stage in commands.tile, commands.train, commands.mend, commands.export:
        stage(tmp_path)
    assert Bundle.read(tmp_path / "model").architecture == "cyclegan"
    assert evaluate(tmp_path, hamlet.truth)["buildings"]["f1"] > 0.8


def test_a_model_that_gains_a_zoom_stays_finished_when_it_is_planned_again(job, tmp_path):
    copy_bundle(tmp_path / job.init, plain := tmp_path / "plain", zoom=1)
    run(job := job.replace(init=plain, sample_blocks=1), out := tmp_path / "out")
    assert Bundle.read(out / "model").zoom == 1.5
    commands.plan(job, out)
    assert status(out)["finished"]


def test_labels_change_nothing_in_how_a_model_adapts(job, tmp_path):
    for name, labels in ("alone", ()), ("mended", job.labels):
        commands.plan(job.replace(labels=labels, steps=200), tmp_path / name)
        assert Plan.read(RunFolder(tmp_path / name)).recipe.augmentation == Augmentation.BOTH


def test_two_photos_are_compared_by_an_adapted_model(job, flights, tmp_path):
    photos = {"imagery": flights.earlier, "later": flights.later, "labels": flights.labels}
    run(job.replace(**photos, area=flights.area(0, 0, 250, 250)), tmp_path)
    gone = gpd.read_file(tmp_path / "differences.geojson").query("change == 'gone'")
    fates = gone[["geometry"]].to_crs(flights.houses.crs).sjoin(flights.houses, "left").fate
    assert len(fates) >= 2 and fates.isin(["gone", "lost"]).mean() > 0.7


def test_adapting_needs_a_model_and_ground_that_is_kept(job, tmp_path):
    for change, cause in (
        ({"init": None}, "Give `--init"),
        ({"sample_blocks": 1}, "smaller `--area`"),
        ({"later": job.imagery}, "has no `labels`"),
    ):
        with pytest.raises(InputError, match=cause):
            run(job.replace(labels=(), **change), tmp_path / "out")
    assert not (tmp_path / "out").exists()
