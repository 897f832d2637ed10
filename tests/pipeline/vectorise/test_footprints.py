import tracemalloc

import numpy as np
import pytest
import shapely
from scipy.ndimage import gaussian_filter
from shapely.affinity import rotate, translate

from mapmend.core.classes import BUILDING, Geometry, own_class
from mapmend.pipeline.evaluate.scores import match
from mapmend.pipeline.vectorise.detections import new_features
from mapmend.pipeline.vectorise.footprints import trace_footprints
from mapmend.tiling.grid import Block, project
from mapmend.tiling.rasterise import draw
from mapmend.tiling.stores import RasterStore

from support import GRID, probabilities


def test_neighbours_come_apart_and_a_large_building_over_four_blocks_comes_whole(trace, tmp_path):
    courtyard = shapely.box(300, 400, 800, 600) - shapely.box(480, 480, 540, 540)
    truth = np.array([shapely.box(100, 100, 115, 112), shapely.box(115, 100, 130, 112), courtyard])
    detections, _ = trace(tmp_path, probabilities(truth))
    assert len(detections) == len(match(detections, truth, 0.85)) == 3
    assert shapely.get_num_interior_rings(detections).sum() == 1


def test_a_small_wing_stays_with_its_house_and_small_houses_in_a_row_come_apart(trace, tmp_path):
    house, wing = shapely.box(100, 100, 115, 114), shapely.box(115, 100, 122, 108)
    row = [shapely.box(x, 100, x + 7, 108) for x in range(200, 340, 7)]
    row.append(shapely.box(340, 100, 353, 112))
    detections, _ = trace(tmp_path, probabilities([house, wing, *row]))
    assert len(detections) == len(match(detections, np.array([house | wing, *row]), 0.75)) == 22


def test_footprints_have_square_corners_only_where_the_building_has(trace, tmp_path):
    box, ell = shapely.box(0, 0, 18, 11), shapely.box(0, 0, 24, 24) - shapely.box(0, 0, 12, 12)
    wedge, tank = (
        shapely.Polygon([(0, 0), (40, 0), (25, 20), (0, 20)]),
        shapely.Point(0, 0).buffer(12),
    )
    truth = [
        translate(rotate(shape, degrees), 100 + 6 * degrees, 100 + 100 * row)
        for row, shape in enumerate((box, ell, wedge, tank))
        for degrees in range(0, 90, 13)
    ]
    detections, _ = trace(tmp_path, probabilities(truth))
    pairs = match(detections, np.array(truth), 0.9)
    detections = detections[pairs[pairs[:, 1].argsort(), 0]].reshape(4, 7)
    corners = shapely.get_num_coordinates(detections) - 1
    assert (corners[:2].T == [4, 6]).all() and np.median(corners[2]) == 4 and min(corners[3]) > 8
    for polygon in project(detections[:2].ravel(), GRID.crs, "EPSG:32615"):
        sides = np.diff(shapely.get_coordinates(polygon).view(complex)[:, 0])
        assert abs(np.cos(np.angle(sides[1:] / sides[:-1]))).max() < 0.005


def test_long_slanting_terraces_come_apart_in_little_memory(trace, tmp_path):
    corners = np.argwhere(np.ones((40, 12))) * [8, 25] + 300
    houses = shapely.box(*corners.T, *(corners + np.array([8, 14])).T)
    houses = np.array([rotate(house, 30, (450, 450)) for house in houses])
    predicted = probabilities(houses)
    tracemalloc.start()
    detections, _ = trace(tmp_path, predicted)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(match(detections, houses)) == len(houses) and peak < 200e6


def test_a_river_longer_than_a_block_is_traced_once(bundle, tmp_path):
    water, river = own_class("water", Geometry.POLYGON, 0), shapely.box(-400, 200, 1400, 240)
    store = RasterStore(tmp_path, "probabilities", GRID, 2)
    blocks = [Block(col, -1) for col in range(-1, 3)]
    for block in blocks:
        frame = new_features(water, np.array([river]))
        store.write(block, draw(frame, [water], GRID, GRID.box(block)) * 255)
    bundle = bundle.model_copy(update={"classes": ()}).with_classes([water])
    parts = np.concatenate([trace_footprints(store, block, bundle, water) for block in blocks])
    assert len(parts) == 4 and abs(shapely.area(parts).sum() / river.area - 1) < 0.02


def test_a_roof_longer_than_a_block_is_traced_once(trace, tmp_path):
    hall = shapely.box(10, 100, 1014, 130) | shapely.box(10, 100, 40, 1000)
    detections, _ = trace(tmp_path, probabilities([hall]))
    assert shapely.area(detections).sum() == pytest.approx(hall.area, 0.03)
    assert shapely.union_all(detections).area == pytest.approx(hall.area, 0.03)


def test_no_huge_outline_meets_a_routine_of_quadratic_cost(bundle, tmp_path, monkeypatch):
    vertices = []

    def watch(name):
        routine = getattr(shapely, name)

        def watched(geometries, *more, **options):
            if options.get("preserve_topology", True):
                vertices.append(np.max(shapely.get_num_coordinates(geometries), initial=0))
            return routine(geometries, *more, **options)

        monkeypatch.setattr(shapely, name, watched)

    watch("hausdorff_distance"), watch("simplify")
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(400, 400)), 2)
    planes, store = np.zeros((3, 512, 512), np.uint8), RasterStore(tmp_path, "blind", GRID, 3)
    planes[0, :400, :400] = (125 + 40 * noise / noise.std()).clip(0, 255)
    store.write(Block(0, 0), planes)
    polygons = trace_footprints(store, Block(0, 0), bundle, BUILDING)
    assert shapely.is_valid(polygons).all() and max(vertices) <= 1000
    assert shapely.area(polygons).sum() == pytest.approx((planes[0] > 102).sum(), 0.05)
