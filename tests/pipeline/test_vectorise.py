import tracemalloc

import numpy as np
import pytest
import shapely
from scipy import ndimage
from shapely.affinity import rotate, translate

from mapmend.models.bundle import Thresholds
from mapmend.pipeline.evaluate.scores import match, score_roads
from mapmend.pipeline.evidence import widths
from mapmend.pipeline.exports.properties import to_geojson
from mapmend.pipeline.topology import clusters, loose_ends
from mapmend.pipeline.vectorise.centrelines import trace_centrelines
from mapmend.pipeline.vectorise.footprints import trace_footprints
from mapmend.tiling.grid import Grid, project
from mapmend.tiling.rasterise import draw
from mapmend.tiling.stores import RasterStore

from support import GRID, SCENE, features, pixels, probabilities

ONE_BLOCK = Grid(GRID.crs, 1.0, 1024)


def trace(folder, array, grid=GRID):
    seen = pixels(folder, "seen", array, grid)
    blocks = [block for block, _ in SCENE.squares(grid.block_size)]
    return (
        np.concatenate([trace_footprints(seen, block, Thresholds()) for block in blocks]),
        np.concatenate([trace_centrelines(seen, block, 0.5) for block in blocks]),
    )


def test_neighbours_come_apart_and_a_large_building_over_four_blocks_comes_whole(tmp_path):
    courtyard = shapely.box(300, 400, 800, 600) - shapely.box(480, 480, 540, 540)
    truth = np.array([shapely.box(100, 100, 115, 112), shapely.box(115, 100, 130, 112), courtyard])
    found, _ = trace(tmp_path, probabilities(truth))
    assert len(found) == len(match(found, truth, 0.85)) == 3
    assert shapely.get_num_interior_rings(found).sum() == 1


def test_a_small_wing_stays_with_its_house_and_small_houses_in_a_row_come_apart(tmp_path):
    house, wing = shapely.box(100, 100, 115, 114), shapely.box(115, 100, 122, 108)
    row = [shapely.box(x, 100, x + 7, 108) for x in range(200, 340, 7)]
    row.append(shapely.box(340, 100, 353, 112))
    found, _ = trace(tmp_path, probabilities([house, wing, *row]))
    assert len(found) == len(match(found, np.array([house | wing, *row]), 0.75)) == 22


@pytest.mark.parametrize(("sure", "ends"), [(255, 3), (130, 2)])
def test_a_short_dead_end_goes_if_it_is_only_faintly_seen(tmp_path, sure, ends):
    streets = [(100, 300), (400, 300)], [(250, 300), (250, 360)]
    main, side = (probabilities(roads=shapely.linestrings([line])) for line in streets)
    assert loose_ends(trace(tmp_path, np.maximum(main, side.clip(0, sure)))[1]).sum() == ends


def test_roads_are_connected_through_junctions_and_block_edges(tmp_path):
    truth = shapely.linestrings([[(112, 112), (912, 912)], [(100, 700), (900, 300)]])
    truth = np.r_[truth, [shapely.Point(512, 512).buffer(150).exterior]]
    _, found = trace(tmp_path, probabilities(roads=truth))
    assert clusters(found).max() == 0 and loose_ends(found).sum() == 4
    assert score_roads(found, truth, truth[:0], shapely.box(0, 0, 1024, 1024))["f1"] > 0.995


def test_footprints_have_square_corners_only_where_the_building_has(tmp_path):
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
    found, _ = trace(tmp_path, probabilities(truth))
    pairs = match(found, np.array(truth), 0.9)
    found = found[pairs[pairs[:, 1].argsort(), 0]].reshape(4, 7)
    corners = shapely.get_num_coordinates(found) - 1
    assert (corners[:2].T == [4, 6]).all() and np.median(corners[2]) == 4 and min(corners[3]) > 8
    for polygon in project(found[:2].ravel(), GRID.crs, "EPSG:32615"):
        sides = np.diff(shapely.get_coordinates(polygon).view(complex)[:, 0])
        assert abs(np.cos(np.angle(sides[1:] / sides[:-1]))).max() < 0.005


@pytest.mark.parametrize(("faint", "pieces"), [(40, 1), (0, 2)])
def test_a_gap_is_bridged_if_the_road_is_faintly_seen_there(tmp_path, faint, pieces):
    array = probabilities(roads=shapely.linestrings([[(100, 500), (900, 500)]]))
    array[:, :, 495:525] = array[:, :, 495:525].clip(0, faint)
    assert clusters(trace(tmp_path, array)[1]).max() + 1 == pieces


def test_a_crossing_is_one_node_a_spur_goes_and_a_width_is_measured(tmp_path):
    streets = [(100, 300), (400, 300)], [(200, 200), (290, 400)], [(350, 300), (350, 306)]
    roads = features(roads=shapely.linestrings(streets)).assign(width_m=[12, 6, 6])
    array = draw(roads, GRID, SCENE) * np.uint8(255)
    _, found = trace(tmp_path, array)
    assert len(found) == loose_ends(found).sum() == 4
    measured = widths(features(roads=found), pixels(tmp_path, "seen", array), 0.5)
    assert sorted(measured) == pytest.approx([6, 6, 12, 12], abs=1)


@pytest.mark.parametrize("seed", range(2))
def test_any_probabilities_give_valid_vectors_that_do_not_depend_on_the_blocks(tmp_path, seed):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(3, 1024, 1024)), (0, 5, 5)
    )
    array = (75 + 90 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    (polygons, lines), (same, joined) = (trace(tmp_path, array, g) for g in (GRID, ONE_BLOCK))
    assert len(polygons) > 100 and shapely.is_valid(polygons).all()
    assert shapely.union_all(polygons).area == pytest.approx(shapely.area(polygons).sum())
    assert sorted(shapely.to_wkb(polygons)) == sorted(shapely.to_wkb(same))
    assert clusters(lines).max() == clusters(joined).max() and len(joined) > 200
    assert score_roads(lines, joined, lines[:0], shapely.box(0, 0, 1024, 1024))["f1"] > 0.999


def test_export_measures_on_the_ground_with_true_north(tmp_path):
    x, y = 2_020_000, 2_410_000  # Boston, where the grid's north is 15° east of true north
    clockwise = shapely.box(x, y, x + 20, y + 10, ccw=False)
    frame = features([clockwise]).assign(dx=0.0, dy=4.0, confidence=np.nan)
    [feature] = to_geojson(frame, RasterStore(tmp_path, "source", GRID, 1, "int32", 8), [])
    found = feature["properties"]
    assert found["area_m2"] == 200 and found["confidence"] is found["scene"] is None
    assert (found["dx_m"], found["dy_m"]) == pytest.approx((1.03, 3.85), abs=0.05)
    assert shapely.geometry.shape(feature["geometry"]).exterior.is_ccw


def test_long_slanting_terraces_come_apart_in_little_memory(tmp_path):
    corners = np.argwhere(np.ones((40, 12))) * [8, 25] + 300
    houses = shapely.box(*corners.T, *(corners + np.array([8, 14])).T)
    houses = np.array([rotate(house, 30, (450, 450)) for house in houses])
    seen = probabilities(houses)
    tracemalloc.start()
    found, _ = trace(tmp_path, seen)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(match(found, houses)) == len(houses) and peak < 200e6
