"""`mapmend compare` on two generated photos."""

import json
import shutil
from types import SimpleNamespace

import geopandas as gpd
import pandas as pd
import pyogrio
import pytest
import rasterio
from affine import Affine

from mapmend.dags import InputError, Job, commands, run
from mapmend.results.review import Review
from mapmend.results.reviewed import reviewed_features

from flights import DATES
from support import Reviewer, mapmend, read_map, read_metrics, serving


def found(flights, folder):
    """The town's houses, each with the properties of the feature that lies on it."""
    middles = flights.houses.to_crs(5070).representative_point().to_frame("geometry")
    ours = read_map(folder, "buildings").reset_index(names="ours")
    return middles.sjoin(ours, "left").assign(fate=flights.houses.fate)


@pytest.mark.parametrize(
    ("fate", "change", "status", "share"),
    [
        ("same", "same", "kept", 0.97),
        ("gone", "gone", "unseen", 0.85),
        ("new", "new", "added", 0.8),
        ("unmapped", "same", "added", 0.8),
        ("lost", "gone", "added", 0.7),
        ("clouded", "unsure", "kept", 1),
        ("no_data", "unsure", "kept", 1),
    ],
)
def test_each_house_gets_its_change(flights, compared, fate, change, status, share):
    houses = found(flights, compared).query("fate == @fate")
    assert len(houses) >= 3
    is_right = (houses.change == change) & (houses.status.replace("moved", "kept") == status)
    assert is_right.mean() >= share, houses[["change", "status", "reason"]].value_counts()
    if change == "unsure":
        assert {*houses.reason} == {"cloud" if fate == "clouded" else "no_data"}
    if change == "same":
        assert not houses.change.isin(["new", "gone"]).any()


def test_every_feature_has_a_change_and_both_dates(compared):
    roads, buildings = read_map(compared, "roads"), read_map(compared, "buildings")
    assert (roads.change == "same").mean() > 0.8 and not roads.change.isin(["new", "gone"]).any()
    judged = buildings[buildings.change != "unsure"]
    assert judged.change_confidence.between(0, 1).all() and buildings.change.notna().all()
    dates = judged[["earlier_date", "later_date"]].astype(str).drop_duplicates()
    assert dates.to_numpy().tolist() == [[*DATES]]


def test_the_list_the_metrics_and_the_report_agree(compared):
    buildings, listed = read_map(compared, "buildings"), read_map(compared, "differences")
    changed = buildings[buildings.change.isin(["new", "gone", "reshaped"])]
    assert sorted(listed[listed["class"] == "building"].index) == sorted(changed.index)
    comparison = (metrics := read_metrics(compared))["comparison"]
    assert comparison["offset"]["median_m"] == pytest.approx(5, abs=0.5)
    gone = buildings[buildings.change == "gone"]
    amount = comparison["changes"]["buildings"]["gone"]
    assert (amount["features"], amount["area_m2"]) == (len(gone), pytest.approx(gone.area_m2.sum()))
    report = (compared / "report.html").read_text()
    assert f"<b>{len(gone)}</b><br>{amount['area_m2']:,.0f} m²" in report and DATES[0] in report
    assert '<rect class="gone"' in report and not metrics["warnings"]


def test_exports_carry_the_change_and_add_nothing_that_is_gone(compared, tmp_path):
    out, buildings = shutil.copytree(compared, tmp_path / "run"), read_map(compared, "buildings")
    formats = "gpkg", "parquet", "pmtiles", "mended-gpkg", "editor", "maproulette"
    mapmend(
        "export",
        out,
        "--unreviewed",
        *(f"--format={one}" for one in formats),
    )
    exports, counts = out / "exports", buildings.change.value_counts().to_dict()
    tables = gpd.read_file(exports / "map.gpkg", layer="buildings")
    for table in tables, gpd.read_parquet(exports / "buildings.parquet"):
        assert table.change.value_counts().to_dict() == counts
        assert {*table.src_change.dropna()} == {"the user's"}
    assert "change" in pyogrio.read_info(exports / "map.pmtiles")["fields"]
    missing = buildings.query("status == 'added' and change != 'gone'")
    assert gpd.read_file(exports / "additions.geojson").building.notna().sum() == len(missing)
    mended = gpd.read_file(exports / "mended.gpkg")
    assert (mended.mapmend_change == "new").sum() == counts["new"]
    assert "missing from the later of two photos" in (exports / "maproulette.geojson").read_text()


def test_a_review_confirms_and_overrules_losses(compared, tmp_path):
    out = shutil.copytree(compared, tmp_path / "run")
    with serving(out) as (_, url):
        ana = Reviewer(url, "Ana")
        lost, standing, *_ = (one for one in ana.queue() if one["status"] == "unseen")
        ana.decide([lost], "accepted")
        ana.decide([standing], "rejected")
        unmapped = [
            *read_map(out, "buildings").query("status == 'added' and change == 'gone'").index
        ]
        ana.decide([one for one in ana.queue() if one["id"] == unmapped[0]], "accepted")
        place = {"kind": "building", "id": lost["id"], "lon": lost["at"][0], "lat": lost["at"][1]}
        earlier, later = ana.get("page/chip/map", **place).json()["photos"]
        assert earlier != later
    taught = reviewed_features(Review(out / "review.jsonl", "EPSG:5070"))
    assert sorted(one.is_there for one in taught) == [False, False, True]
    commands.export(out)
    buildings, listed = read_map(out, "buildings"), read_map(out, "differences")
    assert lost["id"] not in buildings.index and listed.review[lost["id"]] == "accepted"
    assert buildings.change[standing["id"]] == "same" and standing["id"] not in listed.index


def test_running_it_again_does_nothing_again(compared, tmp_path):
    out = shutil.copytree(compared, tmp_path / "run")
    before = {path: path.stat().st_mtime_ns for path in out.glob("work/*/*")}
    commands.resume(out)
    assert before == {path: path.stat().st_mtime_ns for path in out.glob("work/*/*")}
    assert json.loads(mapmend("status", out, "--json").stdout)["finished"]


def moved_copy(path, to, east_m):
    with rasterio.open(shutil.copy(path, to), "r+") as scene:
        scene.transform = Affine.translation(east_m, 0) @ scene.transform
    return to


@pytest.fixture(scope="module")
def holed(flights, compared, tmp_path_factory):
    """A comparison of a strip of the town, with a hole over one house and a misplaced east."""
    folder = tmp_path_factory.mktemp("holed")
    area = flights.area(0, 300, 640, 520)
    unmapped = found(flights, compared).to_crs(4326).clip(area)
    unmapped = unmapped.query("fate == 'unmapped' and change == 'same'")
    with rasterio.open(shutil.copy(flights.later, folder / "later.tif"), "r+") as scene:
        pixels, east = scene.read(), 2 * scene.width // 3
        pixels[..., east:] = pixels[:, ::-1, east:]
        house = unmapped.to_crs(scene.crs).geometry.x.idxmin()
        row, column = scene.index(*unmapped.to_crs(scene.crs).geometry[house].coords[0])
        reach = round(30 / scene.res[0])
        pixels[:, max(row - reach, 0) : row + reach, max(column - reach, 0) : column + reach] = 0
        scene.write(pixels)
    photos = {"imagery": flights.earlier, "later": scene.name, "labels": flights.labels}
    job = Job(**photos, init=compared / "model", steps=0, area=area)
    job = job.replace(add_above=0.1)  # so that the earlier photo alone is enough to add the house
    run(job := job.replace(block_size=512), out := folder / "run")
    return SimpleNamespace(job=job, out=out, house=house)


def test_a_hole_leaves_the_unmapped_unsure_and_a_misplaced_part_is_warned_of(flights, holed):
    assert "do not match on" in read_metrics(holed.out)["warnings"][-1]
    hidden = found(flights, holed.out).loc[holed.house]
    assert (hidden.status, hidden.change, hidden.reason) == ("added", "unsure", "no_data")


def test_the_block_size_changes_no_verdict(flights, holed, tmp_path):
    run(holed.job.replace(block_size=1024), tmp_path)
    small, large = (
        found(flights, out)[["change", "change_confidence"]] for out in (holed.out, tmp_path)
    )
    pd.testing.assert_frame_equal(small, large, atol=0.01)
    assert {*small.change} >= {"same", "gone", "new", "unsure"}


def test_photos_that_cannot_be_compared_are_refused(flights, tmp_path):
    job, out = Job(imagery=flights.earlier, labels=flights.labels), tmp_path / "run"
    refusals = {
        flights.earlier: "is in both",
        shutil.copy(flights.earlier, tmp_path / "twin.tif"): "is a copy of",
        moved_copy(flights.later, tmp_path / "far.tif", 5000): "do not overlap",
    }
    for later, words in refusals.items():
        with pytest.raises(InputError, match=words):
            commands.plan(job.replace(later=later), out)
    assert not out.exists()
    for settings, words in ({"later": "naip:18"}, "no flight"), ({"rounds": 0}, "Raise `--rounds`"):
        with pytest.raises(InputError, match=words):
            job.replace(**{"later": flights.later} | settings)


@pytest.mark.slow
def test_photos_that_lie_too_far_apart_are_refused_before_training(flights, tmp_path):
    later = moved_copy(flights.later, tmp_path / "off.tif", 70)
    job = "--labels", flights.labels, "--encoder-weights", "none"
    done = mapmend("compare", flights.earlier, later, *job, "--out", tmp_path / "run", code=2)
    assert "Check their georeferencing" in done.stderr and "train:" not in done.stdout
