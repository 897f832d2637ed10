"""Mending with a perfect stand-in for the model, on four blocks."""

from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from shapely import LineString, affinity

from mapmend.core.classes import BASE_CLASSES
from mapmend.pipeline.evaluate.scores import match
from mapmend.pipeline.mend.moving import mark_moved, move
from mapmend.pipeline.mend.tally import tally
from mapmend.tiling.grid import Grid
from mapmend.tiling.stores import join, shapes

from support import GRID, SCENE, features, houses, probabilities

HOUSES = houses()
MAIN = LineString([(10, 285), (300, 285), (700, 285), (1010, 285)])
SIDE = LineString([(300, 285), (300, 10)])
LANE = LineString([(845, 285), (845, 900)])


def bend(xy):
    return np.stack([2 + xy[:, 1] / 400, -3 + xy[:, 0] / 300], 1)


def displaced(polygons):
    offsets = bend(shapely.get_coordinates(shapely.centroid(polygons)))
    return [affinity.translate(polygon, *offset) for polygon, offset in zip(polygons, offsets)]


def test_labels_are_moved_whole_gaps_are_filled_and_phantoms_are_doubted(make_world, tmp_path):
    lost = np.arange(len(HOUSES)) % 3 == 0
    labels = features([*displaced(HOUSES[~lost]), shapely.box(485, 485, 492, 492)])
    world = make_world(tmp_path, labels, probabilities(HOUSES))
    assert world.labels.status.tolist() == ["kept"] * (~lost).sum() + ["unseen"]
    left = shapely.distance(
        shapely.centroid(shapes(world.labels)[:-1]), shapely.centroid(HOUSES[~lost])
    )
    assert np.median(left) < 0.3 and left.max() < 1
    for before, after in zip(labels.geometry, world.labels.itertuples()):
        assert affinity.translate(before, after.dx, after.dy).equals_exact(after.geometry, 1e-9)
    assert len(world.added) == len(match(shapes(world.added), HOUSES[lost], 0.75)) == lost.sum()


@pytest.mark.slow
def test_the_map_does_not_depend_on_the_blocks(make_world, tmp_path):
    labels = features(displaced(HOUSES[::2]), [MAIN])
    predicted = probabilities(HOUSES, [MAIN, LANE])
    small, large = (
        make_world(tmp_path, labels, predicted, g) for g in (GRID, Grid(GRID.crs, 1.0, 1024))
    )
    assert shapely.hausdorff_distance(shapes(small.labels), shapes(large.labels)).max() < 0.001
    assert small.added.area.sum() == pytest.approx(large.added.area.sum())
    assert small.added.length.sum() == pytest.approx(large.added.length.sum(), abs=1)


@pytest.mark.slow
def test_touching_buildings_move_as_one_across_a_block_edge(make_world, tmp_path):
    row = shapely.box(np.arange(440, 580, 20), 482, np.arange(460, 600, 20), 490)
    world = make_world(tmp_path, features([*row, *displaced(HOUSES)]), probabilities(HOUSES))
    offsets = world.labels[["dx", "dy"]].to_numpy()[: len(row)]
    assert np.ptp(offsets, axis=0).max() < 1e-9 and np.hypot(*offsets[0]) > 1


@pytest.mark.parametrize("moves", [True, False])
def test_junctions_stay_joined_and_a_way_gains_a_vertex_only_for_an_added_road(
    make_world, tmp_path, moves
):
    roads = shapely.transform([MAIN, SIDE], lambda xy: xy + bend(xy))
    labels = features(displaced(HOUSES), roads)
    world = make_world(tmp_path, labels, probabilities(HOUSES, [MAIN, SIDE, LANE]), moves=moves)
    main, side = ([*line.coords] for line in shapes(world.labels)[-2:])
    assert (len(main), len(side)) == (5, 2) and side[0] == main[1]
    added = shapely.line_merge(shapely.multilinestrings(shapes(world.added)))
    assert added.hausdorff_distance(LANE) < 6 and main[3] in (added.coords[0], added.coords[-1])
    assert np.hypot(world.labels.dx, world.labels.dy).min() > 1
    if moves:
        assert LineString(main).hausdorff_distance(MAIN) < 1
    else:
        assert shapely.equals_exact(shapes(world.labels)[:-2], shapes(labels)[:-2], 0).all()
        assert main[:3] + main[4:] == [*roads[0].coords]


@pytest.mark.slow
def test_a_faint_building_is_added_only_where_the_map_is_incomplete(make_world, tmp_path):
    predicted, faint = probabilities(HOUSES), shapely.box(484, 484, 493, 493)
    predicted = np.maximum(predicted, (probabilities([faint]) * 0.95).astype(np.uint8))
    for step, expected in (1, False), (2, True):
        world = make_world(tmp_path / str(step), features(HOUSES[::step]), predicted)
        assert world.added.intersects(faint).any() == expected
        assert world.proposals.intersects(faint).any() != expected


def test_a_trusted_map_stays_and_what_is_new_is_carried_into_its_frame(make_world, tmp_path):
    lost = np.arange(len(HOUSES)) % 3 == 0
    surveyed = np.array(displaced(HOUSES))
    main, lane = shapely.transform([MAIN, LANE.segmentize(20)], lambda xy: xy + bend(xy))
    labels, predicted = features(surveyed[~lost], [main]), probabilities(HOUSES, [MAIN, LANE])
    world = make_world(tmp_path, labels, predicted, trusts_map=True)
    assert shapely.equals_exact(shapes(world.labels)[:-1], surveyed[~lost], 0).all()
    houses, roads = (shapes(world.added[world.added.kind == k]) for k in ("building", "road"))
    assert len(match(houses, surveyed[lost], 0.75)) == lost.sum()
    road = shapely.line_merge(shapely.multilinestrings(roads))
    assert lane.distance(road.centroid) < 1 and road.distance(main) < 1e-6


def test_offsets_jump_at_the_border_of_two_districts(make_world, tmp_path):
    dense = houses(step=28)
    east = shapely.bounds(dense)[:, 0] > 500
    traced = [affinity.translate(house, 3 if e else -2, 0) for house, e in zip(dense, east)]
    world = make_world(tmp_path, features(traced), probabilities(dense))
    left = shapely.distance(shapely.centroid(shapes(world.labels)), shapely.centroid(dense))
    by_border = abs(shapely.bounds(dense)[:, 0] - 500) < 60
    assert np.mean(left[by_border] < 1) > 0.7 and left[~by_border].max() < 1


def test_a_feature_off_the_imagery_or_out_of_sight_moves_but_is_not_judged(make_world, tmp_path):
    photo = np.full((3, *SCENE.shape), 120, np.uint8)
    photo[:, :, 960:] = 0
    labels = features([*displaced(HOUSES), shapely.box(485, 485, 492, 492)])
    labels.loc[len(HOUSES), "visible"] = False
    world = make_world(tmp_path, labels, probabilities(HOUSES) * (photo > 0), photo=photo)
    blind = world.labels[(world.labels.bounds.minx > 960) | ~world.labels.visible]
    assert len(blind) == 26 and blind.confidence.isna().all() and (blind.status == "kept").all()
    assert (blind.dx < -1.5).all()
    assert {*world.labels.index[world.labels.reason == "no_data"]} >= {*blind.index[blind.visible]}
    assert (world.labels.reason[world.labels.bounds.maxx < 950] == "").all()


def test_a_land_use_polygon_neither_hides_nor_binds_the_houses_on_it(make_world, tmp_path):
    labels = features([shapely.box(5, 5, 1020, 1020), *displaced(HOUSES[::2])])
    labels.loc[0, "visible"] = False
    world = make_world(tmp_path, labels, probabilities(HOUSES))
    assert len(world.added) == len(HOUSES[1::2]) and np.ptp(world.labels.dx) > 2


def test_an_added_road_that_fades_does_not_stop_at_the_blocks_edge(make_world, tmp_path):
    predicted = probabilities(roads=[MAIN, LineString([(845, 285), (845, 600)])])
    predicted[:, :512] = predicted[:, :512] * 0.65
    world = make_world(tmp_path, features(roads=[MAIN]), predicted)
    assert world.added.total_bounds[3] > 590


def test_a_road_whose_ends_move_opposite_ways_has_moved():
    field = SimpleNamespace(classes=[], at=lambda xy: (xy[:, :1] - 510) / 100 * [0, 1])
    short = LineString([(480, 10), (540, 10)])
    roads = move(features(roads=[LineString([(10, 9), (1010, 9)]), short]), field)
    roads = roads.assign(status="kept")
    assert (roads.dy == 0).all() and [*roads.max_offset_m] == pytest.approx([5, 0.3])
    assert [*mark_moved(roads, 1).status] == ["moved", "kept"]
    assert [*mark_moved(roads.assign(max_offset_m=0, dx=[0, 2]), 1).status] == ["kept", "moved"]
    counts = tally(roads, None, BASE_CLASSES).to_json()
    assert (counts["roads"], counts["changed"]) == ({"moved": 1, "kept": 1}, 1)


def test_what_the_imagerys_edge_cuts_is_never_unseen(make_world, tmp_path):
    photo = np.full((3, *SCENE.shape), 120, np.uint8)
    photo[:, :, 960:] = photo[:, -310:-304, 304:310] = 0
    by_edge, on_hole, whole = (shapely.box(x, 300, x + 14, 314) for x in (948, 300, 935))
    along, across = LineString([(958, 500), (958, 700)]), LineString([(800, 100), (990, 100)])
    labels = features([by_edge, on_hole, whole], [along, across])
    judged = make_world(tmp_path, labels, probabilities(), photo=photo).labels
    assert [*judged.status] == ["kept", "kept", "unseen", "kept", "unseen"]
    assert [*judged.confidence.isna()] == [*(judged.status == "kept")]
    assert [*judged.reason] == ["no_data", "no_data", "", "no_data", ""]


def test_no_fixed_rule_claims_certainty(make_world, bundle, tmp_path):
    unsure = bundle.model_copy(update={"thresholds": dict.fromkeys(bundle.outputs, 0.3)})
    labels = features([shapely.box(485, 485, 492, 492)], [MAIN, affinity.translate(SIDE, 0, 300)])
    predicted = probabilities(HOUSES[:20], [MAIN, LANE])
    changes = make_world(tmp_path, labels, predicted, bundle=unsure).features
    changes = changes[changes.status != "kept"]
    assert len(changes.groupby(["kind", "status"])) == 4
    assert changes.chance.between(0.4, 0.95).all()


def test_no_road_is_added_on_a_mapped_roof(make_world, tmp_path):
    hall = shapely.box(600, 400, 1000, 900)
    world = make_world(tmp_path, features([hall], [MAIN]), probabilities([hall], [MAIN, LANE]))
    roads = shapely.union_all(shapes(join([world.added, world.proposals])))
    assert (roads & hall.buffer(-1)).is_empty and 100 < roads.length < 125
