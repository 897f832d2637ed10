"""A run folder that has lost files gives the unbroken map, or one line that names the file."""

import json
import os
import re
import shutil
import tarfile
from functools import partial

import geopandas as gpd
import pytest
from damage import damage, outcome

from mapmend.core.errors import DamagedFileError
from mapmend.core.files import checksum, read_json
from mapmend.core.folder import RunFolder
from mapmend.dags import Job, commands, evaluate, predict, run, status
from mapmend.dags.executor.stage import CHECKSUMS
from mapmend.dags.view import make_view
from mapmend.dags.workflow import Result, Run
from mapmend.results.table import read_table, write_table

from support import ROOT, read_metrics, same_map


@pytest.fixture(scope="module")
def job(job_file):
    return Job.load(job_file)


@pytest.fixture(scope="module")
def unmoved(staged_job, staged, tmp_path_factory):
    folder = shutil.copytree(staged, tmp_path_factory.mktemp("unmoved") / "run")
    run(staged_job.replace(move=False), folder)
    return folder


@pytest.fixture
def stored(tmp_path):
    """The run of version 1, whose records list no files."""
    with tarfile.open(ROOT / "tests/release/25aeef1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "run"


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
    assert ending == "healed" or (ending == "named" and "-model-" in str(damaged)), damaged


def test_export_writes_every_stages_lost_file_as_it_was(staged_copy, staged, scheduler):
    files = (path for path in sorted(staged_copy.glob("work/*/**/*.*")) if path.suffix != ".json")
    lost = {
        path.relative_to(staged_copy).parts[1]: path for path in files if "-model-" not in str(path)
    }
    for path in (
        *lost.values(),
        *staged_copy.glob("work/*/summary.json"),
        staged_copy / "mapmend.json",
    ):
        path.unlink()
    commands.export(staged_copy, scheduler=scheduler)
    assert len(lost) == 17 and same_map(staged_copy, staged) and status(staged_copy)["finished"]
    for path in lost.values():
        assert path.read_bytes() == (staged / path.relative_to(staged_copy)).read_bytes(), path
    assert read_metrics(staged_copy)["rounds"][-1] == read_metrics(staged)["rounds"][-1]


def test_cut_json_stops_neither_status_nor_the_preview_nor_a_run(job, copy, finished):
    for path in *copy.glob("work/*/summary.json"), copy / "metrics.json", copy / "mapmend.json":
        os.truncate(path, 5)
        assert status(copy)["stages"]
        assert make_view(Result(Run.open(RunFolder(copy)).rounds()[-1])).blocks
    os.truncate(copy / "plan.json", 5)
    with names(copy / "plan.json"):
        status(copy)
    (copy / "plan.json").unlink()
    with names(copy / "plan.json"):
        commands.export(copy)
    run(job, copy)
    assert same_map(copy, finished) and status(copy)["finished"]


def test_a_lost_model_is_restored_or_named_and_never_trained_under_old_results(job, copy, finished):
    first, last = sorted(copy.glob("work/*-model-*"))
    shutil.rmtree(last)
    (first / "model.safetensors").unlink()  # which nothing needs
    run(job, copy)
    assert same_map(copy, finished)
    assert read_metrics(copy)["rounds"] == read_metrics(finished)["rounds"]

    for folder in last, copy / "model":
        shutil.rmtree(folder)
    for command in partial(run, job), commands.train, commands.mend, commands.export:
        with names(last / "model.safetensors"):
            command(copy)
    largest(copy, "work/1-seen-*/*.npy").unlink()
    with names(first / "model.safetensors"):
        run(job, copy)


def test_train_and_evaluate_name_the_file(copy, finished):
    os.truncate(path := largest(copy, "work/imagery-*/*.npy"), 1000)
    with names(path):
        commands.train(copy)
    (copy / "roads.geojson").unlink()
    assert not status(copy)["finished"]
    with names(copy / "roads.geojson"):
        evaluate(copy, finished)


def test_a_streamed_job_makes_again_the_pixels_that_a_lost_block_needs(
    town, finished, tmp_path, monkeypatch
):
    monkeypatch.setattr("mapmend.dags.planning.plan.WAVE_BLOCKS", 1)
    monkeypatch.setattr("mapmend.dags.reporting.estimate._must_stream", lambda *_: True)
    titles, job = [], {"imagery": town.photo, "block_size": 512}
    predict(finished / "model", out := tmp_path / "out", **job)
    unbroken = shutil.copytree(out, tmp_path / "unbroken")
    predict(finished / "model", out, progress=lambda title, *_: titles.append(title), **job)
    assert not titles
    for pattern in "*-found-*/*/*.parquet", "*-export-*/*.parquet", "imagery-*/*.source.npy":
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


def test_every_lost_or_cut_file_of_version_1_is_noticed(stored):
    result = Result(Run.open(RunFolder(stored)).rounds()[-1])
    stages = {stage.folder: stage for stage in result.run.stages + result.all_stages()}
    stages = [stage for stage in stages.values() if stage.folder.exists()]
    assert len(stages) == 12 and not any(stage.pending() for stage in stages)
    for stage in stages:
        for path in stage.folder.rglob("*.*"):
            if (data := path.read_bytes()) and (
                path != stage.summary_path or stage.blocks == [None]
            ):
                path.write_bytes(data[:-3])
                assert stage.pending(), path
                path.unlink()
                assert stage.pending(), path
                path.write_bytes(data)


def test_a_folder_of_version_1_heals_or_names_the_file(stored):
    unbroken = shutil.copytree(stored, stored.with_name("unbroken"))
    largest(stored, "work/2-model-*/*").unlink()
    largest(stored, "work/2-seen-*/*.npy").unlink()
    commands.export(stored)
    assert same_map(stored, unbroken)
    labels = gpd.read_parquet(path := largest(stored, "work/labels-*/*/*.parquet"))
    labels[1:].to_parquet(path)
    with names(path.parents[1]):
        commands.export(stored)
    path.write_bytes((unbroken / path.relative_to(stored)).read_bytes())
    (path := largest(stored, "work/2-mended-*/*/*.parquet")).unlink()
    with names(path):
        commands.export(stored)
