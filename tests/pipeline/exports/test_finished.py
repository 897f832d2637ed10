"""Changes and proposals in the files."""

import json

import geopandas as gpd
import pytest
import shapely
from changed import changed_view, exported, house

from mapmend.pipeline.exports.columns import FOOTPRINT_COLUMNS, Columns
from mapmend.pipeline.exports.formats import ExportOptions
from mapmend.pipeline.review import record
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
    [path] = ExportOptions(["maproulette"], **options).write(finished, folder)
    lines = path.read_bytes().split(b"\x1e")[1:]
    return [json.loads(line)["features"][0]["properties"] for line in lines]


def decide(view, name, shape, decision):
    geometry = project(shape, GRID.crs, WGS84).__geo_interface__
    entry = {"class": "building", "status": "reshaped", "id": name, "geometry": geometry}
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
        (["pair"], "split", 0.58),
    ]
    assert not any("reshaped" in row for row in layers["buildings"].values())
    sure = written(exported(view), tmp_path, min_confidence=0.6)
    assert [*sure["reshapes"]] == ["way/1"] and not sure["candidates"]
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
