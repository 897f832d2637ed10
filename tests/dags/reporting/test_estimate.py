import re

from mapmend.core.folder import RunFolder
from mapmend.dags import Job
from mapmend.dags.jobs.plan import Plan
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.reporting import estimate


def test_the_disk_estimate_is_near_what_a_job_writes(finished, monkeypatch):
    weights = (finished / "model/model.safetensors").stat().st_size
    monkeypatch.setitem(estimate.MODEL_BYTES, 2, weights)  # the tests' encoder is tiny
    written = sum(path.stat().st_size for path in finished.rglob("*.*") if path.is_file())
    assert 1 / 1.2 < estimate.disk_bytes(Plan.read(RunFolder(finished))) / written < 1.5


def test_the_file_estimate_is_near_what_a_job_writes(finished):
    plan = Plan.read(RunFolder(finished))
    assert 1 / 1.2 < estimate.disk_files(plan) / len([*finished.rglob("*")]) < 1.3
    assert re.search(r"Disk: +up to \d+ MB in about \d+0 files", (finished / "run.log").read_text())


def test_two_cores_shorten_training_but_do_not_halve_it(job_file, monkeypatch):
    plan, seconds = make_plan(Job.load(job_file, steps=5000)), []
    monkeypatch.delenv("OMP_NUM_THREADS")
    for cores in 1, 2:
        monkeypatch.setattr(estimate, "cpu_count", lambda cores=cores: cores)
        seconds.append(estimate.likely_seconds(plan))
    assert 1.3 < seconds[0] / seconds[1] < 1.7
