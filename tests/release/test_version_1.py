"""What users stored with version 1 opens whole. `make_25aeef1.py` made the archive."""

import json
import os
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import pytest
import requests

from mapmend.cli.options import FORMATS
from mapmend.core.classes import CLASSES
from mapmend.core.files import stamp
from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job, MapmendError, commands, evaluate, predict, run, status
from mapmend.dags.executor.stage import Stage
from mapmend.dags.planning import schedule
from mapmend.dags.planning.plan import Plan
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.stages.mend import Mend
from mapmend.dags.workflow import Result, Round, Run, stage_versions
from mapmend.results.writers.formats import ExportOptions

from geodata import PARKING
from support import at, read_map, read_metrics, serving, tile_of

KEPT = "model/model.safetensors", "review.jsonl"
LAYERS = "buildings.geojson", "roads.geojson", "changes.geojson"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The unpacked archive. Do not change it."""
    with tarfile.open(Path(__file__).with_name("25aeef1.tar.xz")) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("version 1"), filter="data")
    return folder


@pytest.fixture
def folder(stored, tmp_path):
    return shutil.copytree(stored / "run", tmp_path / "run")


def same_files(a, b, names):
    return all((a / name).read_bytes() == (b / name).read_bytes() for name in names)


def rerun(stored, folder, scheduler):
    """The titles of the stages that had anything to do."""
    titles = set()
    job = Job.load(stored / "job.toml", scheduler=scheduler)
    run(job, folder, progress=lambda title, done, total: titles.add(title))
    assert same_files(folder, stored / "run", KEPT) and status(folder)["finished"]
    assert not [title for title in titles if title.endswith("train")]
    return titles


def test_it_is_finished(folder):
    state = status(folder)
    assert state["finished"] and all(row["done"] == row["total"] for row in state["stages"])


@pytest.mark.slow
def test_it_serves_its_map_and_its_review(folder):
    accepted = read_map(folder, "buildings").query("review == 'accepted'").to_crs(4326)
    point = accepted.representative_point().iloc[0]
    named = {"kind": "building", "id": accepted.index[0], "lon": point.x, "lat": point.y}
    with serving(folder) as (_, url):
        assert requests.get(at(url, "page/state")).json()["counts"] == read_metrics(folder)["map"]
        feature = requests.get(at(url, "page/feature/map"), named).json()
        assert feature["properties"]["review"] == "accepted"
        for layer in "imagery", "confidence", "given", "map", "changes":
            z, x, y = tile_of(point.x, point.y, 17)
            assert len(requests.get(at(url, f"tiles/{layer}/{z}/{x}/{y}")).content) > 1000, layer


def test_it_exports_the_same_map_without_its_sources(stored, folder):
    for name in LAYERS:
        (folder / name).unlink()
    standalone = [name for name in FORMATS.choices if not name.startswith(("mended", "edits"))]
    with pytest.raises(InputError, match="First give the job to `mapmend run` again"):
        commands.export(folder, options=ExportOptions([*standalone, "edits-gpkg"]))
    assert same_files(folder, stored / "run", KEPT + LAYERS)
    then, now = read_metrics(stored / "run"), read_metrics(folder)
    for old, new in zip(then["rounds"], now["rounds"], strict=True):
        assert old.items() <= new.items()  # a release may add figures
    for name in "given", "map", "review", "stopped", "common_shift", "result":
        assert now[name] == then[name]
    exported = gpd.read_file(folder / "exports/map.gpkg", layer="buildings")
    assert [*exported.id] == [*read_map(stored / "run", "buildings").index]


def test_its_bundle_predicts_what_it_did(stored, tmp_path, scheduler):
    photo = stored / "generated_photo.tif"
    predict(stored / "run/model", tmp_path, imagery=photo, scheduler=scheduler)
    scores = evaluate(tmp_path, stored / "predicted")
    assert scores["buildings"]["f1"] > 0.95 and scores["roads"]["f1"] > 0.95


def test_it_runs_again_without_training(stored, folder, scheduler, monkeypatch):
    monkeypatch.setattr(schedule, "MENDING_EPOCHS", 1e6)  # as if the recipe had changed
    rerun(stored, folder, scheduler)
    assert read_metrics(folder)["review"] == read_metrics(stored / "run")["review"]
    assert evaluate(folder, stored / "run")["buildings"]["f1"] > 0.95


def test_a_changed_stage_is_redone_with_those_after_it_but_nothing_is_trained(
    stored, folder, scheduler, monkeypatch
):
    rerun(stored, folder, scheduler)
    before = shutil.copytree(folder, folder.with_name("before"))
    monkeypatch.setattr(Mend, "version", Mend.version + 1)
    assert status(folder)["finished"]
    mended = {"Round 1: mend", "Round 2: prepare", "Round 2: mend", "Calibrate", "Export"}
    assert rerun(stored, folder, scheduler) == mended
    for stage in Stage.__subclasses__():
        monkeypatch.setattr(stage, "version", stage.version + 1)
    assert {"Tile labels", "Tile imagery", "Round 2: predict"} <= rerun(stored, folder, scheduler)
    assert rerun(stored, folder, scheduler) == set()
    assert evaluate(folder, before)["buildings"]["f1"] > 0.95


def test_a_stage_that_another_version_began_is_not_continued(folder, monkeypatch):
    monkeypatch.setattr(Mend, "version", Mend.version + 1)
    for path in folder.glob("work/2-mended-*/*.json"):
        path.unlink()
    with pytest.raises(MapmendError, match="Another release of mapmend began"):
        commands.mend(folder)


def test_other_kinds_of_job_keep_their_lineages(stored, monkeypatch):
    monkeypatch.chdir(stored)
    sources = {"imagery": "generated_photo.tif", "labels": "generated_damaged.geojson"}
    earlier = Plan.read(RunFolder(stored / "run"))  # whose scene keeps its stamp
    for case in json.loads((stored / "work_folders.json").read_text()):
        job = Job(**sources | case["settings"])
        with monkeypatch.context() as version_1:  # which took no sample of the labels
            version_1.setattr("mapmend.dags.planning.planner._sample", lambda plan: None)
            as_stored = make_plan(job, {}, earlier)
        first = Round(Run(RunFolder("unused"), make_plan(job, {}, as_stored)))
        stages = first.run.stages + Result(first).all_stages() + Result(first.next()).all_stages()
        ours = {stage.key.lineage for stage in stages}
        theirs = {name for name in case["folders"] if "-export-" not in name}
        assert ours >= theirs and Result(first).export.key.lineage in case["folders"], job


def test_a_further_class_leaves_a_stored_job_as_it_was(stored, monkeypatch):
    earlier = Plan.read(RunFolder(stored / "run"))
    job = Job.load(stored / "job.toml", labels=[stored / "generated_damaged.geojson", "osm"])
    then = make_plan(job, {}, earlier)
    monkeypatch.setitem(CLASSES, PARKING.name, PARKING)
    now = make_plan(job, {}, then)
    assert now.label_stamps == then.label_stamps != make_plan(job, {}).label_stamps
    assert now.bundle == then.bundle


def test_scenes_that_are_now_ordered_otherwise_are_tiled_again_in_their_lineage(stored, tmp_path):
    [scene] = (earlier := Plan.read(RunFolder(stored / "run"))).scenes
    scenes = []
    for name, date in ("county_2010", "2010"), ("ortho_6484_1995_2022", "1995"):
        path = shutil.copy2(stored / "generated_photo.tif", tmp_path / f"{name}.tif")
        scenes.append(replace(scene, path=str(path), stamp=stamp(path), name=name, date=date))
    earlier = earlier.model_copy(update={"scenes": tuple(scenes)})
    job, folder = Job.load(stored / "job.toml", imagery=tmp_path), RunFolder("unused")
    then, plan = Run(folder, earlier).imagery.key, earlier
    for _ in range(2):
        plan = make_plan(job, stage_versions(), plan)
        now = Run(folder, plan).imagery.key
        assert now.lineage == then.lineage and now.name != then.name
    assert [scene.date for scene in plan.scenes] == ["2010", "2022"]

    before = path.stat()
    with path.open("r+b") as file:  # from now on, its content counts too
        file.seek(before.st_size // 2)
        file.write(b"\1\2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Run(folder, make_plan(job, stage_versions(), plan)).imagery.key.lineage != then.lineage
