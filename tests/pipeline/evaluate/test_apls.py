import numpy as np
import pandas as pd
import pytest
import shapely

from mapmend.dags import evaluate
from mapmend.pipeline.evaluate.apls import apls


def test_apls_charges_for_a_gap_and_a_detour_and_nothing_for_an_optional_road():
    def lines(*rows):
        return np.array([shapely.LineString(row) for row in rows], object)

    street, lane = [(0, 0), (100, 0), (200, 0)], [(100, 0), (100, 100)]
    broken = lines([(0, 0), (120, 0)], [(130, 0), (200, 0)])
    assert apls(lines(street, lane), lines(street), lines(lane)) == pytest.approx(1)
    assert apls(broken, lines(street), lines()) == pytest.approx(2 * 0.4 / 1.4)  # 4 routes of 10
    ring = [(0, 0), (200, 0), (200, 200), (0, 200), (0, 0)]
    assert 0.6 < apls(lines([(10, 0), *ring[1:]]), lines(ring), lines()) < 0.9
    assert apls(lines(), lines(street), lines()) == 0


def test_spacenet_apls_is_reproduced(data):
    folder = data / "metrics" / "apls"
    public = pd.read_csv(folder / "scores_delta50_all_edges.csv")
    ours = [
        evaluate(*(folder / side / f"{name}.geojson" for side in ("proposal", "truth")))["roads"]
        for name in public.outroot
    ]
    errors = [scores["apls"] for scores in ours] - public.APLS
    assert abs(errors.mean()) < 0.02 and abs(errors).median() < 0.005


def test_a_map_with_a_service_road_as_a_short_cut_matches_itself():
    bend = shapely.linestrings([[(0, 0), (0, 300), (100, 300), (100, 0)]])
    short_cut = shapely.linestrings([[(0, 0), (100, 0)]])
    both = np.r_[bend, short_cut]
    assert apls(both, bend, short_cut) < apls(both, bend, short_cut, bend) == pytest.approx(1)
