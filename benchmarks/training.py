"""The training strategies beside PyTorch's DistributedDataParallel.

`speed` and `simulation` need an idle machine. They run `ranks.py` under mpiexec.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from mapmend.dags.executor.mpi import mpiexec
from mapmend.dags.jobs.job import StrategyName
from mapmend.dags.planning.schedule import PRESETS

from harness import Bench, cost, main, scores, show

STRATEGIES = get_args(StrategyName)
COMPARED = "one-rank", "adpsgd:8", "adpsgd:8:seldom", "adpsgd:4:seldom", "bmuf:4", "two-tier:4"
"""Each is a strategy and its ranks; `seldom` runs it `AS_ON_GPUS`. `--options` names others."""
SHORT_STEPS = 240
STEP_SECONDS = 0.5, 0.02
AS_ON_GPUS = (
    "from mapmend.models.distributed.rules import adpsgd; "
    "adpsgd.LOCAL_STEPS['cpu'] = adpsgd.LOCAL_STEPS['cuda']; "
    "from mapmend.cli.main import main; main()"
)
"""The command line, with gossip that exchanges as seldom as it does on GPUs."""
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def _on_ranks(count: int, *arguments: Any) -> dict[str, dict[str, float]]:
    program = Path(__file__).with_name("ranks.py")
    command = mpiexec(), "-n", count, sys.executable, "-m", "mpi4py", program, *arguments
    printed = subprocess.check_output([*map(str, command)], env=os.environ | ONE_THREAD)
    medians = (
        pd.DataFrame(map(json.loads, printed.splitlines())).groupby("case", sort=False).median()
    )
    return {case: row.dropna().to_dict() for case, row in medians.iterrows()}


def _tiled(bench: Bench, name: str, steps: int = SHORT_STEPS) -> Path:
    first = bench.tiled_glendale(f"tiled-{steps}", "--steps", steps)
    return shutil.copytree(first, bench.out / f"{name}-{steps}", dirs_exist_ok=True)


def speed(bench: Bench) -> None:
    """Real training: two ranks of one thread against one. The main cases take turns, thrice."""
    chief = "one-rank", "no-communication", "ddp", "adpsgd"
    others = [name for name in STRATEGIES if name not in chief]
    rows = _on_ranks(
        2, "real", _tiled(bench, "speed"), *chief, *others[:4], *chief, *others[4:], *chief
    )
    for name, figures in rows.items():
        speed_up = figures["samples_per_second"] / rows["one-rank"]["samples_per_second"]
        show(name, figures | {"speed_up": speed_up})


def simulation(bench: Bench) -> None:
    """16 ranks move a real model's bytes, and sleep for a CPU's step and then for a GPU's."""
    names = bench.options or ("ddp", *(one for one in STRATEGIES if one not in ("gtc", "two-tier")))
    for sleep_s in STEP_SECONDS:
        one = _on_ranks(1, "simulated", sleep_s, "alone")["alone"]["steps_per_second"]
        rows = _on_ranks(16, "simulated", sleep_s, *names, *(f"{name} slow" for name in names))
        for name in names:
            even, slow = rows[name], rows[f"{name} slow"]
            show(f"{name}, {sleep_s} s", {"speed_up": even["steps_per_second"] / one} | even)
            kept = slow["steps_per_second"] / even["steps_per_second"]
            show("  one rank 10x slower", {"kept": kept} | slow)


def _scored(bench: Bench, name: str, steps: int) -> None:
    strategy, ranks, seldom = [*name.split(":"), "", ""][:3]
    place, folder = bench.data / "glendale", _tiled(bench, name.replace(":", "-"), steps)
    train = "train", folder, "--strategy", strategy, "--node-size", 2
    if seldom:
        spent = cost(mpiexec(), "-n", ranks, sys.executable, "-Pc", AS_ON_GPUS, *train)
    else:
        spent = bench.stage(*train, "--ranks", ranks) if ranks else bench.stage(*train[:2])
    [summary] = folder.glob("models/*/round-1/summary.json")
    check = "--imagery", place / "naip_2022.tif", "--area", place / "check.geojson"
    seen, _ = bench.mapmend(
        f"{folder.name}-check", "predict", summary.parent, *check, "--workers", 1
    )
    training = json.loads(summary.read_text())
    sent = sum(rank["bytes"] for rank in training.get("ranks", [])) / 1e6
    figures = {"sent_mb": round(sent), "distance": f"{training.get('distance', 0):.0e}"}
    show(name, scores(seen, place, place / "check.geojson") | figures | spent)


def accuracy(bench: Bench) -> None:
    """Glendale at the steps of `--preset default`, over all ranks. A node is two ranks."""
    for name in bench.options or COMPARED:
        _scored(bench, name, PRESETS["default"].plain_steps[0])


def short(bench: Bench) -> None:
    """The same at as few steps as a small area's round of mending has."""
    for name in bench.options or COMPARED:
        _scored(bench, name, SHORT_STEPS)


if __name__ == "__main__":
    main(__doc__, speed, simulation, accuracy, short)
