"""Outlines that reviewers correct and draw, from the request to the exports."""

import json
from dataclasses import replace

import pytest
import shapely
from changed import changed_view, exported, house, written
from shapely import LineString, box
from shapely.affinity import translate

from mapmend.preview.server.deciding import BadShapeError
from mapmend.preview.server.messages import DecisionRequest
from mapmend.preview.server.reviewing import Desk
from mapmend.results.review import Review
from mapmend.results.writers.changes.rows import listed_changes
from mapmend.tiling.grid import WGS84, project

from county import county, on_grid, read
from mended import on_imagery
from support import GRID


@pytest.fixture
def view(tmp_path):
    return changed_view(tmp_path)


def decide(view, name, outline=None, decision="accepted", kind="building", **more):
    """Return whether a decision is saved."""
    outline = outline and json.loads(shapely.to_geojson(project(outline, GRID.crs, WGS84)))
    request = {"kind": kind, "id": name, "decision": decision, "outline": outline} | more
    [outcome] = Desk().decide(
        view, [DecisionRequest.model_validate(request, context=view.classes)], ""
    )
    return outcome["saved"]


def exported_on(view, ground):
    """Return the bounds of the exported buildings that meet some ground."""
    features = written(exported(view))["buildings"].values()
    shapes = (project(shapely.geometry.shape(one["geometry"]), WGS84, GRID.crs) for one in features)
    return [tuple(round(n, 1) for n in one.bounds) for one in shapes if one.intersects(ground)]


def test_a_drawing_over_a_candidate_or_a_rejected_addition_is_exported_once_as_drawn(view):
    decide(view, "new", decision="rejected")
    for place in 6, 7:
        assert decide(view, f"drawn-{place}", house(place, 14), seen=None)
        assert exported_on(view, house(place)) == [house(place, 14).bounds]
    assert [one for _, one in exported(view).decisions() if one] == ["accepted"] * 2
    assert decide(view, "drawn-7", house(7, 12), seen="accepted")
    assert exported_on(view, house(7)) == [house(7, 12).bounds]


def test_nothing_is_drawn_where_the_map_has_it(view):
    lane = LineString([(100, 100), (180, 100)])
    assert decide(view, "a house", house(-2)) and decide(view, "a lane", lane, kind="road")
    assert decide(view, "gone", decision="rejected")
    for taken in house(2), house(-2), house(5), house(6).buffer(6), translate(lane, 10, 2):
        with pytest.raises(BadShapeError, match="has one there already"):
            decide(view, "another", taken, kind="building" if taken.area else "road")
    assert decide(view, "a crossing", LineString([(140, 60), (140, 140)]), kind="road")


def test_an_outline_replaces_no_decision_that_was_not_shown(view):
    assert decide(view, "new", house(6, 12), seen=None)
    assert not decide(view, "new", house(6, 14), seen=None)
    assert decide(view, "new", seen=None)  # agreeing keeps the outline
    assert exported_on(view, house(6)) == [house(6, 12).bounds]


def test_a_corrected_move_is_one_change(view):
    decide(view, "astray", house(4, 12))
    assert exported_on(view, house(4)) == [house(4, 12).bounds]
    assert [row.question for row, _ in listed_changes(exported(view)) if row.id == "astray"] == [
        "misplaced"
    ]


@pytest.mark.parametrize("dragged_m", [0, 6])
def test_an_outline_follows_its_label_unless_it_was_dragged_there(view, dragged_m):
    decide(view, "astray", translate(house(4, 11), dragged_m))
    review = Review(view.folder.review, GRID.crs)
    followed = review.corrected(review.latest[0], translate(house(4), 6))
    assert followed.hausdorff_distance(translate(house(4, 11), 6)) < 0.01


def test_apply_takes_a_correction_of_what_it_has_inserted(tmp_path):
    path, mended = county(tmp_path)
    for width in 10, 16:
        decide(view := mended.finished.view, "drawn", on_imagery(box(200, 300, 200 + width, 310)))
        mended.finished = replace(mended.finished, review=Review(view.folder.review, GRID.crs))
        assert mended.apply(path).edits
    assert not mended.apply(path).edits
    assert [round(on_grid(row).area) for row in read(path, "Footprints") if row["wkb"]].count(
        160
    ) == 1
