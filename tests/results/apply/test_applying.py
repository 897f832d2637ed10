"""`apply`, on a county's GeoPackage that colleagues go on editing."""

import logging
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyogrio
import pytest
import shapely
from shapely import LineString, box
from shapely.affinity import translate

from mapmend.core.classes import BUILDING, ROAD
from mapmend.core.errors import InputError
from mapmend.results.apply import geopackage
from mapmend.results.apply.blobs import to_blob
from mapmend.results.apply.deciding import Decider
from mapmend.results.writers.database.geometry import Type
from mapmend.tiling.grid import project

from county import CRS, HOUSES, NEW_HOUSE, STREETS, county, execute, on_grid, read, write
from geodata import save
from mended import OWN_MOVE, Mended, on_imagery
from support import GRID

LAYERS = "Footprints", "Streets"


@pytest.fixture(autouse=True)
def messages(caplog):
    caplog.set_level(logging.INFO, "mapmend")
    return caplog


def blob(geometry):
    return to_blob(project(geometry, GRID.crs, CRS).wkb, 32615)


def stored(path, layer):
    """By key, a layer's rows as SQLite has them."""
    return {key: row for key, *row in execute(path, f'SELECT _rowid_, * FROM "{layer}"')}


def contents(path):
    return [read(path, layer) for layer in LAYERS]


def is_at(row, geometry):
    return on_grid(row).hausdorff_distance(geometry) < 0.01


def assert_sound(path, theirs=()):
    """The file is whole, and its index, count and extent agree with its rows.

    The extent need not cover the rows whose keys are `theirs`.
    """
    assert execute(path, "PRAGMA integrity_check") == [("ok",)]
    for layer, _ in pyogrio.list_layers(path):
        rows, info = read(path, layer), pyogrio.read_info(path, layer)
        boxes = {r["number"]: shapely.from_wkb(r["wkb"]).bounds for r in rows if r["wkb"]}
        query = f'SELECT id, minx, miny, maxx, maxy FROM "rtree_{layer}_{info["geometry_name"]}"'
        index = {key: edges for key, *edges in execute(path, query)}
        assert index.keys() == boxes.keys() and info["features"] == len(rows)
        assert all(np.allclose(index[key], boxes[key], 1e-6) for key in boxes)
        extent = box(*info["total_bounds"]).buffer(1e-6)
        assert all(extent.contains(box(*boxes[key])) for key in boxes.keys() - theirs)


@pytest.mark.parametrize(
    "options", [{}, {"unreviewed": True}, {"unreviewed": True, "routine": True}]
)
def test_it_gives_the_mended_file_and_a_second_call_changes_no_byte(tmp_path, options):
    path, mended = county(tmp_path, misplaced=["attached"])
    expected, schema = (
        contents(mended.export("mended-gpkg", **options)),
        "SELECT * FROM sqlite_master",
    )
    before, dry = (
        (path.read_bytes(), execute(path, schema)),
        mended.apply(path, dry_run=True, **options),
    )
    assert path.read_bytes() == before[0] and not (tmp_path / "applied.jsonl").exists()
    assert len(mended.apply(path, **options).edits) == len(dry.edits) > 0
    for rows, wanted in zip(contents(path), expected):
        unseeded = [[row | {"ID": 0, "GlobalID": 0} for row in one] for one in (rows, wanted)]
        assert unseeded[0] == unseeded[1]
        assert len({row.get("GlobalID", row["number"]) for row in rows}) == len(rows)
    assert_sound(path)
    assert execute(path, schema) == before[1]
    after = path.read_bytes()
    for again in options, {}:
        decided = mended.apply(path, **again)
        assert not decided.edits and not decided.left and path.read_bytes() == after


def test_routine_after_a_call_without_it_moves_the_rows_of_that_call_too(tmp_path):
    path, mended = county(
        tmp_path,
        misplaced=["attached"],
        kept=["kept"],
        added={BUILDING: [NEW_HOUSE], ROAD: [on_imagery(LineString([(250, 100), (250, 200)]))]},
    )
    expected = contents(mended.accept_all().export("mended-gpkg", routine=True))
    mended.apply(path)
    mended.apply(path, routine=True)
    for rows, wanted in zip(contents(path), expected, strict=True):
        assert all(
            is_at(row, on_grid(other))
            for row, other in zip(rows, wanted, strict=True)
            if row["wkb"]
        )


def test_a_later_call_makes_only_the_new_decisions_also_on_one_road(tmp_path):
    lanes = [LineString([(x, 100), (x, 200)]) for x in (60, 140)] + [
        LineString([(62, 150), (100, 150)])
    ]
    path, mended = county(tmp_path, added={ROAD: [*map(on_imagery, lanes)]}, kept=[], gone=[])
    counts = []
    for lane in lanes:
        mended.decide(
            "added", where=lambda _, line, lane=lane: line.hausdorff_distance(on_imagery(lane)) < 1
        )
        decided = mended.apply(path)
        counts.append(sorted(edit.edit for edit in decided.edits))
        assert not decided.left
    assert counts == [["insert", "update"]] * 3
    street, _, _, *new = ({*shapely.from_wkb(row["wkb"]).coords} for row in read(path, "Streets"))
    assert len(street) == 4 and street & new[0] and street & new[1] and new[0] & new[2]
    assert not mended.apply(path).edits


@pytest.mark.parametrize(
    ("statement", "value", "name"),
    [
        ("UPDATE Footprints SET floors = ? WHERE ID = 'gone'", 3, "gone: OBJECTID 16 in"),
        ("UPDATE Footprints SET built = ? WHERE ID = 'pair'", None, "pair: OBJECTID 18 in"),
        (
            "UPDATE Footprints SET geom = ? WHERE ID = 'pair'",
            blob(box(120, 20, 150, 30.001)),
            "pair: OBJECTID 18",
        ),
        ("DELETE FROM Footprints WHERE ID = ?", "attached", "attached: its row is not there"),
        ("UPDATE Streets SET name = ? WHERE fid = 1", "Elm", "road 1: fid 1 in Streets"),
    ],
)
def test_a_row_that_has_changed_is_left_and_named(tmp_path, messages, statement, value, name):
    path, mended = county(
        tmp_path,
        misplaced=["attached"],
        kept=["kept"],
        added={ROAD: [on_imagery(LineString([(60, 100), (60, 200)]))]},
    )
    given = [stored(path, layer) for layer in LAYERS]
    execute(path, statement, value)
    theirs = [stored(path, layer) for layer in LAYERS]
    decided = mended.accept_all().apply(path)
    assert len(decided.left) == 1 and name in messages.text and decided.edits
    for old, new, layer in zip(given, theirs, LAYERS):
        now = stored(path, layer)
        assert all(now.get(key) == new.get(key) for key in old if old[key] != new.get(key))


def test_an_addition_is_not_inserted_beside_a_colleagues_nor_after_they_deleted_it(
    tmp_path, messages
):
    shed, lane = box(250, 20, 260, 30), LineString([(60, 100), (60, 200)])
    added = {BUILDING: [NEW_HOUSE, on_imagery(shed)], ROAD: [on_imagery(lane)]}
    path, mended = county(tmp_path, added=added, outlines=None, gone=[], kept=[])
    execute(path, "INSERT INTO Footprints (geom) VALUES (?)", blob(NEW_HOUSE))
    execute(path, "INSERT INTO Streets (geom) VALUES (?)", blob(translate(lane, 2)))
    [edit] = mended.accept_all().apply(path).edits
    assert is_at(read(path, "Footprints")[-1], shed) and edit.edit == "insert"
    assert "OBJECTID 23 in Footprints has been drawn there" in messages.text
    for statement, values, cause in (
        ("UPDATE Footprints SET geom = ?", [blob(translate(shed, 12))], "which has changed since"),
        ("DELETE FROM Footprints", [], "has been deleted since"),
    ):
        execute(path, f"{statement} WHERE OBJECTID = 24", *values)
        assert not mended.apply(path).edits and cause in messages.text


def test_a_deleted_insert_does_not_return_to_a_target_that_was_moved(tmp_path):
    path, mended = county(tmp_path)
    mended.accept_all().apply(path)
    execute(path, "DELETE FROM Footprints WHERE OBJECTID = ?", max(stored(path, "Footprints")))
    decided = mended.apply(path.rename(tmp_path / "moved.gpkg"))
    assert not decided.edits and len(decided.left) == 1 and "deleted since" in decided.left[0]


def test_nothing_is_put_on_top_of_a_row_that_stays(tmp_path):
    houses = [box(x, 20, x + 10, 30) for x in range(20, 260, 40)]
    path = write(tmp_path / "a.gpkg", "houses", houses, "Polygon", {"owner": [*"abcdef"]})
    mended = Mended(
        tmp_path,
        [path],
        gone=["1"],
        misplaced=["2"],
        outlines={"3": on_imagery(box(100, 20, 118, 30))},
        added={BUILDING: [on_imagery(box(18, 18, 33, 31))]},
    )
    execute(path, "UPDATE houses SET owner = 'new' WHERE fid = 1")
    for shed in box(60, 31, 70, 36), box(110, 20, 118, 30):
        execute(path, "INSERT INTO houses (geom) VALUES (?)", blob(shed))
    decided = mended.accept_all().apply(path)
    assert not decided.edits
    assert all(f"would lie on fid {key} " in " ".join(decided.left) for key in (1, 7, 8))


def test_a_backup_that_is_put_back_is_edited_again(tmp_path):
    path, mended = county(tmp_path)
    backup, count = path.read_bytes(), len(mended.accept_all().apply(path).edits)
    path.write_bytes(backup)
    assert len(mended.apply(path).edits) == count
    (tmp_path / "applied.jsonl").unlink()
    assert not mended.apply(path).edits


@pytest.mark.parametrize("name", ["part.gpkg", "part.shp", "part.geojson"])
def test_a_run_on_a_part_edits_the_whole_table_which_gives_the_new_keys(tmp_path, name):
    houses = [box(x, 20, x + 9, 30) for x in (900, 920, 20, 40, 60, 940, 960)]
    path = write(tmp_path / "all.gpkg", "Footprints", houses, "Polygon", {"owner": [*"abcdefg"]})
    gpd.read_file(path)[2:5].to_file(tmp_path / name)
    part = tmp_path / name
    [gone] = (
        Mended(tmp_path / "ids", [part]).finished.view.labels.of_class(BUILDING).cx[41:42, :].id
    )
    mended = Mended(tmp_path, [part], gone=[gone], added={BUILDING: [NEW_HOUSE]}).accept_all()
    part.unlink()
    before = stored(path, "Footprints")
    mended.apply(path)
    after = stored(path, "Footprints")
    assert after.pop(8) and before.pop(4) and after == before


def test_a_file_that_was_saved_anew_is_edited_and_a_backup_layer_is_not(tmp_path):
    houses = [box(x, 20, x + 9, 30) for x in range(20, 160, 20)]
    path = save(tmp_path / "a.gpkg", houses, layer="houses", owner=[*"abcdefg"])
    mended, frame = Mended(tmp_path, [path], gone=["6"]), gpd.read_file(path).drop(4)
    path.unlink()
    for layer in "copy", "houses":
        frame.assign(checked=None).to_file(path, layer=layer)
    assert not mended.apply(path).left
    assert ["".join(gpd.read_file(path, layer=one).owner) for one in ("copy", "houses")] == [
        "abcdfg",
        "abcdg",
    ]
    frame.to_file(other := tmp_path / "b.gpkg", layer="one")
    frame.to_file(other, layer="two")
    with pytest.raises(InputError, match="Both one and two"):
        mended.apply(other)


def test_of_several_files_each_takes_the_additions_beside_its_rows(tmp_path):
    paths = [save(tmp_path / f"{x}.gpkg", [box(x, 20, x + 9, 30)], layer="b") for x in (20, 300)]
    new = [box(50, 20, 60, 30), box(400, 20, 410, 30)]
    mended = Mended(tmp_path, paths, added={BUILDING: [*map(on_imagery, new)]}).accept_all()
    for path, house in zip(paths, new):
        mended.apply(path)
        _, added = gpd.read_file(path).to_crs(GRID.crs).geometry
        assert added.hausdorff_distance(house) < 0.01


def test_a_wrong_target_is_refused(tmp_path):
    path, mended = county(tmp_path)
    elsewhere = [HOUSES["kept"], *(box(x, 300, x + 9, 310) for x in range(20, 200, 20))]
    other = write(tmp_path / "b.gpkg", "Footprints", elsewhere, "Polygon", {"n": range(10)})
    (junk := tmp_path / "junk.gpkg").write_text("no database" * 100)
    execute(plain := tmp_path / "plain.gpkg", "CREATE TABLE a (b)")
    for target, cause in (
        (other, "too few of the features"),
        (mended.export("edits-gpkg"), "too few of the features"),
        (junk, "not a database"),
        (plain, "no such table"),
        (save(tmp_path / "a.shp", [HOUSES["kept"]]), "is not a GeoPackage"),
    ):
        before = target.read_bytes()
        with pytest.raises(InputError, match=cause):
            mended.accept_all().apply(target)
        assert target.read_bytes() == before
    with pytest.raises(InputError, match="is not a GeoPackage"):
        mended.apply(path.with_name("absent.gpkg"))
    for database in "MySQL:gis,password=hunter2", "ann:hunter2@db":
        with pytest.raises(InputError, match=r"^`TARGET` is a database's connection string"):
            mended.apply(Path(database))


@pytest.mark.parametrize("action", ["RAISE(ABORT, 'frozen')", "RAISE(IGNORE)"])
@pytest.mark.parametrize("dry_run", [False, True])
def test_one_edit_that_the_database_refuses_stops_all(tmp_path, action, dry_run):
    path, mended = county(tmp_path)
    execute(path, f"CREATE TRIGGER no BEFORE DELETE ON Footprints BEGIN SELECT {action}; END")
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"Nothing was changed in .*county.* its rules refuses"):
        mended.accept_all().apply(path, dry_run=dry_run)
    assert path.read_bytes() == before
    execute(path, "DROP TRIGGER no")
    assert not mended.apply(path).left


def test_the_owners_triggers_and_foreign_keys_work(tmp_path):
    path, mended = county(tmp_path)
    for statement in (
        "CREATE TABLE permits (house REFERENCES Footprints)",
        "INSERT INTO permits VALUES (16)",
        """CREATE TRIGGER typed BEFORE INSERT ON Footprints BEGIN SELECT RAISE(ABORT, 'type')
        WHERE NOT GPKG_IsAssignable('SURFACE', ST_GeometryType(NEW.geom))
        OR ST_SRID(NEW.geom) != 32615; END""",
        """CREATE TRIGGER measured AFTER INSERT ON Footprints BEGIN UPDATE Footprints
        SET floors = round(ST_Area(geom)) WHERE OBJECTID = NEW.OBJECTID; END""",
    ):
        execute(path, statement)
    with pytest.raises(InputError, match="FOREIGN KEY"):
        mended.accept_all().apply(path)
    execute(path, "DELETE FROM permits")
    mended.apply(path)
    assert read(path, "Footprints")[-1]["floors"] == 100


def test_a_file_that_a_gis_has_open_is_edited_unless_that_is_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(geopackage, "WAIT_S", 0)
    path, mended = county(tmp_path)
    with closing(sqlite3.connect(path, isolation_level=None)) as gis:
        gis.execute("PRAGMA journal_mode = WAL")
        gis.execute("DELETE FROM Footprints WHERE ID = 'pair'")  # is only in the log so far
        files = [path, path.with_name("county.gpkg-wal")]
        before = [file.read_bytes() for file in files]
        assert "pair" in mended.accept_all().apply(path, dry_run=True).left[0]
        assert [file.read_bytes() for file in files] == before
        gis.execute("BEGIN IMMEDIATE")
        with pytest.raises(InputError, match="another program has locked it"):
            mended.apply(path)
        gis.execute("ROLLBACK")
        assert "pair" in mended.apply(path).left[0]
        assert not gis.execute("SELECT * FROM Footprints WHERE ID = 'gone'").fetchall()


def test_an_edit_that_is_saved_during_the_call_stops_it(tmp_path, monkeypatch):
    path, mended = county(tmp_path)
    decide = Decider.decide

    def meanwhile(*arguments):
        execute(path, "UPDATE Footprints SET floors = 5 WHERE ID = 'gone'")
        decide(*arguments)

    monkeypatch.setattr(Decider, "decide", meanwhile)
    with pytest.raises(InputError, match="while it was read"):
        mended.apply(path)
    assert len(read(path, "Footprints")) == len(HOUSES)


def test_a_new_row_has_the_dimensions_and_the_type_of_its_layer(tmp_path):
    (x, y), (x2, y2) = project(STREETS["Stays"], GRID.crs, CRS).coords
    line = shapely.from_wkt(f"MULTILINESTRING ZM (({x} {y} 10 0, {x2} {y2} 10 200))")
    wkb, kind = [shapely.to_wkb(line, flavor="iso")], "Measured 3D MultiLineString"
    path = write(tmp_path / "a.gpkg", 'my "roads"', wkb, kind, {"n": [1]})
    lane = on_imagery(LineString([(70, 100), (70, 200)]))
    mended = Mended(tmp_path, [path], added={ROAD: [lane]}).accept_all()
    assert len(mended.apply(path).edits) == 2 and mended.apply(path).made == 2
    assert {Type.of(row["wkb"]) for row in read(path)} == {Type(5, True, True)}


def test_footprints_that_are_closed_lines_get_a_closed_line(tmp_path):
    ring, columns = LineString(HOUSES["kept"].exterior), {"building": ["yes"]}
    path = write(tmp_path / "a.gpkg", "buildings", [ring], "LineString", columns)
    mended = Mended(tmp_path, [path], added={BUILDING: [NEW_HOUSE]}).accept_all()
    assert len(mended.apply(path).edits) == mended.apply(path).made == 1
    new = on_grid(read(path)[-1])
    assert new.geom_type == "LineString" and new.is_closed


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """A table of 60 houses, of which the area has 48, and a map with changes of every kind."""
    folder = tmp_path_factory.mktemp("town")
    houses = {
        n + 1: box(x := 20 + 60 * (n % 10), y := 20 + 40 * (n // 10), x + 12, y + 9)
        for n in range(60)
    }
    columns = {"owner": [f"o{key % 7}" for key in houses], "value": [key / 3 for key in houses]}
    path = write(folder / "town.gpkg", "houses", houses.values(), "Polygon", columns)
    inside = [str(key) for key, house in houses.items() if house.bounds[0] < 500]
    wings = {key: houses[int(key)] | translate(houses[int(key)], 5) for key in inside[2::4]}
    added = [translate(houses[int(key)], 0, 20) for key in inside[3::4]]
    mended = Mended(
        folder,
        [path],
        gone=inside[::4],
        misplaced=inside[1::4],
        outlines={key: on_imagery(wing) for key, wing in wings.items()},
        added={BUILDING: [*map(on_imagery, added)]},
    )
    wanted = dict.fromkeys(map(int, inside[::4])) | {int(key): one for key, one in wings.items()}
    wanted |= {int(key): translate(houses[int(key)], *OWN_MOVE) for key in inside[1::4]}
    return path, mended, houses, wanted, added


def edit_at_random(path, houses, rng):
    """Do as colleagues do."""
    for _ in range(rng.randrange(25)):
        key, far = rng.choice([*houses]), box(x := rng.uniform(20, 480), 400, x + 5, 405)
        statement, *values = rng.choice(
            [
                ("UPDATE houses SET owner = 'new' WHERE fid = ?", key),
                ("UPDATE houses SET value = NULL WHERE fid = ?", key),
                (
                    "UPDATE houses SET geom = ? WHERE fid = ?",
                    blob(translate(houses[key], rng.choice([0.001, 2]))),
                    key,
                ),
                ("DELETE FROM houses WHERE fid = ?", key),
                ("INSERT INTO houses (geom) VALUES (?)", blob(far)),
                (
                    "INSERT INTO houses SELECT NULL, geom, owner, value FROM houses WHERE fid = ?",
                    key,
                ),
                ("INSERT OR REPLACE INTO houses (fid, geom) VALUES (?, ?)", key, blob(far)),
                ("VACUUM",),
                ("PRAGMA journal_mode = WAL",),
            ]
        )
        execute(path, statement, *values)


@pytest.mark.parametrize("seed", range(12))
def test_no_row_outside_the_accepted_changes_differs_by_a_byte(town, tmp_path, seed):
    source, mended, houses, wanted, added = town
    rng, path = random.Random(seed), shutil.copy(source, tmp_path / "town.gpkg")
    given, accepted = stored(path, "houses"), set()

    def is_accepted(name, geometry):
        if is_so := rng.random() < 0.6:
            accepted.add(int(name) if name.isdecimal() and int(name) in houses else geometry)
        return is_so

    statuses = "added", "unseen", "misplaced", "reshaped"
    mended.folder.joinpath("review.jsonl").unlink(missing_ok=True)
    mended.decide(*statuses, decision="rejected", where=lambda *_: rng.random() < 0.5)
    mended.decide(*statuses, where=is_accepted)
    edit_at_random(path, houses, rng)
    before = stored(path, "houses")
    decided, after = mended.apply(path), stored(path, "houses")
    rows = {row["number"]: row for row in read(path)}
    due = {key for key in accepted & {*houses} if before.get(key) == given[key]}
    assert all(after.get(key) == before[key] for key in before.keys() - due)
    for key in due:
        assert key not in after if not wanted[key] else is_at(rows[key], wanted[key])
        assert key not in after or after[key][2:] == before[key][2:]
    named = {int(sentence.split()[3].rstrip(":")) for sentence in decided.left}
    assert named == (accepted & {*houses}) - due
    new = after.keys() - before.keys()
    assert len(new) == len(accepted - {*houses}) and min(new, default=99) > max(given | before)
    assert all(any(is_at(rows[key], house) for house in added) for key in new)
    assert_sound(path, theirs=before.keys() - due)
    edit_at_random(path, houses | dict.fromkeys(new, added[0]), rng)
    before = stored(path, "houses")
    mended.apply(path)
    assert all(stored(path, "houses")[key] == row for key, row in before.items())


def test_a_layer_of_outlines_takes_an_addition_as_a_closed_line_once(tmp_path):
    path = save(tmp_path / "a.gpkg", [HOUSES["kept"].boundary, HOUSES["moved"].boundary])
    mended = Mended(tmp_path, [path], added={BUILDING: [NEW_HOUSE]}, has_outlines=True)
    mended.decide("added")
    for _ in range(2):
        mended.apply(path)
        rows = gpd.read_file(path)
        assert [*rows.geom_type] == ["LineString"] * 3 and rows.is_closed.all()
