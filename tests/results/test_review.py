import numpy as np
import pytest
import shapely
from shapely.affinity import translate

from mapmend.core.errors import DamagedFileError
from mapmend.results.review import Review, record
from mapmend.tiling.grid import WGS84, project

from support import GRID

HOUSE, ROAD = shapely.box(0, 0, 10, 10), shapely.LineString([(0, 30), (90, 30)])


def verdicts(path, *features):
    names, shapes = [feature[:3] for feature in features], [feature[3] for feature in features]
    entries = Review(path, GRID.crs).entries_for(names, np.array(shapes))
    return [entry and entry.decision for entry in entries]


def decide(path, kind, status, name, shape, decision):
    geometry = shapely.geometry.mapping(project(shape, GRID.crs, WGS84))
    names = {"class": kind, "status": status, "id": name}
    record(path, names | {"decision": decision, "geometry": geometry})


def test_decisions_pass_by_overlap_to_the_features_of_a_new_run(tmp_path):
    decide(path := tmp_path / "review", "building", "added", "a", HOUSE, "rejected")
    decide(path, "road", "added", "r", ROAD, "accepted")
    again = "building", "added", "b", translate(HOUSE, 2, 1)
    assert verdicts(
        path,
        again,
        ("building", "added", "next door", translate(HOUSE, 8)),
        ("building", "unseen", "mine", HOUSE),
        ("road", "added", "s", translate(ROAD, 5, 1)),
        ("road", "added", "across", shapely.LineString([(40, 0), (40, 90)])),
    ) == ["rejected", None, None, "accepted", None]
    decide(path, *again, None)
    assert verdicts(path, again) == verdicts(path, ("building", "added", "a", HOUSE)) == [None]


def test_a_decision_holds_whether_a_run_adds_a_feature_or_only_proposes_it(tmp_path):
    decide(path := tmp_path / "review", "building", "candidate", "a", HOUSE, "rejected")
    decide(path, "road", "added", "r", ROAD, "accepted")
    again = ("building", "added", "a", HOUSE), ("road", "candidate", "s", ROAD)
    assert verdicts(path, *again) == ["rejected", "accepted"]


def test_a_decision_stays_with_its_own_feature(tmp_path):
    decide(path := tmp_path / "review", "building", "unseen", "1", HOUSE, "accepted")
    twins = [("building", "unseen", name, HOUSE) for name in "12"]
    assert verdicts(path, *twins) == ["accepted", None]
    neighbour = "building", "unseen", "1", translate(HOUSE, 20)
    assert verdicts(path, neighbour, twins[1]) == [None, "accepted"]
    assert verdicts(path, ("building", "unseen", "1", translate(HOUSE, 500))) == [None]


def test_a_deletion_follows_its_label_but_not_a_key_that_another_has_taken(tmp_path):
    decide(path := tmp_path / "review", "building", "unseen", "1", HOUSE, "accepted")
    assert verdicts(path, ("building", "unseen", "1", translate(HOUSE, 15))) == ["accepted"]
    assert verdicts(path, ("building", "unseen", "1", shapely.box(15, 0, 27, 9))) == [None]


@pytest.mark.parametrize("damage", [b'"clasz"', b"\0" * 7])
def test_a_damaged_line_is_named_and_one_that_a_crash_cut_is_passed_over(tmp_path, damage):
    (path := tmp_path / "review").write_text('{"class": "buil')
    decide(path, "building", "added", "a", HOUSE, "rejected")
    assert verdicts(path, ("building", "added", "a", HOUSE)) == ["rejected"]
    path.write_bytes(path.read_bytes().replace(b'\n{"class"', b"\n{" + damage))
    with pytest.raises(DamagedFileError, match="Line 2 of"):
        Review(path, GRID.crs)
