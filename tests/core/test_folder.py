from pathlib import Path

import pytest

from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job, commands, predict, run, status

ADDRESSES = "s3://bucket/run", "GS://b", "https://127.0.0.1/a?b", "abfs://a@b/c", "/vsis3/b/run"


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize("address", [*ADDRESSES, "file:///run", "s3://", "cache::s3://b/run"])
def test_an_address_is_refused_as_a_run_folder(address, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job, out = Job(imagery="photo.tif", labels="map.gpkg"), kind(address)
    for command in (
        lambda: run(job, out),
        lambda: commands.plan(job, out),
        lambda: predict("model", out, imagery="photo.tif"),
        lambda: commands.export(out),
        lambda: status(out),
    ):
        with pytest.raises(InputError, match=r"cannot be an address.*local"):
            command()
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("name", ["run:1", "12:30/run", "runs/s3:/a", "C:/run", "/tmp/s3:/a"])
def test_a_colon_alone_makes_no_address(name):
    assert RunFolder(name).root == Path(name).absolute()


def test_a_strangers_folder_is_not_taken_for_a_run_that_lost_its_marker(tmp_path):
    (tmp_path / "work/imagery-old").mkdir(parents=True)
    (tmp_path / "plan.json").write_text("{}")
    with pytest.raises(InputError, match="not a mapmend run"):
        RunFolder(tmp_path).check()
