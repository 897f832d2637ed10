"""`apply`, on a county's PostGIS database that colleagues go on editing."""

import time

import psycopg
import pytest
import shapely

from mapmend.core.classes import BUILDING
from mapmend.core.errors import InputError
from mapmend.results.apply.deciding import Decider
from mapmend.results.apply.ledger import Ledger
from mapmend.sources.services.web import Cache
from mapmend.sources.snapshots.snapshot import snapshot, text_key
from mapmend.tiling.grid import WGS84, project

from county import CRS, HALVES, HOUSES, NEW_HOUSE
from mended import AREA, Mended
from postgres import execute
from services import SECRET
from support import GRID

KEYS = {
    "serial": "serial PRIMARY KEY",
    "identity": "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    "uuid": "uuid PRIMARY KEY DEFAULT gen_random_uuid()",
    "decimal": "numeric(10,0) PRIMARY KEY DEFAULT nextval('numbers')",
}
ROWS = 'SELECT "name %", gid::text, ST_AsBinary(geom), use, area FROM "Foot prints" ORDER BY 1, 5'


def county(url, folder, key="serial", shape="Polygon"):
    """Fill a database with `HOUSES`, and return the map of a job that read them there."""
    columns = f"""gid {KEYS[key]}, "name %" text, use text NOT NULL DEFAULT 'unknown',
        area float GENERATED ALWAYS AS (ST_Area(geom)) STORED, geom geometry({shape}, 32615)"""
    execute(url, f'CREATE SEQUENCE numbers; CREATE TABLE "Foot prints" ({columns})')
    drawn = f"{'ST_Multi' * shape.startswith('Multi')}(ST_GeomFromWKB(%s, 32615))"
    for name, house in HOUSES.items():
        insert = (
            f"""INSERT INTO "Foot prints" ("name %%", use, geom) VALUES (%s, 'home', {drawn})"""
        )
        execute(url, insert, name, house and project(house, GRID.crs, CRS).wkb)
    ids = {name: key for name, key, *_ in execute(url, ROWS)}
    area = project(AREA, GRID.crs, WGS84)
    path = snapshot(url, area, (), Cache(folder, time.time()), False)
    changes = {
        "gone": [ids["gone"]],
        "outlines": {ids["pair"]: HALVES},
        "misplaced": [ids["moved"]],
    }
    return Mended(
        folder, [path], **changes, added={BUILDING: [NEW_HOUSE]}, id_column=text_key(path)
    ).accept_all()


@pytest.mark.parametrize(
    ("key", "shape"),
    [
        ("serial", "Polygon"),
        ("identity", "MultiPolygon"),
        ("uuid", "Polygon"),
        ("decimal", "Polygon"),
    ],
)
def test_the_edits_are_made_once_and_the_database_gives_the_keys(database, tmp_path, key, shape):
    mended = county(database, tmp_path, key, shape)
    before, dry = execute(database, ROWS), mended.apply(database, dry_run=True)
    assert execute(database, ROWS) == before and not (tmp_path / "applied.jsonl").exists()
    assert len(mended.apply(database).edits) == len(dry.edits) == 4 + (shape == "Polygon")
    after = execute(database, ROWS)
    untouched = [row for row in before if row[0] in ("attached", "kept", "nowhere", "outside")]
    assert [row for row in after if row in before] == untouched
    areas = {
        name: sum(row[4] or 0 for row in after if row[0] == name) for name in ("pair", "gone", None)
    }
    assert areas == pytest.approx({"pair": 250, "gone": 0, None: 100}, rel=0.01)
    assert {(row[0], row[3]) for row in after} >= {(None, "unknown"), ("pair", "home")}
    [new] = [shapely.from_wkb(row[2]) for row in after if not row[0]]
    assert project(new, CRS, GRID.crs).hausdorff_distance(shapely.box(180, 20, 190, 30)) < 0.01
    again = mended.apply(database)
    assert not again.edits and not again.left and execute(database, ROWS) == after
    assert SECRET not in (tmp_path / "applied.jsonl").read_text()


@pytest.mark.parametrize("key", ["serial", "uuid"])
def test_a_row_that_changed_since_is_left_and_named_and_a_deleted_insert_stays_away(
    database, tmp_path, key
):
    mended = county(database, tmp_path, key)
    change = """UPDATE "Foot prints" SET use = 'shop' WHERE "name %" = 'gone' RETURNING gid::text"""
    [(gid,)] = execute(database, change)
    [left] = mended.apply(database).left
    assert f"gid {gid} in Foot prints has changed since the run" in left
    assert "gone" in [row[0] for row in execute(database, ROWS)]
    execute(database, 'DELETE FROM "Foot prints" WHERE "name %" IS NULL')
    again = mended.apply(database)
    assert not again.edits and "has been deleted since" in " ".join(again.left)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ('ALTER TABLE "Foot prints" ALTER use DROP DEFAULT', "one of its rules refuses"),
        (
            """CREATE TABLE permits (gid int REFERENCES "Foot prints" INITIALLY DEFERRED);
            INSERT INTO permits SELECT gid FROM "Foot prints" """,
            "one of its rules refuses",
        ),
        (
            """CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
            CREATE TRIGGER ice BEFORE DELETE ON "Foot prints" FOR EACH ROW EXECUTE FUNCTION skip()
            """,
            "a trigger or a policy passes over",
        ),
    ],
)
def test_one_edit_that_the_database_refuses_stops_all(database, tmp_path, rule, cause):
    mended = county(database, tmp_path)
    execute(database, rule)
    before = execute(database, ROWS)
    for dry_run in True, False:
        with pytest.raises(InputError, match=f"^Nothing was changed in the database gis.*{cause}"):
            mended.apply(database, dry_run=dry_run)
    assert execute(database, ROWS) == before and not (tmp_path / "applied.jsonl").exists()


def test_a_colleague_who_saves_meanwhile_or_holds_a_lock_stops_it(database, tmp_path, monkeypatch):
    mended, decide = county(database, tmp_path), Decider.decide
    edit = """UPDATE "Foot prints" SET use = use || '!' WHERE "name %" = 'gone'"""
    monkeypatch.setattr("mapmend.sources.services.postgis.WAIT_S", 0.1)
    with psycopg.connect(database) as colleague:
        colleague.execute(edit)
        with pytest.raises(InputError, match="another session has locked"):
            mended.apply(database)
    monkeypatch.setattr(Decider, "decide", lambda *all: (execute(database, edit), decide(*all)))
    with pytest.raises(InputError, match="Somebody saved edits"):
        mended.apply(database)
    assert len(execute(database, ROWS)) == len(HOUSES)


def test_a_crash_before_the_commit_loses_no_edit(database, tmp_path, monkeypatch):
    mended, add = county(database, tmp_path), Ledger.add
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Ledger, "add", lambda *all: (add(*all), 1 / 0))
        mended.apply(database)
    assert (tmp_path / "applied.jsonl").exists()
    decided = mended.apply(database)
    assert len(decided.edits) == 5 and not decided.left
