"""Which of last year's decisions hold."""

import pytest
from shapely import LineString, MultiPolygon, box
from shapely.affinity import translate

from mapmend.core.classes import BUILDING, ROAD
from mapmend.results.earlier import carried_decisions

from county import HALVES, county
from mended import on_imagery

SHED, LANE = box(180, 20, 186, 26), LineString([(250, 120), (250, 220)])


def carried(tmp_path, decision="rejected", **now):
    for year in "then", "now":
        (tmp_path / year).mkdir()
    _, then = county(tmp_path / "then", added={BUILDING: [SHED], ROAD: [LANE]})
    then.decide("added", "reshaped", "unseen", decision=decision)
    _, mended = county(tmp_path / "now", **{"added": {}, "outlines": {}, "gone": []} | now)
    mended.decide("unseen", where=lambda *_: False)
    return [*carried_decisions(mended.finished, then.finished.review)]


@pytest.mark.parametrize(
    ("now", "holds"),
    [
        ({"added": {BUILDING: [translate(SHED, 3, 2)]}}, True),
        ({"added": {BUILDING: [box(180, 20, 186.5, 26.5)]}}, True),
        ({"added": {BUILDING: [box(180, 20, 189, 26)]}}, False),
        ({"added": {BUILDING: [translate(SHED, 7, 0)]}}, False),
        ({"added": {ROAD: [translate(LANE, 2, 0)]}}, True),
        ({"added": {ROAD: [LineString([(250, 120), (250, 270)])]}}, False),
        ({"outlines": {"pair": translate(HALVES, 1, 1)}}, True),
        ({"outlines": {"pair": on_imagery(MultiPolygon([box(120, 20, 144, 30)]))}}, False),
        ({"outlines": {"gone": on_imagery(box(90, 20, 100, 31))}}, False),
    ],
)
def test_a_change_that_has_grown_or_is_of_another_kind_is_asked_anew(tmp_path, now, holds):
    assert [line["decision"] for line in carried(tmp_path, **now)] == ["rejected"] * holds


def test_an_accepted_change_that_comes_back_is_asked_anew(tmp_path):
    assert not carried(tmp_path, "accepted", added={BUILDING: [SHED]})


def test_this_years_own_decision_stands(tmp_path):
    assert not carried(tmp_path, gone=["gone"])  # the county's reviewer has accepted that
