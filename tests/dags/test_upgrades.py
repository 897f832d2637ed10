"""What becomes of a run folder when the code that made it changes."""

import json
import shutil

import pytest

from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job, MapmendError, commands, run, status
from mapmend.dags.executor import code
from mapmend.dags.jobs.plan import Plan
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.reporting import estimate
from mapmend.dags.workflow import Run
from mapmend.results.review import record

from support import read_metrics, same_map

USERS = "planning.planner", "executor.base", "executor.cluster"


@pytest.fixture
def upgraded(monkeypatch):
    for module in USERS:
        monkeypatch.setattr(f"mapmend.dags.{module}.code_digest", lambda: "upgraded")


def titles_of(command, *arguments, **settings):
    titles = set()
    command(*arguments, progress=lambda title, *_: titles.add(title), **settings)
    return titles


def test_the_digest_follows_the_computing_code_alone(tmp_path, monkeypatch):
    def digest_with(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text)
        return code.code_digest.__wrapped__()

    monkeypatch.setattr(code, "__file__", str(tmp_path / "dags/executor/code.py"))
    first = digest_with("pipeline/mend/rules.py", b"ADD_ABOVE = 0.5\n")
    assert first == digest_with("pipeline/mend/rules.py", b"ADD_ABOVE = 0.5\r\n")
    assert first == digest_with("preview/serve.py", b"FRESH_S = 3\n")
    assert first != digest_with("pipeline/mend/rules.py", b"ADD_ABOVE = 0.6\n")


def test_a_rerun_makes_only_the_last_map_anew(job_file, copy, finished, upgraded):
    assert status(copy)["finished"] and not titles_of(commands.export, copy, workers=1)
    titles = titles_of(run, Job.load(job_file, workers=1), copy)
    assert {"Tile labels", "Tile imagery", "Export"} < titles
    assert [title for title in titles if title.startswith("Round 1")] == ["Round 1: prepare"]
    assert not [title for title in titles if title.endswith("train")]
    assert same_map(copy, finished) and status(copy)["finished"]
    assert read_metrics(copy)["rounds"] == read_metrics(finished)["rounds"]
    assert not {path.name for path in copy.glob("work/*")} & {
        path.name for path in finished.glob("work/*")
    }


def test_planning_a_finished_job_again_keeps_its_map(job_file, copy, upgraded):
    commands.plan(Job.load(job_file), copy)
    assert status(copy)["finished"]
    commands.plan(Job.load(job_file, add_above=0.9), copy)
    assert not status(copy)["finished"] and not [*copy.glob("work/*")]


def test_a_rerun_needs_no_room_for_both_the_old_work_and_the_new(
    job_file, copy, upgraded, monkeypatch
):
    needed = estimate.disk_bytes(Plan.read(RunFolder(copy)))
    monkeypatch.setattr(estimate, "_free", lambda _: 0.7 * needed)
    plan = make_plan(Job.load(job_file))
    estimate.require_room(Run(RunFolder(copy), plan))
    with pytest.raises(InputError, match="larger disk"):
        estimate.require_room(Run(RunFolder(copy.with_name("new")), plan))


def test_a_streamed_job_reads_its_pixels_again_under_other_code(hamlet_file, tmp_path, request):
    run(Job.load(hamlet_file, steps=0, sample_blocks=1), tmp_path)
    request.getfixturevalue("upgraded")
    record(tmp_path / "review.jsonl", {"moves": False})
    commands.export(tmp_path)
    assert not read_metrics(tmp_path)["moves_applied"]


def test_other_code_may_begin_a_stage_but_adds_to_none(copy, finished, upgraded):
    [export] = copy.glob("work/*-export-*")
    shutil.rmtree(export)
    for _ in range(2):
        assert titles_of(commands.export, copy, workers=1) == {"Export"}
        next(export.glob("*.json")).unlink()
    next(copy.glob("work/2-mended-*/*.json")).unlink()
    with pytest.raises(MapmendError, match="Another release of mapmend began"):
        commands.export(copy, workers=1)


def test_a_worker_with_other_code_refuses_the_work(job_file, scheduler, tmp_path, upgraded):
    with pytest.raises(InputError, match=r"The worker on .* runs other code.*\(upgraded\)"):
        run(Job.load(job_file, scheduler=scheduler), tmp_path)
    assert not [*tmp_path.glob("work/*/*")]


def test_the_models_lie_beside_the_job_that_made_them(finished):
    models = finished / "models" / read_metrics(finished)["models"]
    assert json.loads((models / "plan.json").read_text())["job"]["steps"] == 100
    last = (models / "round-2/model.safetensors").read_bytes()
    assert last == (finished / "model/model.safetensors").read_bytes()
    assert not [*finished.glob("work/**/*.safetensors")]
