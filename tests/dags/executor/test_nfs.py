"""A simulation of an NFS client whose caches never expire."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from mapmend.core.files import has_size, stamp
from mapmend.core.folder import RunFolder
from mapmend.dags import Job
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.workflow import Run
from mapmend.sources.labels.files import label_stamp
from mapmend.tiling.grid import Block
from mapmend.tiling.stores import RasterStore

from support import GRID


@pytest.fixture
def nfs(monkeypatch):
    """Has `Path.stat` repeat its answers, until the file or its folder is opened."""
    answers, real = {}, SimpleNamespace(stat=Path.stat, open=os.open)

    def stat(path, **options):
        if path not in answers:
            try:
                answers[path] = real.stat(path, **options)
            except FileNotFoundError as error:
                answers[path] = error
        if isinstance(answers[path], OSError):
            raise answers[path]
        return answers[path]

    def open_anew(path, *arguments, **options):
        if isinstance(absent := answers.get(Path(path)), OSError):
            raise absent
        for known, answer in [*answers.items()]:
            if known == Path(path) or (known.parent == Path(path) and isinstance(answer, OSError)):
                del answers[known]
        return real.open(path, *arguments, **options)

    monkeypatch.setattr(Path, "stat", stat)
    monkeypatch.setattr(os, "open", open_anew)


def test_a_stamp_shows_an_edit_on_another_machine(tmp_path, nfs):
    (path := tmp_path / "a.geojson").write_text("old")
    before, size = (stamp(path), label_stamp(path)), path.stat().st_size
    path.write_text("edited")
    assert path.stat().st_size == size
    assert stamp(path) != before[0] and label_stamp(path) != before[1]


def test_a_file_that_another_machine_finished_is_whole(tmp_path, nfs):
    path = tmp_path / "0_0.npy"
    assert not has_size(path, 4)
    for data in b"cu", b"full":
        path.write_bytes(data)
        assert has_size(path, len(data)) and path.exists()


def test_a_stage_that_another_machine_finished_is_seen(job_file, tmp_path, nfs):
    shift = Run(RunFolder(tmp_path / "run"), make_plan(Job.load(job_file))).round(1).shift
    shift.folder.mkdir(parents=True)
    assert not shift.summary and not shift.record_path().exists()
    shift.record_path().write_text('{"shift": {"shift": [1, 2]}}')
    assert shift.summary.shift.shift == (1, 2) and shift.record_path().exists()


def test_a_neighbours_pixels_are_read_after_a_refresh(tmp_path, nfs):
    folder, block = RunFolder(tmp_path), Block(0, 0)
    store = RasterStore(folder.work / "imagery-0", "image", GRID, 1)
    store.folder.mkdir(parents=True)
    store.write(block, store.read(GRID.box(block)) + 1)
    assert not store.read(GRID.box(block)).any()
    folder.refresh()
    assert store.read(GRID.box(block)).all()
