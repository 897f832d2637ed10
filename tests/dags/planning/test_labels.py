"""What a plan makes of label files, and how it notices that they have changed."""

import os
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import geopandas as gpd
import numpy as np
import pytest
import shapely

from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.planning.sources import Sources
from mapmend.dags.reporting.labels import describe_labels
from mapmend.dags.workflow import Run
from mapmend.sources.layers import samples
from mapmend.sources.services.web import DAY_S, Cache
from mapmend.tiling.stores import join

from services import elements


def tiled(plan, folder):
    """The labels that a plan's first stage stores."""
    stage = Run(RunFolder(folder), plan).labels
    stage.perform(None)
    return join([*stage.frames(stage.owner_blocks)])


def key_of(plan):
    return Run(RunFolder("unused"), plan).labels.key


@pytest.fixture
def buildings(town):
    frame = gpd.read_file(town.damaged).to_crs(5070)
    return frame[frame.area > 0][["geometry"]]


@pytest.mark.parametrize(
    ("case", "expected", "said"),
    [
        ("plain", (162, 18), "roads in map.gpkg: 25 roads, of which 7 are kept but not taught"),
        ("county_layers", (162, 25), "Parcels, City_Boundary, Streams in county.gpkg: passed over"),
        ("geofabrik_shapefiles", (162, 18), "gis_osm_landuse_a_free_1, gis_osm_railways_free_1"),
        ("overture_segments", (0, 18), "segment.parquet: 30 roads, of which 12 are kept"),
        ("josm_deleted", (161, 0), "edited.osm: OpenStreetMap"),
        ("curved_building", (162, 0), "162 buildings"),
        ("multipatch", (162, 0), "buildings_3d.shp: 162 buildings"),
        ("geodatabase", (162, 18), "Buildings in county.gdb: 162 buildings"),
        ("geodatabase/county.gdb", (162, 18), "Streets in county.gdb: 25 roads"),
        ("microsoft_csv_gz", (162, 0), "labels.csv.gz: 162 buildings"),
        ("bang_beside_plain/!map.gpkg", (162, 18), "buildings in !map.gpkg: 162 buildings"),
        ("one_nested", (162, 18), "162 buildings"),
        ("closed_polylines", (162, 0), "entities in site_plan.gpkg: 162 buildings"),
        ("area_among_layers", (162, 18), "study_area in project.gpkg: passed over"),
    ],
)
def test_real_deliveries_give_their_buildings_and_roads(data, tmp_path, case, expected, said):
    cases = data / "cases"
    plan = make_plan(Job(imagery=cases / "plain/photo.tif", labels=cases / case))
    labels = tiled(plan, tmp_path)
    counts = Counter(labels.kind[labels.visible])
    assert (counts["building"], counts["road"]) == expected
    assert any(said in fact for _, fact in describe_labels(plan))
    assert "GeometryCollection" not in {*labels.geom_type}
    if case == "curved_building":
        assert labels.set_index("id").area["1"] == pytest.approx(117, abs=0.5)
    if case == "multipatch":
        plain = gpd.read_file(cases / "plain/map.gpkg", layer="buildings").to_crs(
            plan.site.grid.crs
        )
        roofs = shapely.area(shapely.polygons(plain.exterior))  # these have no courtyards
        assert sorted(labels.area) == pytest.approx(sorted(roofs), abs=0.01)
    if case == "overture_segments":
        assert {*labels.width_m[labels.visible]} == {7, 8, 9, 10}


def test_a_real_undeclared_encoding_is_refused(data):
    job = Job(imagery=data / "cases/plain/photo.tif", labels=data / "cases/cp1252_undeclared")
    with pytest.raises(InputError, match=r"buildings\.shp is not UTF-8.*\.cpg"):
        make_plan(job)


def test_parcels_that_the_plan_missed_are_refused_once_tiled(
    town, buildings, tmp_path, monkeypatch
):
    west, south, east, north = buildings.total_bounds
    x, y = np.mgrid[west:east:40, south:north:40].reshape(2, -1)
    parcels = gpd.GeoSeries(shapely.box(x, y, x + 40, y + 40), crs=5070)
    parcels.sample(frac=1, random_state=0).to_file(path := tmp_path / "a.gpkg")
    monkeypatch.setattr(samples, "SAMPLE", 5)
    plan = make_plan(Job(imagery=town.photo, labels=path))
    with pytest.raises(InputError, match="tile the ground"):
        tiled(plan, tmp_path / "out")


def test_layer_and_id_column_are_in_the_key_and_a_stray_table_is_not(town, buildings, tmp_path):
    buildings.to_file(tmp_path / "a.gpkg")
    job = Job(imagery=town.photo, labels=tmp_path)
    plan = make_plan(job)
    for other in job.replace(layer="a"), job.replace(id_column="fid"):
        later = make_plan(other)
        assert key_of(later) != key_of(plan) and later.models != plan.models
    (tmp_path / "empty.csv").touch()
    (tmp_path / "fields.csv").write_bytes("Größe,meaning\n1,2\n".encode("cp1252"))
    assert key_of(make_plan(job, plan)) == key_of(plan)


@pytest.mark.parametrize("name", ["a.geojson", "A.SHP", "a.gdb"])
def test_labels_replaced_with_the_same_size_and_time_are_noticed(town, buildings, tmp_path, name):
    (folder := tmp_path / "in").mkdir()
    driver = "OpenFileGDB" if name == "a.gdb" else None
    buildings.assign(owner="Ann").to_file(folder / name.lower(), driver=driver)
    for path in [*folder.iterdir()] if name.isupper() else ():
        path.rename(folder / path.name.upper())
    plan = make_plan(Job(imagery=town.photo, labels=folder))
    moved = shutil.copytree(folder, tmp_path / "moved")
    job = plan.job.replace(labels=moved)
    same = make_plan(job, plan)
    assert key_of(same) == key_of(plan)
    for path in (path for path in moved.rglob("*") if path.is_file()):
        before = path.stat()
        path.write_bytes(path.read_bytes().replace(b"Ann", b"Bob"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    later = make_plan(job, plan)
    assert key_of(plan) != key_of(later) == key_of(make_plan(job, later))
    with pytest.raises(InputError, match="has changed"):
        Run(RunFolder("unused"), same).labels.check()


def execute(path, *statements):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for statement in statements:
            database.execute(statement)


def test_a_geopackage_keeps_its_stamp_until_a_feature_changes(town, buildings, tmp_path):
    buildings.assign(owner="Ann").to_file(path := tmp_path / "a.gpkg", SPATIAL_INDEX="NO")
    job, folder = Job(imagery=town.photo, labels=path), RunFolder(tmp_path / "out")
    first = plan = make_plan(job)
    tiled(plan, folder.root)
    stored = Run(folder, plan).labels

    def replanned(job):
        return make_plan(job, plan)

    opening = "PRAGMA journal_mode=WAL", "CREATE TABLE layer_styles (name)", "VACUUM"
    for statement in opening:
        execute(path, statement)
        assert [*stored.layers_again()] == [path]
        plan = replanned(job)
        assert plan.labels.stamps == first.labels.stamps and plan.models == first.models
    copy = job.replace(labels=shutil.copyfile(path, tmp_path / "copy.gpkg"))
    plan = replanned(copy)
    assert plan.labels.stamps == first.labels.stamps
    Run(folder, plan).labels.check()
    execute(path, "UPDATE a SET owner = 'Bob' WHERE fid = 9")
    assert replanned(job).labels.stamps != first.labels.stamps
    with pytest.raises(InputError, match="has changed"):
        stored.layers_again()


def test_a_new_layer_of_roads_changes_the_stamp(town, buildings, tmp_path):
    buildings.to_file(path := tmp_path / "a.gpkg", layer="buildings")
    plan = make_plan(Job(imagery=town.photo, labels=path))
    gpd.read_file(town.damaged).dropna(subset="highway").to_file(path, layer="roads")
    assert make_plan(plan.job, plan).labels.stamps != plan.labels.stamps


def test_an_empty_reply_does_not_end_a_job_for_good_and_a_rerun_says_its_age(
    server, pauses, town, tmp_path
):
    plan = make_plan(Job(imagery=town.photo, labels="osm"))
    stage = Run(RunFolder(tmp_path), plan).labels
    with pytest.raises(InputError, match="Overpass answers that the area has none"):
        stage.steps(print)
    server.elements = elements(gpd.read_file(town.damaged))
    stage.steps(print)
    assert len(tiled(plan, tmp_path)) > 50
    later = make_plan(plan.job, plan.replace(as_of=plan.as_of - 40 * DAY_S))
    [said] = [fact for _, fact in describe_labels(later) if "OpenStreetMap download" in fact]
    assert "40 day(s) old" in said and "new `--out`" in said


def test_an_area_may_be_a_url(server, town, buildings):
    area = gpd.GeoSeries([buildings.geometry.iloc[0].buffer(50).envelope], crs=5070)
    server.files["/area.geojson"] = area.to_crs(4326).to_json().encode()
    job = Job(imagery=town.photo, labels=town.damaged, area=f"{server.url}/area.geojson")
    found = Sources(job, Cache(job.cache_folder, 0)).area(job.area)
    assert found.bounds == pytest.approx(area.to_crs(4326).total_bounds)
