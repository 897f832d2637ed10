"""A small job runs in its own process, and gives the map that Dask's workers give."""

import os
import re
import shutil

import pytest

from mapmend.dags import Job, MapmendError, commands, run
from mapmend.dags.stages.export import Export

from support import same_map


def processes(folder):
    return {
        *map(int, re.findall(r"finished on .* \(process (\d+)\)", (folder / "run.log").read_text()))
    }


def test_the_driver_and_the_workers_write_the_same_bytes(hamlet_file, scheduler, tmp_path):
    job = Job.load(hamlet_file, steps=0)
    run(job, here := tmp_path / "here")
    run(job.replace(scheduler=scheduler), there := tmp_path / "there")
    assert processes(here) == {os.getpid()} and os.getpid() not in processes(there)
    assert same_map(here, there)
    results = [path.relative_to(here) for path in here.glob("work/**/*.*") if path.is_file()]
    results = [path for path in results if path.suffix != ".json"]  # records hold their times
    assert len(results) > 40
    assert [p for p in results if (here / p).read_bytes() != (there / p).read_bytes()] == []


def test_a_failure_names_its_stage_and_its_block(copy, monkeypatch):
    shutil.rmtree(next(copy.glob("work/*-export-*")))
    monkeypatch.setattr(Export, "task", lambda stage, block: 1 / 0)
    with pytest.raises(MapmendError, match=r"Export, block -?\d+_-?\d+: ZeroDivisionError"):
        commands.export(copy)
