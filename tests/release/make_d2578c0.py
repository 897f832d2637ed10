"""Make `d2578c0.tar.xz`. Run it with commit d2578c0 installed, never with a later one.

The archive holds a generated town, a job file `NAME.toml` for each job, and these folders:

- `run`: two rounds on a part of the town, with every kind of decision, exported also as `gpkg`.
- `stopped`: that job when round 1 was mended, and round 2 trained but not mended.
- `compared`: a comparison, whose review leaves the moves out. It is exported.
- `streamed`: a streamed run, whose review is not exported yet.
- `streamed_export`: the files that its export then gave.
- `drawing`: a drawing, with its own job file and its trained `run`.
- `predicted`: what the bundle of `run` predicted, with its work.
"""

import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from contextlib import contextmanager
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import requests
import shapely
import tomli_w
from affine import Affine
from rasterio.features import rasterize

from mapmend.dags import Job, commands
from mapmend.dags.demo.town import CORNER, CRS, ROOFS, Town
from mapmend.pipeline.exports.formats import ExportOptions

ROOT = Path("/tmp/mapmend-d2578c0")
SAVED = 1_700_000_000
"""The sources' time of modification, in whole seconds so that an archive keeps it."""
SIZE_M, CORNER_M = 500, 260
"""A side of the town, and of the corner that the two dated photos show."""
COLOURS = (108, 126, 84), (70, 70, 75), *ROOFS
"""Of the grass, the roads and the roofs."""
PHOTO, LABELS = "generated_photo.tif", "generated_labels.geojson"
EARLIER, LATER = "generated_2018.tif", "generated_2022.tif"
KINDS = "added", "unseen", "candidate", "reshaped", "misplaced"
BRIEF = {"init": "run/model", "steps": 20, "rounds": 1}


def in_degrees(shapes):
    """Shapes in the town's metres, as a series in degrees."""
    return gpd.GeoSeries(shapes, crs=CRS).translate(*CORNER).to_crs(4326)


def area(*bounds):
    return in_degrees([shapely.box(*bounds)]).total_bounds.round(5).tolist()


def photograph(path, size_m, houses, roads, seed):
    """Write a photo of flat colours, whose tiles compress well."""
    side, transform = 2 * size_m, Affine(0.5, 0, 0, 0, -0.5, size_m)
    roofs = np.random.default_rng(seed).integers(2, len(COLOURS), len(houses))
    shapes = [*((road.buffer(4), 1) for road in roads), *zip(houses, roofs)]
    pixels = np.uint8(COLOURS)[rasterize(shapes, (side, side), transform=transform)]
    place = {"crs": CRS, "transform": Affine.translation(*CORNER) @ transform}
    size = {"width": side, "height": side, "count": 3, "dtype": "uint8"}
    with rasterio.open(path, "w", **place, **size, tiled=True, compress="deflate") as scene:
        scene.write(pixels.transpose(2, 0, 1))


def damaged(truth):
    """The map with features lost, invented, misplaced and halved, and all of it displaced."""
    houses, roads = truth[truth.building.notna()].copy(), truth[truth.highway.notna()]
    turn = np.arange(len(houses)) % 50
    west, south, east, north = houses.bounds.to_numpy().T
    halves = houses.geometry.to_numpy() & shapely.box(west, south, (west + east) / 2, north)
    houses.loc[turn == 10, "geometry"] = halves[turn == 10]
    houses.loc[turn == 20, "geometry"] = houses.translate(4, 4)
    spots = shapely.points(np.random.default_rng(0).uniform(20, SIZE_M - 20, (40, 2)))
    spots = np.delete(spots, truth.sindex.query(spots, "dwithin", distance=16)[0])[:8]
    phantoms = gpd.GeoDataFrame(
        {"id": [f"phantom{n}" for n in range(len(spots))], "building": "yes"},
        geometry=shapely.buffer(spots, 5, cap_style="square"),
        crs=CRS,
    )
    labels = pd.concat([houses[turn % 12 != 3], phantoms, roads.iloc[3:]], ignore_index=True)
    return labels.set_geometry(in_degrees(labels.translate(2, -1)))


def make_sources():
    """Write the photos and a damaged map. Return the true map, in metres."""
    (town := Town(Path("town"))).generate(SIZE_M, seed=1)
    truth = gpd.read_file(town.truth).to_crs(CRS)
    shutil.rmtree(town.folder)
    truth = truth.set_geometry(truth.translate(*-CORNER))
    houses, roads = (
        truth.geometry[truth[tag].notna()].to_numpy() for tag in ("building", "highway")
    )
    turn = np.arange(len(houses)) % 12
    photograph(PHOTO, SIZE_M, houses, roads, seed=2)
    photograph(EARLIER, CORNER_M, houses, roads, seed=2)
    photograph(LATER, CORNER_M, houses[turn != 7], roads, seed=3)
    damaged(truth).to_file(LABELS, COORDINATE_PRECISION=7)
    for path in PHOTO, EARLIER, LATER, LABELS:
        os.utime(path, (SAVED, SAVED))
    return truth


def job(name, **settings):
    """Write the job file `NAME.toml`, and return its job."""
    settings = {"imagery": PHOTO, "labels": LABELS, "block_size": 512, "device": "cpu"} | settings
    Path(f"{name}.toml").write_text(tomli_w.dumps(settings))
    return Job.load(f"{name}.toml", workers=1)


@contextmanager
def page(*arguments):
    """Start a command that serves. Yield a function that gets from a route, or posts to it."""
    main = "from mapmend.cli.main import main; main()"
    command = sys.executable, "-Pc", main, *arguments, "--port", "0"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        url = re.search(r"http://\S+", server.stdout.readline())[0].rstrip("/")
        token = {"X-Review-Token": requests.get(f"{url}/page/state").json()["token"]}

        def ask(route, body=None):
            method = "POST" if body else "GET"
            reply = requests.request(method, f"{url}/page/{route}", json=body, headers=token)
            reply.raise_for_status()
            return reply.json()

        try:
            yield ask
        finally:
            server.terminate()


def review(folder, kinds, moves=None):
    """Accept the first change of each kind, and reject the second. Undo a third addition's."""
    with page("serve", folder) as ask:
        for kind in kinds:
            first, second, *others = ask(f"queue/0?changes={kind}")["features"]
            decisions = [(first, "accepted"), (second, "rejected")]
            if kind == "added" and others:
                decisions += [(others[0], "rejected"), (others[0], None)]
            for feature, decision in decisions:
                name = {"kind": feature["properties"]["class"], "id": feature["properties"]["id"]}
                ask("review", name | {"change": kind, "decision": decision, "reviewer": "a script"})
        if moves is not None:
            ask("review", {"moves": moves, "reviewer": "a script"})


def make_run():
    network = {"encoder": "test_resnet", "encoder_weights": "none", "widths": [8, 8]}
    most = area(0, 0, SIZE_M, 0.85 * SIZE_M)
    choices = {"train_area": most, "steps": 150, "rounds": 2, "add_above": 0.89}  # for candidates
    commands.plan(job("run", **network, **choices), "run")
    for command in commands.tile, commands.train, commands.mend, commands.train:
        command("run")
    shutil.copytree("run", "stopped")
    shutil.copy("run.toml", "stopped.toml")
    commands.resume("run")
    review("run", KINDS)
    commands.export("run", options=ExportOptions(["gpkg"]))


def make_compared():
    commands.run(job("compared", imagery=EARLIER, later=LATER, **BRIEF), "compared")
    review("compared", ["added", "unseen"], moves=False)
    commands.export("compared")


def make_streamed():
    strip = area(0, 100, SIZE_M, 260)
    commands.run(job("streamed", area=strip, sample_blocks=1, **BRIEF), "streamed")
    review("streamed", ["added"])
    commands.export(copy := shutil.copytree("streamed", "streamed_export"))
    for name in "work", "model":
        shutil.rmtree(Path(copy, name))


def make_drawing(truth):
    """Draw a piece of ground and the houses on it, and map the rest of the photo."""
    ground = shapely.box(20, 20, CORNER_M - 40, CORNER_M - 20)
    houses = truth.geometry[truth.building.notna() & truth.intersects(ground)]
    with page("draw", "--imagery", EARLIER, "--out", "drawing") as ask:
        for n, shape in enumerate(in_degrees([ground, *houses])):
            drawn = {"id": f"drawn{n}", "is_ground": n == 0, "geometry": shape.__geo_interface__}
            ask("edit", {"shape": drawn})
    path = Path("drawing/job.toml")
    added = BRIEF | {"init": "../run/model", "block_size": 512, "device": "cpu"}
    path.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | added))
    commands.run(Job.load(path, workers=1), "drawing/run")


def make_predicted():
    settings = {"imagery": EARLIER, "block_size": 512}
    Path("predicted.toml").write_text(tomli_w.dumps(settings))
    commands.predict("run/model", "predicted", **settings, workers=1)


def pack(archive):
    """Write the archive, less the reports. Files of one name lie together, as many are alike."""
    paths = [path for path in Path().rglob("*") if path.name not in ("report.html", "run.log")]
    with tarfile.open(archive, "w:xz", preset=9 | lzma.PRESET_EXTREME) as file:
        for path in sorted(
            paths, key=lambda path: (path.is_file(), path.suffixes, path.name, path)
        ):
            file.add(path, recursive=False)


if __name__ == "__main__":
    archive = Path(__file__).absolute().with_name("d2578c0.tar.xz")
    ROOT.mkdir()
    os.chdir(ROOT)
    truth = make_sources()
    make_run()
    make_compared()
    make_streamed()
    make_drawing(truth)
    make_predicted()
    pack(archive)
    shutil.rmtree(ROOT)
