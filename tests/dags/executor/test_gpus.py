"""Who gets a GPU, on real workers and ranks. The GPUs are pretended."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from distributed import Scheduler, SpecCluster, Worker

from mapmend.core.folder import RunFolder
from mapmend.core.records import Record
from mapmend.dags import Job, commands, predict
from mapmend.dags.executor import cluster
from mapmend.dags.executor.mpi import mpiexec
from mapmend.dags.executor.stage import DeviceStage
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.stages.detection import precision
from mapmend.dags.stages.detection import predict as predicting
from mapmend.dags.workflow import Run
from mapmend.tiling.grid import Block

import forks
from support import MAPMEND, ROOT, read_metrics

pytestmark = pytest.mark.slow
BLOCKS = [Block(n, 0) for n in range(12)]


@pytest.fixture
def where(job_file, tmp_path):
    """Runs a stage on an executor, and returns each task's device, worker and visible GPUs."""
    (folder := RunFolder(tmp_path)).work.mkdir()
    scope = Run(folder, make_plan(Job.load(job_file))).labels.scope

    class Seeing(DeviceStage):
        name, action = "seeing", "see"

        def task(self, block):
            from distributed import get_worker

            seen = self.device, get_worker().name, os.environ.get("CUDA_VISIBLE_DEVICES")
            (tmp_path / f"{block.name}.seen").write_text(json.dumps(seen))
            return Record()

    def run(executor, device="auto"):
        stage = Seeing(scope, device=device)
        for block in BLOCKS:
            stage.record_path(block).unlink(missing_ok=True)
        executor.finish_blocks(stage, BLOCKS, "See")
        return {tuple(json.loads(path.read_text())) for path in tmp_path.glob("*.seen")}

    return run


@pytest.mark.parametrize(("workers", "gpus"), [(1, 2), (2, 1)])
def test_a_local_worker_owns_a_gpu_also_after_a_restart(where, monkeypatch, workers, gpus):
    monkeypatch.setattr(cluster, "gpus", lambda *_: gpus)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    job = Job(imagery="a", workers=workers)
    with forks.of_workers(), cluster.Cluster(commands.silent, job) as executor:
        assert where(executor) == {("auto", 0, "4")}
        before = set(executor.connect().run(os.getpid).values())
        executor.release_gpus()
        assert where(executor) == {("auto", 0, "4")}
        assert len(before - set(executor.connect().run(os.getpid).values())) == 1


@contextmanager
def joined(*resources):
    """An executor on a user's cluster, whose workers have these resources."""
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    workers = {
        number: {"cls": Worker, "options": local | {"nthreads": 1, "resources": own}}
        for number, own in enumerate(resources)
    }
    with SpecCluster(workers, {"cls": Scheduler, "options": local | {"port": 0}}) as theirs:
        job = Job(imagery="a", scheduler=theirs.scheduler_address)
        with cluster.Cluster(commands.silent, job) as executor:
            yield executor


def test_on_a_users_cluster_only_workers_that_declare_a_gpu_use_one(where):
    with joined({}, {"GPU": 1}) as executor:
        assert {seen[:2] for seen in where(executor)} == {("auto", 1)}
        assert {seen[:2] for seen in where(executor, "cpu")} == {("cpu", 0), ("cpu", 1)}
    with joined({}) as executor:
        assert {seen[:2] for seen in where(executor)} == {("cpu", 0)}


def test_a_job_goes_on_in_the_precision_that_it_began_in(finished, town, tmp_path, monkeypatch):
    job, loaded, load = {"imagery": town.photo, "block_size": 512}, [], predicting.load_engine
    monkeypatch.setattr(predicting, "load_engine", lambda *a: loaded.append(a[2]) or load(*a))

    def interrupt(title, done, total):
        if title == "Predict" and done:
            raise KeyboardInterrupt

    monkeypatch.setattr(precision, "fastest_precision", lambda *_: "float32")
    with pytest.raises(KeyboardInterrupt):
        predict(finished / "model", tmp_path, progress=interrupt, **job)
    monkeypatch.setattr(precision, "fastest_precision", lambda *_: "int8")
    predict(finished / "model", tmp_path, **job)
    assert loaded == ["float32"] * 2


@pytest.fixture
def exclusive(tmp_path):
    """Runs a command on a machine with so many GPUs, and returns who has opened each."""

    def run(count, *command):
        (folder := tmp_path / "gpus").mkdir()
        for number in range(count):
            (folder / str(number)).touch()
        pretence = {"PYTHONPATH": Path(__file__).with_name("pretend"), "PRETEND_GPUS": folder}
        process = subprocess.Popen(
            [*map(str, command)], env=os.environ | pretence, stdout=subprocess.PIPE, text=True
        )
        said = process.communicate(timeout=300)[0]
        assert process.returncode == 0, said
        owners = [path.read_text().split() for path in sorted(folder.iterdir())]
        assert str(process.pid) not in owners[0]
        return said, owners

    return run


def test_one_gpu_passes_from_training_to_predicting_and_back(exclusive, hamlet_file, tmp_path):
    job = "--config", hamlet_file, "--rounds", 2, "--workers", 1, "--out", tmp_path / "run"
    said, [owners] = exclusive(1, MAPMEND, "run", *job, "--ranks", 2, "--device", "auto")
    assert len(set(owners)) == 1 + 2 * 2  # the trial, and a rank and a worker in each round
    assert "1 of the 2 ranks: each needs a GPU of its own" in said
    assert len(read_metrics(tmp_path / "run")["rounds"]) == 2


def test_ranks_beyond_the_gpus_idle(exclusive, hamlet_file, tmp_path):
    commands.plan(Job.load(hamlet_file, steps=6, rounds=0, device="auto"), out := tmp_path / "run")
    commands.tile(out)
    said, owners = exclusive(2, mpiexec(), "-n", 3, MAPMEND, "train", out)
    [summary] = out.glob("models/*/round-1/summary.json")
    assert len(json.loads(summary.read_text())["ranks"]) == 2 and "2 of the 3 ranks" in said
    assert [len(one) for one in owners] == [2, 1]  # the first has had the trial too


def test_the_trial_for_owners_of_a_gpu_passes_on_the_cpu():
    command = sys.executable, ROOT / "benchmarks" / "gpu.py", "--small", "--device", "cpu"
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["ok"] * 6
    assert "crops_a_second" in done.stdout and "km2_an_hour" in done.stdout
