"""Changes and proposals in the files."""

import json

import geopandas as gpd
import pytest
import shapely
from changed import BLOCK, changed_view, exported, house

from mapmend.core.folder import RunFolder
from mapmend.dags.workflow import Result, Run
from mapmend.results.review import record
from mapmend.results.writers.columns import FOOTPRINT_COLUMNS, Columns
from mapmend.results.writers.finished import part
from mapmend.results.writers.formats import ExportOptions
from mapmend.tiling.grid import WGS84, project

from support import GRID


@pytest.fixture
def view(tmp_path):
    return changed_view(tmp_path)


def written(finished, folder, **options):
    """By layer and id, the properties in the GeoJSON files."""
    layers = {}
    for path in ExportOptions(["geojson"], **options).write(finished, folder):
        rows = [feature["properties"] for feature in json.loads(path.read_text())["features"]]
        layers[path.stem] = {row["id"]: row for row in rows}
    return layers


def tasks(finished, folder, **options):
    [path, _] = ExportOptions(["maproulette"], **options).write(finished, folder)
    lines = path.read_bytes().split(b"\x1e")[1:]
    return [json.loads(line)["features"][0]["properties"] for line in lines]


def by_id(finished, layer):
    return {f["properties"]["id"]: f for batch in finished.batches(layer) for f in batch}


def decide(view, name, shape, decision, status="reshaped", kind="building"):
    geometry = project(shape, GRID.crs, WGS84).__geo_interface__
    entry = {"class": kind, "status": status, "id": name, "geometry": geometry}
    record(view.folder.review, entry | {"decision": decision})


def test_confidence_is_the_chance_that_decided(view, tmp_path):
    layers = written(exported(view), tmp_path)
    buildings = layers["buildings"]
    sure = {name: row["confidence"] for name, row in buildings.items() if row["confidence"] != 0.9}
    assert sure == {"astray": 0.7, "gone": 0.8, "new": 0.6}
    assert {name: row["reason"] for name, row in buildings.items() if "reason" in row} == {
        "shaded": "shadow"
    }
    routine = {name: row["routine"] for name, row in layers["changes"].items()}
    assert routine == {
        **dict.fromkeys(["way/1", "suspect", "shaded"], True),
        **dict.fromkeys(["astray", "gone", "new"], False),
    }


def test_candidates_and_likely_outlines_have_files_of_their_own(view, tmp_path):
    layers = written(exported(view), tmp_path)
    shed, lane = layers["candidates"].values()
    assert (shed["class"], shed["confidence"], round(shed["area_m2"])) == ("building", 0.3, 100)
    assert lane["class"] == "road" and lane["length_m"] > 55 and "status" not in lane
    assert [(r["replaces"], r["kind"], r["confidence"]) for r in layers["reshapes"].values()] == [
        (["way/1"], "extended", 0.65),
        (["pair"], "split", 0.85),
    ]
    assert not any("reshaped" in row for row in layers["buildings"].values())
    sure = written(exported(view), tmp_path, min_confidence=0.7)
    assert [*sure["reshapes"]] == ["pair"] and not sure["candidates"]
    assert [*written(exported(view, has_proposals=False), tmp_path)][2:] == ["changes"]


def test_an_accepted_outline_is_in_every_export(view, tmp_path):
    decide(view, "way/1", house(0, 19), "accepted")  # as an earlier run drew it
    layers = written(finished := exported(view), tmp_path, min_confidence=0.85)
    for row in layers["buildings"]["way/1"], layers["changes"]["way/1"]:
        assert (row["status"], row["tags"], row["reshaped"]) == ("moved", {"a": 1}, True)
        assert round(row["area_m2"]) == 200
    assert "reshaped" not in layers["buildings"]["pair"]
    ExportOptions(["gpkg", "parquet"], GRID.crs).write(finished, tmp_path)
    for table in (
        gpd.read_file(tmp_path / "map.gpkg", layer="buildings").set_index("id"),
        gpd.read_parquet(tmp_path / "buildings.parquet").set_index("id"),
    ):
        assert shapely.hausdorff_distance(table.geometry["way/1"], house(0, 20)) < 0.01
        assert [*table.reshaped.dropna().index] == ["way/1"] and table.reason["shaded"] == "shadow"


def test_an_accepted_candidate_is_added_and_a_decided_one_is_no_candidate(view, tmp_path):
    decide(view, "shed", house(7), "accepted", "candidate")
    lane = shapely.LineString([(200, 180), (260, 180)])
    decide(view, "lane", lane, "rejected", "candidate", "road")
    layers = written(finished := exported(view), tmp_path)
    shed, new = layers["buildings"]["shed"], layers["buildings"]["new"]
    assert (shed["status"], shed["confidence"], {*shed} - {*new}) == ("added", 0.3, {"review"})
    assert layers["changes"]["shed"] == shed | {"class": "building", "routine": False}
    assert {*new} <= {*shed} and not layers["candidates"] and not layers["roads"]

    path = part(finished.folder, "buildings", BLOCK)
    path.write_text(path.read_text().replace('"pair"', '"shed"'))  # a label has its id
    layers = written(finished, tmp_path)
    assert layers["buildings"]["shed-2"]["status"] == layers["changes"]["shed-2"]["status"]
    assert layers["buildings"]["shed"]["status"] == "kept"


@pytest.mark.parametrize("routine_status", ["moved", "kept"])
def test_a_rejected_misplaced_building_goes_back_among_its_neighbours(copy, routine_status):
    result = Result(Run.open(RunFolder(copy)).rounds()[-1])
    store, before = result.mapping.mend.store, by_id(result.finished_map(), "buildings")
    name = next(n for n, f in before.items() if f["properties"]["status"] == routine_status)
    for block in result.export.blocks:  # as if mending had moved it 8 m further
        rows = store.read(block)
        if (own := (rows.id == name) & rows.is_owner).any():
            rows.loc[own, "geometry"] = rows[own].translate(8)
            rows.loc[own, ["dx", "is_misplaced", "chance"]] = rows.dx[own].item() + 8, True, 0.7
            store.write(block, rows)
            result.export.task(block)
    astray = by_id(result.finished_map(), "changes")[name]
    assert not astray["properties"]["routine"] and astray["geometry"] != before[name]["geometry"]

    def after(decision):
        entry = {"class": "building", "status": "misplaced", "id": name, "decision": decision}
        record(copy / "review.jsonl", entry | {"geometry": astray["geometry"]})
        finished = Result(result.last).finished_map()
        return by_id(finished, "buildings")[name], by_id(finished, "changes").get(name)

    building, change = after("accepted")
    assert building["geometry"] == astray["geometry"] and not change["properties"]["routine"]
    assert building["properties"]["review"] == "accepted"
    building, change = after("rejected")
    assert building["geometry"] == before[name]["geometry"]
    review = {"review": "rejected", "confidence": 0.7}
    assert building["properties"] == before[name]["properties"] | review
    assert change["properties"]["routine"] if routine_status == "moved" else change is None


def test_the_flag_takes_every_outline_but_a_rejected_one(view, tmp_path):
    def reshaped():
        layers = written(exported(view, takes_reshapes=True), tmp_path)
        taken = [name for name, row in layers["buildings"].items() if row.get("reshaped")]
        assert taken == [*layers["reshapes"]]
        return taken

    assert reshaped() == ["way/1", "pair"]
    decide(view, "way/1", house(0, 20), "rejected")
    assert reshaped() == ["pair"]
    assert "way/1" not in [task["label"] for task in tasks(exported(view), tmp_path)]


def test_routine_moves_become_tasks_only_when_asked_for(view, tmp_path):
    finished = exported(view)
    asked = tasks(finished, tmp_path)
    assert [task["label"] for task in asked] == ["astray", "gone", "way/1", "pair"]
    assert asked[2]["@id"] == "way/1" and "larger than it is mapped" in asked[2]["instruction"]
    assert len({task["externalId"] for task in tasks(finished, tmp_path, routine=True)}) == 7
    assert [task["status"] for task in tasks(finished, tmp_path, statuses=["moved"])] == [
        "moved"
    ] * 4


def test_a_column_called_reason_keeps_its_name_where_mapmend_writes_none():
    features = [{"properties": {"tags": {"reason": "survey"}}}]
    assert {"reason", "mapmend_reason"} <= {*Columns(features).schema.names}
    assert "mapmend_reason" not in Columns(features, FOOTPRINT_COLUMNS).schema.names
