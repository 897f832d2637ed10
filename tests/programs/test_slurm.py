"""Jobs on a real Slurm cluster of two nodes. No GPU is used."""

import json
import shutil
import sys

import geopandas as gpd
import pytest

from mapmend.dags import Job, commands, evaluate, status

from slurm import PROGRAMS, Slurm, until
from support import MAPMEND, read_map, read_metrics

pytestmark = [
    pytest.mark.programs,
    pytest.mark.skipif(not all(map(shutil.which, PROGRAMS)), reason="Slurm is not installed"),
]
JOBQUEUE = """
import sys
from dask_jobqueue import SLURMCluster
from mapmend.dags import Job, run

job, out, host = sys.argv[1:]
listen = {"host": host, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
with SLURMCluster(
    cores=1,
    processes=1,
    memory="4GB",
    job_cpu=4,
    job_directives_skip=["--mem"],
    worker_extra_args=["--no-dashboard"],
    scheduler_options=listen,
) as cluster:
    cluster.scale(jobs=2)
    cluster.wait_for_workers(2)
    run(Job.load(job, rounds=0, scheduler=cluster.scheduler_address), out)
"""


@pytest.fixture
def slurm(hosts, tmp_path_factory):
    with Slurm(tmp_path_factory.mktemp("slurm"), hosts[0]) as cluster:
        yield cluster.start()


def time_out(slurm, job, output):
    """Shorten a job's limit until Slurm warns it, with its ranks held still, and then lift it."""
    ranks = [p for p in slurm.processes() if p.name().startswith("python")]
    for rank in ranks:
        rank.suspend()
    slurm.run("scontrol", "update", f"job={job}", "TimeLimit=2")
    until(lambda: "The time limit is near" in output.read_text())
    slurm.run("scontrol", "update", f"job={job}", "TimeLimit=30")
    for rank in ranks:
        rank.resume()


def test_a_chain_on_two_nodes_outlasts_a_time_limit(slurm, job_file, town, tmp_path):
    out = tmp_path / "it's 100%j a $(run)"
    commands.plan(Job.load(job_file, steps=120, workers=1), out)
    slurm.run(MAPMEND, "submit", out, "--nodes", 2, "--cpus", 1, "--sbatch=--time=20")
    assert "still in the queue" in slurm.run(MAPMEND, "submit", out, code=2).stderr

    output, job = out / "slurm/train-1.out", sorted(slurm.jobs())[1]
    until(lambda: output.exists() and "Round 1: train" in output.read_text())
    time_out(slurm, job, output)
    names = "tile", "train-1", "mend-1", "train-2", "mend-2", "export"
    assert slurm.drain() == [(f"mapmend-{n}", "COMPLETED", int(n == "train-1")) for n in names]

    assert "Training resumes at step" in output.read_text() and status(out)["finished"]
    ranks = read_metrics(out)["rounds"][0]["training"]["ranks"]
    assert [rank["host"] for rank in ranks] == ["host 1", "host 2"]
    assert 0 < sum(rank["steps"] for rank in ranks) < 120
    mapped = {id_ for layer in ("buildings", "roads") for id_ in read_map(out, layer).index}
    assert {*gpd.read_file(town.damaged).id} <= mapped
    assert evaluate(out, town.truth)["buildings"]["f1"] > 0.85


def test_a_job_that_fails_takes_the_rest_of_its_chain_out_of_the_queue(slurm, job_file, tmp_path):
    commands.plan(Job.load(job_file, steps=2, rounds=1, workers=1), tmp_path)
    refused = slurm.run(MAPMEND, "submit", tmp_path, "--cpus=1", "--train-sbatch=-pnone", code=2)
    assert "invalid partition" in refused.stderr
    slurm.run(MAPMEND, "submit", tmp_path, "--cpus=1", "--gpus=1")
    states = [state for _, state, _ in slurm.drain()]
    assert states[0] == "CANCELLED"
    assert states[-4:] == ["COMPLETED", "FAILED", "CANCELLED", "CANCELLED"]
    assert "no CUDA device" in (tmp_path / "slurm/train-1.out").read_text()


@pytest.mark.parametrize("around", ["salloc --nodes=2", "srun --ntasks=1 --cpus-per-task=2"])
def test_ranks_stay_on_their_node_inside_an_allocation(slurm, job_file, tmp_path, around):
    commands.plan(Job.load(job_file, steps=4, rounds=0, workers=1), tmp_path)
    commands.tile(tmp_path)
    done = slurm.run(*around.split(), MAPMEND, "train", tmp_path, "--ranks", 2)
    [summary] = tmp_path.glob("models/*/round-1/summary.json")
    assert [rank["host"] for rank in json.loads(summary.read_text())["ranks"]] == ["node1"] * 2
    assert ("this node only" in done.stdout) == ("--nodes=2" in around)


def test_the_doctor_tries_both_nodes_and_names_a_wrong_launcher(slurm, tmp_path):
    doctor = "--nodes=2", MAPMEND, "doctor", tmp_path, "--device=cpu"
    said = slurm.run("srun", "--mpi=pmi2", *doctor).stdout
    assert said.count(" ok ") == 4 and said.count("2 host(s)") == 2
    assert "`--mpi=pmi2`" in slurm.run("srun", "--mpi=none", *doctor, code=2).stderr


def test_dask_jobqueue_maps_on_both_nodes(slurm, job_file, tmp_path):
    slurm.run(sys.executable, "-Pc", JOBQUEUE, job_file, tmp_path, slurm.addresses[0])
    log = (tmp_path / "run.log").read_text()
    assert "finished on node1" in log and "finished on node2" in log
    assert status(tmp_path)["finished"]


def test_a_chain_that_is_submitted_inside_a_step_runs(slurm, job_file, tmp_path):
    commands.plan(Job.load(job_file, steps=4, rounds=0, workers=1), tmp_path)
    first_only = 'if [ "$SLURM_PROCID" = 0 ]; then exec "$@"; fi'
    step = "srun", "--ntasks=2", "--cpu-bind=map_cpu:0,1", "sh", "-c", first_only, "sh"
    slurm.run(*step, MAPMEND, "submit", tmp_path, "--cpus=1")
    states = {name: state for name, state, _ in slurm.drain()}
    assert states["mapmend-tile"] == states["mapmend-train-1"] == "COMPLETED"
