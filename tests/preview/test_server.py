"""The tile server, over real sockets."""

import io
import json
import shutil
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import requests
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from mapmend.pipeline.review import Review
from mapmend.preview.tiles import mvt
from mapmend.preview.tiles.window import Window

from support import GRID, mapmend, read_map, serving, tile_of


@pytest.fixture(scope="module")
def url(finished):
    with serving(finished) as (_, url):
        yield url


@pytest.fixture(scope="module")
def middle(finished):
    return gpd.read_file(finished / "roads.geojson").union_all().centroid.coords[0]


def fetch(url, layer, tile):
    reply = requests.get(f"{url}tiles/{layer}/{'/'.join(map(str, tile))}")
    assert reply.status_code == 200, reply.text
    return reply.content


def decoded(data, tile):
    return gpd.read_file(io.BytesIO(data), **dict(zip("ZXY", map(str, tile))), CLIP="NO")


@pytest.mark.parametrize("z", [13, 15, 17, 19])
def test_imagery_lies_where_gdal_puts_the_photo(url, town, middle, z):
    tile = tile_of(*middle, z)
    ours = np.asarray(Image.open(io.BytesIO(fetch(url, "imagery", tile))).convert("RGBA"), float)
    window = Window.tile(*tile, GRID)
    pixel = window.side / 256
    onto = {"crs": 3857, "width": 256, "height": 256, "resampling": Resampling.average}
    transform = rasterio.Affine(pixel, 0, window.west, 0, -pixel, window.north)
    with rasterio.open(town.photo) as file, WarpedVRT(file, transform=transform, **onto) as warped:
        theirs = warped.read(1).astype(float)
    shown = ours[..., 3] == 255
    assert shown.sum() == pytest.approx((theirs > 0).sum(), rel=0.2)

    def likeness(dy, dx):
        return np.corrcoef(ours[..., 0][shown], np.roll(theirs, (dy, dx), (0, 1))[shown])[0, 1]

    step = max(round(1 / pixel), 1)
    moves = (step, 0), (-step, 0), (0, step), (0, -step)
    assert likeness(0, 0) > max(0.8, *(likeness(*move) for move in moves))


def test_vector_tiles_hold_the_features_of_the_files(url, finished, town, middle):
    z, x, y = tile_of(*middle, 14)
    tiles = [(z, x + dx, y + dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)]
    truth = {
        "given": gpd.read_file(town.damaged).to_crs(5070).set_index("id"),
        "map": pd.concat(read_map(finished, layer) for layer in ("buildings", "roads")),
        "changes": read_map(finished, "changes"),
    }
    for layer, expected in truth.items():
        parts = [decoded(data, tile) for tile in tiles if (data := fetch(url, layer, tile))]
        found = pd.concat(parts).to_crs(5070)
        found = found.set_geometry(found.make_valid()).dissolve("id")
        assert set(found.index) == set(expected.index)
        assert found.hausdorff_distance(expected.loc[found.index]).max() < 1
        assert layer == "given" or found.status.to_dict() == expected.status.to_dict()
    overview = decoded(fetch(url, "map", tile := tile_of(*middle, 11)), tile)
    assert {"Point", "LineString"} == {*overview.geom_type} and len(overview) < len(truth["map"])
    sure = Image.open(io.BytesIO(fetch(url, "confidence", tile_of(*middle, 17)))).getchannel("A")
    assert 0.05 < (np.asarray(sure) > 128).mean() < 0.5


corner = st.tuples(st.integers(-60, 4000), st.integers(-60, 4000))


@given(st.lists(st.tuples(corner, st.integers(0, 4), st.none() | st.text("a<é")), min_size=1))
def test_gdal_reads_back_what_is_encoded(drawn):
    def shape(x, y, kind):
        house = shapely.box(x, y, x + 40, y + 30)
        line = shapely.LineString([(x, y), (x, y), (x + 200, y - 7), (x, y + 1)])
        speck = shapely.box(x, y, x + 0.1, y + 0.1)
        return [
            house,
            house - shapely.box(x + 5, y + 5, x + 9, y + 9),
            line,
            house.centroid,
            speck,
        ][kind]

    shapes = np.array([shape(*xy, kind) for xy, kind, _ in [((0, 0), 0, 0), *drawn]])
    names = ["first", *(name for *_, name in drawn)]
    data = mvt.encode("a", shapes, pd.DataFrame({"n": np.arange(len(shapes)) / 1, "name": names}))
    found = gpd.read_file(io.BytesIO(data), CLIP="NO").set_index("n").sort_index()
    kept = [0, *(n for n, (_, kind, _) in enumerate(drawn, 1) if kind < 4)]
    assert [*found.index] == kept
    assert [name if isinstance(name, str) else None for name in found.name] == [
        names[n] for n in kept
    ]
    upright = shapely.transform(shapes[kept], lambda xy: xy * [1, -1] + [0, mvt.EXTENT])
    assert shapely.equals(found.geometry.to_numpy(), upright).all()


def test_tilejson_names_tiles_that_other_programs_can_fetch(url, middle):
    for layer in "imagery", "confidence", "given", "map", "changes":
        about = requests.get(f"{url}tiles/{layer}.json").json()
        assert shapely.box(*about["bounds"]).contains(shapely.Point(middle))
        for z in about["minzoom"], about["maxzoom"]:
            reply = requests.get(about["tiles"][0].format(**dict(zip("zxy", tile_of(*middle, z)))))
            assert reply.ok and reply.headers["Access-Control-Allow-Origin"] == "*"
    assert fetch(url, "map", (19, 0, 0)) == b"" and fetch(url, "imagery", (0, 0, 0))[1:4] == b"PNG"


@pytest.mark.parametrize(
    "path",
    [
        *(
            f"tiles/imagery/{tile}"
            for tile in ("3/8/0", "-1/0/0", "99/0/0", "a/b/c", "1/1", "1/1.5/0")
        ),
        *(
            "tiles/secrets/1/0/0",
            "tiles/../plan.json",
            "page/../routes.py",
            "page/%2e%2e/routes.py",
        ),
        *("run.log", "page/feature/map?id=1", "page/feature/map?kind=road&id=1&lon=nan&lat=1"),
    ],
)
def test_a_bad_address_gets_a_4xx(url, path):
    (connection := HTTPConnection(urlsplit(url).netloc)).request("GET", f"/{path}")
    assert 400 <= connection.getresponse().status < 500


def test_a_port_in_use_and_a_folder_without_a_job_are_named(url, finished, tmp_path):
    port = urlsplit(url).port
    assert f"Port {port} is in use" in mapmend("serve", finished, "--port", port, code=2).stderr
    assert "holds no job" in mapmend("serve", tmp_path, code=2).stderr


def test_decisions_come_only_from_the_page_and_outlive_a_kill(copy):
    with serving(copy) as (process, url):
        state = requests.get(f"{url}page/state")
        ours = {"X-Review-Token": state.json()["token"], "Origin": url.rstrip("/")}
        assert "Access-Control-Allow-Origin" not in state.headers
        assert requests.get(state.url, headers={"Host": "rebound.example"}).status_code == 400

        def post(word, headers=ours):
            return requests.post(f"{url}page/review", json=word, headers=headers).status_code

        assert post({"moves": False}, {}) == 403
        assert post({"moves": False}, ours | {"Origin": "http://127.0.0.1:9"}) == 403
        assert post({"moves": "no"}) == 400 and not (copy / "review.jsonl").exists()
        (copy / "review.jsonl").write_text('{"class": "buil')  # as a crash leaves it
        queue, block = [], -1
        while (part := requests.get(f"{url}page/queue/{block + 1}").json())["features"]:
            queue, block = queue + part["features"], part["block"]
        for feature in queue[::4]:
            about, (lon, lat) = feature["properties"], feature["at"]
            word = {"kind": about["class"], "id": about["id"], "lon": lon, "lat": lat}
            assert post(word | {"decision": "rejected"}) == 200
        assert post(word | {"id": "gone", "decision": None}) == 404
        process.kill()
    changes = read_map(copy, "changes")
    assert sorted(f["properties"]["id"] for f in queue) == sorted(
        changes.query("status != 'moved'").index
    )
    saved = Review(copy / "review.jsonl", GRID.crs)
    assert [name[2] for name in saved.names] == [f["properties"]["id"] for f in queue[::4]]


def test_blocks_appear_as_a_job_finishes_them(copy, middle, tmp_path):
    work, tile = copy / "work", tile_of(*middle, 14)
    stages = [*work.glob("imagery-*"), *work.glob("labels-*"), *work.glob("edges-*")]
    stages += work.glob("1-*")
    shutil.move(work, later := tmp_path / "later")
    (copy / "metrics.json").unlink()
    with serving(copy) as (_, url):
        first = requests.get(f"{url}page/state").json()
        assert not first["finished"] and not fetch(url, "map", tile)
        empty = fetch(url, "imagery", tile)
        for stage in stages:
            shutil.copytree(later / stage.name, work / stage.name)
        time.sleep(2)
        assert requests.get(f"{url}page/state").json()["revision"] != first["revision"]
        assert fetch(url, "imagery", tile) != empty
        counts = json.loads(next(work.glob("1-mended-*/summary.json")).read_text())
        shown = decoded(fetch(url, "map", tile), tile).query("status == 'added'")
        assert 0 < shown["class"].eq("building").sum() <= counts["buildings"]["added"]
