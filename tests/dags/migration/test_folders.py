"""Stored folders that are damaged, or of kinds that the archives lack. See also `tests/release`."""

import json
import os
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import pytest

from mapmend.core.errors import DamagedFileError
from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job, commands, run, status
from mapmend.dags.migration.folders import trial_migration
from mapmend.dags.migration.lineages import Lineages
from mapmend.dags.migration.plans import stored_plan, version_1_plan
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.workflow import Result, Run
from mapmend.models.inference.views import View

from support import ROOT, read_metrics, same_map

WEIGHTS = "model.safetensors"


def unpacked(commit, folder):
    with tarfile.open(ROOT / f"tests/release/{commit}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "run"


@pytest.fixture
def first(tmp_path):
    """The run of 25aeef1, whose records list no files."""
    return unpacked("25aeef1", tmp_path)


def largest(folder, pattern):
    return max(folder.glob(pattern), key=lambda path: path.stat().st_size)


def edit_plan(folder, **members):
    path = folder / "plan.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | members))


def lacking(folder):
    """The names of the stages that a migration would not carry."""
    run = Run.open(trial_migration(RunFolder(folder), with_map=True))
    return {one.name for one in Result(run, run.current_round()).shown if not one.is_finished}


@pytest.mark.parametrize(
    ("pattern", "stage"),
    [
        ("imagery-*/*.image-4.npy", "imagery"),
        ("2-seen-*/*.seen.npy", "probabilities"),
        ("2-lattice-*/*.npy", "offsets"),
        ("2-mended-*/*/*.parquet", "mended"),
        ("2-mended-*/*_*.json", "mended"),
        ("labels-*/*/*.parquet", "labels"),
    ],
)
def test_a_stage_with_a_lost_or_cut_file_is_not_carried(first, pattern, stage):
    assert not lacking(first)
    os.truncate(path := largest(first / "work", pattern), path.stat().st_size - 3)
    assert stage in lacking(first)
    path.unlink()
    assert stage in lacking(first)


def test_what_is_not_carried_is_made_again_or_named(first):
    unbroken = shutil.copytree(first, first.with_name("unbroken"))
    largest(first, "work/2-model-*/*").unlink()
    largest(first, "work/2-seen-*/*.npy").unlink()
    commands.export(first)
    assert same_map(first, unbroken)

    labels = gpd.read_parquet(path := largest(unbroken, "work/labels-*/*/*.parquet"))
    labels[1:].to_parquet(path)
    with pytest.raises(DamagedFileError, match=r"not published.*labels-"):
        commands.export(unbroken)


def test_a_model_without_a_checksum_never_overwrites_its_other_copy(first):
    unbroken = shutil.copytree(first, first.with_name("unbroken"))
    [work] = first.glob(f"work/2-model-*/{WEIGHTS}")
    work.write_bytes(work.read_bytes()[:-4000] + bytes(4000))
    with pytest.raises(DamagedFileError, match=f"{re.escape(str(work))}.*one is damaged"):
        commands.export(first)
    work.unlink()
    commands.export(first)
    assert same_map(first, unbroken)


@pytest.mark.parametrize("is_edited", [False, True])
def test_the_first_export_keeps_a_copy_of_the_bundle_only_if_it_was_edited(first, is_edited):
    path = first / "model/model.json"
    path.write_text(path.read_text().replace("115.0", "116.0" if is_edited else "115.0"))
    commands.export(first)
    assert bool([*first.glob("edited/*/model")]) == is_edited


def test_a_purged_folder_keeps_its_last_model(first):
    before, titles = (first / "model" / WEIGHTS).read_bytes(), set()
    losses = [one["training"]["loss"] for one in read_metrics(first)["rounds"]]
    shutil.rmtree(first / "work")
    run(Job.load(first.with_name("job.toml")), first, progress=lambda title, *_: titles.add(title))
    assert "Export" in titles and not [title for title in titles if title.endswith("train")]
    assert (first / "model" / WEIGHTS).read_bytes() == before and status(first)["finished"]
    assert [one["training"]["loss"] for one in read_metrics(first)["rounds"]] == losses


@pytest.mark.parametrize(("lost", "kept"), [("**/*.*", 1), ("edges-*/summary.json", 2)])
def test_models_are_kept_without_the_shift_that_is_in_their_names(tmp_path, lost, kept):
    folder = unpacked("d2578c0", tmp_path)
    for path in filter(Path.is_file, folder.glob(f"work/{lost}")):
        path.unlink()
    commands.plan(Job.load(tmp_path / "run.toml"), folder)
    with commands.planned(folder) as stored:
        last = stored.current_round()
    assert last.number == 2 and last.stop_reason
    weights = last.networks[0].folder / WEIGHTS
    assert weights.read_bytes() == (folder / "model" / WEIGHTS).read_bytes()
    assert len([*folder.glob(f"models/*/round-*/{WEIGHTS}")]) == kept


def test_no_model_is_deleted_that_is_another_jobs_or_the_users(first):
    weights = {path.read_bytes() for path in first.glob(f"work/*/{WEIGHTS}")}
    edit_plan(first, job=json.loads((first / "plan.json").read_text())["job"] | {"seed": 1})
    assert not status(first)["finished"]
    assert {path.read_bytes() for path in first.glob(f"models/other-jobs/*/{WEIGHTS}")} == weights

    other = unpacked("25aeef1", first.with_name("other"))
    own = shutil.copytree(other / "model", other / "models/my-best")
    commands.export(other)
    assert (own / WEIGHTS).exists()


def test_probabilities_that_only_the_training_area_has_are_completed(tmp_path):
    status(folder := unpacked("d2578c0", tmp_path))
    (record := largest(folder, "work/2-probabilities-*/*.json")).unlink()
    commands.export(folder)
    assert record.exists() and status(folder)["finished"]


def test_models_whose_plan_is_lost_are_not_replaced_unasked(first):
    for name in "plan.json", "metrics.json", "review.jsonl":
        (first / name).unlink()
    with pytest.raises(InputError, match=r"trained model.*--replace"):
        commands.plan(Job.load(first.with_name("job.toml")), first)


def test_a_file_that_was_overlooked_in_a_folder_makes_no_other_job(first, tmp_path):
    (folder := tmp_path / "labels").mkdir()
    path = shutil.copy2(first.with_name("generated_damaged.geojson"), folder)
    gpd.read_file(path).dropna(subset="highway").translate(0.001).to_file(
        folder / "county.gdb", layer="Streets", driver="OpenFileGDB"
    )
    (folder / "notes.csv").write_text("field,meaning\nid,the key\n")
    stored = json.loads((first / "plan.json").read_text())
    job = stored["job"] | {"labels": [str(folder)]}
    edit_plan(first, job=job, labels=dict(zip([str(path)], stored["labels"].values())))
    earlier = Run.open(trial_migration(RunFolder(first))).plan
    plan = make_plan(Job.load(first.with_name("job.toml"), labels=folder), earlier)
    assert len(plan.labels.files) == 2 and plan.models == earlier.models


@pytest.mark.parametrize("opened", ["before", "after"])
def test_a_geopackage_that_a_gis_has_opened_makes_no_other_job(opened, town, tmp_path):
    def open_in_a_gis():
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute("CREATE TABLE layer_styles (name)")

    gpd.read_file(town.damaged).to_file(path := tmp_path / "a.gpkg")
    plan = make_plan(job := Job(imagery=town.photo, labels=path))
    folder, now = RunFolder(unpacked("d2578c0", tmp_path)), plan.model_dump(mode="json")
    history = {"digests": now["labels"]["history"]["digests"]}  # with no digests of features
    labels = {"labels": plan.labels.files, "layers": now["labels"]["layers"]}
    edit_plan(folder.root, **labels, label_history=history, area_wkt=plan.site.area_wkt)
    edit_plan(folder.root, grid=now["site"]["grid"], job=now["job"])
    old = Lineages(version_1_plan(folder), folder.work).labels
    stage = Run(folder, plan).labels
    stage.partition(replace(stage.store, folder=folder.work / f"{old}.{'0' * 12}")).do_all()
    if opened == "before":
        open_in_a_gis()
    earlier = Run.open(trial_migration(folder)).plan
    if opened == "after":
        open_in_a_gis()
    assert make_plan(job, earlier).labels.stamps == plan.labels.stamps


def test_the_one_view_of_a_plan_becomes_that_of_all_its_scenes(first):
    edit_plan(first, view={"is_mirrored": True})
    plan = stored_plan(RunFolder(first))
    [flight] = plan.recipe.views
    assert (flight.scenes, flight.view) == ((plan.site.scenes[0].stamp,), View(is_mirrored=True))


def test_blocks_that_only_a_wider_margin_reaches_count_as_blank(first, monkeypatch):
    monkeypatch.setattr("mapmend.dags.stages.align.SUPPORT_M", 1500)
    assert not lacking(first)
    edit_plan(first, exact_margins=False)
    assert lacking(first) == {"offsets"}
