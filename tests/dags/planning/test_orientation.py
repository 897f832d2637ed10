"""Which way up a model sees the ground. The networks are mocks, and the imagery is generated."""

import shutil
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from safetensors.numpy import save

from mapmend.core.folder import RunFolder
from mapmend.dags import Job, commands
from mapmend.dags.jobs.site import on_grid
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.reporting.estimate import describe_plan
from mapmend.dags.stages.train import crop_sampler
from mapmend.dags.workflow import Result, Run
from mapmend.models.bundle import Bundle
from mapmend.models.inference.engines import Engine
from mapmend.tiling.grid import WGS84, Grid, project, steady_wkt

from geodata import PHOTO, write_scene

SEATTLE, BOSTON = (-122.3, 47.6), (-71.06, 42.36)
RAMP = np.broadcast_to(np.linspace(250, 10, 240, dtype=np.uint8)[:, None], (3, 240, 240))
"""Brighter to the north."""
ROOF, SHADOW, GROUND = 200, 10, 100
BUNDLE = Bundle(
    encoder="test_resnet", widths=(16, 16), bands=3, resolution=1, classes=("building",), north=0
)


def crs_at(place):
    return "+proj=tmerc +lon_0={} +lat_0={} +datum=WGS84".format(*place)


def scene(path, place, pixels=RAMP, west=0):
    """With true north up."""
    return write_scene(path, pixels, Affine(1, 0, west, 0, -1, 1), crs_at(place))


def bundle(folder, **fields):
    BUNDLE.model_copy(update=fields).write(folder, save({"a": np.zeros(1)}))
    return folder


def north_in(ramp):
    """In degrees anticlockwise from up, or None if too little of it is there."""
    rows, columns = np.nonzero((ramp > 30) & (ramp < 230))
    if len(rows) < 3000:
        return None
    places = np.c_[rows, columns, np.ones(len(rows))]
    down, right, _ = np.linalg.lstsq(places, ramp[rows, columns].astype(float))[0]
    return np.degrees(np.arctan2(-right, -down))


@pytest.fixture
def predicted(tmp_path, monkeypatch):
    """Plans and predicts with a function for a network, and returns the results."""

    def predict(network, imagery, init, earlier=None, **settings):
        engine = Engine("mock", 3, 1, lambda images: network(images).astype(np.uint8))
        for module in "planning.orientation", "stages.detection.predict":
            monkeypatch.setattr(f"mapmend.dags.{module}.load_engine", lambda *_: engine)
        job = Job(**{"block_size": 512} | settings, imagery=imagery, init=init, steps=0, rounds=0)
        run = Run(RunFolder(tmp_path / "run"), plan := make_plan(job, earlier))
        run.round(1).networks[0].finish(commands.silent)
        stage = Result(run, run.round(1)).mapping.detections.probabilities
        stage.precision.perform(None)
        for one in stage.photo, stage:
            for block in one.blocks:
                one.task(block)
        return SimpleNamespace(plan=plan, run=run, store=stage.pixels, stage=stage)

    return predict


def norths_seen(predicted, imagery, init):
    seen = []

    def network(images):
        seen.extend(north_in(image[0]) for image in images)
        return images

    predicted(network, imagery, init)
    return np.array([north for north in seen if north is not None])


@pytest.mark.parametrize("north", [0, -13.6])
@pytest.mark.parametrize("places", [[SEATTLE], [BOSTON], [SEATTLE, BOSTON]], ids=str)
def test_a_bundle_sees_every_place_the_same_way_up(predicted, tmp_path, places, north):
    scenes = [scene(tmp_path / f"{n}.tif", place) for n, place in enumerate(places)]
    seen = norths_seen(predicted, scenes, bundle(tmp_path / "model", north=north))
    assert len(seen) >= len(places) and seen == pytest.approx(north, abs=3)


def test_turned_windows_are_turned_back_whatever_the_block_size(predicted, tmp_path):
    scenes = [scene(tmp_path / f"{n}.tif", at, PHOTO[:3]) for n, at in enumerate([SEATTLE, BOSTON])]
    model = bundle(tmp_path / "model")
    small, large = (predicted(np.copy, scenes, model, block_size=size) for size in (512, 1024))
    for box in map(small.plan.site.grid.box, small.stage.blocks):
        seen, image = small.store.read(box), small.stage.photo.pixels.read(box)
        assert np.array_equal(seen, large.store.read(box))
        assert not image.any() or np.median(abs(seen - image.astype(int))[image > 0]) <= 1


@pytest.mark.slow
def test_training_crops_of_distant_places_have_north_up(tmp_path):
    x, y = np.mgrid[60:180:20, -180:-60:20].reshape(2, -1)
    scenes, labels = [], []
    for n, place in enumerate([SEATTLE, BOSTON]):
        scenes.append(scene(tmp_path / f"{n}.tif", place))
        labels.append(tmp_path / f"buildings_{n}.gpkg")
        gpd.GeoSeries(shapely.box(x, y, x + 10, y + 10), crs=crs_at(place)).to_file(labels[-1])
    job = Job(imagery=scenes, labels=labels, steps=1, block_size=512)
    commands.plan(job, tmp_path / "run")
    commands.tile(tmp_path / "run")
    first = Run.open(RunFolder(tmp_path / "run")).round(1)
    images, _, _ = crop_sampler(first.targets, first.plan.recipe, "weight").batch(0)
    seen = [north for image in images if (north := north_in(image[0])) is not None]
    assert len(seen) > 8 and seen == pytest.approx([0] * len(seen), abs=3)


def stored_plan(tmp_path, place):
    """A job as an earlier release planned it: on Conus Albers, and without a north."""
    x, y = np.mgrid[20:220:20, -220:-20:20].reshape(2, -1)
    houses = gpd.GeoSeries(shapely.box(x, y, x + 10, y + 10), crs=crs_at(place))
    houses.to_file(labels := tmp_path / "buildings.gpkg")
    plan = make_plan(Job(imagery=scene(tmp_path / "home.tif", place), labels=labels))
    grid, area = Grid("EPSG:5070", 1.0, 2048), project(plan.site.area, plan.site.grid.crs, WGS84)
    unturned = plan.recipe.bundle.model_copy(update={"north": None})
    site = plan.site.replace(grid=grid, area_wkt=steady_wkt(on_grid(area, grid), 3))
    return plan.replace(site=site, recipe=plan.recipe.replace(bundle=unturned))


def test_a_stored_job_keeps_its_grid_and_knows_how_its_models_are_turned(tmp_path):
    stored = stored_plan(tmp_path, SEATTLE)
    again = make_plan(stored.job.replace(rounds=5), stored)
    assert (again.site.grid, again.recipe.bundle) == (stored.site.grid, stored.recipe.bundle)
    assert again.trained_north == pytest.approx(-15.7, abs=0.1)


def test_a_bundle_without_a_north_takes_that_of_its_run_folder(predicted, tmp_path):
    with (folder := RunFolder(tmp_path / "stored")).claim():
        stored_plan(tmp_path, SEATTLE).write(folder)
    model, boston = bundle(folder.model, north=None), scene(tmp_path / "boston.tif", BOSTON)
    assert norths_seen(predicted, boston, model) == pytest.approx(-15.7, abs=1)
    alone = shutil.copytree(model, tmp_path / "model")
    assert norths_seen(predicted, tmp_path / "home.tif", alone) == pytest.approx(-15.7, abs=1)


def test_a_bundle_whose_north_nothing_records_gets_the_one_it_is_surest_of(predicted, tmp_path):
    def trained_in_seattle(images):
        is_sure = abs((north_in(images[0, 0]) or 0) + 15) < 4
        return np.where((images > 128) | is_sure, 255, 100)

    model = bundle(tmp_path / "model", north=None, decisiveness={"building": 0.4})
    stage = predicted(trained_in_seattle, scene(tmp_path / "a.tif", BOSTON), model)
    assert stage.plan.recipe.bundle.north == pytest.approx(-14, abs=1)


def test_a_stored_job_is_the_same_once_its_first_bundle_records_a_north(tmp_path):
    stored = stored_plan(tmp_path, SEATTLE)
    job = stored.job.replace(init=bundle(tmp_path / "model", north=None))
    stored = make_plan(job, stored)
    bundle(tmp_path / "model", north=-15.7)
    assert make_plan(job, stored).models == stored.models


def flight(shadow):
    """Roofs of 4 m, each with its shadow so many metres south and east."""
    image = np.full((3, 384, 384), GROUND, np.uint8)
    rows, columns = np.indices(image.shape[1:])
    for shade, (down, right) in (ROOF, (0, 0)), (SHADOW, shadow):
        image[:, ((rows - down) % 12 < 4) & ((columns - right) % 12 < 4)] = shade
    return image


def knows_shadows_to_the_east(images):
    """Half sure of any ground, and sure of a roof that has its shadow there."""
    return np.where((images > 150) & (np.roll(images, -4, -1) < 55), 255, 100 * (images > 55))


@pytest.fixture
def two_flights(tmp_path):
    """Side by side. The model knows the sun of the first."""
    morning = scene(tmp_path / "b_20220601.tif", BOSTON, flight((0, -4)), west=384)
    evening = scene(tmp_path / "a_20220602.tif", BOSTON, flight((0, 4)))
    return [evening, morning], bundle(tmp_path / "model", decisiveness={"building": 0.09})


def sure_share(stage, west):
    x, y = np.mgrid[west + 20 : west + 360, -360:-20].reshape(2, -1)
    points = project(shapely.multipoints(np.c_[x, y]), crs_at(BOSTON), stage.plan.site.grid.crs)
    return (stage.store.sample(shapely.get_coordinates(points))[:, 0] == 255).mean()


@pytest.mark.parametrize("streams", [False, True])
def test_each_flight_is_seen_in_its_own_view(predicted, two_flights, streams, monkeypatch):
    monkeypatch.setattr("mapmend.dags.planning.planner._streams", lambda *_: streams)
    stage = predicted(knows_shadows_to_the_east, *two_flights)
    assert [sure_share(stage, west) for west in (0, 384)] == pytest.approx([1 / 9] * 2, abs=0.03)
    lines = describe_plan(stage.run)
    [view] = (line for line in lines if line.startswith("View"))
    assert "b_20220601" in view and "a_20220602" not in view


def test_each_photo_of_a_comparison_gets_its_own_view(predicted, two_flights, tmp_path):
    (evening, _), model = two_flights
    plan = predicted(knows_shadows_to_the_east, evening, model).plan
    later = scene(tmp_path / "later_2024.tif", BOSTON, flight((0, -4)))
    plan = make_plan(plan.job.replace(later=later, rounds=1))
    assert [one.scenes for one in plan.recipe.views] == [(plan.site.photos[1][0].stamp,)]
