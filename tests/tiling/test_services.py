"""Each service's client against the loopback server."""

import json
import time
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
import shapely

from mapmend.core.errors import InputError, MapmendError
from mapmend.core.secrets import redact
from mapmend.dags import Job
from mapmend.tiling.areas import read_area
from mapmend.tiling.grid import WGS84, Grid, project
from mapmend.tiling.imagery import naip
from mapmend.tiling.imagery.mosaic import mosaic
from mapmend.tiling.imagery.scenes import describe
from mapmend.tiling.labels import downloads, overpass
from mapmend.tiling.services import ranges
from mapmend.tiling.services.places import find_place
from mapmend.tiling.services.web import DAY_S, Cache, Services

from services import SECRET, item
from support import GRID

pytestmark = pytest.mark.usefixtures("pauses")
AREA = shapely.box(-96.04, 40, -96, 40.02)
NODE = {"type": "node", "id": 1, "lat": 40, "lon": -96}


@pytest.fixture
def cache(cache_folder):
    return Cache(cache_folder, time.time())


def found(cache, area=AREA, year=None):
    return [scene.name for scene in naip.find_naip(area, year, Services(), cache)]


def test_a_place_is_asked_for_once_and_must_have_an_outline(server, cache, pauses):
    server.add_place("Elm & Oak, NE", AREA)
    point = {"display_name": "A hamlet", "geojson": {"type": "Point"}}
    server.places["Elm & Oak, NE"].insert(0, point)
    server.places["Hamlet"] = [point]
    for _ in range(2):
        assert find_place("Elm &  Oak, NE", server.url, cache, True).equals(AREA)
    [(_, query, headers)] = server.requests
    assert query["countrycodes"] == "us" and "mapmend/" in headers["User-Agent"] and pauses == [1]
    for name, cause in ("Hamlet", "A hamlet has no outline"), ("Nowhere", "Nothing is"):
        with pytest.raises(InputError, match=cause):
            find_place(name, server.url, cache, True)


@pytest.mark.parametrize("text", ["my area.geojsn", "data/area", "1,2,3", "-96 40 -95 41", ""])
def test_a_mistyped_file_or_box_is_not_looked_up_as_a_place(text):
    with pytest.raises(InputError, match=r"not a (file|box)"):
        read_area(text, pytest.fail)


@pytest.mark.parametrize("text", ["St. Louis", "Washington, D.C.", "91201", "Cañon City, CO"])
def test_other_text_is_a_place(text):
    assert read_area(text, {text: AREA}.get).equals(AREA)


def test_each_part_gets_its_newest_year_unless_one_is_asked_for(server, cache):
    west, east = shapely.box(-97, 39, -96.02, 41), shapely.box(-96.02, 39, -95, 41)
    server.items = [item("w20", west, 2020), item("e21", east, 2021), item("w22", west, 2022)]
    server.items += [item("e19", east, 2019)]
    server.items[2]["properties"]["datetime"] = "2023-01-09T00:00:00Z"
    assert found(cache) == found(cache) == ["w22", "e21"] and len(server.requests) == 1
    assert found(cache, year=2022) == ["w22"]
    with pytest.raises(InputError, match=r"not flown .* in 2018.* 2019, 2020, 2021, 2022"):
        found(cache, year=2018)
    with pytest.raises(InputError, match="no NAIP"):
        found(cache, shapely.box(2, 48, 2.1, 48.1))


@pytest.mark.parametrize("pages", [1, 2, 99])
def test_no_scene_is_lost_to_repeats_missing_links_or_failures(server, cache, monkeypatch, pages):
    monkeypatch.setattr(naip, "PAGE", 12)
    corners = np.mgrid[-96:-95.6:0.0625, 40:40.4:0.0625].reshape(2, -1).T
    server.items = [item(str(c), shapely.box(*c, *c + 0.0625)) for c in corners]
    server.pages, server.failing = pages, 0.2
    assert sorted(found(cache, shapely.box(-96, 40, -95.6, 40.4))) == sorted(map(str, corners))


def test_recorded_searches_are_understood(server, cache, data, monkeypatch):
    def recorded(name):
        text = (data / "stac" / f"{name}.response.json").read_text()
        page = json.loads(text)
        for link in page["links"]:
            link["href"] = f"{server.url}/stac/search"
        return page

    replies = server.script["/stac/search"]
    replies += [recorded("pc_naip_bbox_page1"), 504, recorded("pc_naip_bbox_page2")]
    replies += [recorded("pc_naip_intersects_all_years")]
    vermont = shapely.box(-73.21, 43.99, -73.12, 44.05)
    scenes = naip.find_naip(vermont, None, Services(), cache)
    assert [(s.date[:4], s.pixel_m, len(s.bands), s.signed) for s in scenes] == [
        ("2023", 0.3, 4, True)
    ] * 6
    assert len(found(cache, vermont, 2011)) == 6
    replies += [recorded("earth_search_naip_search"), {"features": []}]
    monkeypatch.delenv("MAPMEND_TOKEN_URL")
    [scene] = naip.find_naip(shapely.box(-123.35, 42, -123.34, 42.01), None, Services(), cache)
    assert scene.path.startswith("s3://") and not scene.signed


@pytest.fixture(scope="module")
def cog(town, tmp_path_factory):
    path = tmp_path_factory.mktemp("cog") / "scene.tif"
    rasterio.shutil.copy(town.photo, path, driver="COG", blocksize=128, resampling="average")
    return path


def pixels(scene, part=None, grid=GRID):
    area = part or project(scene.footprint, WGS84, grid.crs)
    return np.array([mosaic([scene], 3, grid, b, area, Services())[0] for b in grid.blocks(area)])


def catalogued(server, cog, cache, folder="signed"):
    server.add_scene(cog, folder=folder)
    return naip.find_naip(describe(cog).footprint, None, Services(), cache)[0]


def test_failures_and_expired_tokens_change_no_pixel_and_nothing_is_fetched_twice(
    server, cog, cache
):
    scene = catalogued(server, cog, cache)
    server.failing, server.token_uses = 0.2, 5
    assert np.array_equal(pixels(scene), pixels(describe(cog))) and len(server.tokens) > 5
    server.requests.clear()
    assert pixels(scene).any() and not server.requests


def test_an_unsigned_address_survives_failures_too(server, cog, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.01")
    server.files["/open/a.tif"], server.failing = cog.read_bytes(), 0.2
    assert np.array_equal(pixels(describe(f"{server.url}/open/a.tif")), pixels(describe(cog)))
    server.failing = 0
    with pytest.raises(InputError, match="404") as error:
        describe(f"{server.url}/open/b.tif?sig={SECRET}")
    assert SECRET not in str(error.value)


def test_gdal_names_no_token_when_a_read_fails(server, cog):
    server.files["/my%20scene.tif"] = cog.read_bytes()
    [url] = Job(imagery=f"{server.url}/my scene.tif?a='b c'&sig={SECRET}").imagery
    scene = describe(url)
    server.script["/my%20scene.tif"] += [None, None] + [403] * 99
    with pytest.raises(MapmendError) as error:
        pixels(scene)
    assert SECRET not in str(error.value) + redact(url)


@pytest.mark.parametrize(
    ("name", "bad", "good"),
    [
        ("a.geojsonl", b'{"a": 1}\n{"a"', b'{"a": 1}\n\x1e{"a": 2}\n\n'),
        ("query", b'{"elements": [], "remark": "timed out"}', b'{"elements": []}'),
    ],
)
def test_labels_at_an_address_are_cached_only_when_whole(server, cache, name, bad, good):
    server.files[f"/{name}"] = good
    wanted = downloads.planned("url", f"{server.url}/{name}", cache)
    server.script[f"/{name}"] += [bad]
    wanted.fetch(cache)
    assert wanted.path(cache).read_bytes() == good
    with pytest.raises(InputError, match="http and https only"):
        Job(imagery="a.tif", labels=f"s3://bucket/{name}")


def test_a_search_whose_addresses_hold_tokens_is_not_cached(server, cache):
    server.items = [item("a", AREA, href=f"{server.url}/a.tif?sig={SECRET}")]
    assert found(cache) == ["a"] and not list(cache.folder.iterdir())


def test_a_part_or_a_coarser_grid_fetches_less(server, cog, cache):
    scene, size = catalogued(server, cog, cache), cog.stat().st_size
    part = project(scene.footprint, WGS84, GRID.crs).centroid.buffer(100, cap_style="square")
    assert np.array_equal(pixels(scene, part), pixels(describe(cog), part))
    assert server.sent.pop("/signed/scene.tif") < 0.3 * size
    ours, local = (pixels(s, grid=Grid(GRID.crs, 2, 512)) for s in (scene, describe(cog)))
    assert server.sent["/signed/scene.tif"] < 0.3 * size
    assert abs(ours - local.astype(int))[(ours > 0) & (local > 0)].mean() < 1.5


def test_a_read_that_keeps_failing_fails_the_block_and_names_no_token(server, cog, cache, pauses):
    scene = catalogued(server, cog, cache)
    server.script["/signed/scene.tif"] += [None, None] + ["drop"] * 8
    with pytest.raises(MapmendError, match="failed 8 times") as error:
        pixels(scene)
    assert SECRET not in str(error.getrepr(style="native")) and pauses[:3] == [0.5, 1, 2]
    assert np.array_equal(pixels(scene), pixels(describe(cog)))


def test_cached_ranges_are_bounded(server, cog, cache, monkeypatch):
    monkeypatch.setattr(ranges, "CACHE_BYTES", 300_000)
    pixels(catalogued(server, cog, cache))
    assert 0 < sum(path.stat().st_size for path in cache.folder.glob("ranges/*")) <= 300_000


def test_overpass_is_waited_for_and_a_timeout_is_never_cached(server, cache, pauses):
    [wanted] = downloads.plan_osm(AREA, Services(), cache)
    assert "(40.000000,-96.040000,40.020000,-96.000000)" in wanted.query and not server.requests
    server.script["/overpass"] += [{"elements": [NODE], "remark": "Query timed out"}] * 6
    with pytest.raises(MapmendError, match=r"timed out.*Geofabrik"):
        wanted.fetch(cache)
    assert not list(wanted.path(cache).parent.iterdir())
    pauses.clear()
    server.script["/overpass"] += [429, 504, "cut", b"<html>busy</html>", {"elements": [NODE]}]
    for _ in range(2):
        wanted.fetch(cache)
    assert pauses == [30, 8, 16, 32] and json.loads(wanted.path(cache).read_bytes())["elements"]
    assert not wanted.cached(Cache(cache.folder, cache.as_of + 2 * DAY_S))


def test_a_reply_past_the_limit_is_refused_unread(server, cache, monkeypatch):
    monkeypatch.setattr(downloads, "LARGEST_REPLY_BYTES", 10)
    with pytest.raises(InputError, match="smaller area"):
        downloads.plan_osm(AREA, Services(), cache)[0].fetch(cache)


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
        wanted = downloads.plan_osm(shapely.box(*box), Services(), cache)
        assert all(one.size == len(extract) for one in wanted)
        return [Path(one.url).name.partition("-")[0] for one in wanted]

    assert states(-97, 40, -96, 41) == ["nebraska"]
    assert states(-97, 39, -96, 41) == ["kansas", "nebraska"]
    with pytest.raises(InputError, match="no US state"):
        states(2, 48, 3, 49)


def test_an_extract_resumes_and_is_taken_only_when_it_is_whole(server, cache, extract):
    [wanted] = downloads.plan_osm(AREA.buffer(0.001), Services(overpass_km2=0), cache)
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
