"""Changes and proposals in the tiles, the review and the report."""

import math
from dataclasses import replace
from types import SimpleNamespace as Stub

import pytest
from changed import changed_view, exported, house

from mapmend.core.classes import BUILDING, ROAD
from mapmend.dags.reporting.metrics import class_changes
from mapmend.pipeline.metrics import Metrics
from mapmend.preview.progress import JobProgress
from mapmend.preview.report.digest import Digest
from mapmend.preview.report.page import write_report
from mapmend.preview.server import reviewing
from mapmend.preview.server.state import page_state
from mapmend.preview.tiles import vectors
from mapmend.preview.tiles.window import Window
from mapmend.tiling.grid import WGS84, project

from support import GRID, tile_of

LON, LAT = project(house(3).centroid, GRID.crs, WGS84).coords[0]


@pytest.fixture
def view(tmp_path):
    return changed_view(tmp_path)


def report(view, hidden):
    """The metrics and the report, where buildings are calibrated and roads are not."""
    digest = Digest(exported(view), view.area)
    fitted = Stub(hidden=hidden, additions=True, footprints=True)
    unfitted = Stub(hidden=[], additions=None, footprints=None)
    metrics = Metrics.model_construct(
        **dict.fromkeys(["version", "labels_date", "stopped"], ""),
        job={"add_above": 0.4},
        grid=Stub(crs=GRID.crs, resolution=1),
        area_km2=0.26,
        scenes=[],
        skipped=[],
        rounds=[Stub(layers={}, agreement_iou={}, training=Stub(steps=0, loss=None, device=None))],
        calibration={"building": Stub(examples=20, tenths=[(0.5, 0.6)])},
        map=digest.counts,
        review=digest.review,
        moves_applied=view.moves,
        routine_moves=digest.routine_moves,
        changes={
            "buildings": class_changes(BUILDING, digest, fitted, 0.4),
            "roads": class_changes(ROAD, digest, unfitted, 0.4),
        },
    )
    write_report(view, digest, metrics)
    return metrics, view.folder.report.read_text()


def test_tiles_show_proposals_and_leave_routine_moves_out(view, decoded):
    def served(layer, zoom=14, **options):
        tile = tile_of(LON, LAT, zoom)
        return decoded(
            vectors.tile(view, layer, Window.tile(*tile, GRID), zoom > 13, **options), tile
        )

    changes = served("changes")
    assert dict(zip(changes.id, changes.confidence)) == {"astray": 0.7, "gone": 0.8, "new": 0.6}
    assert served("changes", routine=True).routine.sum() == 3
    assert sorted(served("changes", 13).status) == ["added", "moved", "unseen"]
    assert {*served("reshapes").id} == {"way/1", "pair"}
    assert {*served("candidates").id} == {"shed", "lane"}
    assert {*served("candidates", 11).status} == {"candidate"}


def test_an_outline_is_queued_and_its_acceptance_changes_the_map(view):
    queued = {f["properties"]["id"]: f for f in reviewing.queue(view, 0, 1).features}
    assert {*queued} == {"way/1", "pair", "gone", "new"}

    def decide(name, decision):
        lon, lat = queued["pair"]["at"]
        body = {"kind": "building", "id": name, "lon": lon, "lat": lat, "decision": decision}
        request = reviewing.DecisionRequest.model_validate(body, context=view.classes)
        return reviewing.decide(view, request)

    assert decide("pair", "accepted") and decide("way/1", "rejected")
    assert not decide("suspect", "accepted")
    again = {f["properties"]["id"]: f["properties"] for f in reviewing.queue(view, 0, 1).features}
    assert (again["pair"]["kind"], again["pair"]["review"]) == ("split", "accepted")
    [buildings] = exported(view).batches("buildings")
    assert [f["geometry"]["type"] for f in buildings if "reshaped" in f["properties"]] == [
        "MultiPolygon"
    ]
    metrics, _ = report(view, [])
    changes = metrics.changes["buildings"]
    assert (changes.reshapes, changes.reshaped) == (1, 1)
    assert metrics.review == {"accepted": 1, "rejected": 1}


def test_the_report_states_the_common_shift_and_what_came_back(view):
    metrics, text = report(view, [0] * 5 + [0.4] * 15)
    routine = metrics.routine_moves
    assert routine.features == 3 and routine.distance_m == pytest.approx(3, abs=0.1)
    assert math.hypot(routine.dx_m, routine.dy_m) == pytest.approx(3, abs=0.1)
    for words in (
        "3 feature(s) only moved with their neighbourhood",
        "Of 20 buildings that were hidden as a test, 75% came back",
        "too few roads to calibrate on, so fixed rules decided which are added,",
        "1 misplaced; 2 new outline(s) proposed, 0 taken; 1 candidate(s) not added",
        "1 in shadow",
        "Routine moves<br><b>3</b>",
        "astray · confidence 0.70",
        "way/1 · confidence 0.65",
    ):
        assert words in text
    assert "shaded ·" not in text and "Hit rate" not in text
    metrics, text = report(view, [0.9] * 19)
    assert metrics.changes["buildings"].came_back is None and "came back" not in text


def test_a_trusted_map_has_no_moves(view):
    view = replace(view, trusts_map=True, moves=False, moved_over_m=math.inf)
    view.folder.review.write_text('{"moves": true}\n')
    state = page_state(view, JobProgress(finished=True, stopped="", stages=[]), "")
    assert state.trusts_map and not state.moves
    metrics, text = report(view, [])
    assert metrics.map["buildings"] == {"kept": 5, "unseen": 1, "added": 1}
    assert "The map is trusted" in text and "Routine moves" not in text
