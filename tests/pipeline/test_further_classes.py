"""A class that is only an entry in `CLASSES` goes through every step."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from changed import exported, view_of
from scipy import ndimage
from shapely import LineString
from shapely.affinity import translate

from mapmend.core.classes import BUILDING, CLASSES, ROAD
from mapmend.pipeline.doubts import possibly_unmapped
from mapmend.pipeline.evaluate.scores import compare_files, match
from mapmend.pipeline.mend.tally import tally
from mapmend.pipeline.targets import make_targets
from mapmend.pipeline.vectorise.detections import new_features
from mapmend.results.writers.formats import ExportOptions
from mapmend.tiling.grid import WGS84, Block, project
from mapmend.tiling.rasterise import draw
from mapmend.tiling.stores import join, shapes

from support import GRID, SCENE, features

PARKING = replace(
    BUILDING,
    name="parking",
    layer="parking_lots",
    outputs=("parking", "parking_outline"),
    tag=("amenity", "parking"),
    any_value=False,
    smallest_addition=200,
    squared=False,
)
RAIL = replace(
    ROAD, name="rail", layer="railways", outputs=("rail",), tag=("railway", "rail"), width_m=4.0
)
BLOCK = Block(0, -1)
LOTS = shapely.box(np.arange(40, 440, 80), 100, np.arange(90, 490, 80), 140)


@pytest.fixture
def with_class(monkeypatch, bundle):
    """A function that declares a class, and returns a bundle that was trained on it too."""

    def declare(feature_class):
        monkeypatch.setitem(CLASSES, feature_class.name, feature_class)
        names = (*bundle.classes, feature_class.name)
        return bundle.model_copy(update={"classes": names, "output_classes": names})

    return declare


def predict(truth, bundle):
    planes = draw(truth, bundle.feature_classes, GRID, SCENE) * 255.0
    return ndimage.gaussian_filter(planes, (0, 0.8, 0.8)).round().astype(np.uint8)


def test_a_polygon_class_is_taught_mended_exported_and_scored(with_class, make_world, tmp_path):
    bundle = with_class(PARKING)
    kiosk, bay = shapely.box(55, 110, 67, 122), shapely.box(40, 200, 50, 210)
    truth = join([features([kiosk]), new_features(PARKING, np.r_[LOTS, [bay]])])
    labels = new_features(PARKING, np.array([translate(lot, 3, -2) for lot in LOTS[:-1]]))
    labels = labels.assign(tags='{"amenity": "parking"}')
    world = make_world(tmp_path, labels, predict(truth, bundle), bundle=bundle)

    assert np.allclose(world.labels[["dx", "dy"]], [-3, 2], atol=0.5)
    assert (world.labels.confidence > 0.9).all()
    # The mapped lot does not hide the kiosk on it, and the bay is too small for its class.
    assert world.added.kind.tolist() == ["building", "parking"]
    assert len(match(shapes(world.added), np.array([kiosk, LOTS[-1]]), 0.8)) == 2
    assert shapely.get_num_coordinates(shapes(world.added))[1] > 5  # as traced, and not squared
    counts = tally(world.features, None, bundle.feature_classes)
    assert counts.layers["parking_lots"] == {"moved": 4, "added": 1}

    area, planes = GRID.polygon(SCENE), bundle.planes(PARKING)
    target, weight = make_targets(world.labels.reset_index(), bundle, world.image, BLOCK, area)
    assert target[planes[0]].sum() == pytest.approx(4 * 50 * 40, rel=0.05)
    assert weight[planes][target[planes]].all() and not target[: planes[0]].any()
    rasters = world.probabilities, world.offsets
    doubt = possibly_unmapped(target, bundle, *rasters, GRID.box(BLOCK))
    assert doubt[planes, 512 - 120, 385].all() and not doubt[target].any()

    out, view = (
        tmp_path / "exports",
        view_of(tmp_path / "run", world.features, bundle.feature_classes),
    )
    formats = ["geojson", "gpkg", "parquet", "pmtiles", "maproulette", "grid"]
    ExportOptions(formats).write(exported(view), out)

    true_lots = [
        {"type": "Feature", "properties": {"amenity": "parking"}, "geometry": lot.__geo_interface__}
        for lot in project(LOTS, GRID.crs, WGS84)
    ]
    truth_file = tmp_path / "truth.geojson"
    truth_file.write_text(json.dumps({"type": "FeatureCollection", "features": true_lots}))
    expected = {"parking_lots.geojson": 5, "parking_lots.parquet": 5, "map.gpkg": 5}
    for name, found in (expected | {"changes.geojson": 1}).items():
        scores = compare_files([out / name], [truth_file], None)
        assert list(scores) == ["parking_lots"]
        assert (scores["parking_lots"]["found"], scores["parking_lots"]["false"]) == (found, 0)


def test_a_line_class_is_neither_hidden_by_a_road_nor_joined_to_it(
    with_class, make_world, tmp_path
):
    bundle = with_class(RAIL)
    street, tram = LineString([(20, 200), (480, 200)]), LineString([(100, 202), (400, 202)])
    truth = join([features(roads=[street]), new_features(RAIL, np.array([tram]))])
    world = make_world(tmp_path, features(roads=[street]), predict(truth, bundle), bundle=bundle)
    [added] = world.added.itertuples()
    assert added.kind == "rail" and added.geometry.hausdorff_distance(tram) < 3
    assert added.predicted_width_m == pytest.approx(4, abs=1)
    assert world.labels.predicted_width_m.item() == pytest.approx(7, abs=1)
    assert shapely.get_num_coordinates(shapes(world.labels)) == 2
