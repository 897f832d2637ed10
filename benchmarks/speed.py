"""mapmend beside its last release, geoai and a plain training loop. It needs an idle machine.

`--options` names the Python of an environment with geoai-py 0.40.1.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import geopandas as gpd
import pandas as pd
import rasterio.shutil
import torch

from mapmend.core.folder import RunFolder
from mapmend.dags.jobs.plan import Plan
from mapmend.dags.stages.train import crop_sampler
from mapmend.dags.workflow import Run
from mapmend.models.device import Device
from mapmend.models.networks.unet import segmentation_loss
from mapmend.models.training.loop import train
from mapmend.models.training.sampler import BATCH

from faults import AGED, damaged
from harness import MAPMEND, Bench, building_scores, cost, imagery, labels, main, show
from release import released
from services import Services

PEER = Path(__file__).with_name("peer.py")
STEPS = 30
LATENCY_S = 0.05


def _scenes(bench: Bench) -> Path:
    """Both sides read these uncompressed copies, as geoai cannot write a mask from JPEG."""
    (folder := bench.out / "uncompressed").mkdir(exist_ok=True)
    for scene in (bench.data / "boston" / "imagery" / "suburbs").glob("*.tif"):
        rasterio.shutil.copy(scene, folder / scene.name, driver="GTiff")
    return folder


def _compare(ours: dict[str, float], theirs: dict[str, float]) -> None:
    show("  geoai's over ours", {name: theirs[name] / ours[name] for name in ours})


def _programs(bench: Bench) -> dict[str, list[Any]]:
    return {"release": released(bench.out / "release"), "now": [MAPMEND]}


def _side_by_side(title: str, figures: dict[str, dict[str, float]]) -> None:
    for side, row in figures.items():
        show(f"{title}, {side}", row)
    before, now = figures.values()
    show("  now over the release", {name: now[name] / before[name] for name in before})


def _both(bench: Bench, name: str, *arguments: Any) -> dict[str, dict[str, float]]:
    """Run a job with the release and with this checkout, each in a new folder."""
    costs = {}
    for side, program in _programs(bench).items():
        shutil.rmtree(bench.out / f"{name}-{side}", ignore_errors=True)
        _, costs[side] = bench.measure(f"{name}-{side}", *program, *arguments)
    _side_by_side(name, costs)
    return costs


def _bundle(bench: Bench, name: str = "boston") -> Path:
    """A quick model of a place that all sides can read, as the release has trained it."""
    place, folder = bench.data / name, bench.out / f"speed-{name}"
    ground = {
        "boston": ("--imagery", place / "imagery" / "suburbs"),
        "glendale": ("--imagery", place / "naip_2022.tif", "--area", place / "train.geojson"),
    }
    if not (folder / "model").exists():
        job = *ground[name], *labels(place, "osm_"), "--rounds", 0, "--preset", "quick"
        bench.measure(folder.name, *_programs(bench)["release"], "run", *job)
    return folder / "model"


def _profile(folder: Path, total_s: float) -> None:
    """Show the core seconds a km² of each stage of a run, and of all that is no stage's."""
    seconds = Counter[str]()
    for path in folder.glob("work/*/*.json"):
        record, stage = json.loads(path.read_text()), path.parent.name.split("-")[-2]
        seconds["network"] += record.get("network_seconds", 0)
        seconds[stage] += record.get("seconds", 0) - record.get("network_seconds", 0)
    seconds["starting_planning_publishing"] = total_s - seconds.total()
    km2 = Plan.read(RunFolder(folder)).site.ground.area / 1e6
    show(f"  core seconds a km², of {km2:.1f}", {"all": total_s / km2})
    for stage, spent in seconds.most_common():
        show(f"    {stage}", {"": spent / km2})


def streamed(bench: Bench) -> None:
    """The suburbs' aged map, mended in waves by a model as it is, and where the time goes."""
    place = bench.data / "boston"
    aged = damaged(place, place / "suburbs.geojson", AGED, bench.out / "boston-aged")
    job = *imagery([place / "imagery" / "suburbs"]), *labels(aged), "--init", _bundle(bench)
    costs = _both(bench, "streamed", "run", *job, "--steps", 0, "--sample-blocks", 4)
    _profile(bench.out / "streamed-now", costs["now"]["core_minutes"] * 60)


def dorchester(bench: Bench) -> None:
    """A default run on the older map."""
    place = bench.data / "dorchester"
    job = "--imagery", place / "photo.tif", "--labels", place / "older.parquet"
    _both(bench, "dorchester", "run", *job, "--area", place / "area.geojson")


def demo(bench: Bench) -> None:
    """The generated town, from nothing."""
    _both(bench, "demo", "demo")


def small(bench: Bench) -> None:
    """A job of 400 x 400 pixels that trains nothing, and the quick commands on its folder."""
    place = bench.data / "cases" / "plain"
    job = "--imagery", place / "photo.tif", "--labels", place / "map.gpkg", "--rounds", 1
    _both(bench, "small", "run", *job, "--init", _bundle(bench, "glendale"), "--steps", 0)

    def seconds(*command: Any) -> float:
        started = time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        return time.monotonic() - started

    figures = {
        side: {
            verb: median(seconds(*program, verb, bench.out / f"small-{side}") for _ in range(5))
            for verb in ("--help", "status", "export")
        }
        for side, program in _programs(bench).items()
    }
    _side_by_side("seconds", figures)


def remote(bench: Bench) -> None:
    """One thread tiles Glendale's check area from a catalogue on loopback, which has latency."""
    place, figures = bench.data / "glendale", {}
    rasterio.shutil.copy(place / "naip_2022.tif", scene := bench.out / "cog.tif", driver="COG")
    job = "--imagery", "naip", "--area", place / "check.geojson", *labels(place, "osm_")
    for side, program in _programs(bench).items():
        shutil.rmtree(folder := bench.out / f"remote-{side}", ignore_errors=True)
        with Services() as server, TemporaryDirectory() as cache:
            server.add_scene(scene)
            server.latency_s = LATENCY_S
            with patch.dict(os.environ, server.environment(), MAPMEND_CACHE=cache):
                bench.measure(folder.name, *program, "plan", *job, "--rounds", 0)
                server.requests.clear()
                connections = server.keep_alive()
                minutes = cost(*program, "tile", folder, "--workers", 1)["minutes"]
            server.shutdown()
        for_tokens = len(server.asked("/token"))
        figures[side] = {"ranges": len(server.requests) - for_tokens, "minutes": minutes}
        figures[side]["connections"] = len(connections) - for_tokens
    _side_by_side("remote", figures)


def predict(bench: Bench) -> None:
    """Imagery to vectors, whole processes. geoai maps buildings; we also map roads."""
    place, scenes, model = bench.data / "boston", _scenes(bench), _bundle(bench)
    costs = _both(bench, "predict", "predict", model, *imagery([scenes]))
    peer = *bench.options, PEER, "predict", scenes, model
    shutil.rmtree(folder := bench.out / "predict-geoai", ignore_errors=True)
    _, costs["geoai"] = bench.measure(folder.name, *peer)
    pd.concat(map(gpd.read_file, folder.glob("*.geojson"))).to_file(folder / "buildings.gpkg")
    truth = place / "osm_buildings.gpkg", place / "suburbs.geojson"
    scores = {side: building_scores(bench.out / f"predict-{side}", *truth)["f1"] for side in costs}
    show("predict, geoai", costs["geoai"])
    _compare(costs["now"], costs["geoai"])
    show("  building F1", scores)
    _profile(bench.out / "predict-now", costs["now"]["core_minutes"] * 60)


def tiling(bench: Bench) -> None:
    """Imagery and building labels to what training reads, whole processes."""
    scenes, given = _scenes(bench), bench.data / "boston" / "osm_buildings.gpkg"
    job = *imagery([scenes]), "--labels", given, "--rounds", 0
    folder, planned = bench.mapmend("speed-tiles", "plan", *job)
    ours = bench.stage("tile", folder)
    ours |= {name: ours[name] + planned[name] for name in ("minutes", "core_minutes")}
    _, theirs = bench.measure("geoai-tiles", *bench.options, PEER, "tile", scenes, given)
    show("mapmend", ours)
    show("geoai", theirs)
    _compare(ours, theirs)


def training(bench: Bench) -> None:
    """Samples a second on the same network, crops and threads. The two take turns."""
    place = bench.data / "boston"
    job = *imagery([place / "imagery" / "suburbs"]), *labels(place, "osm_"), "--rounds", 0
    folder = RunFolder(bench.mapmend("speed-training", "plan", *job)[0])
    bench.stage("tile", folder.root)
    first, device = Run.open(folder).round(1), Device.choose("cpu")
    sampler, state = crop_sampler(first.targets, first.plan.recipe, "weight"), bench.out / "state"

    def plain() -> float:
        network = first.networks[0].first_network().unet
        optimiser, started = torch.optim.AdamW(network.parameters()), time.monotonic()
        for step in range(STEPS):
            image, target, weight = (torch.from_numpy(a).float() for a in sampler.batch(step))
            optimiser.zero_grad()
            segmentation_loss(network(image / 255), target, weight).backward()
            optimiser.step()
        return time.monotonic() - started

    def ours() -> float:
        state.unlink(missing_ok=True)
        network = first.networks[0].first_network()
        return train(network, sampler, device, STEPS, (0,), state, lambda _: None).seconds

    rates = pd.DataFrame(
        (loop.__name__, STEPS * BATCH / loop()) for _, loop in product(range(3), (plain, ours))
    )
    rate = rates.groupby(0)[1].median()
    show(str(device), rate.to_dict() | {"ratio": rate["ours"] / rate["plain"]})


def busy(bench: Bench) -> None:
    """A step on two threads, while another program spins, against one on an idle core."""
    folder = bench.tiled_glendale("speed-busy", "--steps", STEPS)

    def step(threads: int) -> float:
        with patch.dict(os.environ, OMP_NUM_THREADS=str(threads)):
            bench.stage("train", folder)
        [model] = folder.glob("models/*/round-1")
        seconds = json.loads((model / "summary.json").read_text())["seconds"]
        shutil.rmtree(model)
        return seconds / STEPS

    one = step(1)
    show("idle", {"one_thread_s": one, "two_s": step(2)})
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            ours = step(2)
        finally:
            other.kill()
    show("busy", {"two_s": ours, "times_one_idle": ours / one})


if __name__ == "__main__":
    main(__doc__, predict, streamed, dorchester, demo, small, training, remote, tiling, busy)
