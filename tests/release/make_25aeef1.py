"""Make `25aeef1.tar.xz`. Run it with commit 25aeef1 installed, never with a later one.

The archive holds a generated town, a reviewed run of it with its bundle, what that bundle
predicted, and the names of the work folders of other kinds of job.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import rasterio.shutil
import requests
import shapely

from mapmend.core.folder import RunFolder
from mapmend.dags import Job, predict, run, verbs
from mapmend.dags.layout import Round, Run
from mapmend.dags.plan import make_plan
from mapmend.tiling.scenes import describe
from mapmend.tiling.town import Town

ROOT = Path("/tmp/mapmend-version-1")
SAVED = 1_700_000_000
"""The sources' time of modification, in whole seconds so that an archive keeps it."""
JOB = """imagery = "generated_photo.tif"
labels = "generated_damaged.geojson"
encoder = "test_resnet"
encoder_weights = "none"
widths = [16, 16]
block_size = 512
steps = 150
rounds = 2
"""


def review(folder):
    """Through the preview: accept one addition, reject the next, and accept an unseen building."""
    main = "from mapmend.cli.main import main; main()"
    command = sys.executable, "-Pc", main, "serve", folder, "--port", "0"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        url = re.search(r"http://\S+", server.stdout.readline())[0].rstrip("/")
        token = {"X-Review-Token": requests.get(f"{url}/page/state").json()["token"]}
        changes = json.loads((folder / "changes.geojson").read_text())["features"]
        for status, decisions in ("added", ["accepted", "rejected"]), ("unseen", ["accepted"]):
            features = (f for f in changes if f["properties"]["status"] == status)
            for decision, feature in zip(decisions, features):
                point = shapely.geometry.shape(feature["geometry"]).point_on_surface()
                body = {"kind": feature["properties"]["class"], "id": feature["properties"]["id"]}
                body |= {"lon": point.x, "lat": point.y, "decision": decision}
                requests.post(f"{url}/page/review", json=body, headers=token).raise_for_status()
        server.terminate()


def work_folders(town):
    """For other kinds of job, the settings and the folders of their first two rounds."""
    west, south, east, north = describe(town.photo).footprint.bounds
    most = [round(edge, 5) for edge in (west, south, east - (east - west) / 9, north)]
    for settings in (
        {},
        {"preset": "quick", "rounds": 0},
        {"preset": "best", "move": False, "moved_over_m": 2},
        {"train_area": most, "seed": 3, "precision": "float32"},
        {"area": most, "resolution": 0.5, "model": "cyclegan", "paired": False},
        {"init": "run/model", "steps": 0},
        {"init": "run/model", "steps": 0, "rounds": 0, "labels": []},
    ):
        job = Job(**{"imagery": town.photo, "labels": town.damaged} | settings)
        planned = Run(RunFolder("unused"), make_plan(job))
        rounds = [Round(planned, n, everywhere) for n in (1, 2) for everywhere in (False, True)]
        folders = {planned.image.folder, planned.given.folder, planned.edges}
        folders = folders.union(*(one.folders() for one in rounds))
        yield {"settings": settings, "folders": sorted(folder.name for folder in folders)}


if __name__ == "__main__":
    archive = Path(__file__).absolute().with_name("25aeef1.tar.xz")
    ROOT.mkdir()
    os.chdir(ROOT)
    (town := Town(ROOT)).generate(380, seed=1)
    rasterio.shutil.copy(town.photo, "small.tif", compress="jpeg", photometric="ycbcr", tiled=True)
    Path("small.tif").replace(town.photo)
    for path in town.photo, town.damaged:
        os.utime(path, (SAVED, SAVED))
    Path("job.toml").write_text(JOB)
    run(Job.load("job.toml", workers=1, cache="cache"), "run")
    review(Path("run"))
    verbs.export("run")
    predict("run/model", "predicted", imagery=town.photo, workers=1)
    Path("work_folders.json").write_text(json.dumps([*work_folders(town)], indent=1))
    for name in "predicted/work", "predicted/model":
        shutil.rmtree(name)
    for path in *ROOT.glob("*/run.log"), *ROOT.glob("*/report.html"):
        path.unlink()
    with tarfile.open(archive, "w:xz", preset=9) as file:
        file.add(".")
    shutil.rmtree(ROOT)
