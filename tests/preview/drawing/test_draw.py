"""The folder of a drawing, and its job file."""

import pytest

from mapmend.dags import InputError, Job
from mapmend.dags.planning.planner import make_plan
from mapmend.preview.drawing.draw import draw


@pytest.fixture
def start(town):
    """A function that starts a drawing, and returns its command as soon as the server listens."""

    def ready(_url, command):
        raise KeyboardInterrupt(command)

    def start(out, own=None, **settings):
        with pytest.raises(KeyboardInterrupt) as stop:
            draw(Job(imagery=town.photo, **settings), out, own, "127.0.0.1", 0, ready)
        return str(stop.value)

    return start


def test_a_restart_keeps_the_settings_that_were_added_to_the_job(start, town, tmp_path):
    assert start(tmp_path, "pools").endswith(f"{tmp_path / 'job.toml'} --out {tmp_path / 'run'}")
    (path := tmp_path / "job.toml").write_text(f"rounds = 0\n{path.read_text()}")
    start(tmp_path, "pools", nodata=7.0)
    job = Job.load(path)
    assert (job.rounds, job.nodata, job.imagery) == (0, 7, (str(town.photo),))
    assert job.classes["pools"].labels == (str(tmp_path / "pools.geojson"),) and not job.labels
    with pytest.raises(InputError, match="holds no polygon"):
        make_plan(job)


def test_a_folder_of_other_things_is_left_alone(start, tmp_path):
    start(tmp_path / "pools", "pools")
    (tmp_path / "labels.geojson").write_text("mine")
    for out, own in (tmp_path, None), (tmp_path / "pools", None), (tmp_path / "pools", "ponds"):
        with pytest.raises(InputError, match="not a drawing of"):
            start(out, own)
    with pytest.raises(InputError, match="cannot be called"):
        start(tmp_path / "new", "../ponds")
    assert {path.name for path in tmp_path.iterdir()} == {"pools", "labels.geojson"}
