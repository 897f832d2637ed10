"""The tile server, over real sockets."""

import json
import shutil
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
import requests
import shapely

from support import at, serving, tile_of


def test_tilejson_names_tiles_that_other_programs_can_fetch(url, fetch, middle):
    for layer in "imagery", "confidence", "given", "map", "changes", "reshapes", "candidates":
        tilejson = requests.get(at(url, f"tiles/{layer}.json")).json()
        assert shapely.box(*tilejson["bounds"]).contains(shapely.Point(middle))
        for z in tilejson["minzoom"], tilejson["maxzoom"]:
            reply = requests.get(
                tilejson["tiles"][0].format(**dict(zip("zxy", tile_of(*middle, z))))
            )
            assert reply.ok and reply.headers["Access-Control-Allow-Origin"] == "*"
    [address] = requests.get(at(url, "tiles/changes.json?routine")).json()["tiles"]
    with_routine = requests.get(address.format(**dict(zip("zxy", tile := tile_of(*middle, 14)))))
    assert len(with_routine.content) > len(fetch(url, "changes", tile))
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
    (connection := HTTPConnection(urlsplit(url).netloc)).request(
        "GET", at(url, path).replace(url.split("?")[0], "/")
    )
    assert connection.getresponse().status in (400, 404)


def test_blocks_appear_as_a_job_finishes_them(copy, fetch, decoded, middle, tmp_path):
    work, tile = copy / "work", tile_of(*middle, 14)
    stages = [*work.glob("imagery-*"), *work.glob("labels-*"), *work.glob("edges-*")]
    stages += work.glob("1-*")
    shutil.move(work, later := tmp_path / "later")
    counts = json.loads((copy / "metrics.json").read_text())["rounds"][0]
    (copy / "metrics.json").unlink()
    with serving(copy) as (_, url):
        first = requests.get(at(url, "page/state")).json()
        assert not first["finished"] and not fetch(url, "map", tile)
        empty = fetch(url, "imagery", tile)
        for stage in stages:
            shutil.copytree(later / stage.name, work / stage.name)
        time.sleep(2)
        assert requests.get(at(url, "page/state")).json()["revision"] != first["revision"]
        assert fetch(url, "imagery", tile) != empty
        shown = decoded(fetch(url, "map", tile), tile).query("status == 'added'")
        assert 0 < shown["class"].eq("building").sum() <= counts["buildings"]["added"]
