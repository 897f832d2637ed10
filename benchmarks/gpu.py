"""Try all that mapmend does on a GPU beside the CPU, on a generated town. It downloads nothing.

It takes under ten minutes, and exits with 1 if a check fails. Without a GPU it tries the CPU.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from distributed import LocalCluster

from mapmend.cli.demo.town import Town
from mapmend.core.folder import RunFolder
from mapmend.dags import Job, commands, evaluate, predict
from mapmend.dags.executor.mpi import OPEN_MPI, mpiexec
from mapmend.dags.stages.detection.network import Network
from mapmend.dags.stages.detection.predict import Predict
from mapmend.dags.workflow import Run
from mapmend.models.crops import BATCH
from mapmend.models.gpus import gpus
from mapmend.models.training.summary import state_of

from harness import show

FULL = {"metres": 2000, "steps": 150}
SMALL = {"metres": 330, "steps": 50, "encoder": "test_resnet", "widths": (16, 16)}
FULL_BATCH_STEPS = 8000
"""So many steps give a GPU its largest batch."""
LEAST_F1, MOST_F1_LOST = 0.5, 0.1
COMMAND_LINE = "from mapmend.cli.main import main; main()"
ON_ONE_GPU = "from mapmend.models.distributed.group import *; ProcessGroup.own_gpu = lambda *_: 0; "
"""Lets two ranks share a machine's only GPU, where mapmend would leave one of them idle."""


@dataclass
class Trial:
    """The town, a folder for the runs, and the checks that have failed."""

    town: Town
    out: Path
    device: str
    failed: list[str]

    def check(self, title: str, passed: bool, **figures: Any) -> None:
        show(f"{'ok' if passed else 'FAILED':8}{title}", figures)
        if not passed:
            self.failed.append(title)

    def untrained(self, name: str) -> Path:
        return shutil.copytree(self.out / "tiled", self.out / name)

    def mapped(self, name: str, trained: Path, **settings: Any) -> Path:
        bundle, folder = network(trained).folder, self.out / f"{name}-map"
        predict(bundle, folder, imagery=self.town.photo, **{"device": self.device} | settings)
        return folder

    def f1(self, folder: Path) -> float:
        return evaluate(folder, self.town.truth)["buildings"]["f1"]


def network(folder: Path) -> Network:
    return Run.open(RunFolder(folder)).round(1).networks[0]


def probabilities(folder: Path) -> Predict:
    return Run.open(RunFolder(folder)).round(1).trial.detections.probabilities


def training_speed(folder: Path) -> dict[str, Any]:
    summary = network(folder).record()
    return {"on": summary.device, "crops_a_second": round(BATCH * summary.steps / summary.seconds)}


def training(trial: Trial) -> tuple[Path, float]:
    """Return a run that was trained on the device, and the least F1 that equals the CPU's."""
    commands.train(ours := trial.untrained("device"), device=trial.device)
    f1 = cpu_f1 = trial.f1(trial.mapped("device", ours))
    if gpus(trial.device):
        commands.train(theirs := trial.untrained("cpu"), device="cpu")
        cpu_f1 = trial.f1(trial.mapped("cpu", theirs, device="cpu"))
        trial.check("training on the CPU", cpu_f1 > LEAST_F1, f1=cpu_f1, **training_speed(theirs))
    least = max(cpu_f1 - MOST_F1_LOST, LEAST_F1)
    trial.check("training", f1 > least, f1=f1, **training_speed(ours))
    return ours, least


def resuming(trial: Trial, unbroken: Path) -> None:
    def interrupt(title: str, done: int, total: int) -> None:
        if done == total // 5:
            os.kill(os.getpid(), signal.SIGINT)

    with suppress(KeyboardInterrupt):
        commands.train(folder := trial.untrained("resumed"), interrupt, device=trial.device)
    step = state_of(network(folder).checkpoint).steps
    commands.train(folder, device=trial.device)
    is_same = network(folder).record().weights == network(unbroken).record().weights
    trial.check("resuming", is_same and step > 0, from_step=step, same_weights=is_same)


def predicting(trial: Trial, trained: Path) -> None:
    """Compare each precision's probabilities, from 0 to 255, with the CPU's in float32."""
    exact = probabilities(trial.mapped("exact", trained, device="cpu", precision="float32"))
    for precision, most in ("float32", 0.05), ("auto", 2):
        began = time.monotonic()
        ours = probabilities(trial.mapped(precision, trained, precision=precision))
        hours, km2 = (time.monotonic() - began) / 3600, ours.region.ground.area / 1e6
        planes = (
            [one.pixels.read(one.grid.box(block)) for block in one.blocks] for one in (ours, exact)
        )
        difference = np.abs(np.subtract(*planes, dtype=np.float32)).sum() / (km2 * 1e6 * 3)
        network_hours = sum(record.network_seconds for record in ours.records()) / 3600
        trial.check(
            f"predicting in {ours.precision.record().precision}",
            difference < most,
            mean_difference=float(difference),
            km2_an_hour=round(km2 / hours),
            km2_an_hour_in_the_network=round(km2 / network_hours),
        )


def two_ranks(trial: Trial, least_f1: float) -> None:
    program = (ON_ONE_GPU if gpus(trial.device) == 1 else "") + COMMAND_LINE
    folder = trial.untrained("ranks")
    train = "train", folder, "--device", trial.device
    command = mpiexec(), "-n", "2", sys.executable, "-Pc", program, *train
    subprocess.run(command, env=OPEN_MPI | os.environ, stdout=sys.stderr, check=True)
    steps = [rank.steps for rank in network(folder).record().ranks]
    f1 = trial.f1(trial.mapped("ranks", folder))
    passed = f1 > least_f1 and len(steps) == 2 and all(steps)
    trial.check("two ranks", passed, f1=f1, steps=steps, **training_speed(folder))


def dask_worker(trial: Trial, trained: Path) -> None:
    """A cluster of the user's own gives the map that the job's own worker gave."""
    resources = {"GPU": 1} if gpus(trial.device) else None
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "resources": resources}
    with LocalCluster(n_workers=1, **options) as cluster:
        folder = trial.mapped("dask", trained, scheduler=cluster.scheduler_address)
    f1 = evaluate(folder, trial.out / "device-map")["buildings"]["f1"]
    precision = probabilities(folder).precision.record().precision
    trial.check("a Dask worker", f1 > 0.99, f1_against_local=f1, precision=precision)


def full_batches(trial: Trial, job: Job, least_f1: float) -> None:
    folder = trial.out / "full"
    commands.run(job.replace(steps=FULL_BATCH_STEPS), folder)
    f1 = trial.f1(folder)
    trial.check("training in full batches", f1 > least_f1, f1=f1, **training_speed(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda", "mps"])
    parser.add_argument("--small", action="store_true", help="a tiny network, for the tests")
    given = parser.parse_args()
    settings = dict(SMALL if given.small else FULL)
    with TemporaryDirectory() as scratch:
        trial = Trial(town := Town(Path(scratch, "town")), Path(scratch), given.device, [])
        town.generate(settings.pop("metres"))
        settings |= {"rounds": 0, "encoder_weights": "none", "device": given.device}
        job = Job(imagery=town.photo, labels=town.truth, **settings)
        commands.plan(job, trial.out / "tiled")
        commands.tile(trial.out / "tiled")
        trained, least_f1 = training(trial)
        resuming(trial, trained)
        predicting(trial, trained)
        two_ranks(trial, least_f1)
        dask_worker(trial, trained)
        if gpus(given.device) and not given.small:
            full_batches(trial, job, least_f1)
    sys.exit(f"Failed: {', '.join(trial.failed)}." if trial.failed else 0)


if __name__ == "__main__":
    main()
