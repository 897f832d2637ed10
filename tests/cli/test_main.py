import json
import os
import platform
import pty
import re
import shlex
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import click
import pytest

from mapmend.cli import options
from mapmend.cli.main import cli
from mapmend.dags import Job, evaluate
from mapmend.results.writers.formats import FORMATS

from support import MAPMEND, mapmend, read_map


def test_help_loads_no_heavy_library():
    code = "import sys, mapmend.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "click" in loaded and not {"numpy", "torch", "dask", "pydantic", "rich"} & {*loaded}
    assert all(name in mapmend("--help").stdout for name in cli.commands)


@pytest.mark.parametrize("name", cli.commands)
def test_help_has_a_sentence_for_each_option_and_examples_that_parse(name):
    command, context = cli.commands[name], click.Context(cli.commands[name])
    text = command.get_help(context)
    for option in (one for one in command.params if isinstance(one, click.Option)):
        assert re.fullmatch(r"[A-Z]\S* .+\.( \[.+\])?", option.help) and option.opts[0] in text
    assert 1 <= text.partition("Examples:")[2].count(f"mapmend {name}") <= 2
    for example in command.examples:
        command.make_context(name, shlex.split(example))


def test_the_options_of_run_come_in_groups():
    headings = re.findall(r"^(\w.*):$", mapmend("run", "--help").stdout, re.M)
    assert {"Inputs", "What to change", "Training", "Machines"} <= {*headings}


def test_every_option_of_run_is_a_setting_and_a_zero_counts_as_given():
    settings = {p.name for p in cli.commands["run"].params} - {
        "out",
        "config",
        "replace",
        "verbose",
    }
    assert settings <= {*Job.model_fields}
    job = options.make_job(None, {"imagery": ("a",), "rounds": 0, "move": False, "seed": None})
    assert (job.rounds, job.move, job.seed) == (0, False, 0)


def test_the_command_line_offers_every_export_format():
    assert {*options.FORMATS.split()} == {*FORMATS}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--imagery", "a.tif"], "--out"),
        (["run", "--out", "x", "--steps", "many"], "--steps"),
        (["status", "."], "holds no job"),
        (["evaluate", "a.gpkg", "b.gpkg"], "No map found at a.gpkg"),
    ],
)
def test_bad_usage_exits_2_with_one_line(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    [line] = mapmend(*arguments, code=2).stderr.splitlines()
    assert cause in line and not [*tmp_path.iterdir()]


@pytest.mark.slow
def test_weights_that_cannot_be_fetched_stop_the_job_with_both_remedies(job_file, tmp_path):
    command = (
        "run",
        "--config",
        job_file,
        "--encoder-weights",
        "imagenet",
        "--out",
        tmp_path / "out",
    )
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as hub:  # refuses every request
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        [line] = mapmend(*command, code=2, env=os.environ | settings).stderr.splitlines()
        hub.shutdown()
    assert "--encoder-weights FILE" in line and "--encoder-weights none" in line
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_plan_states_the_cost_and_progress_is_bars_only_on_a_terminal(job_file, tmp_path):
    plan = mapmend("plan", "--config", job_file, "--out", tmp_path / "piped").stdout
    shutil.copytree(tmp_path / "piped", tmp_path / "terminal")
    assert all(word in plan for word in ("0.41 km²", "1 scene", "Disk:", "Time:"))
    plain = mapmend("tile", tmp_path / "piped", "--verbose").stdout
    assert "Tile imagery: 0 of" in plain and "\x1b" not in plain
    shown, command = [], [MAPMEND, "tile", tmp_path / "terminal"]
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        try:
            while chunk := os.read(ours, 4096):
                shown.append(chunk)
        except OSError:  # Linux's way to say that the terminal was closed
            os.close(ours)
    assert process.returncode == 0 and all(s in b"".join(shown).decode() for s in ("━", "left"))


def test_plan_prints_where_the_output_is_ascii(job_file, tmp_path):
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    said = mapmend("plan", "--config", job_file, "--out", tmp_path / "é", env=ascii_only).stdout
    assert "0.41 km" in said and "Time:" in said


def test_evaluate_takes_a_run_folder_or_a_file(town, finished):
    scores = json.loads(mapmend("evaluate", finished, finished / "roads.geojson", "--json").stdout)
    assert scores == {"roads": {"precision": 1, "recall": 1, "f1": 1, "apls": pytest.approx(1)}}
    assert "area_iou" in mapmend("evaluate", finished, town.truth).stdout


@pytest.mark.slow
def test_the_demo_mends_a_generated_town_with_the_8_bit_engine(tmp_path, capsys, monkeypatch):
    tmp_path, other = tmp_path / "demo", tmp_path / "other"
    cli.main(["demo", "--out", str(tmp_path)], standalone_mode=False)
    said = capsys.readouterr().out
    assert "This town is generated" in said and "F1 of buildings" in said
    assert said.endswith(f"serve {tmp_path}\n") and len(said.splitlines()) <= 30
    assert "Changes: buildings" in said and "Tile labels" not in said
    assert "Tile labels" in (tmp_path / "run.log").read_text("utf-8")
    assert json.loads((tmp_path / "metrics.json").read_text())["map"]["buildings"]["added"] > 300
    buildings = read_map(tmp_path, "buildings")
    invented = buildings.status[buildings.index.str.startswith("phantom")]
    assert len(invented) == 13 and (invented == "unseen").sum() >= 12

    weights = (tmp_path / "model" / "model.safetensors").read_bytes()
    monkeypatch.setattr("mapmend.cli.demo.mend_town.SMALL", {"widths": (8, 8), "steps": 1})
    cli.main(["demo", "--out", str(tmp_path)], standalone_mode=False)  # as after an upgrade
    assert (tmp_path / "model" / "model.safetensors").read_bytes() == weights

    again = "predict", tmp_path / "model", "--imagery", tmp_path / "town/generated_photo.tif"
    if platform.machine() in ("x86_64", "AMD64"):
        assert "cpu, int8" in mapmend(*again, "--device", "cpu", "--out", other / "int8").stdout
        mapmend(*again, "--precision", "float32", "--out", other / "float32")
        assert all(s["f1"] > 0.9 for s in evaluate(other / "int8", other / "float32").values())
