"""Whole jobs on the generated town."""

import json
import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely

from mapmend.dags import Job, commands, evaluate, predict, run
from mapmend.pipeline.evaluate.scores import match
from mapmend.pipeline.topology import clusters

from support import mapmend, read_map, read_metrics, same_map

PROPERTIES = {"id", "status", "confidence", "dx_m", "dy_m", "scene", "imagery_date", "tags"}


@pytest.fixture
def job(job_file):
    return Job.load(job_file)


def stages_of(job, out):
    titles = set()
    run(job, out, progress=lambda title, done, total: titles.add(title))
    return titles


def test_the_map_is_better_than_it_was_given(town, finished):
    before, after = (evaluate(source, town.truth) for source in (town.damaged, finished))
    assert before["buildings"]["f1"] < 0.5 and after["buildings"]["f1"] > 0.8
    assert after["roads"]["f1"] > max(before["roads"]["f1"], 0.95)


def test_every_given_feature_keeps_its_id_shape_and_columns(town, finished):
    given = gpd.read_file(town.damaged).to_crs(5070).set_index("id")
    before, after = given[given.building.notna()], read_map(finished, "buildings")
    after = after[after.status != "added"]
    assert sorted(after.index) == sorted(before.index)
    for name, row in after.iterrows():
        moves = [
            shapely.get_coordinates(g.normalize()) for g in (row.geometry, before.geometry[name])
        ]
        assert np.ptp(moves[0] - moves[1], axis=0).max() < 0.01
        distance = np.hypot(row.dx_m, row.dy_m)
        assert np.hypot(*(moves[0] - moves[1])[0]) == pytest.approx(distance, abs=0.08)
        assert (
            row.status in ("unseen", "moved" if distance > 1 else "kept")
            or abs(distance - 1) < 0.03
        )
        assert row.tags == {"id": name, "building": "yes", "highway": None}
    roads = read_map(finished, "roads")
    assert sorted(roads.index[roads.status != "added"]) == sorted(
        given.index[given.highway.notna()]
    )


def test_the_files_are_rfc_7946_and_agree_with_each_other(finished):
    changed = set()
    for kind, size, *more in ("building", "area_m2"), ("road", "length_m", "width_m"):
        collection = json.loads((finished / f"{kind}s.geojson").read_text())
        assert collection.keys() == {"type", "labels_date", "features"}
        for feature in collection["features"]:
            shape, found = shapely.geometry.shape(feature["geometry"]), feature["properties"]
            assert shape.is_valid and (kind == "road" or shape.exterior.is_ccw)
            assert found.keys() == PROPERTIES | {size, *more} and found[size] > 0
            assert found["confidence"] is None or found["scene"] == "generated_photo"
            changed |= {(kind, found["id"])} if found["status"] != "kept" else set()
        frame = read_map(finished, f"{kind}s")
        assert frame.index.is_unique
        assert read_metrics(finished)["map"][f"{kind}s"] == frame.status.value_counts().to_dict()
    changes = read_map(finished, "changes")
    changes, routine = (
        changes[changes.status != "reshaped"],
        read_metrics(finished)["routine_moves"],
    )
    assert {*zip(changes["class"], changes.index)} <= changed
    assert len(changes) + routine["features"] == len(changed)
    assert [one["round"] for one in read_metrics(finished)["rounds"]] == [1, 2]


def test_the_same_job_again_does_nothing_and_more_rounds_keep_the_finished_ones(
    job, copy, finished
):
    assert stages_of(job.replace(rounds=1), copy) == {"Calibrate", "Export"}
    assert not same_map(copy, finished)
    assert stages_of(job, copy) == set() and same_map(copy, finished)


def test_offsets_can_be_reported_without_being_applied(job, copy, finished, town):
    assert stages_of(job.replace(move=False), copy) == {"Whole area: mend", "Export"}
    given = gpd.read_file(town.damaged).to_crs(5070).set_index("id")
    left, moved = (
        read_map(folder, "buildings").query("status != 'added'") for folder in (copy, finished)
    )
    assert left.hausdorff_distance(given.loc[left.index]).max() < 0.01
    assert left[["status", "dx_m", "dy_m"]].equals(moved[["status", "dx_m", "dy_m"]])


def test_a_moved_folder_exports_without_its_sources(hamlet_file, tmp_path):
    sources = shutil.copytree(hamlet_file.parent, tmp_path / "sources")
    run(Job.load(sources / hamlet_file.name, steps=0), out := tmp_path / "out")
    unbroken, moved = shutil.copytree(out, tmp_path / "unbroken"), out.rename(tmp_path / "moved")
    for path in *moved.glob("*.geojson"), *moved.glob("work/*-export-*/*.json"):
        path.unlink()
    shutil.rmtree(sources)
    mapmend("export", moved)
    assert same_map(moved, unbroken)


def test_one_bundle_gives_one_map_at_any_block_size(town, finished, tmp_path):
    folders = [tmp_path / "512", tmp_path / "2048"]
    for out in folders:
        predict(
            finished / "model",
            out,
            imagery=town.photo,
            block_size=int(out.name),
        )
    small, large = (read_map(out, "buildings").geometry.to_numpy() for out in folders)
    assert len(small) == len(large) == len(match(small, large, 0.99)) > 100
    assert len({clusters(read_map(out, "roads").geometry.to_numpy()).max() for out in folders}) == 1
    assert evaluate(*folders)["roads"]["f1"] > 0.995


def test_labels_outside_the_training_area_never_reach_the_model(job, village, finished, tmp_path):
    labels = gpd.read_file(village.damaged)
    west, south, east, north = labels.total_bounds
    area = (west - 1, south - 1, west + 0.63 * (east - west), north + 1)
    outside = ~labels.intersects(shapely.box(*area).buffer(1e-6))
    others = labels.set_geometry(labels.geometry.where(~outside, labels.translate(1e-4)))
    others.drop(labels.index[outside][::3]).to_file(tmp_path / "fewer.gpkg")
    job = job.replace(imagery=village.photo, labels=village.damaged)
    job = job.replace(train_area=area, steps=4, init=finished / "model")
    metrics = run(job, tmp_path / "all")
    commands.plan(job.replace(labels=tmp_path / "fewer.gpkg"), tmp_path / "fewer")
    for command in commands.tile, commands.train, commands.mend, commands.train:
        command(tmp_path / "fewer")
    [other] = tmp_path.glob("fewer/models/*/round-2/model.safetensors")
    weights = {path.read_bytes() for path in (other, tmp_path / "all/model/model.safetensors")}
    assert outside.sum() > 20 and len(weights) == 1
    in_map = {
        *read_map(tmp_path / "all", "buildings").index,
        *read_map(tmp_path / "all", "roads").index,
    }
    assert in_map >= {*labels.id} and metrics["rounds"][0]["changed"] > 0


def test_a_few_labels_of_one_class_are_mended_with_a_model_from_elsewhere(
    job, town, finished, tmp_path
):
    labels = gpd.read_file(town.damaged).query("building == 'yes'")[:10]
    labels.to_file(tmp_path / "few.gpkg")
    metrics = run(
        job.replace(labels=tmp_path / "few.gpkg", init=finished / "model"), tmp_path / "out"
    )
    assert metrics["rounds"][0]["training"]["steps"] == 0 and len(metrics["rounds"]) == 1
    assert metrics["map"]["roads"] == {} and metrics["map"]["buildings"]["added"] > 200


def test_only_roads_and_no_rounds_give_what_the_model_sees(job, town, tmp_path):
    gpd.read_file(town.truth).query("highway == 'residential'").to_file(tmp_path / "roads.gpkg")
    metrics = run(
        job.replace(labels=tmp_path / "roads.gpkg", rounds=0, steps=60), out := tmp_path / "out"
    )
    assert metrics["map"]["buildings"] == {} and [*metrics["map"]["roads"]] == ["added"]
    assert "The least sure additions" in (out / "report.html").read_text("utf-8")
    assert (
        evaluate(out, town.truth)["roads"]["f1"] > 0.85 and not (out / "changes.geojson").exists()
    )
