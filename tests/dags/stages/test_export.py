"""Every export, read back by GDAL, before and after a review."""

import json
import shutil
from dataclasses import replace

import geopandas as gpd
import pandas as pd
import pyogrio
import pytest

from mapmend.cli.options import FORMATS
from mapmend.core.classes import BASE_CLASSES
from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job, commands, evaluate, run, status
from mapmend.dags.jobs.plan import Plan
from mapmend.dags.view import public_scenes
from mapmend.dags.workflow import Run
from mapmend.results.apply.applying import ApplyOptions
from mapmend.results.review import record
from mapmend.results.writers.formats import ExportOptions
from mapmend.sources.labels.reader import read_labels
from mapmend.tiling.stores import join

from county import execute, read
from support import GRID, MARKUP, mapmend, read_map, read_metrics, same_map


@pytest.fixture
def folder(hostile, tmp_path):
    return shutil.copytree(hostile, tmp_path / "run")


def whole_map(folder):
    return pd.concat(read_map(folder, layer) for layer in ("buildings", "roads"))


def tasks(folder):
    first, *lines = (folder / "exports/maproulette.geojson").read_bytes().split(b"\x1e")
    assert first == b"" and all(line.count(b"\n") == 1 for line in lines)
    return [json.loads(line)["features"][0]["properties"] for line in lines]


def plan_with_labels_at(folder, path):
    """Record that a run read its one file of labels at another path."""
    plan = Plan.read(RunFolder(folder))
    [stamp] = plan.labels.files.values()
    layers = [one.model_copy(update={"path": str(path)}) for one in plan.labels.layers]
    plan.replace(labels=plan.labels.replace(files={str(path): stamp}, layers=layers)).write(
        RunFolder(folder)
    )


def test_every_format_holds_the_same_features(folder):
    formats = (f"--format={name}" for name in FORMATS.split())
    mapmend("export", folder, "--routine", "--unreviewed", *formats)
    exports, expected = folder / "exports", whole_map(folder)
    layers = "buildings", "roads"
    for frames in (
        [gpd.read_file(exports / "map.gpkg", layer=layer) for layer in layers],
        [gpd.read_parquet(exports / f"{layer}.parquet") for layer in layers],
    ):
        found = pd.concat(frames).to_crs(5070).set_index("id")
        assert found.geom_equals_exact(expected, 1e-6, align=False).all()
        assert found[["status", "confidence", "dx_m"]].equals(
            expected[["status", "confidence", "dx_m"]]
        )
        own = found[found.status != "added"].iloc[0]
        assert [*own[["src_id", "src_Status", "name", "height", "listed"]]] == [
            own.name,
            "old",
            MARKUP,
            2.5,
            True,
        ]
    about = pyogrio.read_info(exports / "map.gpkg", layer="roads")["dataset_metadata"]
    assert "OpenStreetMap" in about["attribution"] and about["labels_date"].endswith("(file date)")
    tiled = gpd.read_file(exports / "map.pmtiles").to_crs(5070).dissolve("id")
    assert tiled.status.to_dict() == expected.status.to_dict()
    closed = tiled.buffer(0.01)  # the pieces from two tiles meet with a slit between them
    assert closed.hausdorff_distance(expected.loc[tiled.index].buffer(0.01)).max() < 0.5

    added, additions = (
        expected[expected.status == "added"],
        gpd.read_file(exports / "additions.geojson"),
    )
    assert set(additions.columns) == {"building", "highway", "source", "geometry"}
    assert additions.building.eq("yes").sum() + additions.highway.eq("road").sum() == len(added)
    asked = tasks(folder)
    assert {task["label"] for task in asked if "kind" not in task} == {
        *expected.query("status in ('moved', 'unseen')").index
    }
    assert len({task["externalId"] for task in asked}) == len(asked)
    assert all("osm_url" not in task and task["labels_date"] for task in asked)  # a bare `osm_id`
    scene = expected.scene.dropna().iloc[0]
    assert "name" not in tiled and tiled.scene.isna().all()
    for name in "additions.osm", "additions.geojson", "maproulette.geojson":
        assert scene not in (exports / name).read_text()
    squares = gpd.read_file(exports / "missing.geojson").to_crs(5070)
    houses = added[added.area > 0]
    for square, missing in zip(squares.geometry, squares.missing):
        assert houses.within(square).sum() <= missing <= houses.intersects(square).sum()
    assert squares.missing.is_monotonic_decreasing and squares.missing.sum() == len(houses)


def test_filters_and_a_crs_touch_only_the_export(folder, hostile):
    expected = read_map(folder, "buildings").query("status == 'added'")
    least = expected.confidence.median()
    commands.export(folder, options=ExportOptions(["gpkg", "parquet"], "2229", ["added"], least))
    exports = folder / "exports"
    for found in (
        gpd.read_file(exports / "map.gpkg", layer=0),
        gpd.read_parquet(exports / "buildings.parquet"),
    ):
        assert found.crs == 2229 and {*found.id} == {*expected.index[expected.confidence >= least]}
        assert (
            found.to_crs(5070).set_index("id").hausdorff_distance(expected, align=True).max() < 0.01
        )
    commands.export(folder, options=ExportOptions(["grid"], min_confidence=least))
    squares = gpd.read_file(exports / "missing.geojson").to_crs(5070)
    mapped = read_map(folder, "buildings").query("status != 'added'")
    for square, count in zip(squares.geometry, squares.mapped):
        assert mapped.within(square).sum() <= count <= mapped.intersects(square).sum()
    assert squares.missing.sum() == sum(expected.confidence >= least)
    commands.export(folder, options=ExportOptions(["gpkg", "parquet", "grid"], statuses=["none"]))
    assert not len(gpd.read_file(exports / "map.gpkg", layer=0)) and same_map(folder, hostile)
    for options, cause in (
        (ExportOptions(["pmtiles"], "EPSG:2229"), "fixed"),
        (ExportOptions(["gpkg"], "feet"), "not the"),
        (ExportOptions(["pmtiles"], statuses=["none"]), "cannot be empty"),
    ):
        with pytest.raises(InputError, match=cause):
            commands.export(folder, options=options)


def test_exports_honour_a_review_and_can_be_given_as_labels(folder, town):
    changes = json.loads((folder / "changes.geojson").read_text())["features"]
    chosen = {}
    for state in "added", "unseen":
        features = (f for f in changes if f["properties"]["status"] == state)
        for decision, feature in zip(("accepted", "rejected"), features):
            name = {key: feature["properties"][key] for key in ("class", "status", "id")}
            chosen[state, decision] = name["id"]
            if state == "added":  # as after a new run, which traces it a little differently
                name["id"] = f"an earlier {decision} one"
            record(
                folder / "review.jsonl",
                name | {"decision": decision, "geometry": feature["geometry"]},
            )
    before = whole_map(folder)
    commands.export(folder, options=ExportOptions(["gpkg", "editor", "maproulette"]))
    after, gone = whole_map(folder), {chosen["added", "rejected"], chosen["unseen", "accepted"]}
    assert {*before.index} - {*after.index} == gone and not gone & {
        *read_map(folder, "changes").index
    }
    assert after.review.dropna().to_dict() == {
        n: d for (_, d), n in chosen.items() if n not in gone
    }
    assert read_metrics(folder)["review"] == {"accepted": 2, "rejected": 2, "left_out": 2}
    assert len(gpd.read_file(folder / "exports/additions.geojson")) == 1
    asked = {task["label"] for task in tasks(folder)}
    assert chosen["unseen", "accepted"] in asked and chosen["unseen", "rejected"] not in asked
    for paths in (
        [folder / "exports/map.gpkg"],
        [folder / "buildings.geojson", folder / "roads.geojson"],
    ):
        labels = join(
            [frame for path in paths for frame in read_labels(path, GRID.crs, BASE_CLASSES)]
        )
        assert [*labels.id] == [*after.index] and labels.visible.all()
        assert not labels.tags.str.contains('"(?:confidence|review)"').any()

    record(folder / "review.jsonl", {"moves": False})
    commands.export(folder, workers=1)
    left = (
        read_map(folder, "buildings")
        .query("status != 'added'")
        .rename(index=lambda name: name.removeprefix(MARKUP))
    )
    given = gpd.read_file(town.damaged).to_crs(5070).set_index("id")
    assert left.hausdorff_distance(given.loc[left.index]).max() < 0.01
    assert status(folder)["finished"] and len(left) == sum(given.area > 0) - 1


def test_accepted_changes_go_home_from_the_review_as_it_is_now(folder, hostile, tmp_path):
    labels = shutil.copy2(hostile.parent / "labels.gpkg", tmp_path / "labels.gpkg")
    plan_with_labels_at(folder, labels)
    execute(labels, "PRAGMA user_version = 10301")  # as when a GIS opens it
    before = read(labels)
    said = mapmend("export", folder, "--format", "edits-gpkg").stdout
    assert "undecided" in said and not read(folder / "exports/edits.gpkg")
    changes = json.loads((folder / "changes.geojson").read_text())["features"]
    houses = [one for one in changes if one["properties"]["class"] == "building"]
    added = next(one for one in houses if one["properties"]["status"] == "added")
    gone, edited, *_ = (one for one in houses if one["properties"]["status"] == "unseen")
    for feature in added, gone, edited:
        name = {key: feature["properties"][key] for key in ("class", "status", "id")}
        entry = name | {"decision": "accepted", "geometry": feature["geometry"]}
        record(folder / "review.jsonl", entry)
    execute(labels, "UPDATE labels SET height = 9 WHERE id = ?", edited["properties"]["id"])
    theirs = [row for row in read(labels) if row["id"] != gone["properties"]["id"]]
    commands.apply(folder, labels, options=ApplyOptions(dry_run=True))
    assert len(read(labels)) == len(before)
    said = mapmend("apply", folder, labels).stdout
    assert f"Left the building {edited['properties']['id']}: " in said and "undecided" in said
    *others, new = read(labels)
    assert others == theirs and new["number"] == len(before) + 1 and new["height"] is None
    after = labels.read_bytes()
    commands.apply(folder, labels)
    assert labels.read_bytes() == after
    with pytest.raises(InputError, match="is not a GeoPackage"):
        commands.apply(folder, folder / "buildings.geojson")


def test_only_the_catalogues_scenes_are_public(copy):
    run = Run.open(RunFolder(copy))
    [own] = run.plan.site.scenes
    remote = replace(own, path="https://127.0.0.1/own.tif", name="own", digest=None)
    naip = replace(remote, path="https://127.0.0.1/m_1.tif", name="m_1")
    job = run.plan.job.replace(imagery=[remote.path, "naip"])
    assert not public_scenes(run.plan)
    assert public_scenes(
        run.plan.replace(job=job, site=run.plan.site.replace(photos=[(own, remote, naip)]))
    ) == {"m_1"}


def test_labels_are_read_again_only_while_they_have_the_same_bytes(copy, town, tmp_path):
    plan_with_labels_at(copy, labels := tmp_path / town.damaged.name)
    stage = Run.open(RunFolder(copy)).labels
    with pytest.raises(InputError, match="has changed or gone"):
        stage.layers_again()
    labels.write_bytes(town.damaged.read_bytes())
    assert [*stage.layers_again()] == [labels]
    labels.write_bytes(town.damaged.read_bytes().replace(b"phantom", b"spectre"))
    with pytest.raises(InputError, match="has changed or gone"):
        stage.layers_again()


def test_a_trusted_map_stays_whatever_the_review_says_of_moves(copy, job_file, town):
    record(copy / "review.jsonl", {"moves": True})
    metrics = run(Job.load(job_file, trust="map", workers=1), copy)
    labels = whole_map(copy).query("status != 'added'")
    assert "moved" not in {*labels.status} and labels.dx_m.abs().max() > 1
    given = gpd.read_file(town.damaged).to_crs(5070).set_index("id")
    assert labels.hausdorff_distance(given.loc[labels.index]).max() < 0.01
    assert not metrics["moves_applied"] and not metrics["routine_moves"]
    assert "The map is trusted" in (copy / "report.html").read_text()
    for layer in "candidates", "reshapes":
        count = sum(changes[layer] for changes in metrics["changes"].values())
        assert len(gpd.read_file(copy / f"{layer}.geojson")) == count
        with pytest.raises(InputError, match="would overwrite its input"):
            labels = shutil.copy(town.damaged, copy / f"{layer}.geojson")
            commands.plan(Job.load(job_file, labels=labels), copy)


def test_a_map_too_large_for_one_file_becomes_a_folder_of_parts(copy, finished, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mapmend.results.writers.geojson.LARGEST_FILE_BYTES", 10)
        commands.export(copy)
    assert not (copy / "roads.geojson").exists() and evaluate(copy, finished)["roads"]["f1"] == 1
    commands.export(copy)
    assert same_map(copy, finished) and not (copy / "roads").exists()
