"""Run mapmend as a user would, and score what it wrote."""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from mapmend.dags import evaluate

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # its services and variants are shared
MAPMEND = Path(sys.executable).with_name("mapmend")


def cost(*command: Any) -> dict[str, float]:
    """The time that a command takes, and the peak of all its processes' resident memory."""
    started, peak, before = time.monotonic(), 0, sum(os.times()[2:4])
    process = subprocess.Popen([*map(str, command)], stdout=sys.stderr)
    while process.returncode is None:
        with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
            family = (parent := psutil.Process(process.pid)), *parent.children(recursive=True)
            peak = max(peak, sum(member.memory_info().rss for member in family))
            process.wait(1)
    if process.returncode:
        sys.exit(process.returncode)
    minutes, busy = (time.monotonic() - started) / 60, (sum(os.times()[2:4]) - before) / 60
    return {"minutes": minutes, "core_minutes": busy, "peak_gb": peak / 1e9}


@dataclass(frozen=True)
class Bench:
    data: Path
    out: Path
    options: list[str]
    run: Path | None = None

    def measure(self, name: str, *command: Any) -> tuple[Path, dict[str, float]]:
        """A folder that exists is resumed, so only a first run's cost means anything."""
        return self.out / name, cost(*command, "--out", self.out / name)

    def mapmend(self, name: str, *arguments: Any) -> tuple[Path, dict[str, float]]:
        return self.measure(name, MAPMEND, *arguments)

    def stage(self, *arguments: Any) -> dict[str, float]:
        return cost(MAPMEND, *arguments)

    def tiled_glendale(self, name: str, *options: Any) -> Path:
        """A run on Glendale's training area that is ready to train, and does not mend."""
        place = self.data / "glendale"
        if not (self.out / name).exists():
            job = *imagery([place / "naip_2022.tif"]), *labels(place, "osm_"), "--rounds", 0
            self.mapmend(name, "plan", *job, "--area", place / "train.geojson", *options)
        self.stage("tile", self.out / name)
        return self.out / name

    def trained(self, name: str, *job: Any) -> Path:
        """A job's bundle, without the mapping of the ground that it learned on."""
        folder, _ = self.mapmend(name, "plan", *job, "--rounds", 0)
        for stage in "tile", "train":
            self.stage(stage, folder)
        [model] = folder.glob("models/*/round-1")
        return model


def building_scores(folder: Path, truth: Path, area: Path) -> dict[str, float]:
    return evaluate(next(folder.glob("buildings.g*")), truth, area=area)["buildings"]


def scores(folder: Path, place: Path, area: Path) -> dict[str, float]:
    """The chief scores of a folder's map against a place's OpenStreetMap."""
    buildings = building_scores(folder, place / "osm_buildings.gpkg", area)
    roads = evaluate(next(folder.glob("roads.g*")), place / "osm_roads.gpkg", area=area)["roads"]
    return {
        "building_f1": buildings["f1"],
        "area_iou": buildings["area_iou"],
        "road_f1": roads["f1"],
        "apls": roads["apls"],
    }


def tenths(features: pd.DataFrame) -> dict[str, Any]:
    """The mean `confidence` and `hit` of each tenth of some features, and their widest gap."""
    ranked = features.sort_values("confidence")[["confidence", "hit"]].to_numpy(float)
    means = np.array([part.mean(0) for part in np.array_split(ranked, 10)]).round(2)
    figures = dict(zip(("confidence", "hit_rate"), means.T.tolist()))
    return figures | {"widest_gap": np.ptp(means, axis=1).max()}


def imagery(sources: list[Path]) -> list[Any]:
    return [word for source in sources for word in ("--imagery", source)]


def labels(folder: Path, prefix: str = "") -> list[Any]:
    return [
        x for kind in ("buildings", "roads") for x in ("--labels", folder / f"{prefix}{kind}.gpkg")
    ]


def show(title: str, figures: dict[str, Any]) -> None:
    cells = (f"{name} {round(v, 3) if isinstance(v, float) else v}" for name, v in figures.items())
    print(f"{title:34}", *cells, sep="  ", flush=True)


def main(doc: str | None, *cases: Callable[[Bench], None]) -> None:
    named = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("cases", nargs="+", choices=named)
    parser.add_argument("--data", type=Path, required=True, help="what fetch.py fetched")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--options", type=shlex.split, default=[], help="for runs; or strategies")
    parser.add_argument("--run", type=Path, help="a finished run, for the cases that show one")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    for name in given.cases:
        named[name](Bench(given.data, given.out, given.options, given.run))
