"""Whole jobs on real MPI ranks."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from PIL import Image

from mapmend.dags import InputError, Job, MapmendError, commands, evaluate, run, status
from mapmend.dags.executor.mpi import mpiexec

from support import MAPMEND, mapmend, read_metrics, start, stop

pytestmark = pytest.mark.slow

FAULTY = """
from mapmend.cli.main import main
from mapmend.models.training.sampler import Sampler
Sampler.batch = lambda *seed: 1 / 0
main()
"""
IN_TURN = """
import json, sys
from mapmend.cli.main import cli
from mapmend.core.memory import collect_seldom
collect_seldom()
for arguments in json.loads(sys.argv[1]):
    cli.main(arguments, standalone_mode=False)
"""


def in_turn(ranks, *commands):
    """Run several commands on the same ranks, as starting them takes longer than a command."""
    words = json.dumps([[*map(str, command)] for command in commands])
    return under_mpi("-n", ranks, sys.executable, "-Pc", IN_TURN, words)


def under_mpi(*arguments, code=0, before=()):
    command = *before, mpiexec(), *map(str, arguments)
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def training(folder):
    [summary] = folder.glob("models/*/round-1/summary.json")
    return json.loads(summary.read_text())


@pytest.fixture(scope="module")
def tiled(job_file, tmp_path_factory):
    commands.plan(
        Job.load(job_file, steps=21, rounds=1, workers=1), out := tmp_path_factory.mktemp("t")
    )
    commands.tile(out)
    return out


@pytest.fixture
def folder(tiled, tmp_path):
    return shutil.copytree(tiled, tmp_path / "a run")


def test_ranks_mend_a_map_through_a_kill_a_signal_and_a_change_in_number(
    hamlet_file, hamlet, tmp_path
):
    job = "--config", hamlet_file, "--steps", 30
    command = "run", *job, "--out", tmp_path, "--ranks"
    process = start((*command, 2), until="Round 1: train")
    victim = [p for p in process.children(recursive=True) if "-Pc" in p.cmdline()][-1]
    code, errors = stop(process, victim.kill)
    assert code == 1 and errors.startswith("mapmend: A rank was killed")

    process = start((*command, 3), until="Round 1: train")
    assert stop(process, lambda: os.killpg(process.pid, signal.SIGINT))[0] == 130
    done = {row["stage"]: row["done"] for row in status(tmp_path)["stages"]}["Round 1: train"]
    assert 0 < done < 30

    process = start((*command, 2), until="Round 2: train")
    assert stop(process, process.kill)[0] == -signal.SIGKILL
    mapmend(*command, 2, "--strategy", "sync")
    first, second = (one["training"] for one in read_metrics(tmp_path)["rounds"])
    assert (first["strategy"], second["strategy"], second["distance"]) == ("adpsgd", "sync", 0)
    assert sum(rank["steps"] for rank in first["ranks"]) == 30 - done and first["distance"] < 0.01
    assert all(r["exchanges"] and r["bytes"] and r["waiting_seconds"] > 0 for r in first["ranks"])
    assert evaluate(tmp_path, hamlet.truth)["buildings"]["f1"] > 0.85


def test_a_rank_that_raises_ends_the_job_and_separate_jobs_go_on(folder):
    train = MAPMEND, "train", folder, "--strategy", "two-tier", "--node-size", 2
    failed = under_mpi(
        "-n", 1, *train, ":", "-n", 1, sys.executable, "-c", FAULTY, *train[1:], code=1
    )
    assert "Rank 1 on" in failed.stderr and "ZeroDivisionError" in failed.stderr
    assert " rank 1 " in (folder / "run.log").read_text()
    said = in_turn(3, train[1:], train[1:]).stdout
    assert said.count("Device:") == said.count("Round 1 is trained already") == 1
    assert [rank["steps"] for rank in training(folder)["ranks"]] == [7, 7, 7]
    with pytest.raises(MapmendError, match="21 training step"):  # it predicts with their model
        commands.mend(folder)


def test_a_cyclegan_trains_on_two_ranks(hamlet_file, cyclegan, tmp_path):
    job = Job.load(hamlet_file, init=cyclegan / "model", steps=12, rounds=1)
    commands.plan(job, tmp_path / "sync")
    commands.tile(tmp_path / "sync")
    shutil.copytree(tmp_path / "sync", tmp_path / "adpsgd")
    distances = {"sync": 0, "adpsgd": 0.01}
    in_turn(2, *(("train", tmp_path / name, "--strategy", name) for name in distances))
    for name, distance in distances.items():
        summary = training(tmp_path / name)
        assert sum(rank["steps"] for rank in summary["ranks"]) == 12
        assert all(rank["exchanges"] for rank in summary["ranks"])
        assert summary["strategy"] == name and summary["distance"] <= distance
        assert Image.open(tmp_path / name / "sheet-1.png").size == (980, 392)


def test_only_train_runs_under_a_launcher(job_file, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    with pytest.raises(InputError, match="Only `mapmend train`"):
        run(Job.load(job_file), tmp_path)
    assert "MPI sees 1" in mapmend("train", tmp_path, code=2).stderr


def test_one_rank_needs_no_mpi_and_several_get_the_install_command(folder, job_file, monkeypatch):
    monkeypatch.setenv("MPI4PY_LIBMPI", "no-such-library")
    assert "pip install mpich" in mapmend("train", folder, "--ranks", 2, code=2).stderr
    mapmend("train", folder)
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(InputError, match="pip install mpich"):
        run(Job.load(job_file, ranks=2), folder, replace=True)


def test_messages_cross_tcp_between_two_hosts(folder, hosts, tmp_path):
    names, link = hosts
    first = next(iter(names))
    (rsh := tmp_path / "rsh").write_text(
        f'#!/bin/sh\nn=${{1##*.}}\nshift\nexec ip netns exec {names[first][:-1]}$n sh -c "$*"\n'
    )
    rsh.chmod(0o755)
    launcher = "-launcher", "rsh", "-launcher-exec", rsh, "-localhost", first
    under_mpi(
        *(*launcher, "-hosts", ",".join(names), "-ppn", 2, "-n", 4, "-genv", "UCX_TLS", "tcp,self"),
        *(MAPMEND, "train", folder, "--strategy", "hadpsgd"),
        before=("ip", "netns", "exec", names[first]),
    )
    ranks = training(folder)["ranks"]
    gossiped = ranks[2]["bytes"] - 2 * ranks[3]["bytes"]  # less its allreduces and broadcasts
    assert sum(rank["steps"] for rank in ranks) == 21
    assert ranks[2]["exchanges"] > ranks[3]["exchanges"]
    assert link()["stats64"]["tx"]["bytes"] > gossiped > 1e6
