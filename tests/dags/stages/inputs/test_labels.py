"""The user's data through a whole job."""

import json
import sqlite3
import tarfile
from contextlib import closing
from datetime import UTC, datetime

import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

from mapmend.core.folder import RunFolder
from mapmend.dags import Job, commands, run
from mapmend.dags.executor.cluster import Cluster
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.workflow import Run
from mapmend.results.review import record
from mapmend.results.writers.formats import ExportOptions

from support import ROOT, read_map, read_metrics

COLUMNS = {
    "listed BOOLEAN": (1, 0),
    "tiny TINYINT": (-128, 127),
    "small SMALLINT": (-32768, 7),
    "medium MEDIUMINT": (2**31 - 1, 0),
    "big INTEGER": (2**63 - 1, 2**53 + 1),
    "single FLOAT": (float(np.float32(0.1)), 2.0),
    "whole DOUBLE": (1.0, 2.0),
    "wide REAL": (1 / 3, float("inf")),
    "zip TEXT(5)": ("02134", "1e3"),
    "note TEXT": ("", "2020-01-02"),
    "photo BLOB": (b"\0\xff", b""),
    "built DATE": ("1899-12-31", "2020-02-29"),
    "seen DATETIME": ("2020-01-02T03:04:05.678Z", "2020-07-02T03:04:05.500-07:00"),
    "local DATETIME": ("2020-01-02T03:04:05.678", "1901-01-01T00:00:00.001"),
    "no_number INTEGER": (None, None),
    "no_day DATE": (None, None),
}
NAMES = ["OBJECTID", *(column.split()[0] for column in COLUMNS)]


def write_labels(source, path):
    """The labels, with heights, every type of column, and a last feature far away."""
    shapes = gpd.read_file(source).to_crs(5070).geometry
    shapes = shapely.force_3d([*shapes, *shapes[:1].translate(9000)])
    shapes = shapely.transform(shapes, lambda xyz: xyz + xyz[:, :1] % 7 * [0, 0, 1], include_z=True)
    gpd.GeoDataFrame(geometry=shapes, crs=5070).to_file(
        path, layer="labels", FID="OBJECTID", SPATIAL_INDEX="NO"
    )
    with closing(sqlite3.connect(path)) as db, db:
        for column, values in COLUMNS.items():
            db.execute(f"ALTER TABLE labels ADD COLUMN {column}")
            update = f"UPDATE labels SET {column.split()[0]} = ? WHERE OBJECTID % 3 = ?"
            db.executemany(update, zip(values, (1, 2)))
    return path


def rows(path, *layers):
    """Each feature's values with their storage classes, as SQLite has them."""
    values = ", ".join(f"{name}, typeof({name})" for name in NAMES)
    with closing(sqlite3.connect(path)) as db:
        queries = (f"SELECT {values} FROM {layer} WHERE OBJECTID" for layer in layers)
        return sorted(row for query in queries for row in db.execute(query))


def types(path, layer):
    with closing(sqlite3.connect(path)) as db:
        declared = {row[1]: row[2] for row in db.execute(f"PRAGMA table_info({layer})")}
    return {name: declared[name] for name in NAMES}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Non-conformant content")
def test_every_value_type_and_height_comes_back(tmp_path):
    with tarfile.open(ROOT / "tests/release/25aeef1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    labels = write_labels(tmp_path / "generated_damaged.geojson", tmp_path / "labels.gpkg")
    sources = {"imagery": tmp_path / "generated_photo.tif", "init": tmp_path / "run/model"}
    run(
        Job(**sources, labels=labels, steps=0, precision="float32"),
        out := tmp_path / "out",
    )

    changes = json.loads((out / "changes.geojson").read_text())["features"]
    unseen = next(f for f in changes if f["properties"]["status"] == "unseen")
    under_an_old_id = {"class": unseen["properties"]["class"], "status": "unseen", "id": "0a1b"}
    decided = {"decision": "rejected", "geometry": unseen["geometry"]}
    record(out / "review.jsonl", under_an_old_id | decided)
    commands.export(out, options=ExportOptions(["gpkg", "parquet"], "EPSG:5070"))
    assert read_metrics(out)["review"]["rejected"] == 1

    *inside, far = rows(labels, "labels")
    exported = out / "exports/map.gpkg"
    assert rows(exported, "buildings", "roads") == inside
    assert (out / "outside.csv").read_text() == f"id,file,layer\n{far[0]},labels.gpkg,labels\n"
    assert read_metrics(out)["given"]["outside"] == 1
    as_gdal_writes = {"tiny": "MEDIUMINT", "whole": "REAL"}
    assert types(exported, "roads") == types(labels, "labels") | as_gdal_writes

    commands.export(out, options=ExportOptions(["mended-gpkg"]))
    mended = out / "exports/mended.gpkg"
    assert rows(mended, "labels")[: len(inside) + 1] == [*inside, far]
    assert types(mended, "labels") == types(exported, "roads") | {"OBJECTID": "INTEGER"}

    table = pq.read_table(out / "exports/buildings.parquet").sort_by("OBJECTID")
    given = pyogrio.read_arrow(labels, return_fids=True, datetime_as_string=True)[1]
    given = given.take([key - 1 for key in table["OBJECTID"].drop_null().to_pylist()])
    plain = [name for name in NAMES if name not in ("OBJECTID", "seen", "local")]
    assert table[: len(given)].select(plain).equals(given.select(plain))
    assert datetime(2020, 7, 2, 10, 4, 5, 500_000, tzinfo=UTC) in table["seen"].to_pylist()
    assert datetime(1901, 1, 1, microsecond=1000) in table["local"].to_pylist()

    source = gpd.read_file(labels, columns=[], fid_as_index=True).geometry
    for layer in "buildings", "roads":
        for found in (
            read_map(out, layer),
            gpd.read_file(exported, layer=layer, columns=["id", "status"]).set_index("id"),
            gpd.read_parquet(out / f"exports/{layer}.parquet").set_index("id"),
        ):
            assert found.has_z.equals(found.status != "added")
            for name, shape in found.geometry[found.has_z].items():
                then, now = (
                    {*shapely.get_coordinates(one, include_z=True)[:, 2]}
                    for one in (source[int(name)], shape)
                )
                assert then == now or (layer == "roads" and then < now)


def test_many_labels_are_tiled_in_steps_that_resume_and_heal(
    job_file, scheduler, tmp_path, monkeypatch
):
    plan, titles = make_plan(Job.load(job_file)), []
    alone, shared = (Run(RunFolder(tmp_path / name), plan).labels for name in "ab")

    def tile(stage, until=None):
        def note(title, done, total):
            if title == until:
                raise KeyboardInterrupt
            if not done:
                titles.append(title.removeprefix("Tile labels").strip(" ()"))

        titles.clear()
        stage.folder.parent.mkdir(parents=True, exist_ok=True)
        with Cluster(note, plan.job.replace(scheduler=scheduler)) as cluster:
            cluster.make(lambda: [stage])
        return {name: (stage.folder / name).read_bytes() for name in stage.summary.files}

    expected = tile(alone)
    assert titles == [""] and len(expected) > 3
    monkeypatch.setattr("mapmend.dags.stages.inputs.labels.SMALL_BYTES", 0)
    with pytest.raises(KeyboardInterrupt):
        tile(shared, until="Tile labels (route)")
    assert tile(shared) == expected and titles == ["route", "write", ""]
    shared.store.paths(shared.owner_blocks[0])[0].write_bytes(b"cut")
    assert tile(shared) == expected and titles[0] == "read"
    assert shared.summary.counts == alone.summary.counts
