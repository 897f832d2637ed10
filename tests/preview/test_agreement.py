"""After any decision, the page shows the map that an export writes."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from changed import BLOCK, changed_view, exported, house, label, written

from mapmend.preview.server.features import find, find_change
from mapmend.preview.server.messages import DecisionRequest, FeatureRequest, Selection
from mapmend.preview.server.reviewing import Desk
from mapmend.preview.tiles import vectors
from mapmend.results.pictures.chips import chip
from mapmend.results.pictures.window import Window
from mapmend.results.report.digest import Digest
from mapmend.results.review import REVIEWED
from mapmend.tiling.grid import WGS84, Block, project

from support import GRID, tile_of

CHANGES = {
    "added": "new",
    "unseen": "gone",
    "reshaped": "way/1",
    "misplaced": "astray",
    "candidate": "shed",
}
LON, LAT = project(shapely.Point(310, 205), GRID.crs, WGS84).coords[0]


def decide(view, question, name, decision):
    body = {"kind": "building", "id": name, "change": question, "decision": decision}
    request = DecisionRequest.model_validate(body, context=view.classes)
    assert Desk().decide(view, [request], "Ana")[0]["saved"]


def named(view, name, kind="building"):
    query = {"kind": kind, "id": name, "lon": LON, "lat": LAT}
    return FeatureRequest.model_validate(query, context=view.classes)


@pytest.fixture
def served(decoded):
    """A function that returns a layer's features in the tile at a place, by id, on the grid."""

    def served(view, layer, place=(LON, LAT), zoom=14):
        tile = tile_of(*place, zoom)
        data = vectors.tile(view, layer, Window.tile(*tile, GRID), detail=True)
        features = decoded(data, tile).to_crs(GRID.crs).dissolve("id") if data else None
        return dict(features.iterrows()) if data else {}

    return served


def on_grid(feature):
    return project(shapely.geometry.shape(feature["geometry"]), WGS84, GRID.crs)


def assert_page_shows_the_export(view, served):
    """Return the exported layers, with those of the classes as one `map`."""
    files = written(finished := exported(view))
    files["map"] = files.pop("buildings") | files.pop("roads")
    for layer, features in files.items():
        drawn = served(view, layer)
        assert drawn.keys() == features.keys(), layer
        for name, feature in features.items():
            properties = feature["properties"]
            assert drawn[name].geometry.hausdorff_distance(on_grid(feature)) < 0.6
            assert drawn[name].status == properties.get("status", drawn[name].status)
            clicked = find(view, layer, named(view, name, drawn[name]["class"]))
            assert on_grid(clicked) == on_grid(feature)
            shared = properties.keys() - {"routine", "replaces"}
            assert all(clicked["properties"][key] == properties[key] for key in shared)
    assert sum(one.total() for one in Digest(finished).counts.values()) == len(files["map"])
    return files


@pytest.mark.parametrize("decision", ["accepted", "rejected"])
@pytest.mark.parametrize("question", REVIEWED)
def test_each_decision_is_shown_as_it_is_exported_and_can_be_undone(
    tmp_path, served, question, decision
):
    view, name = changed_view(tmp_path), CHANGES[question]
    before = written(exported(view))
    decide(view, question, name, decision)
    files = assert_page_shows_the_export(view, served)
    in_map = files["map"].get(name)
    expected = {
        ("added", "accepted"): house(6),
        ("unseen", "rejected"): house(5),
        ("reshaped", "accepted"): house(0, 20),
        ("reshaped", "rejected"): house(0),
        ("misplaced", "accepted"): house(4),
        ("misplaced", "rejected"): shapely.affinity.translate(house(4), 2 - 6),
        ("candidate", "accepted"): house(7),
    }.get((question, decision))
    assert on_grid(in_map).hausdorff_distance(expected) < 0.01 if expected else not in_map

    is_dropped = (decision == "accepted") == (question == "unseen")
    assert [*served(view, "dropped")] == [name] * is_dropped
    clicked = find(view, "dropped" if is_dropped else "changes", named(view, name))
    assert (clicked["question"], clicked["properties"]["review"]) == (question, decision)
    queue = Desk().queue(view, Selection(changes=question), 0).features
    assert [one["properties"]["id"] for one in queue if one["properties"]["review"]] == [name]
    layer = "reshapes" if question == "reshaped" else "map"
    assert chip(view, find_change(view, layer, named(view, name))).outlines[1]

    decide(view, question, name, None)
    assert written(exported(view)) == before and not served(view, "dropped")


def test_the_flag_shows_the_undecided_outlines_in_the_map(tmp_path, served):
    view = replace(changed_view(tmp_path), takes_reshapes=True)
    files = assert_page_shows_the_export(view, served)
    assert files["map"]["way/1"]["properties"]["reshaped"]


def test_a_chip_shows_its_neighbours_as_reviewed(tmp_path):
    view = changed_view(tmp_path)

    def neighbours():
        wide = find_change(view, "map", named(view, "new"))._replace(geometry=house(5, 70))
        return sorted(style for style, _ in chip(view, wide).outlines[1] if " " not in style)

    assert neighbours() == ["moved", "unseen"]
    decide(view, "unseen", "gone", "accepted")
    decide(view, "candidate", "shed", "accepted")
    decide(view, "misplaced", "astray", "rejected")
    assert neighbours() == ["added", "kept"]


def test_an_accepted_outline_shows_far_into_a_block_that_has_only_a_copy(tmp_path, served):
    view, hall, shorter = changed_view(tmp_path), *(shapely.box(50, 50, x, 90) for x in (900, 850))
    east = Block(BLOCK[0] + 1, BLOCK[1])
    view.map.features.write(BLOCK, label("hall", hall))
    view.map.features.write(east, label("hall", hall, is_owner=False))
    view.map.proposals.write(BLOCK, label("hall", shorter, proposal="reduced", chance=0.9))
    (view.map.features.folder / f"{east.name}.json").write_text(json.dumps({}))
    decide(view, "reshaped", "hall", "accepted")
    place = project(shapely.Point(848, 70), GRID.crs, WGS84).coords[0]
    drawn = served(view, "map", place, zoom=18)["hall"].geometry
    assert np.isclose(drawn.bounds[2], 850, atol=0.5)
