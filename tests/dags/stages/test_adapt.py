"""Adapting a model to a flight without its labels."""

import logging

import pytest

from mapmend.dags import InputError, Job, commands, evaluate, run, status
from mapmend.models.bundle import Bundle, weights_digest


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


def test_adapting_needs_a_model_and_ground_that_is_kept(job, tmp_path):
    for change, cause in (
        ({"init": None}, "Give `--init"),
        ({"sample_blocks": 1}, "smaller `--area`"),
    ):
        with pytest.raises(InputError, match=cause):
            run(job.replace(labels=(), **change), tmp_path / "out")
    assert not (tmp_path / "out").exists()
