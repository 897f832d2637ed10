"""Labels from feature services and from PostGIS."""

import time
from datetime import UTC, date, datetime
from urllib.parse import quote

import geopandas as gpd
import numpy as np
import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.core.errors import InputError, MapmendError
from mapmend.dags import Job
from mapmend.sources.labels.reader import read_labels
from mapmend.sources.services.addresses import plain_address
from mapmend.sources.services.web import Cache
from mapmend.sources.snapshots.snapshot import is_label_service, snapshot, text_key

from county import read
from postgres import execute, load
from services import SECRET

CRS = "EPSG:26914"
PROTOCOLS = "wfs", "ogc_api", "feature_server"


@pytest.fixture
def copy_of(cache_folder, office_server):
    def copy_of(source, area=None, named=()):
        [source] = Job(imagery="a.tif", labels=source).labels
        assert is_label_service(source)
        area = area or shapely.box(*office_server.bounds).buffer(0.001)
        return snapshot(source, area, named, Cache(cache_folder, time.time()), False)

    return copy_of


def labels(path):
    return gpd.pd.concat(read_labels(path, CRS, BASE_CLASSES)).set_index("id").sort_index()


def assert_same(path, office, layers=("buildings", "roads")):
    ours = labels(path)
    theirs = gpd.pd.concat(office.esri.layers[name] for name in layers)
    theirs = theirs.set_axis(theirs.index.astype(str)).sort_index()
    assert [*ours.index] == [*theirs.index] and ours.tags.str.contains('"parcel": "007"').all()
    assert shapely.hausdorff_distance(ours.geometry.array, theirs.geometry.array).max() < 0.2


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_page_is_read_with_its_keys_and_columns_despite_failures(
    office, copy_of, pauses, protocol
):
    office.token, address = SECRET, office.labels()[protocol]
    office.fault = lambda number, _: None if number % 3 else (503, {}, b"")
    path = copy_of(f"{address}{'&' if '?' in address else '?'}token={SECRET}")
    assert len(office.esri.layers["buildings"]) > office.esri.page and pauses
    assert_same(path, office)
    assert SECRET.encode() not in path.read_bytes() + bytes(path)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_only_the_area_is_read_and_a_feature_in_two_parts_once(office, copy_of, protocol):
    west, south, east, north = office.bounds
    strips = [
        shapely.box(west, y, east, y + (north - south) / 8) for y in (south, (south + north) / 2)
    ]
    ours = labels(copy_of(office.labels()[protocol], shapely.MultiPolygon(strips)))
    every = gpd.pd.concat(office.esri.layers.values()).to_crs(4326)
    inside = every.index[every.intersects(shapely.MultiPolygon(strips))].astype(str)
    assert {*inside} <= {*ours.index} and ours.index.is_unique and len(ours) < len(every) / 1.5


def test_one_layer_as_a_browser_or_qgis_has_it(office, copy_of):
    wfs, api, esri = map(office.labels().get, PROTOCOLS)
    for source in (
        f"{esri}/0",
        f"{esri.replace('Feature', 'Map')}/0/query?where=1%3D1&outFields=*&f=geojson",
        f"crs='EPSG:26914' url='{esri}/0' http-header:referer=''",
        f"{api}/buildings/items?f=html&limit=10",
        f"typename='buildings' url='{api.removesuffix('/collections')}' version='OGC_API_FEATURES'",
        f"{wfs.replace('GetCapabilities', 'GetFeature')}&VERSION=1.1.0&TYPENAME=buildings",
        f" pagingEnabled='true' typename='ms:buildings' url='{wfs}' version='auto'",
    ):
        assert_same(copy_of(source), office, ["buildings"])
    assert_same(copy_of(esri, named=["ROADS"]), office, ["roads"])


def test_sources_that_differ_only_in_a_parameter_have_their_own_copies(office, cache_folder):
    cache, area = Cache(cache_folder, time.time()), shapely.box(*office.bounds)
    queries = "kind=house&token=a", "kind=house&token=b", "kind=shed&token=a"
    layer = f"{office.labels()['feature_server']}/0"
    first, renewed, other = (snapshot(f"{layer}?{q}", area, (), cache, False) for q in queries)
    assert first == renewed != other


@pytest.mark.parametrize(
    ("source", "address"),
    [
        ("layer='2' url='http://a.test/MapServer'", "http://a.test/MapServer/2"),
        ("url='http://a.test/FeatureServer/0' sql=A='b c'", "where=A%3D%27b%20c%27"),
        ("layers=a&layers=b&styles&styles&url=http://a.test/wms", "layers=a,b"),
        (
            "http-header:referer=&type=xyz&url=http://a.test/{z}/{x}/{y}",
            "http://a.test/{z}/{x}/{y}",
        ),
    ],
)
def test_no_choice_in_a_source_of_qgis_is_dropped(source, address):
    assert (plain := plain_address(source)).startswith("http://") and plain.endswith(address)


def test_a_collections_name_may_have_a_dot():
    names = "public.buildings", "buildings.html", "a.b/items.json", "buildings.gpkg"
    served = [is_label_service(f"http://a.test/collections/{name}") for name in names]
    assert served == [True, True, True, False]


def test_a_layer_without_pages_is_read_by_its_ids(office, copy_of, monkeypatch):
    monkeypatch.setattr(office.esri, "has_pages", False)
    assert_same(copy_of(office.labels()["feature_server"]), office)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_service_that_stops_short_of_its_own_count_fails(office, copy_of, protocol):
    nothing = b"<FeatureCollection/>" if protocol == "wfs" else b'{"features": []}'
    office.fault = lambda _, asked: (
        (200, {}, nothing) if "ffset=20" in asked or "Index=20" in asked else None
    )
    if protocol == "wfs":  # MapServer counts no further than its largest page
        short, count = office.fault, (200, {}, b'<FeatureCollection numberMatched="77"/>')
        office.fault = lambda number, asked: count if "hits" in asked else short(number, asked)
    with pytest.raises(MapmendError, match="gave 20 features, and says that it has"):
        copy_of(office.labels()[protocol])


def test_100000_rows_in_pages_of_1000_with_every_tenth_request_failing(
    office, copy_of, pauses, monkeypatch
):
    x, y = np.indices((400, 250)).reshape(2, -1) * 20 + [[536_000], [4_408_000]]
    rows = gpd.GeoDataFrame({"built": x % 99}, geometry=shapely.box(x, y, x + 9, y + 9), crs=CRS)
    monkeypatch.setattr(office.esri, "layers", {"buildings": rows.set_axis(rows.index * 3 + 1)})
    monkeypatch.setattr(office.esri, "page", 1000)
    faults = (500, {}, b""), (200, {}, b'{"error": {"code": 500}}'), (200, {}, b'{"features": [')
    office.fault = lambda number, _: None if number % 10 else faults[number // 10 % 3]
    area = shapely.box(*rows.to_crs(4326).total_bounds)
    copy = gpd.read_file(copy_of(office.labels()["feature_server"], area), fid_as_index=True)
    assert [*copy.index] == [*rows.index * 3 + 1] and [*copy.built] == [*rows.built]
    assert len(pauses) == len(office.requests) // 10 >= 11


def test_a_run_folder_keeps_its_first_copy_until_it_is_renewed(office, cache_folder):
    asked = shapely.box(*office.bounds), (), Cache(cache_folder, 5)
    first = snapshot(f"{office.labels()['feature_server']}?token=old", *asked, False)
    office.reset()
    source = f"{office.labels()['feature_server']}?token=new"
    assert snapshot(source, *asked, False) == first and not office.requests
    assert snapshot(source, *asked, True) == first and office.requests


@pytest.fixture
def county(database, office):
    execute(database, 'CREATE SCHEMA "Tax"')
    columns = "number serial PRIMARY KEY, parcel varchar(9)"
    for name, table in ("buildings", '"Tax"."Buildings"'), ("roads", "roads"), ("roads", "streams"):
        execute(database, f"CREATE TABLE {table} ({columns}, geom geometry(Geometry, 26914))")
        load(
            database,
            table,
            office.esri.layers[name].reset_index()[["number", "parcel", "geometry"]],
        )
    return database


def test_a_database_in_each_spelling(county, office, copy_of, postgres_server):
    assert_same(copy_of(county), office)
    login = f"dbname='{county.rpartition('/')[2]}' host=127.0.0.1 port={postgres_server.port}"
    login += f" user=ann password='{SECRET}'"
    query = """SELECT * FROM "Tax"."Buildings" WHERE parcel LIKE '0%';"""
    for source in (
        f"{county}?table=buildings",
        f"{county.replace('postgresql', 'postgresql+psycopg')}?sslmode=disable&table=Tax.Buildings",
        f"{county}?key=number&sql={quote(query)}",
        f"PG:{login} tables=Tax.Buildings(geom)",
        f"PG:{login} key=number sql={query}",
        f"""{login} key='number' srid=26914 type=Polygon table="Tax"."Buildings" (geom) sql=""",
        f"""{login} key='number' table="Tax"."Buildings" (geom) sql="parcel" = '007'""",
    ):
        assert_same(copy_of(source), office, ["buildings"])


def test_a_tables_types_and_a_key_that_is_text(database, office, copy_of):
    columns = "guid uuid PRIMARY KEY, built date, seen timestamptz, value numeric(20), tags jsonb"
    columns += ", ends date"
    execute(database, f"CREATE TABLE houses ({columns}, fid real, shape geography)")
    guid, outline = "00000000-0000-4000-8000-00000000000a", shapely.box(*office.bounds).wkt
    values = f"'{guid}', '1999-09-09', '2020-01-01 12:00+02', 12345678901234567890, '[1]'"
    values += ", 'infinity', 0.5"
    execute(database, f"INSERT INTO houses VALUES ({values}, '{outline}')")
    [row] = read(path := copy_of(database))
    assert text_key(path) == "guid" and row["guid"] == guid and row["fid"] == 0.5
    assert (row["built"], row["seen"]) == (date(1999, 9, 9), datetime(2020, 1, 1, 10, tzinfo=UTC))
    assert (row["value"], row["tags"]) == ("12345678901234567890", "[1]")


def test_a_databases_refusals_name_their_cause_and_no_password(county, copy_of):
    for source, cause in (
        (county.replace(SECRET, f"old{SECRET}"), "authentication failed"),
        (f"{county}?table=houses", "no table houses.*It has Buildings, roads, streams"),
        (f"{county}?sql=SELECT 1", "no column of geometry"),
        (f"{county}?sql=SELECT nextval('roads_number_seq'), geom FROM roads", "read-only"),
        (f"{county}?sql=SELECT 1 AS n, geom FROM roads&key=n", "empty or repeated"),
        (f'{county}?sql=SELECT 1 AS n, 2 AS "N", geom FROM roads', "two columns"),
        (f"{county}?colour={SECRET}", "invalid connection option"),
        (county.replace(SECRET, f"a/{SECRET}@{SECRET}"), "authentication failed"),
    ):
        with pytest.raises(InputError, match=cause) as raised:
            copy_of(source)
        assert SECRET not in str(raised.value)
    with pytest.raises(InputError, match="has no feature in the area"):
        copy_of(county, shapely.box(-99, 30, -98, 31))
