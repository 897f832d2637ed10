"""The table of changes, for an assessor."""

import csv

import openpyxl
import pytest
import shapely
from PIL import Image
from shapely import box

from mapmend.core.errors import InputError
from mapmend.results.writers.formats import ExportOptions
from mapmend.tiling.grid import WGS84, project

from county import NEW_HOUSE, county, write
from support import GRID

PARCELS = {
    "007": box(0, 0, 95, 50),
    "=1+1": box(95, 0, 185, 50),
    "12": box(185, 0, 400, 50),
    "idle": box(0, 400, 50, 450),
    "far": box(5000, 0, 5050, 50),
}


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [*csv.DictReader(file)]


@pytest.fixture
def mended(tmp_path):
    _, mended = county(tmp_path, misplaced=["attached"])
    write(tmp_path / "parcels.gpkg", "parcels", PARCELS.values(), "Polygon", {"APN": [*PARCELS]})
    return mended.decide("reshaped", decision="rejected").decide("added", where=lambda _, g: g.area)


def test_a_row_for_each_change_with_its_areas_place_and_picture(mended):
    rows = read(mended.export("csv"))
    found = [[row[name] for name in ("class", "kind", "decision")] for row in rows]
    assert sorted(found) == [
        ["building", "added", "accepted"],
        ["building", "misplaced", "undecided"],
        ["building", "reshaped", "rejected"],
        ["building", "unseen", "accepted"],
        *[["road", "added", "undecided"]] * 2,
    ]
    buildings = {row["kind"]: row for row in rows if row["class"] == "building"}
    areas = {
        k: [float(row[f"area_{n}_m2"]) for n in ("before", "after", "change")]
        for k, row in buildings.items()
    }
    assert areas == {
        "added": [0, 100, 100],
        "misplaced": [100, 100, 0],
        "reshaped": [300, 250, -50],
        "unseen": [100, 0, -100],
    }
    new = buildings["added"]
    place = shapely.Point(float(new["longitude"]), float(new["latitude"]))
    assert NEW_HOUSE.contains(project(place, WGS84, GRID.crs))
    assert new["link"].endswith(f"/{new['latitude']}/{new['longitude']}")
    assert len({(mended.exports / row["picture"]).read_bytes() for row in rows}) == len(rows)
    assert Image.open(mended.exports / new["picture"]).width > 700
    assert not (mended.exports / "summary.csv").exists()


def test_by_parcel_in_feet_with_ids_that_stay_text(mended, tmp_path):
    rows = read(mended.export("csv", by=tmp_path / "parcels.gpkg", by_id="APN", units="ft"))
    parcels = {row["kind"]: row["APN"] for row in rows if row["class"] == "building"}
    assert parcels == {"misplaced": "007", "unseen": "'=1+1", "reshaped": "'=1+1", "added": "12"}
    summary = {row["APN"]: row for row in read(mended.exports / "summary.csv")}
    assert {name: int(row["changes"]) for name, row in summary.items()} == {
        "007": 1,
        "'=1+1": 2,
        "12": 1,
        "idle": 0,
        "": 2,
    }
    assert float(summary["12"]["area_change_ft2"]) == pytest.approx(1076.4, abs=0.1)
    lost = summary["'=1+1"]
    assert (lost["rejected"], lost["reshaped"], lost["area_change_ft2"]) == ("1", "0", "-1076.4")
    book = openpyxl.load_workbook(mended.exports / "changes.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {"007", "=1+1", "12"} <= {cell.value for cell in cells if cell.data_type == "s"}
    assert "f" not in {cell.data_type for cell in cells}
    assert sorted(one.anchor._from.row for one in book["Changes"]._images) == [*range(1, 7)]
    mended.export("csv", statuses=["kept"])
    assert not read(mended.exports / "changes.csv") and not [*mended.exports.glob("pictures/*")]
    assert not (mended.exports / "summary.csv").exists()


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_parcel_with_a_broken_corner_is_not_left_out_silently(mended, tmp_path, caplog):
    broken = shapely.Polygon([(185, 0), (400, 0), (float("nan"), 50), (185, 50)])
    shapes = [PARCELS["007"], broken]
    write(tmp_path / "broken.gpkg", "parcels", shapes, "Polygon", {"APN": ["007", "12"]})
    mended.export("csv", by=tmp_path / "broken.gpkg", by_id="APN")
    assert "1 row(s) of" in caplog.text


def test_wrong_options_are_refused_with_their_cause(mended, tmp_path):
    with pytest.raises(InputError, match=r"no column PIN\. It has APN"):
        mended.export("csv", by=tmp_path / "parcels.gpkg", by_id="PIN")
    assert not [*mended.exports.glob("*")]
    for name, options, cause in (
        ("csv", {"by": "parcels.gpkg"}, "together"),
        ("gpkg", {"units": "ft"}, "is for `--format` csv"),
        ("xls", {}, "no format xls"),
    ):
        with pytest.raises(InputError, match=cause):
            ExportOptions([name], **options).check(mends=True)
