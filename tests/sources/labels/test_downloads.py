import json
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.core.errors import InputError, MapmendError
from mapmend.sources.labels import downloads, overpass
from mapmend.sources.labels.osm import read_osm
from mapmend.sources.services.web import DAY_S, Cache, Services

from geodata import MORE_CLASSES, PARKING
from services import elements

pytestmark = pytest.mark.usefixtures("pauses")
AREA = shapely.box(-96.04, 40, -96, 40.02)
NODE = {"type": "node", "id": 1, "lat": 40, "lon": -96}


@pytest.mark.parametrize(
    ("name", "bad", "good"),
    [
        ("a.geojsonl", b'{"a": 1}\n{"a"', b'{"a": 1}\n\x1e{"a": 2}\n\n'),
        ("query", b'{"elements": [], "remark": "timed out"}', b'{"elements": []}'),
    ],
)
def test_labels_at_an_address_are_cached_only_when_whole(server, cache, name, bad, good):
    from mapmend.dags import Job

    server.files[f"/{name}"] = good
    wanted = downloads.planned("url", f"{server.url}/{name}", cache)
    server.script[f"/{name}"] += [bad]
    wanted.fetch(cache)
    assert wanted.path(cache).read_bytes() == good
    with pytest.raises(InputError, match="http and https only"):
        Job(imagery="a.tif", labels=f"s3://bucket/{name}")


def test_overpass_is_waited_for_and_a_timeout_is_never_cached(server, cache, pauses):
    [wanted] = downloads.plan_osm(AREA, Services(), cache, BASE_CLASSES)
    assert "(40.000000,-96.040000,40.020000,-96.000000)" in wanted.query and not server.requests
    server.script["/overpass"] += [{"elements": [NODE], "remark": "Query timed out"}] * 10
    with pytest.raises(MapmendError, match=r"timed out.*Geofabrik"):
        wanted.fetch(cache)
    assert not any(path.is_file() for path in cache.folder.rglob("*"))
    pauses.clear()
    server.script["/overpass"] += [429, 504, "cut", b"<html>busy</html>", {"elements": [NODE]}]
    for _ in range(2):
        wanted.fetch(cache)
    assert pauses == [30, 8, 16, 32] and json.loads(wanted.path(cache).read_bytes())["elements"]
    assert server.requests[-1][1].endswith("out+meta%3B")  # an edit needs the versions
    assert not wanted.cached(Cache(cache.folder, cache.as_of + 2 * DAY_S))


@pytest.fixture
def houses(server):
    """Nine houses that Overpass has, of which five lie across the edge of a quarter."""
    x, y = np.mgrid[-96.03:-96.01:3j, 40.005:40.015:3j].reshape(2, -1)
    boxes = shapely.box(x - 1e-4, y - 1e-4, x + 1e-4, y + 1e-4)
    server.elements = elements(gpd.GeoDataFrame(geometry=boxes))
    return [f"way/{number}" for number in range(1, 10)]


def fetched_ids(cache):
    [wanted] = downloads.plan_osm(AREA, Services(), cache, BASE_CLASSES)
    wanted.fetch(cache)
    return sorted(one for batch in read_osm(wanted.path(cache), BASE_CLASSES) for one in batch.ids)


def test_an_empty_reply_is_asked_again_and_never_used_twice(server, cache, houses):
    server.script["/overpass"] += [{"elements": []}] * 5
    assert not fetched_ids(cache) and len(server.requests) == 3  # as over the sea
    assert fetched_ids(cache) == houses and len(server.requests) == 6
    assert fetched_ids(cache) == houses and len(server.requests) == 6


@pytest.mark.parametrize(
    "faults",
    [
        [{"elements": [NODE], "remark": "runtime error: Query run out of memory using 2048 MB"}],
        [{"elements": [], "remark": 'runtime error: Query timed out in "query" at line 1'}],
        [504] * 3,
    ],
)
def test_a_box_that_is_too_heavy_is_quartered(server, cache, houses, faults):
    server.script["/overpass"] += faults
    assert fetched_ids(cache) == fetched_ids(cache) == houses
    quarters = {query for _, query, _ in server.requests[len(faults) :]}
    assert len(quarters) == 4 == len(server.requests) - len(faults)


def test_an_empty_quarter_is_not_used_twice_either(server, cache, houses):
    server.script["/overpass"] += [{"remark": "out of memory"}, *[{"elements": []}] * 3]
    assert len(fetched_ids(cache)) == 8
    assert fetched_ids(cache) == houses


def test_one_page_of_a_service_is_refused_and_not_cached(server, cache):
    server.files["/query"] = b'{"features": [], "exceededTransferLimit": true}'
    wanted = downloads.planned("url", f"{server.url}/query?f=json&token=s3cr3t", cache)
    with pytest.raises(InputError, match=r"query\?f=json&\[hidden\] is only one page"):
        wanted.fetch(cache)
    assert not wanted.cached(cache)


def test_a_reply_past_the_limit_is_refused_unread(server, cache, monkeypatch):
    monkeypatch.setattr("mapmend.sources.services.overpass.LARGEST_REPLY_BYTES", 10)
    with pytest.raises(InputError, match="smaller area"):
        downloads.plan_osm(AREA, Services(), cache, BASE_CLASSES)[0].fetch(cache)


@pytest.fixture
def extract(server, tmp_path):
    nodes = [NODE | {"id": number, "lat": 40 + np.sin(number) / 9} for number in range(1, 70_000)]
    (tmp_path / "a.json").write_text(json.dumps({"elements": nodes}))
    overpass.to_pbf(tmp_path / "a.json", tmp_path / "a.pbf")
    data = (tmp_path / "a.pbf").read_bytes()
    server.add_extract("kansas", data, shapely.box(-102, 37, -94, 40.05))
    server.add_extract("nebraska", data, shapely.box(-104, 39.95, -95, 43))
    server.add_extract("ohio", data, shapely.box(-85, 38, -80, 42))
    return data


def test_a_large_area_takes_the_extracts_that_it_needs(server, cache, extract):
    def states(*box):
        wanted = downloads.plan_osm(shapely.box(*box), Services(), cache, BASE_CLASSES)
        assert all(one.size == len(extract) for one in wanted)
        return [Path(one.url).name.partition("-")[0] for one in wanted]

    assert states(-97, 40, -96, 41) == ["nebraska"]
    assert states(-97, 39, -96, 41) == ["kansas", "nebraska"]
    with pytest.raises(InputError, match="no US state"):
        states(2, 48, 3, 49)


def test_an_extract_resumes_and_is_taken_only_when_it_is_whole(server, cache, extract):
    [wanted] = downloads.plan_osm(AREA.buffer(0.001), Services(overpass_km2=0), cache, BASE_CLASSES)
    name = wanted.url.removeprefix(server.url)
    replies = server.script[name.replace("latest", "260101")]
    replies += [extract[:5000] + b"damage" + extract[5006:], "cut"]
    wanted.fetch(cache)
    assert wanted.path(cache).read_bytes() == extract
    assert (
        sum("Range" in headers for *_, headers in server.requests) == 2
    )  # before and after the redirect
    wanted.path(cache).unlink()
    server.files[f"{name}.md5"] = b"0" * 32 + b"  yesterday's"
    wanted.fetch(cache)
    assert wanted.path(cache).read_bytes() == extract


@pytest.mark.parametrize("status", [404, 503])
def test_an_extract_without_an_md5_is_checked_by_reading_it(server, cache, extract, status):
    [wanted] = downloads.plan_osm(AREA, Services(overpass_km2=0), cache, BASE_CLASSES)
    name = wanted.url.removeprefix(server.url)
    server.script[f"{name}.md5"] += [status] * 20
    server.script[name.replace("latest", "260101")] += [extract[:-99]]
    wanted.fetch(cache)
    assert wanted.path(cache).read_bytes() == extract


def test_overpass_is_asked_for_the_tags_of_the_classes(cache):
    def query(*classes):
        [wanted] = downloads.plan_osm(AREA, Services(), cache, classes)
        return wanted.query.replace("(40.000000,-96.040000,40.020000,-96.000000)", "")

    start, end = "[out:json][timeout:180];(way[building];way[highway];", ");(._;>;);out;"
    assert query(*BASE_CLASSES) == f"{start}relation[building];{end}"  # cached replies' key
    ways = "way[amenity=parking];way[railway];"
    assert (
        query(*MORE_CLASSES) == f"{start}{ways}relation[building];relation[amenity=parking];{end}"
    )
    panels = replace(PARKING, tag=("generator:source", "solar"))
    assert 'way["generator:source"=solar];' in query(*BASE_CLASSES, panels)


def test_ground_beyond_the_border_comes_from_overpass_or_is_refused(server, cache, caplog):
    server.add_extract("michigan", b"pbf", shapely.box(-90, 41, -82.99, 48))
    for name in "canada", "ontario", "mexico":
        server.add_region(name, shapely.box(-83.01, 41, -70, 48))
    for name in "north-america", "us", "us-midwest", "us/michigan/wayne":
        server.add_region(name, shapely.box(-100, 30, -70, 50))

    def planned(east, **options):
        area = shapely.box(-83.5, 42, east, 42.5)
        state, *others = downloads.plan_osm(area, Services(), cache, BASE_CLASSES, **options)
        assert state.url.endswith("/north-america/us/michigan-latest.osm.pbf")
        return others

    assert not planned(-83) and not planned(-82.5, imaged=shapely.box(-83.5, 42, -83, 42.5))
    queries = [one.query for one in planned(-82.95)]
    assert len(queries) == 5 and "(42.000000,-82.990000,42.100000,-82.950000)" in queries[0]
    with pytest.raises(InputError, match=r"2,245\.9 km² .* no US state.* extract"):
        planned(-82.5)
    assert not planned(-82.5, extracts_alone=True) and "lies in no US state" in caplog.text


def test_overpass_refusing_the_user_agent_is_said_and_not_tried_again(server, cache):
    [wanted] = downloads.plan_osm(AREA, Services(), cache, BASE_CLASSES)
    server.script["/overpass"] += [406]
    with pytest.raises(InputError, match=r"406.*User-Agent.*mapmend/.*overpass_km2"):
        wanted.fetch(cache)
    assert len(server.requests) == 1
