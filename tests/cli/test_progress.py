import logging
from types import SimpleNamespace

import pytest

from mapmend.cli import progress
from mapmend.dags import Job, commands

log = logging.getLogger("mapmend")


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    return now


def test_a_long_stage_gets_a_line_a_minute_and_quick_ones_none(clock, capsys):
    with progress.reporting() as report:
        for title in "Tile labels", "Count labels":
            report(title, 0, 1), report(title, 1, 1)
        for done in range(301):
            report("Predict", done, 300)
            clock.seconds += 1
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 5 and lines[0] == "Predict: 60 of 300; about 4 min left"


def test_the_time_left_is_that_of_all_rounds(job_file, tmp_path, clock, capsys):
    commands.plan(Job.load(job_file, steps=600, rounds=3), tmp_path)
    with progress.reporting(tmp_path) as report:
        for done in range(100, 401):  # it resumes, at two seconds a step
            report("Round 1: train", done, 600)
            clock.seconds += 2
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith("Round 1: train: 400 of 600; about ")
    assert int(last.split()[-3]) == pytest.approx((200 + 2 * 600) * 2 / 60, abs=1.5)


def test_the_end_repeats_the_warnings_that_came_before_it(capsys):
    with progress.reporting() as report:
        log.warning("Early.")
        log.debug("A detail.")
        report("Predict", 0, 1)
        log.warning("Late.")
    assert capsys.readouterr().out.split() == ["Early.", "Late.", "Early."]
