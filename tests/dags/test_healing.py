"""A run folder that has lost files gives the unbroken map, or one line that names the file."""

import json
import os
import re
import shutil
from functools import partial

import pytest
from damage import damage, outcome

from mapmend.core.errors import DamagedFileError, InputError
from mapmend.core.files import checksum, read_json
from mapmend.core.folder import RunFolder
from mapmend.dags import Job, commands, evaluate, predict, run, status
from mapmend.dags.executor.stage import CHECKSUMS
from mapmend.dags.view import make_view
from mapmend.dags.workflow import Result, Run
from mapmend.results.table import read_table, write_table

from support import read_metrics, same_map


@pytest.fixture(scope="module")
def job(job_file):
    return Job.load(job_file)


@pytest.fixture(scope="module")
def unmoved(staged_job, staged, tmp_path_factory):
    folder = shutil.copytree(staged, tmp_path_factory.mktemp("unmoved") / "run")
    run(staged_job.replace(move=False), folder)
    return folder


def largest(folder, pattern):
    return max(folder.glob(pattern), key=lambda path: path.stat().st_size)


def names(path):
    return pytest.raises(DamagedFileError, match=re.escape(str(path)))


@pytest.mark.parametrize("seed", range(15))
def test_seeded_damage_is_healed_or_named(staged_job, staged_copy, staged, unmoved, seed):
    rerun, unbroken = (
        (staged_job, staged) if seed % 2 else (staged_job.replace(move=False), unmoved)
    )
    damaged = damage(staged_copy, seed)
    ending = outcome(partial(run, rerun), staged_copy, unbroken, damaged)
    assert ending == "healed" or (ending == "named" and "/models/" in str(damaged)), damaged


def test_export_writes_each_lost_file_that_it_needs_as_it_was(staged_copy, staged, scheduler):
    files = (path for path in sorted(staged_copy.glob("work/*/**/*.*")) if path.suffix != ".json")
    lost = {path.relative_to(staged_copy).parts[1]: path for path in files}
    summaries = [
        *staged_copy.glob("work/*/summary.json"),
        *staged_copy.glob("models/*/*/summary.json"),
    ]
    for path in *lost.values(), *summaries, staged_copy / "mapmend.json":
        path.unlink()
    commands.export(staged_copy, scheduler=scheduler)
    assert len(lost) == 17 and same_map(staged_copy, staged) and status(staged_copy)["finished"]
    assert read_metrics(staged_copy)["rounds"] == read_metrics(staged)["rounds"]
    unneeded = {name.rpartition("-")[0] for name, path in lost.items() if not path.exists()}
    first_map = "probabilities", "detections", "correlation", "offsets", "examples", "mended"
    assert unneeded == {*(f"1-{name}" for name in first_map), "2-targets"}

    counts = (*staged_copy.glob("work/*-tally-*/*"), *staged_copy.glob("work/*-agreement-*/*"))
    for path in *counts, *staged_copy.glob("models/*/outcome-*"), staged_copy / "metrics.json":
        path.unlink()
    commands.resume(staged_copy, scheduler=scheduler)
    assert read_metrics(staged_copy)["rounds"] == read_metrics(staged)["rounds"]
    for path in lost.values():
        assert path.read_bytes() == (staged / path.relative_to(staged_copy)).read_bytes(), path


def test_cut_json_stops_neither_status_nor_the_preview_nor_a_run(job, copy, finished):
    for path in (
        *copy.glob("work/*/summary.json"),
        *copy.glob("models/*/shift.json"),
        copy / "metrics.json",
        copy / "mapmend.json",
    ):
        os.truncate(path, 5)
        assert status(copy)["stages"]
        stored = Run.open(RunFolder(copy))
        assert make_view(Result(stored, stored.current_round())).blocks
    os.truncate(copy / "plan.json", 5)
    with names(copy / "plan.json"):
        status(copy)
    (copy / "plan.json").unlink()
    with names(copy / "plan.json"):
        commands.export(copy)
    run(job, copy)
    assert same_map(copy, finished) and status(copy)["finished"]


def test_a_lost_model_is_restored_or_named_and_never_trained_under_old_results(job, copy, finished):
    first, last = sorted(copy.glob("models/*/round-*"))
    shutil.rmtree(last)
    (first / "model.safetensors").unlink()  # which nothing needs
    run(job, copy)
    assert same_map(copy, finished)
    assert read_metrics(copy)["rounds"] == read_metrics(finished)["rounds"]

    for folder in last, copy / "model":
        shutil.rmtree(folder)
    for command in partial(run, job), commands.mend, commands.export:
        with names(last / "model.safetensors"):
            command(copy)
    with names(first / "model.safetensors"):
        run(job.replace(rounds=1), copy)


def test_train_names_the_file(staged_job, tmp_path):
    commands.plan(staged_job, tmp_path)
    commands.tile(tmp_path)
    largest(tmp_path, "work/1-targets-*/*.json").unlink()  # as if it was interrupted
    with pytest.raises(InputError, match="not tiled yet"):
        commands.train(tmp_path)
    os.truncate(path := largest(tmp_path, "work/imagery-*/*.npy"), 1000)
    with names(path):
        commands.train(tmp_path)


def test_evaluate_names_the_file(copy, finished):
    (copy / "roads.geojson").unlink()
    assert not status(copy)["finished"]
    with names(copy / "roads.geojson"):
        evaluate(copy, finished)


def test_a_streamed_job_makes_again_the_pixels_that_a_lost_block_needs(
    town, finished, tmp_path, monkeypatch
):
    monkeypatch.setattr("mapmend.dags.executor.waves.WAVE_BLOCKS", 1)
    monkeypatch.setattr("mapmend.dags.reporting.estimate._must_stream", lambda *_: True)
    titles, job = [], {"imagery": town.photo, "block_size": 512}
    predict(finished / "model", out := tmp_path / "out", **job)
    unbroken = shutil.copytree(out, tmp_path / "unbroken")
    predict(finished / "model", out, progress=lambda title, *_: titles.append(title), **job)
    assert not titles
    for pattern in "*-detections-*/*/*.parquet", "*-export-*/*.parquet", "imagery-*/*.source.npy":
        largest(out / "work", pattern).unlink()
    predict(finished / "model", out, **job)
    assert same_map(out, unbroken)
    assert {path.name.split(".")[1] for path in out.rglob("*.npy")} == {"source"}


@pytest.mark.parametrize("fault", ["lost", "twice", "swapped"])
def test_a_map_without_each_given_feature_once_is_not_published(copy, finished, fault):
    path = largest(copy, "work/*-export-*/*.parquet")
    table, first = read_table(path), {"lost": [0], "twice": [0, 0, 1], "swapped": [0, 0]}[fault]
    write_table(path, table.iloc[[*first, *range(2, len(table))]])
    listing = path.with_suffix(".json")
    entry = read_json(listing)  # vouches for it, as if the stage itself had erred
    entry["files"][path.name] = path.stat().st_size
    entry[CHECKSUMS][path.name] = checksum(path)
    listing.write_text(json.dumps(entry))
    with pytest.raises(DamagedFileError, match=r"not published.*-export-"):
        commands.export(copy)
    assert same_map(copy, finished)
