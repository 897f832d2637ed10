"""A job streams only if the disk requires it. The imagery is a sparse file that is never tiled."""

import logging
import shutil

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job, commands
from mapmend.dags.workflow import Run

from geodata import save

GB, WEST, NORTH = 1e9, 0, 1_800_000


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """11,000 km², which is over 10 billion pixels at 1 m."""
    folder, rng = tmp_path_factory.mktemp("state"), np.random.default_rng(0)
    place, sparse = Affine(5, 0, WEST, 0, -5, NORTH), {"tiled": True, "sparse_ok": True}
    with rasterio.open(
        folder / "photo.tif", "w", "GTiff", 44_000, 10_000, 3, 5070, place, "uint8", **sparse
    ) as file:
        file.write(rng.integers(1, 255, (3, 512, 512), "uint8"), window=((0, 512), (0, 512)))
    x, y = WEST + rng.uniform(50, 219_000, 300), NORTH - rng.uniform(50, 49_000, 300)
    labels = save(folder / "buildings.gpkg", shapely.box(x, y, x + 12, y + 9))
    return Job(imagery=folder / "photo.tif", labels=labels)


@pytest.fixture
def planned(job, tmp_path, monkeypatch):
    """Plans the job into one folder, with so many bytes free."""

    def plan(free, **settings):
        usage = shutil.disk_usage(tmp_path)._replace(free=free)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
        commands.plan(job.replace(**settings), tmp_path / "run")
        return Run.open(RunFolder(tmp_path / "run"))

    return plan


def test_until_a_job_begins_the_free_disk_decides(planned, caplog):
    caplog.set_level(logging.INFO, "mapmend")
    plan = planned(1000 * GB).plan
    assert (
        not plan.streaming
        and plan.training.blocks == plan.site.blocks
        and len(plan.site.blocks) > 2500
    )
    assert planned(100 * GB).plan.streaming.sample_size == 64 and "for want of disk" in caplog.text
    assert not planned(1000 * GB).plan.streaming
    assert planned(1000 * GB, sample_blocks=5).plan.streaming.sample_size == 5


@pytest.mark.parametrize(("first", "then"), [(1000 * GB, 100 * GB), (100 * GB, 1000 * GB)])
def test_a_job_that_has_begun_keeps_its_choice_and_its_models(planned, first, then):
    begun = planned(first)
    begun.labels.folder.mkdir(parents=True)
    resumed = planned(then)
    assert bool(resumed.plan.streaming) == bool(begun.plan.streaming) == (first < then)
    assert resumed.plan.models == begun.plan.models


def test_a_job_that_does_not_fit_even_streamed_is_refused(planned, tmp_path):
    planned(1 * GB)
    with pytest.raises(InputError, match="fewer `--sample-blocks` or a larger disk"):
        commands.tile(tmp_path / "run")
