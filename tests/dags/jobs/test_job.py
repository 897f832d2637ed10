"""Bad input is refused before the run folder is made."""

import re
import shutil

import geopandas as gpd
import pytest
import torch

from mapmend.dags import InputError, Job, commands, predict, run

from support import read_map


@pytest.fixture
def job(job_file):
    return Job.load(job_file)


def refused(job, out, cause):
    with pytest.raises(InputError, match=cause):
        run(job, out)
    assert not out.exists()


def test_a_job_file_may_come_from_windows_and_its_paths_start_from_its_folder(tmp_path):
    text = 'imagery = "a.tif"\r\narea = [-71.2, 42.3, -71.1, 42.4]\r\nsteps = 5\r\nworkers = 3\r\n'
    (path := tmp_path / "job.toml").write_bytes(text.encode("utf-8-sig"))
    job = Job.load(path, steps=9, scheduler="tcp://127.0.0.1:1")
    assert job.imagery == (str(tmp_path / "a.tif"),) and job.area == "-71.2,42.3,-71.1,42.4"
    assert (job.steps, job.workers) == (9, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('imagery = "a"\nstepz = 5', "`stepz` is not a setting of a job. Did you mean `steps`?"),
        ('imagry = "a"', "Did you mean `imagery`?"),
        ('imagery = "a"\nsteps = true', "`steps` cannot be True"),
        ('imagery = "a"\nresolution = nan', "`resolution` cannot be nan"),
        ('imagery = "a"\nblock_size = 1000', "multiple of 512"),
        ("steps = 5", "The job has no `imagery`"),
        ("steps 5", "line 1"),
    ],
)
def test_a_bad_job_file_is_refused_with_the_key(tmp_path, text, cause):
    (path := tmp_path / "job.toml").write_text(text)
    with pytest.raises(InputError, match=re.escape(cause)):
        Job.load(path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"imagery": "nowhere.tif"}, "No imagery found"),
        ({"labels": "nowhere.gpkg"}, "No labels found"),
        ({"labels": __file__}, "Cannot read .* as a vector file"),
        ({"imagery": __file__}, "Cannot read the imagery"),
        ({"labels": []}, "no `labels`.*mapmend draw"),
        ({"area": "-71.2,42.3,-71.1,42.4"}, "The area .* misses the imagery"),
        ({"train_area": "-71.2,42.3,-71.1,42.4"}, "The training area .* misses"),
        ({"init": "nowhere"}, "not a whole model bundle"),
        ({"steps": 0}, "--init"),
        ({"encoder": "no-such-net"}, "Cannot build a U-Net"),
        ({"scheduler": "nonsense://127.0.0.1:1"}, "No Dask scheduler"),
    ],
)
def test_bad_settings_are_refused(job, tmp_path, settings, cause):
    refused(job.replace(**settings), tmp_path / "out", cause)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_a_missing_gpu_is_refused(job, tmp_path):
    refused(job.replace(device="cuda"), tmp_path / "out", "no CUDA device")


def test_bad_labels_are_refused(job, town, tmp_path):
    labels, out = gpd.read_file(town.damaged), tmp_path / "out"
    labels.set_geometry(labels.translate(1, 0)).to_file(tmp_path / "elsewhere.gpkg")
    refused(
        job.replace(labels=[town.damaged, tmp_path / "elsewhere.gpkg"]),
        out,
        "elsewhere.gpkg lies on",
    )
    labels[:19].to_file(tmp_path / "few.shp")
    refused(job.replace(labels=tmp_path / "few.shp"), out, "Too few.*19 buildings.*draw.*--init")
    (tmp_path / "few.prj").unlink()
    refused(job.replace(labels=tmp_path / "few.shp"), out, "no coordinate reference system")


def test_nobody_elses_files_are_touched(job, tmp_path):
    (tmp_path / "buildings.geojson").write_text("mine")
    with pytest.raises(InputError, match="not a mapmend run"):
        run(job, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_job_never_overwrites_its_own_input_or_a_trained_model(job, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    with pytest.raises(InputError, match="overwrite its input"):
        run(job.replace(labels=out / "buildings.geojson"), out)
    with pytest.raises(InputError, match="holds the results of `run`"):
        predict(finished / "model", out, imagery=job.imagery)
    assert (out / "plan.json").read_bytes() == (finished / "plan.json").read_bytes()


def test_a_model_from_elsewhere_mends_new_labels_only_once_they_are_tiled(
    hamlet_file, hamlet, tmp_path
):
    job = Job.load(hamlet_file, steps=0)
    commands.plan(job, tmp_path)
    commands.tile(tmp_path)
    commands.train(tmp_path)
    commands.plan(job.replace(labels=hamlet.truth), tmp_path)
    commands.mend(tmp_path)
    commands.export(tmp_path)
    labels = gpd.read_file(hamlet.truth)
    assert {*read_map(tmp_path, "buildings").index} >= {*labels.id[labels.building.notna()]}
    refused(job.replace(resolution=0.5), tmp_path / "other", "was trained at 1.0 m")


@pytest.mark.parametrize("path", [r"new\buildings.gpkg", r"data\map.gpkg", r"C:\Users\map.gpkg"])
def test_a_backslash_in_double_quotes_is_explained(tmp_path, path):
    (file := tmp_path / "job.toml").write_text(f'imagery = "a.tif"\nlabels = ["{path}"]')
    with pytest.raises(InputError, match="slashes or single quotes"):
        Job.load(file)
