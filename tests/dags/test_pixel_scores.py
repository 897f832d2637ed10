import json
import shutil

import geopandas as gpd
import pytest
from rasterio.features import rasterize

from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, MapmendError, evaluate, predict
from mapmend.dags.workflow import Run

from support import mapmend


def test_it_is_the_iou_of_the_runs_own_probabilities(town, finished):
    run = Run.open(RunFolder(finished))
    last, grid = run.current_round(), run.plan.site.grid
    truth = gpd.read_file(town.truth).to_crs(grid.crs)
    houses, both, either = truth.geometry[truth.area > 0], 0, 0
    for box in map(grid.box, run.plan.site.blocks):
        place = {"out_shape": box.shape, "transform": grid.transform(box)}
        counted = (rasterize([run.plan.site.area], **place) > 0) & (
            last.trial.photos[0].pixels.read(box)[0] > 0
        )
        true = rasterize(houses, **place) > 0
        ours = (
            last.trial.detections.probabilities.pixels.read(box)[0]
            > 255 * last.networks[0].bundle.thresholds["building"]
        )
        both, either = both + (ours & true)[counted].sum(), either + (ours | true)[counted].sum()
    scores = json.loads(mapmend("evaluate", finished, town.truth, "--pixels", "--json").stdout)
    assert 0.5 < scores["buildings"]["pixel_iou"] == pytest.approx(both / either, abs=1e-3)
    assert "pixel_iou" not in scores["roads"]


def test_a_file_has_no_model_to_score(town):
    with pytest.raises(InputError, match="scores a model"):
        evaluate(town.damaged, town.truth, pixels=True)


def test_a_truth_without_polygons_has_no_pixels_to_score(town, finished):
    with pytest.raises(InputError, match="scores polygons"):
        evaluate(finished, finished / "roads.geojson", pixels=True)


def test_pixels_and_vectors_are_scored_on_the_same_ground(town, finished, tmp_path):
    west, south, east, north = gpd.read_file(town.truth).total_bounds
    half = f"{west},{south},{(west + east) / 2},{north}"
    predict(finished / "model", tmp_path, imagery=town.photo, area=half)
    scores = evaluate(tmp_path, town.truth, pixels=True)["buildings"]
    assert scores["pixel_iou"] == pytest.approx(scores["area_iou"], abs=0.1)


def test_dropped_pixels_are_read_again_and_lost_imagery_is_refused(town, finished, tmp_path):
    photo, out = shutil.copy(town.photo, tmp_path / "photo.tif"), tmp_path / "out"
    predict(finished / "model", out, imagery=photo)
    scores = evaluate(out, town.truth, pixels=True)["buildings"]
    assert scores["pixel_iou"] == pytest.approx(scores["area_iou"], abs=0.1)
    photo.unlink()
    with pytest.raises(MapmendError, match=r"photo\.tif"):
        evaluate(out, town.truth, pixels=True)
