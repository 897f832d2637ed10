"""The map and its edits in the user's own schema."""

import logging
import shutil
from contextlib import nullcontext

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyogrio
import pytest
import shapely
from shapely import LineString, box
from shapely.affinity import translate

from mapmend.core.classes import BUILDING, ROAD
from mapmend.core.errors import InputError
from mapmend.results.writers.database.geometry import Type, with_vertices
from mapmend.tiling.grid import project

from county import (
    CRS,
    HALVES,
    HOUSES,
    LANES,
    NEW_HOUSE,
    STREETS,
    county,
    execute,
    on_grid,
    read,
    write,
)
from geodata import MORE_CLASSES, PARKING, save
from mended import OWN_MOVE, SHIFT, Mended, on_imagery
from support import GRID

SUFFIXES = pytest.mark.parametrize("suffix", [".gpkg", ".gdb"])


@pytest.fixture(autouse=True)
def messages(caplog):
    caplog.set_level(logging.INFO, "mapmend")
    return caplog


def schema(path, layer):
    info = pyogrio.read_info(path, layer)
    names = "fields", "dtypes", "crs", "fid_column", "geometry_name", "geometry_type"
    return [str(info[name]) for name in names]


def vertices(row):
    return {*map(tuple, shapely.get_coordinates(shapely.from_wkb(row["wkb"])).tolist())}


def is_at(row, geometry, crs=CRS):
    return on_grid(row, crs).hausdorff_distance(geometry) < 0.01


@SUFFIXES
def test_the_mended_file_has_the_users_schema_and_every_row_that_did_not_change(tmp_path, suffix):
    path, mended = county(tmp_path, suffix)
    out = mended.export_all(f"mended-{suffix[1:]}")
    assert pyogrio.list_layers(out).tolist() == pyogrio.list_layers(path).tolist()
    assert all(schema(out, layer) == schema(path, layer) for layer in ("Footprints", "Streets"))
    before, after = ({row["ID"]: row for row in read(one, "Footprints")} for one in (path, out))
    assert all(after[name] == before[name] for name in ("kept", "outside", "nowhere"))
    for name in "moved", "attached":
        assert is_at(after[name], on_imagery(HOUSES[name]))
        assert after[name] | {"wkb": None} == before[name] | {"wkb": None}
    assert len(vertices(after["moved"]) & vertices(after["attached"])) == 2
    *parts, new = (row for name, row in after.items() if name not in before)
    assert "gone" not in after and is_at(new, NEW_HOUSE)
    assert (new["floors"], new["use"]) == (None, "unknown")
    assert new["number"] == 23 + len(parts) and len(new["GlobalID"]) == 38
    assert len({row["GlobalID"] for row in after.values()}) == len(after)
    if suffix == ".gpkg":  # its layer takes no multi-part geometry
        assert is_at(after["pair"], HALVES.geoms[0]) and is_at(parts[0], HALVES.geoms[1])
        assert parts[0]["built"] == before["pair"]["built"]
    else:
        assert is_at(after["pair"], HALVES) and not parts


@SUFFIXES
def test_lines_that_met_still_meet_and_new_ones_end_on_vertices(tmp_path, suffix):
    path, mended = county(tmp_path, suffix)
    stays, moves, beyond, *lanes = read(mended.export_all(f"mended-{suffix[1:]}"), "Streets")
    given = read(path, "Streets")
    assert beyond == given[2] and vertices(stays) > vertices(given[0])
    for first, second in (stays, moves), (moves, beyond), (stays, lanes[0]), (moves, lanes[1]):
        assert len(vertices(first) & vertices(second)) == 1
    assert is_at(moves, LineString([(200, 100), (303, 104), (700, 100)]))
    assert on_grid(lanes[0]).hausdorff_distance(LANES[0]) < 0.5 and is_at(lanes[1], LANES[1])


@SUFFIXES
def test_the_edits_are_the_difference_between_the_two_files(tmp_path, suffix):
    path, mended = county(tmp_path, suffix)
    out, edits = (mended.export_all(f"{name}-{suffix[1:]}") for name in ("mended", "edits"))
    for layer in "Footprints", "Streets":
        rows = {row["number"]: row for row in read(path, layer)}
        for row in read(edits, layer):
            edit, old = row.pop("mapmend_edit"), rows.pop(row["number"], None)
            assert (old is None, old == row) == (edit == "insert", edit == "delete")
            if edit != "delete":
                rows[row["number"]] = row
        assert [rows[number] for number in sorted(rows)] == read(out, layer)


def test_moved_lines_are_the_maps_own(tmp_path):
    path = write(tmp_path / "roads.gpkg", "roads", [STREETS["Moves"]], "LineString", {"n": [1]})
    mended = Mended(tmp_path, [path])
    [[line]] = (table.geometry for table in mended.finished.reviewed())
    assert is_at(read(mended.export_all("mended-gpkg"))[0], line)


def test_additions_alone_are_fitted_to_rows_that_stay(tmp_path):
    path, mended = county(tmp_path)
    out = mended.export_all("mended-gpkg", statuses=["added"], annotate=True)
    *houses, new = read(out, "Footprints")
    assert [row["wkb"] for row in houses] == [row["wkb"] for row in read(path, "Footprints")]
    assert is_at(new, box(180, 20, 190, 30)) and new["mapmend_confidence"] == 0.9
    statuses = [row["mapmend_status"] for row in (*houses, new)]
    assert statuses == ["kept", "moved", "moved", "unseen", "moved", None, None, "added"]
    _, moves, _, _, lane = read(out, "Streets")
    assert moves["wkb"] == read(path, "Streets")[1]["wkb"] and vertices(moves) & vertices(lane)
    unsure = read(mended.export_all("edits-gpkg", min_confidence=0.95), "Streets")
    assert [row["mapmend_edit"] for row in unsure] == ["update"]


def test_undecided_changes_and_routine_moves_are_no_edits_and_are_counted(tmp_path, messages):
    path, mended = county(tmp_path, misplaced=["attached"])
    edits = mended.export("edits-gpkg")
    assert [(row["ID"], row["mapmend_edit"]) for row in read(edits, "Footprints")] == [
        ("gone", "delete")
    ]
    assert not read(edits, "Streets")
    assert "leave out 5 undecided change(s): 3 added, 1 misplaced, 1 reshaped" in messages.text
    out = mended.export("mended-gpkg")
    assert read(out, "Streets") == read(path, "Streets")
    assert read(out, "Footprints") == [r for r in read(path, "Footprints") if r["ID"] != "gone"]


def test_unreviewed_deletes_nothing_and_takes_outlines_only_as_the_map_does(tmp_path, messages):
    _, mended = county(tmp_path)
    mended.decide("unseen", decision=None)
    mended.replace_view(takes_reshapes=False)
    edits = read(mended.export("edits-gpkg", unreviewed=True), "Footprints")
    assert [row["mapmend_edit"] for row in edits] == ["insert"]
    assert "takes 3 undecided" in messages.text and "1 unseen, 1 reshaped" in messages.text


@pytest.mark.parametrize("moves", [True, False])
def test_accepted_changes_lie_in_the_frame_of_the_rows_that_stay(tmp_path, moves):
    halves = shapely.transform(HALVES, lambda xy: xy - SHIFT)
    outlines = {"pair": HALVES if moves else halves}
    path, mended = county(tmp_path, misplaced=["attached"], moves=moves, outlines=outlines)
    before = {row["ID"]: row for row in read(path, "Footprints")}
    out = mended.accept_all().export("mended-gpkg")
    after = {row["ID"]: row for row in read(out, "Footprints")}
    assert after["moved"] == before["moved"] and after["kept"] == before["kept"]
    assert is_at(after["attached"], translate(HOUSES["attached"], *OWN_MOVE * moves))
    half, new = (row for name, row in after.items() if name not in before)
    assert is_at(after["pair"], halves.geoms[0]) and is_at(half, halves.geoms[1])
    assert is_at(new, box(180, 20, 190, 30))
    corner = shapely.Point(120, 20)
    assert shapely.multipoints(on_grid(after["pair"]).exterior.coords).distance(corner) < 1e-6


@pytest.mark.parametrize("decision", [None, "rejected", "accepted"])
def test_routine_takes_a_move_of_its_own_only_once_that_is_accepted(tmp_path, decision):
    _, mended = county(tmp_path, misplaced=["attached"])
    mended.decide("misplaced", decision=decision)
    rows = {r["ID"]: r for r in read(mended.export("mended-gpkg", routine=True), "Footprints")}
    step = SHIFT + OWN_MOVE * (decision == "accepted")
    assert is_at(rows["attached"], translate(HOUSES["attached"], *step))
    assert is_at(rows["pair"], on_imagery(HOUSES["pair"]))


def test_an_addition_waits_for_a_misplaced_row_that_lies_in_its_place(tmp_path, messages):
    shed = box(50, 20, 60, 25)
    _, mended = county(tmp_path, misplaced=["moved"], added={BUILDING: [on_imagery(shed)]}, gone=[])
    assert not read(mended.decide("added").export("edits-gpkg"), "Footprints")
    assert "lies on one that is still mapped" in messages.text
    _, new = read(mended.decide("misplaced").export("edits-gpkg"), "Footprints")
    assert on_grid(new).hausdorff_distance(shed) < 0.1


def test_an_insert_has_no_height_where_none_is_known(tmp_path):
    house = shapely.force_3d(project(HOUSES["kept"], GRID.crs, CRS), 150)
    wkb, columns = [shapely.to_wkb(house, flavor="iso")], {"height": [7.5], "floors": [2]}
    path = write(tmp_path / "a.gpkg", "buildings", wkb, "Polygon Z", columns)
    mended = Mended(tmp_path, [path], added={BUILDING: [NEW_HOUSE]}).accept_all()
    mended.apply(target := shutil.copy(path, tmp_path / "b.gpkg"))
    for file in mended.export("mended-gpkg"), target, mended.export("mended-gdb"):
        _, new = read(file)
        heights = shapely.get_coordinates(shapely.from_wkb(new["wkb"]), include_z=True)[:, 2]
        assert new["height"] is new["floors"] is None and Type.of(new["wkb"]).has_z
        assert np.isnan(heights).all() or file.suffix == ".gdb"


@pytest.mark.parametrize(
    ("statement", "is_refused"),
    [
        ("PRAGMA user_version = 10400", False),
        ("UPDATE gpkg_contents SET last_change = '2031-01-01T00:00:00.000Z'", False),
        ("UPDATE Footprints SET floors = 9 WHERE ID = 'outside'", False),
        ("UPDATE Footprints SET floors = 9 WHERE ID = 'kept'", True),
        ("DELETE FROM Footprints WHERE ID = 'kept'", True),
    ],
)
def test_only_a_change_to_a_feature_of_the_area_stops_the_export(tmp_path, statement, is_refused):
    path, mended = county(tmp_path)
    before = read(mended.export_all("edits-gpkg"), "Footprints")
    execute(path, statement)
    with pytest.raises(InputError, match="kept is not as") if is_refused else nullcontext():
        assert read(mended.export_all("edits-gpkg"), "Footprints") == before


def test_a_map_that_left_its_moves_updates_nothing(tmp_path):
    _, mended = county(tmp_path, moves=False, outlines=None, added=None)
    edits = mended.export_all("edits-gpkg")
    assert [row["mapmend_edit"] for row in read(edits, "Footprints")] == ["delete"]
    assert not read(edits, "Streets")


@SUFFIXES
def test_heights_measures_and_curves_survive_a_move(tmp_path, suffix):
    (x, y), (x2, y2) = project(LineString([(20, 100), (220, 100)]), GRID.crs, CRS).coords
    line = shapely.from_wkt(f"LINESTRING ZM ({x} {y} 10 0, {x2} {y2} 30 200)")
    path = tmp_path / "county.gpkg"
    measured = [shapely.to_wkb(line, flavor="iso")]
    write(path, "roads", measured, "Measured 3D LineString", {"n": [1]})
    arc = b"\1\x08\0\0\0" + LineString([(x, y + 50), (x + 9, y + 50), (x, y + 50)]).wkb[5:]
    write(path, "buildings", [b"\1\x0a\0\0\0\1\0\0\0" + arc], "Unknown", {"n": [1]})
    lane = on_imagery(LineString([(70, 100), (70, 200)]))
    out = Mended(tmp_path, [path], added={ROAD: [lane]}).export_all(f"mended-{suffix[1:]}")
    road, new = (shapely.from_wkb(row["wkb"]) for row in read(out, "roads"))
    xyzm = shapely.get_coordinates(road, include_z=True, include_m=True)
    assert np.allclose(xyzm[:, 2:], [[10, 0], [15, 50], [30, 200]], atol=0.01)
    assert shapely.get_coordinates(new, include_z=True)[0].tolist() == xyzm[1, :3].tolist()
    [tower], runs = read(out, "buildings"), []
    with_vertices(tower["wkb"], lambda xy, is_straight: runs.append((xy, is_straight)) or xy)
    assert Type.of(tower["wkb"]).code in (10, 12) and not any(straight for _, straight in runs)
    assert np.hypot(*(runs[0][0][0] - [x, y + 50])) == pytest.approx(5, abs=0.2)


def test_several_files_of_one_name_keep_their_rows_and_share_no_key(tmp_path, messages):
    paths = []
    for name, x, keys in ("west", 20, ["007", "009"]), ("east", 300, ["008", "012"]):
        (tmp_path / name).mkdir()
        shapes = [box(x, 20, x + 9, 30), box(x, 50, x + 9, 60) | box(x, 70, x + 9, 80)]
        paths.append(save(tmp_path / name / "buildings.shp", shapes, PIN=keys))
    new = [box(400, 20, 410, 30), box(50, 20, 60, 30)]
    out = Mended(tmp_path, paths, added={BUILDING: new}, id_column="pin").export_all("mended-gpkg")
    layers = {name: [row["PIN"] for row in read(out, name)] for name, _ in pyogrio.list_layers(out)}
    assert layers == {"buildings": ["007", "009", "013"], "buildings_2": ["008", "012", "014"]}
    assert pyogrio.list_layers(out)[0, 1] == "MultiPolygon"
    assert "Several layers have buildings" in messages.text and "buildings_2" in messages.text


def test_a_key_that_repeats_gives_way_to_the_row_number(tmp_path, messages):
    path = save(tmp_path / "a.shp", [HOUSES["kept"], HOUSES["moved"]], id=[5, 5])
    edits = read(Mended(tmp_path, [path], kept=["5"]).export_all("edits-gpkg"))
    assert [(row["mapmend_row"], row["mapmend_edit"]) for row in edits] == [(1, "update")]
    assert "id repeats or is empty" in messages.text and "by row number" in messages.text


def test_inserts_get_no_invented_osm_id_and_a_required_column_is_named(tmp_path, messages):
    columns = pa.table({"osm_id": [7]}).append_column(
        pa.field("owner", pa.string(), False), [["x"]]
    )
    path = write(tmp_path / "a.gpkg", "buildings", [HOUSES["kept"]], "Polygon", columns)
    _, new = read(Mended(tmp_path, [path], added={BUILDING: [NEW_HOUSE]}).export_all("mended-gpkg"))
    assert new["osm_id"] is None and "have no value for osm_id, owner" in messages.text


@pytest.mark.parametrize("name", ["map.geojson", "map.parquet"])
def test_one_layer_of_everything_takes_each_class_with_its_tag(tmp_path, name):
    shapes = [HOUSES["kept"], STREETS["Stays"], box(20, 300, 90, 350), shapely.Point(5, 5)]
    columns = {"amenity": [None, None, "parking", "bench"], "names": [{"a": "b"}] * 4}
    path = save(tmp_path / name, shapes, **columns)
    added = {PARKING: [box(200, 300, 290, 350)]}
    mended = Mended(tmp_path, [path], added=added, classes=MORE_CLASSES)
    rows = gpd.read_file(mended.export_all("mended-gpkg"))
    assert [*rows.amenity.fillna("")] == ["", "", "parking", "bench", "parking"]
    assert '"b"' in str(read(mended.exports / "mended.gpkg")[0]["names"])
    out = mended.export_all("mended-gdb")
    counts = {layer: len(read(out, layer)) for layer, _ in pyogrio.list_layers(out)}
    assert counts == {"map_lines": 1, "map_points": 1, "map_polygons": 3}


def test_a_file_that_gives_other_labels_is_refused_and_the_last_export_stays(tmp_path):
    path = save(tmp_path / "a.gpkg", [HOUSES["kept"]])
    mended = Mended(tmp_path, [path])
    before = read(out := mended.export_all("mended-gdb"))
    assert read(mended.export_all("mended-gdb")) == before
    save(path, [HOUSES["moved"]])
    with pytest.raises(InputError, match="is not as the job read it"):
        mended.export_all("mended-gdb")
    assert read(out) == before and [*out.parent.iterdir()] == [out]
