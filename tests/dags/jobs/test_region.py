import geopandas as gpd
import pytest
import shapely

from mapmend.core.folder import RunFolder
from mapmend.dags import Job
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.workflow import Run
from mapmend.tiling.stores import join


@pytest.fixture(scope="module")
def western(job_file, town):
    """The plan of a job that trains on the town's western part."""
    west, south, east, north = gpd.read_file(town.damaged).total_bounds
    area = west - 1, south - 1, west + 0.4 * (east - west), north + 1
    return make_plan(Job.load(job_file, train_area=area))


def test_only_the_labels_on_the_teaching_ground_teach(western, tmp_path):
    (stage := Run(RunFolder(tmp_path), western).labels).perform(None)
    region, whole = western.training, western.training.whole()
    labels = join([*map(region.marking(stage.store).read, stage.owner_blocks)])
    assert labels.teaches.equals(labels.intersects(region.teaching))
    assert 0 < len(region.members(labels)) == labels.teaches.sum() < len(whole.members(labels))
    assert whole.teaching == region.teaching and whole.area == western.site.area


def test_a_sample_teaches_nothing_near_the_blocks_that_have_no_pixels(western):
    grid, [block, *_] = western.site.grid, western.training.blocks
    sample = western.training.within([block])
    assert sample.blocks == sample.blocks_with(western.site.blocks) == [block]
    assert shapely.distance(sample.teaching, grid.polygon(grid.box(block)).boundary) >= 63.9
    assert western.training.teaching.buffer(1e-6).contains(sample.teaching)
    assert sample.whole().blocks == western.site.blocks


def test_another_training_area_tiles_nothing_again(western, job_file):
    plans = western, make_plan(Job.load(job_file))
    ours, theirs = (Run(RunFolder("unused"), plan).round(1) for plan in plans)
    assert (ours.labels, ours.trial.photos) == (theirs.labels, theirs.trial.photos)
    assert ours.targets != theirs.targets
