"""The batch script in a real shell, with mocks for `scontrol` and for the command."""

import os
import signal
import subprocess

import pytest

from mapmend.cli.hpc import script

WAITING = """
import pathlib, signal, sys, time
def stop(*_):
    if sys.argv[2] == "saves":
        pathlib.Path(sys.argv[1], "checkpoint").touch()
    if sys.argv[2] == "trains":
        pathlib.Path(sys.argv[1], "../models/job/round-1/checkpoint").touch()
    sys.exit(143)
signal.signal(signal.SIGTERM, stop)
time.sleep(0.05)
print("began", flush=True)
time.sleep(30)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    (work := tmp_path / "it's $(a) `b` {c}").mkdir()
    (tmp_path / "models/job/round-1").mkdir(parents=True)

    def start(program, *arguments, **environment):
        monkeypatch.setattr(script, "PROGRAM", program)
        text = script.Script("tile", [str(work), *arguments], 1, 1).text(work, tmp_path)
        (tmp_path / "tile.sh").write_text(text)
        return subprocess.Popen(
            ["sh", tmp_path / "tile.sh"],
            env=os.environ | {"SLURM_JOB_ID": "7"} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def test_the_job_ends_as_its_command_does_and_paths_stay_text(start, tmp_path):
    job = start("import sys; print(sys.argv[1]); sys.exit(2)")
    assert job.communicate()[0] == f"{tmp_path}/it's $(a) `b` {{c}}\n" and job.returncode == 2


@pytest.mark.parametrize(
    ("command", "restarts", "answer", "calls", "words"),
    [
        ("saves", 0, "true", 1, ""),
        ("trains", 0, "true", 1, ""),
        ("saves", 0, "false", 1, "will not requeue"),
        ("saves", script.MOST_RESTARTS, "true", 0, "too short"),
        ("idles", 0, "true", 0, "too short"),
    ],
)
def test_near_its_limit_a_job_is_requeued_if_it_got_anywhere(
    start, mock_program, command, restarts, answer, calls, words
):
    scontrol = mock_program("scontrol", answer)
    job = start(WAITING, command, SLURM_RESTART_COUNT=str(restarts))
    assert job.stdout.readline() == "began\n"
    job.send_signal(signal.SIGUSR1)
    errors = job.communicate()[1]
    assert job.returncode == 1 and scontrol() == [["requeue", "7"]] * calls
    assert words in errors and bool(errors) == bool(words)
