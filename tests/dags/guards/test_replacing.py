"""Another job takes the place of a trained model or a reviewed map only with `--replace`."""

import shutil

import geopandas as gpd
import pytest

from mapmend.dags import InputError, commands, predict, run, status
from mapmend.results.review import record

from support import mapmend, read_metrics


@pytest.fixture
def fewer(town, tmp_path):
    gpd.read_file(town.damaged)[10:].to_file(path := tmp_path / "fewer.gpkg")
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_another_job_is_refused_and_changes_no_byte(job, job_file, copy, fewer, flights):
    before = contents(copy)
    others = {"labels": fewer, "imagery": flights.later, "seed": 1, "steps": 101}
    for name, value in others.items():
        for command in run, commands.plan:
            with pytest.raises(InputError, match=rf"trained model.*its `{name}`.*`--replace`"):
                command(job.replace(**{name: value}), copy)
    photos = flights.earlier, flights.later
    assert (
        "--replace"
        in mapmend("compare", *photos, "--config", job_file, "--out", copy, code=2).stderr
    )
    assert contents(copy) == before and status(copy)["finished"]


@pytest.mark.parametrize("lost", ["plan.json", "work", "models"])
def test_a_model_is_guarded_in_a_folder_that_has_lost_the_rest(job, copy, lost):
    shutil.move(copy / lost, copy.with_name("lost"))
    with pytest.raises(InputError, match="--replace"):
        commands.plan(job.replace(seed=1), copy)
    commands.plan(job, copy)


def test_more_rounds_and_other_thresholds_are_the_same_job(job, copy, reject):
    reject(copy, 0)
    for settings in (
        {"rounds": 5},
        {"rounds": 1, "add_above": 0.9},
        {"trust": "map", "precision": "float32"},
    ):
        commands.plan(job.replace(**settings), copy)
    commands.plan(job, copy)
    assert status(copy)["finished"]
    with pytest.raises(InputError, match="`learn_from`"):
        commands.plan(job.replace(learn_from=shutil.copytree(copy, copy.with_name("other"))), copy)
    commands.plan(job.replace(learn_from=copy), copy)


def test_replace_is_needed_once(hamlet_file, copy):
    job = "--config", hamlet_file, "--steps", 0, "--out", copy
    mapmend("plan", *job, "--replace")
    mapmend("run", *job)
    assert read_metrics(copy)["rounds"][0]["training"]["steps"] == 0


def test_a_map_that_took_no_training_is_guarded_from_a_plan_and_once_it_is_reviewed(
    job, finished, fewer, tmp_path
):
    job, out = job.replace(init=finished / "model", steps=0, rounds=0), tmp_path / "out"
    run(job, out)
    with pytest.raises(InputError, match="holds the finished map of another job"):
        commands.plan(job.replace(labels=fewer), out)
    run(job.replace(labels=fewer), out)
    record(out / "review.jsonl", {"moves": True})
    with pytest.raises(InputError, match="holds the review of another job"):
        run(job, out)


def test_a_reviewed_prediction_is_guarded_too(finished, flights, tmp_path):
    where = {"block_size": 512}
    predict(finished / "model", tmp_path, imagery=flights.earlier, **where)
    record(tmp_path / "review.jsonl", {"moves": True})
    with pytest.raises(InputError, match=r"`imagery`.*`--replace`"):
        predict(finished / "model", tmp_path, imagery=flights.later, **where)
    metrics = predict(finished / "model", tmp_path, imagery=flights.later, replace=True, **where)
    assert metrics["scenes"][0]["name"] == flights.later.stem
