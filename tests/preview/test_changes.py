"""Changes and proposals in the tiles, the review and the report."""

import math
import re
from dataclasses import replace
from types import SimpleNamespace as Stub

import numpy as np
import pytest
from changed import BLOCK, changed_view, exported, house, label, row, with_map, written

from mapmend.core.classes import BUILDING, ROAD
from mapmend.dags.reporting.metrics import class_changes
from mapmend.dags.reporting.progress import JobProgress
from mapmend.pipeline.metrics import Metrics, Recall
from mapmend.preview.server.messages import DecisionRequest, Selection
from mapmend.preview.server.reviewing import Desk
from mapmend.preview.server.state import page_state
from mapmend.preview.tiles import vectors
from mapmend.results.pictures.chips import CLOSEST_M, PICTURE, chip
from mapmend.results.pictures.nearby import current_review
from mapmend.results.pictures.window import Window
from mapmend.results.report.digest import Digest
from mapmend.results.report.page import write_report
from mapmend.results.review import REVIEWED
from mapmend.results.table import rows
from mapmend.tiling.grid import WGS84, project

from support import GRID, tile_of

LON, LAT = project(house(3).centroid, GRID.crs, WGS84).coords[0]


@pytest.fixture
def view(tmp_path):
    return changed_view(tmp_path)


def report(view, self_test):
    """The metrics and the report, where buildings are calibrated and roads are not."""
    digest = Digest(exported(view))
    metrics = Metrics.model_construct(
        **dict.fromkeys(["version", "labels_date", "stopped"], ""),
        job={"add_above": 0.4},
        grid=Stub(crs=GRID.crs, resolution=1),
        area_km2=0.26,
        scenes=[],
        given={},
        skipped=[],
        rounds=[Stub(layers={}, agreement_iou={}, training=Stub(steps=0, loss=None, device=None))],
        calibration={"building": Stub(examples=20, tenths=[(0.5, 0.6)])},
        map=digest.counts,
        review=digest.review,
        moves_applied=view.map.is_moved,
        routine_moves=digest.routine_moves,
        changes={
            "buildings": class_changes(BUILDING, digest, False, self_test),
            "roads": class_changes(ROAD, digest, True, {}),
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
    assert dict(zip(changes.id, changes.confidence)) == {
        "astray": 0.7,
        "gone": 0.8,
        "new": 0.6,
        "way/1": 0.65,
        "pair": 0.85,
    }
    assert served("changes", routine=True).routine.sum() == 3
    assert {*served("changes", 13).status} == {"added", "moved", "unseen", "reshaped"}
    assert {*served("reshapes").id} == {"way/1", "pair"}
    assert {*served("candidates").id} == {"shed", "lane"}
    assert {*served("candidates", 11).status} == {"candidate"}


def queued(view, **selection):
    """By id, the properties of what is in a queue, in its order."""
    features = Desk().queue(view, Selection(**selection), 0).features
    return {feature["properties"]["id"]: feature["properties"] for feature in features}


def change(view, name):
    return next(one for one in rows(Desk().changes(view).frame) if one.id == name)


def decide(view, name, decision, kind="building"):
    body = {"kind": kind, "id": name, "decision": decision}
    return Desk().decide(view, [DecisionRequest.model_validate(body, context=view.classes)], "Ana")


def test_one_queue_has_every_kind_of_change_surest_first_or_by_place(view):
    surest = ["pair", "gone", "astray", "way/1", "new", "shed", "lane"]
    assert [*queued(view, changes=REVIEWED, order="surest")] == surest
    assert [*queued(view, changes=REVIEWED, order="surest", least=0.2)] == surest[:-1]
    assert [*queued(view)] == ["way/1", "pair", "astray", "gone", "new"]
    shares = [queued(view, changes=REVIEWED, share=n, shares=2) for n in range(2)]
    assert all(shares) and sorted([*shares[0], *shares[1]]) == sorted(surest)
    assert decide(view, "astray", "rejected") and decide(view, "lane", "accepted", "road")
    assert [*queued(view, undecided=True)] == ["way/1", "pair", "gone", "new"]
    progress = Desk().progress(view, Selection(changes=REVIEWED))
    assert progress[:2] == (7, {"reshaped": 2, "unseen": 1, "added": 1, "candidate": 1})
    assert (
        "of the 1 misplaced features is 0%"
        in Desk().progress(view, Selection(changes="misplaced")).precision
    )
    assert dict(exported(view).decisions()) == {
        name: entry and entry.decision
        for changes in [Desk().changes(view)]
        for name, entry in zip(changes.names, changes.entries(current_review(view)))
    }


def test_a_chip_shows_where_a_misplaced_label_belongs_even_if_the_moves_are_left(view):
    view.labels.store.write(BLOCK, label("astray", house(4)))  # where the map has it, too
    feature = change(view, "astray")
    before, after = (dict(side) for side in chip(view, feature).outlines)
    lefts = [
        min(map(float, re.findall(r"([\d.]+),", path)))
        for path in (before["given subject"], after["moved subject"])
    ]
    assert lefts[1] - lefts[0] == pytest.approx(6 * PICTURE / CLOSEST_M, rel=0.1)


def test_a_chip_is_closer_to_a_class_of_small_houses(view):
    feature, widths = change(view, "new"), []
    for scale in 1, 0.5:
        small = replace(view, classes=(replace(BUILDING, scale=scale), ROAD))
        path = dict(chip(small, feature).outlines[1])["added subject"]
        widths.append(np.ptp([*map(float, re.findall(r"([\d.]+),", path))]))
    assert widths[1] > 1.7 * widths[0]


def test_a_decision_is_not_lost_when_a_job_redraws_the_map_under_it(view, tmp_path):
    desk, redrawn = Desk(), changed_view(tmp_path / "next round")
    redrawn.map.features.write(BLOCK, row("traced again", house(6, 11), chance=0.6))
    redrawn = replace(redrawn, folder=view.folder)
    desk.queue(view, Selection(), 0)
    body = {"kind": "building", "id": "new", "decision": "rejected", "seen": None}
    request = DecisionRequest.model_validate(body, context=view.classes)
    assert desk.decide(redrawn, [request], "Ana")[0]["saved"]
    assert queued(redrawn)["traced again"]["review"] == "rejected"


def test_an_accepted_outline_changes_the_map(view):
    assert decide(view, "pair", "accepted") and decide(view, "way/1", "rejected")
    assert not decide(view, "plain", "accepted")
    pair = queued(view)["pair"]
    assert (pair["kind"], pair["review"], pair["reviewer"]) == ("split", "accepted", "Ana")
    buildings = written(exported(view))["buildings"].values()
    assert [f["geometry"]["type"] for f in buildings if "reshaped" in f["properties"]] == [
        "MultiPolygon"
    ]
    metrics, _ = report(view, {})
    changes = metrics.changes["buildings"]
    assert (changes.reshapes, changes.reshaped) == (1, 1)
    assert metrics.review == {"accepted": 1, "rejected": 1}


def test_the_report_states_the_common_shift_and_what_came_back(view):
    new = {"small": Recall(planted=20, found=15), "large": Recall(planted=10, found=9)}
    metrics, text = report(view, {"new": new, "gone": {"small": Recall(planted=20, found=12)}})
    assert (metrics.changes["buildings"].hidden, metrics.changes["buildings"].came_back) == (
        30,
        0.8,
    )
    routine = metrics.routine_moves
    assert routine.features == 3 and routine.distance_m == pytest.approx(3, abs=0.1)
    assert math.hypot(routine.dx_m, routine.dy_m) == pytest.approx(3, abs=0.1)
    for words in (
        "3 features only moved with the neighbourhood",
        "found 15 of 20 small and 9 of 10 large ones that it hid (new); and 12 of 20 small ones",
        "too few roads to calibrate on, so fixed rules decided which are added,",
        "1 misplaced; 2 new outlines proposed, 0 taken; 1 candidate not added",
        "1 in shadow",
        "Routine moves<br>3 buildings",
        "astray · confidence 0.70",
        "way/1 · confidence 0.65",
    ):
        assert words in text
    assert "shaded ·" not in text and "Hit rate" not in text
    metrics, text = report(view, {})
    assert metrics.changes["buildings"].came_back is None and "has no self-test" in text


def test_a_trusted_map_has_no_moves(view):
    view = with_map(replace(view, trusts_map=True), is_moved=False, moved_over_m=math.inf)
    view.folder.review.write_text('{"moves": true}\n')
    state = page_state(
        view, JobProgress(finished=True, stopped="", stages=[], state="finished", command=None)
    )
    assert state.trusts_map and not state.moves
    metrics, text = report(view, {})
    assert metrics.map["buildings"] == {"kept": 5, "unseen": 1, "added": 1}
    assert "The map is trusted" in text and "Routine moves" not in text
