"""A model that has learned nothing fails the job, and a class that it cannot see is not mended."""

import shutil

import pytest
from safetensors.numpy import load_file, save_file

from mapmend.dags import Job, MapmendError, commands, predict, run, status

from support import mapmend, read_metrics


@pytest.fixture
def blind(finished, tmp_path):
    """The finished job's model, made to see no building anywhere."""
    bundle = shutil.copytree(finished / "model", tmp_path / "blind")
    weights = load_file(bundle / "model.safetensors")
    [bias] = (weights[name] for name in weights if name.endswith("segmentation_head.0.bias"))
    bias[: len(bias) // 3] -= 100
    save_file(weights, bundle / "model.safetensors")
    return bundle


def test_a_fair_model_on_a_badly_damaged_map_is_not_accused(finished):
    metrics = read_metrics(finished)
    assert all(min(one["skill"].values()) > 0.5 for one in metrics["rounds"])
    assert not metrics["learned_nothing"] and not metrics["warnings"]
    assert "Warning" not in (finished / "report.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("rounds", [0, 2])
def test_two_steps_fail_before_anything_is_traced(job_file, tmp_path, rounds):
    job = Job.load(job_file, steps=2, rounds=rounds)
    with pytest.raises(MapmendError, match=r"learned nothing of buildings and roads.*`--steps`"):
        run(job, tmp_path)
    [line] = mapmend("export" if rounds == 0 else "resume", tmp_path, code=1).stderr.splitlines()
    assert "No map is made" in line
    assert not [*tmp_path.glob("*.geojson"), *tmp_path.glob("work/*-detections-*/*")]
    assert not status(tmp_path)["finished"] and not (tmp_path / "model").exists()
    commands.plan(job.replace(steps=100), tmp_path)  # the remedy needs no `--replace`


@pytest.mark.parametrize("rounds", [0, 1])
def test_a_class_that_an_init_model_cannot_see_is_left_alone(hamlet_file, blind, tmp_path, rounds):
    job = Job.load(hamlet_file, init=blind, steps=0, rounds=rounds)
    metrics = run(job, out := tmp_path / "out")
    assert metrics["learned_nothing"] == ["building"] and "`--init`" in metrics["warnings"][0]
    assert metrics["map"]["roads"]["added"]
    assert not metrics["map"]["buildings"].keys() & {"unseen", "added"}
    assert "learned nothing of buildings" in (out / "report.html").read_text("utf-8")


def test_a_lasting_worker_forgets_the_model_of_a_folder_that_was_deleted(
    hamlet, finished, scheduler, blind, tmp_path, monkeypatch
):
    monkeypatch.setattr("mapmend.dags.stages.detection.network.weights_digest", lambda _: "same")
    found, folders = [], set()
    for bundle in finished / "model", blind:  # as if two networks had one key
        metrics = predict(
            bundle, tmp_path / "out", imagery=hamlet.photo, scheduler=scheduler, block_size=512
        )
        found.append(bool(metrics["map"]["buildings"]))
        folders |= {*tmp_path.glob("out/work/1-probabilities-*")}
        shutil.rmtree(tmp_path / "out")
    assert found == [True, False] and len(folders) == 1
