"""Damage a finished run in many seeded ways, run it again, and count how each rerun ends.

A rerun must publish the unbroken run's files byte for byte, or end with one line that names a
damaged file. Each damage is tried with the moves applied and with `--no-move`.
"""

import argparse
import shutil
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from distributed import LocalCluster

from mapmend.cli.demo.town import Town
from mapmend.dags import Job, run

import harness

# isort: split
from damage import damage, garble_any, outcome  # of the tests, which `harness` puts on the path


def count(out: Path, seeds: int, scheduler: str, keeps_size: bool) -> Counter[str]:
    if not (town := Town(out / "town")).photo.exists():
        town.generate(380, seed=1)
    network = {"encoder": "test_resnet", "encoder_weights": "none", "widths": (16, 16)}
    sources = {"imagery": town.photo, "labels": town.damaged}
    job = Job(**sources, **network, block_size=512, steps=150, rounds=2, scheduler=scheduler)
    jobs = {"moved": job, "not moved": job.replace(move=False)}
    run(job, finished := out / "moved")
    run(jobs["not moved"], shutil.copytree(finished, out / "not moved", dirs_exist_ok=True))
    counts: Counter[str] = Counter()
    for seed in range(seeds):
        for name, rerun in jobs.items():
            shutil.rmtree(folder := out / "damaged", ignore_errors=True)
            damaged = (garble_any if keeps_size else damage)(
                shutil.copytree(finished, folder), seed
            )
            ending = outcome(partial(run, rerun), folder, out / name, damaged)
            counts[ending] += 1
            files = (str(path.relative_to(folder)) for path in damaged)
            print(seed, name, ending, *files, sep="  ", file=sys.stderr, flush=True)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--garble", action="store_true", help="Keep the damaged file's size.")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/healing"))
    given = parser.parse_args()
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **options) as cluster:
        counts = count(given.out.absolute(), given.seeds, cluster.scheduler_address, given.garble)
    harness.show(f"{given.seeds} seeds, twice each", counts)
    sys.exit(bool(counts.keys() - {"healed", "named"}))
