"""One job over distant places, and a model on imagery unlike its own."""

import shlex

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from scipy.ndimage import gaussian_filter

from mapmend.cli.demo.town import CRS
from mapmend.core.folder import RunFolder
from mapmend.dags import Job, evaluate, predict, run
from mapmend.dags.jobs.plan import Plan
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.reporting.estimate import describe_plan
from mapmend.dags.workflow import Run
from mapmend.models.inference.views import View
from mapmend.tiling.grid import project

from support import mapmend

NEPAL, KENYA = ("EPSG:32645", -1_350_000), ("EPSG:32737", 5_450_000)


def moved(town, folder, crs, north):
    """Return the photo, the damaged map and the true one of the town in another UTM zone."""
    (folder := folder / crs[5:]).mkdir()
    with rasterio.open(town.photo) as photo:
        place = {"crs": crs, "transform": rasterio.Affine.translation(0, north) @ photo.transform}
        with rasterio.open(folder / "abroad.tif", "w", **photo.profile | place) as copy:
            copy.write(photo.read())
    for path in town.damaged, town.truth:
        features = gpd.read_file(path).to_crs(CRS)
        features = features.set_geometry(features.translate(0, north))
        features.set_crs(crs, allow_override=True).to_crs(4326).to_file(folder / path.name)
    return folder / "abroad.tif", folder / town.damaged.name, folder / town.truth.name


def test_one_job_mends_places_on_two_continents(village, brief, tmp_path):
    photos, labels, truths = zip(*(moved(village, tmp_path, *place) for place in (NEPAL, KENYA)))
    job = Job.load(brief, imagery=photos, labels=labels, rounds=1)
    run(job, out := tmp_path / "run")
    mended = gpd.read_file(out / "buildings.geojson")
    for truth in truths:
        houses = gpd.read_file(truth).dropna(subset="building")
        gpd.GeoSeries([houses.union_all().envelope], crs=4326).to_file(area := tmp_path / "a.json")
        assert evaluate(out, truth, area=area)["buildings"]["f1"] > 0.85
        ours = mended.clip(houses.total_bounds).area_m2.median()
        assert ours == pytest.approx(houses.to_crs(houses.estimate_utm_crs()).area.median(), 0.1)


def test_one_places_shift_is_not_given_to_another(hamlet, finished, tmp_path):
    photo, _, far_off = moved(hamlet, tmp_path, CRS, 50_000)
    labels = gpd.read_file(far_off).to_crs(CRS)
    labels.set_geometry(labels.translate(13, 0)).to_crs(4326).to_file(far_off)
    job = {"imagery": [hamlet.photo, photo], "labels": [hamlet.truth, far_off]}
    run(Job(init=finished / "model", steps=0, **job), out := tmp_path / "run")
    places = shapely.points([labels.total_bounds[:2] - [0, north] for north in (50_000, 0)])
    xy = shapely.get_coordinates(project(places, CRS, Plan.read(RunFolder(out)).site.grid.crs))
    assert np.hypot(*Run.open(RunFolder(out)).round(1).shift.value.at(xy).T) == pytest.approx(
        [0, 13], abs=1
    )
    given = gpd.read_file(hamlet.truth).dropna(subset="building").to_crs(CRS)
    mended = gpd.read_file(out / "buildings.geojson").query("status != 'added'").to_crs(CRS)
    for north in 0, 50_000:
        true = shapely.STRtree(given.translate(0, north).centroid)
        misses = true.query_nearest(mended.centroid, 100, return_distance=True)[1]
        assert len(misses) >= len(given) and np.median(misses) < 1


def test_a_stored_plan_keeps_its_grid(town, tmp_path, monkeypatch):
    photos, labels, _ = zip(*(moved(town, tmp_path, *place) for place in (NEPAL, KENYA)))
    stored = make_plan(job := Job(imagery=photos, labels=labels))
    monkeypatch.setattr("mapmend.dags.planning.orientation.crs_for", lambda *_: NEPAL[0])
    assert make_plan(job, stored).site.grid == stored.site.grid
    assert make_plan(Job(imagery=photos[0], labels=labels[0]), stored).site.grid.crs == NEPAL[0]


def test_predict_warns_of_unlike_imagery_with_a_command_that_adapts_the_model(
    town, finished, tmp_path
):
    with rasterio.open(town.photo) as photo:
        hazy = gaussian_filter(photo.read().astype(float), (0, 3, 3)) * 0.6 + 60
        with rasterio.open(path := tmp_path / "a hazy day.tif", "w", **photo.profile) as copy:
            copy.write(hazy.astype(np.uint8))
    model, where = finished / "model", {"block_size": 512}
    assert not predict(model, tmp_path / "home", imagery=town.photo, **where)["warnings"]
    [warning] = predict(model, tmp_path / "hazy", imagery=path, nodata=0, **where)["warnings"]
    assert warning.startswith("This imagery is unlike the model's own")
    command = shlex.split(warning.partition(": mapmend ")[2])
    assert "--nodata" in command
    command[command.index("LABELS")] = town.truth
    mapmend(*command, "--steps", 40, "--rounds", 1, "--block-size", 512)
    before, after = (evaluate(tmp_path / name, town.truth) for name in ("hazy", "hazy-adapted"))
    assert after["buildings"]["f1"] > before["buildings"]["f1"] + 0.05


def test_a_turned_view_maps_the_same_ground_and_a_stored_run_keeps_it(
    town, finished, tmp_path, monkeypatch
):
    turned, out = View(quarter_turns=1, is_mirrored=True), tmp_path / "turned"
    with monkeypatch.context() as patch:
        patch.setattr("mapmend.dags.planning.orientation.choose_view", lambda *_: turned)
        metrics = predict(finished / "model", out, imagery=town.photo)
    [warning] = metrics["warnings"]
    assert warning.startswith("This imagery is unlike the model's own")
    assert evaluate(out, town.truth)["buildings"]["f1"] > 0.7
    stored = Run.open(RunFolder(out))
    assert "mirrored, turned by 90°" in "".join(describe_plan(stored))
    assert make_plan(stored.plan.job, stored.plan).recipe.views[0].view == turned
    assert not make_plan(stored.plan.job).recipe.views
