"""Changes and proposals in the files."""

import json

import changed
import geopandas as gpd
import pytest
import shapely
from changed import BLOCK, changed_view, exported, house, label, with_map

from mapmend.results.review import record
from mapmend.results.writers.formats import ExportOptions
from mapmend.tiling.grid import WGS84, project

from support import GRID


@pytest.fixture
def view(tmp_path):
    return changed_view(tmp_path)


def written(finished, **options):
    """By layer and id, the properties in the GeoJSON files."""
    return {
        layer: {name: feature["properties"] for name, feature in features.items()}
        for layer, features in changed.written(finished, **options).items()
    }


def tasks(finished, folder, **options):
    [path, _] = ExportOptions(["maproulette"], **options).write(finished, folder)
    lines = path.read_bytes().split(b"\x1e")[1:]
    return [json.loads(line)["features"][0]["properties"] for line in lines]


def decide(view, name, shape, decision, status="reshaped", kind="building"):
    geometry = project(shape, GRID.crs, WGS84).__geo_interface__
    entry = {"class": kind, "status": status, "id": name, "geometry": geometry}
    record(view.folder.review, entry | {"decision": decision})


def test_confidence_is_the_chance_that_decided(view, tmp_path):
    layers = written(exported(view))
    buildings = layers["buildings"]
    sure = {name: row["confidence"] for name, row in buildings.items() if row["confidence"] != 0.9}
    assert sure == {"astray": 0.7, "gone": 0.8, "new": 0.6}
    assert {name: row["reason"] for name, row in buildings.items() if "reason" in row} == {
        "shaded": "shadow"
    }


def test_the_changes_are_what_a_reviewer_is_shown(view):
    changes = written(exported(view))["changes"]
    assert {name: row["status"] for name, row in changes.items()} == {
        **{"astray": "moved", "gone": "unseen", "new": "added"},
        **{"way/1": "reshaped", "pair": "reshaped"},
    }
    assert not any(row["routine"] for row in changes.values())
    outline = changes["way/1"]
    assert (outline["kind"], outline["confidence"]) == ("extended", 0.65)
    assert round(outline["area_m2"]) == 200 and outline["tags"] == {"a": 1}


def test_candidates_and_likely_outlines_have_files_of_their_own(view, tmp_path):
    layers = written(exported(view))
    shed, lane = layers["candidates"].values()
    assert (shed["class"], shed["confidence"], round(shed["area_m2"])) == ("building", 0.3, 100)
    assert lane["class"] == "road" and lane["length_m"] > 55 and "status" not in lane
    assert [(r["replaces"], r["kind"], r["confidence"]) for r in layers["reshapes"].values()] == [
        (["way/1"], "extended", 0.65),
        (["pair"], "split", 0.85),
    ]
    assert not any("reshaped" in row for row in layers["buildings"].values())
    sure = written(exported(view), min_confidence=0.7)
    assert [*sure["reshapes"]] == ["pair"] and not sure["candidates"]


def test_an_accepted_outline_is_in_every_export(view, tmp_path):
    decide(view, "way/1", house(0, 19), "accepted")  # as an earlier run drew it
    layers = written(finished := exported(view), min_confidence=0.85)
    row = layers["buildings"]["way/1"]
    assert (row["status"], row["tags"], row["reshaped"]) == ("moved", {"a": 1}, True)
    assert round(row["area_m2"]) == 200
    assert written(finished)["changes"]["way/1"]["review"] == "accepted"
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
    layers = written(exported(view))
    shed, new = layers["buildings"]["shed"], layers["buildings"]["new"]
    assert (shed["status"], shed["confidence"], {*shed} - {*new}) == ("added", 0.3, {"review"})
    assert layers["changes"]["shed"] == shed | {"class": "building", "routine": False}
    assert {*new} <= {*shed} and not layers["candidates"] and not layers["roads"]

    view.map.features.write(BLOCK, label("shed", house(1)))  # a label has its id
    layers = written(exported(view))
    assert layers["buildings"]["shed-2"]["status"] == layers["changes"]["shed-2"]["status"]
    assert layers["buildings"]["shed"]["status"] == "kept"


@pytest.mark.parametrize("is_moved", [True, False])
@pytest.mark.parametrize(("routine_m", "status"), [(2, "moved"), (0.5, "kept")])
def test_a_rejected_misplaced_building_goes_back_among_its_neighbours(
    tmp_path, routine_m, status, is_moved
):
    view = with_map(changed_view(tmp_path, shift=(routine_m, 0)), is_moved=is_moved)
    decide(view, "astray", house(4), "rejected", "misplaced")
    layers = changed.written(exported(view))
    building = layers["buildings"]["astray"]
    row, shape = building["properties"], shapely.geometry.shape(building["geometry"])
    assert (row["status"], row["review"], row["confidence"]) == (status, "rejected", 0.7)
    assert row["dx_m"] == pytest.approx(routine_m, abs=0.05) and "astray" not in layers["changes"]
    step = project(shape, WGS84, GRID.crs).centroid.x - house(4).centroid.x
    assert step == pytest.approx((routine_m - 6) * is_moved, abs=0.01)


def test_a_label_takes_its_new_outline_along_when_its_move_is_rejected(view):
    outline = label("astray", house(4, 20), dx=6.0, proposal="extended", chance=0.9)
    view.map.proposals.write(BLOCK, outline)
    decide(view, "astray", house(4, 20), "accepted")
    decide(view, "astray", house(4), "rejected", "misplaced")
    shape = shapely.geometry.shape(
        changed.written(exported(view))["buildings"]["astray"]["geometry"]
    )
    expected = shapely.affinity.translate(house(4, 20), 2 - 6)
    assert project(shape, WGS84, GRID.crs).hausdorff_distance(expected) < 0.01


def test_the_flag_takes_every_outline_but_a_rejected_one(view, tmp_path):
    def reshaped():
        layers = written(exported(view, takes_reshapes=True))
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
