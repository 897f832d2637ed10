"""The benchmarks' download script, against publishers that a loopback server imitates."""

import json
import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

from mapmend.dags import Job
from mapmend.dags.planning.planner import make_plan
from mapmend.tiling.grid import WGS84, project

from geodata import write_scene
from services import elements
from support import ROOT

SCRIPT = ROOT / "benchmarks" / "fetch.py"
PHOTO = np.random.default_rng(0).integers(1, 255, (4, 64, 64), np.uint8)
SPOTS = {
    "glendale": (-118.23, 34.17),
    "suburbs": (-71.13, 42.37),
    "rest": (-71.09, 42.37),
    "check": (-71.2, 42.3),
    "california": (-118.48, 34.02),
    "banepa": (85.52, 27.63),
}


def scene(path, spot, crs, pixel_m=1, pixels=PHOTO[:3]):
    x, y = project(shapely.Point(SPOTS[spot]), WGS84, crs).coords[0]
    place = Affine(pixel_m, 0, x - 32 * pixel_m, 0, -pixel_m, y + 32 * pixel_m)
    write_scene(path, pixels, place, crs)
    return path.read_bytes()


@pytest.fixture
def script(monkeypatch):
    """The script as a module, with two chips a city and a tenth of Glendale."""
    spec = spec_from_file_location("fetch", SCRIPT)
    monkeypatch.setitem(sys.modules, spec.name, script := module_from_spec(spec))
    spec.loader.exec_module(script)
    script.CITIES = dict.fromkeys(script.CITIES, 2)
    script.GLENDALE &= shapely.box(-118.236, 34.164, -118.224, 34.178)
    return script


@pytest.fixture
def publishers(script, server, tmp_path):
    """Each place has a small generated photo, with one house and one street."""

    def publish(url, data):
        server.files[f"/{url.partition('://')[2]}"] = data

    draft, spots = tmp_path / "draft.tif", shapely.points([*SPOTS.values()])
    houses = shapely.buffer(spots, 5e-5, cap_style="square")
    streets = [shapely.LineString([(x, y + 1e-4), (x + 1e-4, y + 1e-4)]) for x, y in SPOTS.values()]
    server.elements = elements(
        gpd.GeoDataFrame({"highway": ["residential"] * 12}, geometry=[*houses, *streets])
    )
    scene(draft, "glendale", "EPSG:26911", 4, PHOTO)
    server.add_scene(draft)
    mask = np.zeros((3, 64, 64), np.uint8)
    mask[0, 20:30, 20:32] = 255
    names = {"suburbs": "22678945_15", "rest": "22678915_15", "check": "22978945_15"}
    for split, parts in ("train", ["suburbs", "rest"]), ("valid", ["check"]):
        for kind, suffix, pixels in ("sat", "tiff", PHOTO[:3]), ("map", "tif", mask):
            urls = [f"{script.MASSACHUSETTS}/{split}/{kind}/{names[p]}.{suffix}" for p in parts]
            page = "".join(f'<a href="{url}">x</a><br/>' for url in urls)
            publish(f"{script.MASSACHUSETTS}/{split}/{kind}/index.html", page.encode())
            for part, url in zip(parts, urls):
                publish(url, scene(draft, part, "EPSG:26986", pixels=pixels))
    chip = scene(draft, "california", "EPSG:26911", pixels=PHOTO)
    for city, count in script.CITIES.items():
        for year, number in np.ndindex(2, count):
            publish(f"{script.CHIPS}/{city}_{2016 + 4 * year}_{number}.tif", chip)
    publish(drone := "https://photos.example/drone.tif", scene(draft, "banepa", "EPSG:32645"))
    publish(script.BANEPA, json.dumps({"assets": {"visual": {"href": drone}}}).encode())
    for name, path in script.CAMBRIDGE_LAYERS.items():
        shapes = [shapely.box(-71.16, 42.35, -71.06, 42.4)] if name == "boundary" else houses[1:3]
        publish(f"{script.CAMBRIDGE}/{path}", gpd.GeoSeries(shapes).to_json().encode())
    return server


def fetch(server, data, *places):
    command = [sys.executable, SCRIPT, *places, "--data", data, "--mirror", server.url]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_it_lays_out_what_the_benchmarks_read_and_fetches_nothing_twice(
    script, publishers, tmp_path
):
    fetcher = script.Fetcher(data := tmp_path / "data", publishers.url)
    for place in fetcher.glendale, fetcher.california, fetcher.banepa, fetcher.cambridge:
        place()
    photos = {
        "glendale": "naip_2022.tif",
        "boston": "imagery/check",
        "california/long_beach": "imagery",
        "banepa": "drone.tif",
    }
    for place, photo in photos.items():
        [ground] = make_plan(Job(imagery=data / place / photo, labels="osm")).site.scenes[:1]
        for layer, tag in ("buildings", "building"), ("roads", "highway"):
            labels = gpd.read_file(data / place / f"osm_{layer}.gpkg")
            assert labels.intersects(ground.footprint).sum() == 1 and labels[tag].notna().all()
    with rasterio.open(data / "glendale/naip_2022.tif") as photo:
        assert photo.res == (1, 1) and (photo.read(1) > 0).sum() == pytest.approx(256**2, 0.02)
    assert gpd.read_file(data / "boston/mnih_buildings.gpkg").area.tolist() == [120] * 3
    assert [path.name for path in data.glob("boston/imagery/suburbs/*")] == ["22678945_15.tif"]
    lots = gpd.read_file(data / "cambridge/parking_lots.gpkg")
    for name, inside in ("train", [True, False]), ("check", [False, True]):
        area = gpd.read_file(data / f"cambridge/{name}.geojson").union_all()
        assert lots.within(area).tolist() == inside
    assert "2021-07-01" in publishers.asked("/overpass")[0][1]

    publishers.requests.clear()
    fetcher.california()
    done = fetch(publishers, data, "glendale", "banepa", "cambridge")
    assert done.returncode == 0 and not publishers.requests, done.stderr


def test_a_file_that_has_moved_is_named(server, tmp_path):
    done = fetch(server, tmp_path, "boston")
    assert done.returncode == 2 and "train/sat/index.html answered HTTP 404" in done.stderr
