"""Helpers that tests share."""

import json
import re
import subprocess
import sys
import tarfile
from contextlib import contextmanager, suppress
from pathlib import Path

import geopandas as gpd
import numpy as np
import psutil
import requests
import shapely
from scipy import ndimage

from mapmend.core.classes import BASE_CLASSES, BUILDING, ROAD
from mapmend.tiling.grid import Box, Grid
from mapmend.tiling.rasterise import draw
from mapmend.tiling.stores import RasterStore, join

from forks import Command

ROOT = Path(__file__).parents[1]
MAPMEND = str(Path(sys.executable).with_name("mapmend"))
MARKUP = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"
GRID = Grid("EPSG:5070", 1.0, 512)
SCENE = Box(0, -1024, 1024, 0)
"""Four blocks of GRID, with x and y from 0 to 1,024."""


def mapmend(*arguments, code=0, **options):
    """Run a command to its end, in a fork. With `options` for `Popen`, in a new interpreter."""
    command = [MAPMEND, *map(str, arguments)]
    if options:
        done = subprocess.run(command, capture_output=True, text=True, timeout=500, **options)
    else:
        output, errors = (process := Command(command)).communicate()
        done = subprocess.CompletedProcess(command, process.returncode, output, errors)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def start(arguments, until):
    wait_for(process := Command([MAPMEND, *arguments, "--verbose"]), until)
    return process


@contextmanager
def serving(folder, port=0, command=("serve",), launch=Command):
    """The process of `mapmend serve`, or of another command that serves, and its printed URL."""
    process = launch([MAPMEND, *command, folder, "--port", str(port)], text=False)
    try:
        yield process, re.search(r"http://\S+", process.stdout.readline().decode())[0]
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        sys.stderr.write(process.communicate()[1].decode())


def at(url, path):
    """The address of a path, which may have a query, with the secret of a server's printed URL."""
    root, secret = url.split("?")
    return f"{root}{path}{'&' if '?' in path else '?'}{secret}"


class Reviewer:
    """Asks and posts as the page does."""

    def __init__(self, url, name):
        self.url, self.name, self.session = url, name, requests.Session()

    def get(self, path, **query):
        reply = self.session.get(at(self.url, path), params=query, timeout=120)
        reply.raise_for_status()
        return reply

    def post(self, **body):
        body["reviewer"] = self.name
        reply = self.session.post(at(self.url, "page/review"), json=body, timeout=120)
        reply.raise_for_status()
        return reply.json()

    def queue(self, **selection):
        """The properties of each feature in a whole queue, with its place as `at`."""
        queue, last = [], -1
        while (page := self.get(f"page/queue/{last + 1}", **selection).json())["features"]:
            queue += [one["properties"] | {"at": one["at"]} for one in page["features"]]
            last = page["block"]
        return queue

    def decide(self, changes, decision, **more):
        names = [{"kind": change["class"], "id": change["id"]} for change in changes]
        return self.post(decisions=[name | {"decision": decision} | more for name in names])


def unpack_version_1(folder):
    """Unpack a generated town, and return the finished run on it. It spares a test the training."""
    with tarfile.open(ROOT / "tests/release/25aeef1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "run"


def tile_of(longitude, latitude, z):
    down = 0.5 - np.arcsinh(np.tan(np.radians(latitude))) / 2 / np.pi
    return z, int((longitude / 360 + 0.5) * 2**z), int(down * 2**z)


def wait_for(process, text):
    assert any(text in line for line in process.stdout), process.stderr.read()


def stop(process, send):
    """The exit code and the error output, once the driver and its workers have all gone."""
    family = process.children(recursive=True)
    send()
    _, errors = process.communicate(timeout=60)
    _, alive = psutil.wait_procs(family, timeout=10)
    assert not [member for member in alive if member.status() != psutil.STATUS_ZOMBIE]
    return process.returncode, errors


def features(buildings=(), roads=()):
    from mapmend.pipeline.vectorise.detections import new_features

    return join(
        [
            new_features(BUILDING, np.array(buildings, object)),
            new_features(ROAD, np.array(roads, object)),
        ]
    )


def pixels(folder, name, array, grid=GRID):
    """An array that covers SCENE, stored by block."""
    store = RasterStore(folder / str(grid.block_size), name, grid, len(array))
    for block, square in SCENE.squares(grid.block_size):
        store.write(block, array[square.within(SCENE)])
    return store


def probabilities(buildings=(), roads=()):
    """What a good model would see in SCENE."""
    planes = draw(features(buildings, roads), BASE_CLASSES, GRID, SCENE) * 255.0
    return ndimage.gaussian_filter(planes, (0, 0.8, 0.8)).round().astype(np.uint8)


def sharpened(predicted):
    """Drawn probabilities with outlines as clear as a trained network's: about 0.85 on a wall."""
    return (predicted * np.reshape([1, 1.25, 1], (3, 1, 1))).clip(max=255).astype(np.uint8)


def houses(seed=0, step=40):
    rng = np.random.default_rng(seed)
    corners = np.mgrid[20:1000:step, 20:1000:step].reshape(2, -1).T
    corners = corners + rng.uniform(-6, 6, corners.shape)
    return shapely.box(*corners.T, *(corners + rng.uniform(9, 16, corners.shape)).T)


def read_map(folder, layer):
    features = gpd.read_file(folder / f"{layer}.geojson").to_crs(5070)
    return features.set_index("id") if len(features) else features  # an empty file has no columns


def read_metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def same_map(a, b):
    names = "buildings.geojson", "roads.geojson", "model/model.safetensors"
    return all((a / name).read_bytes() == (b / name).read_bytes() for name in names)
