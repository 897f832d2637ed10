"""What only a large job needs, on a small one."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import dask
import psutil
import pytest

from mapmend.core.errors import MapmendError
from mapmend.core.folder import RunFolder
from mapmend.core.records import Record
from mapmend.dags import Job, predict, status
from mapmend.dags.executor import tasks
from mapmend.dags.executor.cluster import Cluster
from mapmend.dags.executor.stage import Stage
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.workflow import Run
from mapmend.sources.imagery.scenes import describe
from mapmend.tiling.grid import Block

import forks
from support import MAPMEND, same_map, wait_for

DASK = Path(sys.executable).with_name("dask")


@pytest.fixture(scope="module")
def whole(finished, town, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    predict(finished / "model", out, imagery=town.photo, block_size=512)
    return out


def test_a_large_prediction_drops_its_pixels_and_gives_the_same_map(
    finished, town, scheduler, whole, tmp_path, monkeypatch
):
    monkeypatch.setattr("mapmend.dags.executor.waves.WAVE_BLOCKS", 1)
    monkeypatch.setattr("mapmend.dags.reporting.estimate._must_stream", lambda *_: True)
    job = {"imagery": town.photo, "block_size": 512, "scheduler": scheduler}

    def interrupt(title, done, total):
        if title.startswith("Wave") and title.endswith("vectorise"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        predict(finished / "model", tmp_path, progress=interrupt, **job)
    for precision in "float32", "auto":  # the second needs again the pixels that the first dropped
        predict(finished / "model", tmp_path, precision=precision, **job)
    assert same_map(tmp_path, whole) and status(tmp_path)["finished"]
    assert {path.name.split(".")[1] for path in tmp_path.rglob("*.npy")} == {"source"}
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text("utf-8")


def test_a_job_on_two_hosts_outlives_a_worker(finished, town, whole, hosts, tmp_path):
    (near, here), (far, there) = hosts[0].items()
    address = f"tcp://{near}:8786"
    with ExitStack() as stack:

        def on(host, *command, **options):
            process = psutil.Popen(["ip", "netns", "exec", host, *map(str, command)], **options)
            stack.callback(lambda: process.poll() is None and (process.kill(), process.wait()))
            return process

        listen = "--host", near, "--dashboard-address", f"{near}:0"
        on(here, DASK, "scheduler", "--no-dashboard", *listen)
        work = DASK, "worker", address, "--no-nanny", "--no-dashboard", "--nthreads=1"
        doomed = on(there, *work, "--host", far)
        job = "predict", finished / "model", "--imagery", town.photo, "--block-size", 512
        where = "--scheduler", address, "--out", tmp_path, "--verbose"
        driver = on(here, MAPMEND, *job, *where, stdout=subprocess.PIPE, text=True)
        wait_for(driver, "Predict: 0 of")
        heir = on(there, *work, "--host", far)
        doomed.kill()
        driver.communicate(timeout=200)
    log = (tmp_path / "run.log").read_text()
    assert driver.returncode == 0 and same_map(tmp_path, whole)
    assert all(f"(process {process.pid})" in log for process in (doomed, heir))


def test_work_is_submitted_a_bounded_amount_at_a_time(job_file, scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "IN_FLIGHT", 5)
    (folder := RunFolder(tmp_path)).work.mkdir()
    stage = (
        Run(folder, make_plan(job := Job.load(job_file, scheduler=scheduler)))
        .round(1)
        .trial.photos[0]
    )
    blocks = [Block(n, 0) for n in range(60)]  # far from the town, so each is quick
    held = []
    with Cluster(lambda *_: held.append(len(workers.connect().futures)), job) as workers:
        workers.finish_blocks(stage, blocks, "Tile")
    assert not stage.pending(blocks) and 5 <= max(held) < 10


@pytest.fixture
def stage_of(job_file, tmp_path):
    """Makes a stage whose task calls a function with its block."""
    (folder := RunFolder(tmp_path)).work.mkdir()
    scope = Run(folder, make_plan(Job.load(job_file))).labels.scope

    def make(work):
        class Calling(Stage):
            name, action = "calling", "call"

            def task(self, block):
                work(block)
                return Record()

        return Calling(scope)

    return make


def test_quick_blocks_travel_together_and_a_failure_names_its_own(stage_of, scheduler, tmp_path):
    blocks, reports = [Block(n, 0) for n in range(1000)], []
    stage = stage_of(lambda block: block.col == 700 and (tmp_path / "remedy").read_text())
    with Cluster(
        lambda *report: reports.append(report), Job(imagery="a", scheduler=scheduler)
    ) as workers:
        with pytest.raises(MapmendError, match=r"Call, block 700_0: .*remedy"):
            workers.finish_blocks(stage, blocks, "Call")
        (tmp_path / "remedy").touch()
        workers.finish_blocks(stage, blocks, "Call")
    assert not stage.pending(blocks) and reports[-1] == ("Call", 1000, 1000)
    assert len(reports) < 500


@pytest.mark.slow
def test_a_block_that_kills_its_workers_is_named_among_its_task(stage_of):
    blocks = [Block(n, 0) for n in range(40)]
    stage = stage_of(lambda block: block.col == 10 and os._exit(1))
    with (
        forks.of_workers(),
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        Cluster(lambda *_: None, Job(imagery="a", workers=1)) as workers,
        pytest.raises(MapmendError, match="block 10_0"),
    ):
        workers.finish_blocks(stage, blocks, "Call")
    assert not stage.pending(blocks[:10])


@pytest.mark.parametrize(("folder", "most"), [("signed", 1), ("open", 2)])
def test_no_more_connections_are_open_than_allowed(server, town, scheduler, tmp_path, folder, most):
    server.add_scene(town.photo, folder=folder)
    address = "naip" if folder == "signed" else f"{server.url}/open/{town.photo.name}"
    area = describe(town.photo).footprint.bounds
    job = Job(imagery=address, area=area, labels=town.damaged, block_size=512, connections=most)
    (run := RunFolder(tmp_path)).work.mkdir()
    stage = Run(run, make_plan(job.replace(cache=tmp_path / "cache"))).round(1).trial.photos[0]
    counts = server.keep_alive()
    with Cluster(lambda *_: None, job.replace(scheduler=scheduler)) as workers:
        workers.make(lambda: [stage])
    assert sum(bool(record.files) for record in stage.records()) > 1 and max(counts) == most
