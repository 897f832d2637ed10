"""mapmend beside geoai and beside a plain training loop. It needs an idle machine.

`--options` names the Python of an environment with geoai-py 0.40.1. The bundle is that of `--run`,
a finished run on the suburbs.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from unittest.mock import patch

import geopandas as gpd
import pandas as pd
import rasterio.shutil
import torch
from dask.system import cpu_count

from mapmend.core.folder import RunFolder
from mapmend.dags.jobs.plan import Plan
from mapmend.dags.stages.train import crop_sampler
from mapmend.dags.workflow import Run
from mapmend.models.device import Device
from mapmend.models.networks.unet import segmentation_loss
from mapmend.models.training.loop import train
from mapmend.models.training.sampler import BATCH

from harness import Bench, building_scores, imagery, labels, main, show

PEER = Path(__file__).with_name("peer.py")
STEPS = 30


def _scenes(bench: Bench) -> Path:
    """Both sides read these uncompressed copies, as geoai cannot write a mask from JPEG."""
    (folder := bench.out / "uncompressed").mkdir(exist_ok=True)
    for scene in (bench.data / "boston" / "imagery" / "suburbs").glob("*.tif"):
        rasterio.shutil.copy(scene, folder / scene.name, driver="GTiff")
    return folder


def _compare(ours: dict[str, float], theirs: dict[str, float]) -> None:
    show("  geoai's over ours", {name: theirs[name] / ours[name] for name in ours})


def predict(bench: Bench) -> None:
    """Imagery to vectors, whole processes. geoai maps buildings; we also map roads."""
    place, scenes, model = bench.data / "boston", _scenes(bench), bench.run / "model"
    runs = {
        precision: bench.mapmend(
            f"speed-{precision}", "predict", model, *imagery([scenes]), "--precision", precision
        )
        for precision in ("auto", "float32")
    }
    peer, _ = runs["geoai"] = bench.measure("geoai", *bench.options, PEER, "predict", scenes, model)
    pd.concat(map(gpd.read_file, peer.glob("*.geojson"))).to_file(peer / "buildings.gpkg")
    for name, (folder, cost) in runs.items():
        scores = building_scores(folder, place / "osm_buildings.gpkg", place / "suburbs.geojson")
        show(name, cost | {"building_f1": scores["f1"]})
    _compare(runs["auto"][1], runs["geoai"][1])

    folder = runs["auto"][0]
    records = [json.loads(path.read_text()) for path in folder.glob("work/*/[0-9-]*.json")]
    busy, network = (sum(r.get(key, 0) for r in records) for key in ("seconds", "network_seconds"))
    km2 = Plan.read(RunFolder(folder)).site.area.area / 1e6
    corner = gpd.read_file(place / "suburbs.geojson").to_crs(5070).representative_point()
    corner.buffer(20).to_file(spot := bench.out / "spot.geojson")
    _, start = bench.mapmend("speed-start", "predict", model, *imagery([scenes]), "--area", spot)
    rest = (runs["auto"][1]["minutes"] - start["minutes"]) * 60 - network / cpu_count()
    figures = {"start_up_s": start["minutes"] * 60, "network_core_s": network, "tasks_core_s": busy}
    show("  but for the network", figures | {"seconds_a_km2": rest / km2})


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
    main(__doc__, predict, tiling, training, busy)
