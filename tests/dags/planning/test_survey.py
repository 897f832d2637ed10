"""The resolution and the mapped ground that a plan finds."""

import geopandas as gpd
import pytest
import shapely

from mapmend.dags import Job
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.reporting.labels import describe_labels
from mapmend.pipeline.survey.ground import labelled_ground
from mapmend.tiling.grid import WGS84, project


@pytest.fixture(scope="module")
def banepa(data):
    return Job(imagery=data / "banepa/drone.tif", labels=data / "banepa/osm_buildings.gpkg")


def area(path, plan):
    return project(gpd.read_file(path).to_crs(WGS84).union_all(), WGS84, plan.site.grid.crs)


def test_a_drone_photo_gets_a_finer_grid_and_trains_where_it_is_labelled(banepa, data):
    plan = make_plan(banepa)
    [building] = plan.recipe.bundle.trained_classes
    assert plan.site.grid.resolution == plan.recipe.bundle.resolution == 0.3
    assert building.attached and building.scale < 0.6
    squares = area(data / "banepa/train.geojson", plan) | area(data / "banepa/check.geojson", plan)
    ground = plan.training.mapped["building"]
    assert (ground - squares).area < 0.01 * ground.area and ground.area > 0.8 * squares.area
    assert "maps the rest" in dict(describe_labels(plan))["Mapped"]


def test_a_stored_run_keeps_its_resolution_and_its_ground(banepa):
    stored = make_plan(banepa.replace(resolution=1))
    stored = stored.replace(
        job=stored.job.replace(resolution=None),
        recipe=stored.recipe.replace(mapped_wkt={}, steps=150),
    )
    plan = make_plan(banepa, stored)
    assert (plan.site.grid.resolution, plan.training.mapped, plan.recipe.steps) == (1, {}, 150)


def test_hills_beyond_the_last_house_are_background_but_a_town_that_goes_on_is_not(data, tmp_path):
    job = Job(imagery=data / "glendale/naip_2022.tif", labels=data / "glendale/osm_buildings.gpkg")
    assert not make_plan(job).training.mapped
    buildings = gpd.read_file(job.labels[0])
    west, south, east, north = buildings.total_bounds
    buildings.cx[: (2 * west + east) / 3, : (south + north) / 2].to_file(tmp_path / "some.gpkg")
    plan = make_plan(job.replace(labels=tmp_path / "some.gpkg"))
    assert 0.1 < plan.training.mapped["building"].area / plan.site.ground.area < 0.2


def test_a_training_area_that_holds_all_the_labels_is_the_mapped_ground(town, tmp_path):
    truth = gpd.read_file(town.truth).to_crs(5070)
    corner = shapely.box(*truth.total_bounds[:2], *(truth.total_bounds[:2] + 330))
    truth[truth.within(corner) & (truth.area > 0)].to_file(labels := tmp_path / "labels.gpkg")
    gpd.GeoSeries([corner], crs=5070).to_file(told := tmp_path / "ground.gpkg")
    plan = make_plan(Job(imagery=town.photo, labels=labels, train_area=told))
    assert plan.training.mapped["building"].buffer(0.1).contains(plan.training.ground)
    assert plan.recipe.validation_cell_m == 32


def test_two_dozen_houses_in_a_corner_are_a_sample_of_the_town(town, tmp_path):
    houses = gpd.read_file(town.truth).to_crs(5070).query("building.notna()")
    nearest = (houses.centroid.x + houses.centroid.y).nsmallest(24).index
    houses.loc[nearest].to_file(tmp_path / "few.gpkg")
    plan = make_plan(Job(imagery=town.photo, labels=tmp_path / "few.gpkg"))
    assert plan.training.mapped["building"].area < plan.site.ground.area / 5
    assert labelled_ground(houses.geometry.to_numpy()[:1]).contains(houses.geometry.iloc[0])
