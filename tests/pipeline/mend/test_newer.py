"""Features that are newer than the photo, under fixed rules and in a comparison."""

import numpy as np
import pytest
import shapely
from shapely import LineString, affinity

from mapmend.core.classes import BASE_CLASSES
from mapmend.pipeline.dates.reconcile import reconcile
from mapmend.pipeline.dates.verdicts import Dates
from mapmend.pipeline.mend.block import Policy, mend
from mapmend.pipeline.mend.tally import tally
from mapmend.tiling.grid import Block

from support import SCENE, features, houses, pixels, probabilities

HOUSES = houses()[:60]
BUILT = shapely.box(300, 100, 315, 115)
MAIN, BYPASS = LineString([(10, 285), (500, 285)]), LineString([(400, 250), (400, 10)])


@pytest.mark.parametrize(
    ("date", "status", "reason"),
    [("2022-05-01", "kept", "newer"), ("2022", "unseen", ""), (None, "unseen", "")],
)
def test_a_feature_is_spared_only_if_it_is_known_to_be_newer(
    make_world, tmp_path, date, status, reason
):
    drawn = [affinity.translate(house, 3, 0) for house in HOUSES]
    labels = features([BUILT, *drawn], [MAIN, BYPASS]).assign(since="2022-08-01")
    judged = make_world(tmp_path, labels, probabilities(HOUSES, [MAIN]), date=date).labels
    absent, shown = judged.iloc[[0, -1]], judged.iloc[1:-1]
    assert {*absent.status} == {status} and {*absent.reason} == {reason}
    assert {*shown.reason} == {""} and np.allclose(shown.dx[:-1], -3, atol=0.5)
    judged = judged.reset_index()
    assert tally(judged, judged.assign(status="kept", reason=""), BASE_CLASSES).changed == 2


def test_a_comparison_calls_nothing_gone_that_is_newer_than_the_later_photo(make_world, tmp_path):
    lots = [affinity.translate(BUILT, 0, 100 * number) for number in range(3)]
    labels = features(lots).assign(since=["2024-01-01", "", "2020-01-01"])
    photos = ("2018", probabilities(lots[:2])), ("2022", probabilities())
    worlds = [make_world(tmp_path / date, labels, seen, date=date) for date, seen in photos]
    (labels, earlier), (_, later) = (world.inputs[Block(0, -1)] for world in worlds)
    similarity = np.full((1, *SCENE.shape), 255) * (probabilities(lots[:2])[:1] == 0)
    dates = Dates(earlier, later, pixels(tmp_path, "similarity", similarity))
    maps = (mend(labels, Block(0, -1), photo, {}, Policy()) for photo in (earlier, later))
    compared = reconcile(*maps, dates, Policy()).features
    assert compared[["change", "status", "reason"]].to_numpy().tolist() == [
        ["unsure", "kept", "newer"],
        ["gone", "unseen", ""],
        ["same", "unseen", ""],
    ]
    assert compared.change_chance.max() <= 0.95
