"""One job is broken in every way in turn, and must end as its stages do when run alone."""

import os
import re
import resource
import signal
from collections import Counter

from mapmend.dags import status

from support import mapmend, same_map, start, stop


def test_a_job_survives_a_full_disk_signals_and_a_dead_worker(
    hamlet_file, staged_job, staged, tmp_path
):
    command = "run", "--config", hamlet_file, "--steps", staged_job.steps, "--out", tmp_path
    results = {}

    def note_results():
        for record in tmp_path.glob("work/*/*.json"):
            assert (
                results.setdefault(record, record.stat().st_mtime_ns) == record.stat().st_mtime_ns
            )

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    [message] = mapmend(*command, code=1, preexec_fn=small_disk).stderr.splitlines()
    assert "disk is full" in message

    process = start([*command, "--workers", 2], until="Round 1: train")
    assert "Another job is running" in mapmend("tile", tmp_path, code=2).stderr
    code, errors = stop(process, lambda: os.killpg(process.pid, signal.SIGINT))
    assert (code, errors.strip()) == (130, "mapmend: Interrupted. The same command resumes.")
    rows = {row["stage"]: row["done"] for row in status(tmp_path)["stages"]}
    assert rows["Round 1: train"] > 0
    note_results()

    process = start([*command, "--workers", 2], until="Round 1: predict")
    assert stop(process, process.kill)[0] == -signal.SIGKILL
    note_results()

    process = start(command, until="Round 2: train")
    assert stop(process, process.terminate)[0] == 143
    note_results()

    process = start([*command, "--workers", 2], until="Round 2: predict")
    next(child for child in process.children() if "spawn_main" in str(child.cmdline())).kill()
    assert stop(process, lambda: None)[0] == 0
    note_results()

    assert same_map(tmp_path, staged) and not [*tmp_path.rglob("*.partial")]
    log = (tmp_path / "run.log").read_text()
    assert max(Counter(re.findall(r"DEBUG (.*): finished", log)).values()) == 1
    assert "Training resumes at step" in log and "Traceback" in log
