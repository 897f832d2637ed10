"""Mending with a perfect stand-in for the model, on four blocks."""

import numpy as np
import pytest
import shapely
from shapely import LineString, affinity

from mapmend.models.bundle import Bundle
from mapmend.pipeline import targets as lessons
from mapmend.pipeline.align.offsets import OffsetField, pool, vote, vote_store
from mapmend.pipeline.align.shift import common_shift, edge_peaks
from mapmend.pipeline.evaluate.scores import match
from mapmend.pipeline.mend.block import mend, settled, tally
from mapmend.pipeline.mend.junctions import with_junctions
from mapmend.pipeline.vectorise.detections import vectorise
from mapmend.tiling.grid import Block, Grid
from mapmend.tiling.rasterise import BUILDING, ROAD, draw
from mapmend.tiling.stores import VectorStore, join, meets, shapes

from support import GRID, SCENE, features, houses, pixels, probabilities

BUNDLE = Bundle(encoder="", widths=(), bands=3, resolution=1, classes=("building", "road"))
AREA = shapely.box(0, 0, 1024, 1024)
HOUSES = houses()
MAIN = LineString([(10, 285), (300, 285), (700, 285), (1010, 285)])
SIDE = LineString([(300, 285), (300, 10)])
LANE = LineString([(845, 285), (845, 900)])


def bend(xy):
    return np.stack([2 + xy[:, 1] / 400, -3 + xy[:, 0] / 300], 1)


def displaced(polygons):
    offsets = bend(shapely.get_coordinates(shapely.centroid(polygons)))
    return [affinity.translate(polygon, *offset) for polygon, offset in zip(polygons, offsets)]


class World:
    def __init__(self, folder, given, seen, grid=GRID, train_area=AREA, moves=True, photo=None):
        blocks = [block for block, _ in SCENE.squares(grid.block_size)]
        given = given.assign(inside=meets(shapes(given), train_area))
        photo = np.ones((3, *SCENE.shape), np.uint8) if photo is None else photo
        self.image, self.seen = (
            pixels(folder, "image", photo, grid),
            pixels(folder, "seen", seen, grid),
        )
        folder = self.image.folder
        votes, self.lattice = vote_store(folder, grid), OffsetField(folder, grid, np.zeros(2))
        found, mended = VectorStore(folder / "found", grid), VectorStore(folder / "mended", grid)
        for block in blocks:
            found.write(block, vectorise(self.image, self.seen, block, BUNDLE, AREA))
            votes.write(block, vote(given, self.image, self.seen, block, BUNDLE, train_area, AREA))
        for block in blocks:
            self.lattice.nodes.write(block, pool(votes, block, train_area))
        for block in blocks:
            ours = given.assign(home=(grid.owners(shapes(given)) == block).all(1))
            inputs = self.image, self.seen, self.lattice, BUNDLE, moves
            mended.write(block, mend(ours, found.around(block, 250), block, *inputs))
        parts = [mended.read(block) for block in blocks]
        self.map = join([with_junctions(part[part.home], mended) for part in parts])
        self.given = self.map.set_index("id").loc[given.id]
        self.added = self.map[self.map.status == "added"]


def test_labels_are_moved_whole_gaps_are_filled_and_phantoms_are_doubted(tmp_path):
    lost = np.arange(len(HOUSES)) % 3 == 0
    given = features([*displaced(HOUSES[~lost]), shapely.box(485, 485, 492, 492)])
    world = World(tmp_path, given, probabilities(HOUSES))
    assert world.given.status.tolist() == ["kept"] * (~lost).sum() + ["unseen"]
    left = shapely.distance(
        shapely.centroid(shapes(world.given)[:-1]), shapely.centroid(HOUSES[~lost])
    )
    assert np.median(left) < 0.3 and left.max() < 1
    for before, after in zip(given.geometry, world.given.itertuples()):
        assert affinity.translate(before, after.dx, after.dy).equals_exact(after.geometry, 1e-9)
    assert len(world.added) == len(match(shapes(world.added), HOUSES[lost], 0.75)) == lost.sum()


def test_the_map_does_not_depend_on_the_blocks(tmp_path):
    given = features(displaced(HOUSES[::2]), [MAIN])
    seen = probabilities(HOUSES, [MAIN, LANE])
    small, large = (World(tmp_path, given, seen, g) for g in (GRID, Grid(GRID.crs, 1.0, 1024)))
    assert shapely.hausdorff_distance(shapes(small.given), shapes(large.given)).max() < 0.001
    assert small.added.area.sum() == pytest.approx(large.added.area.sum())
    assert small.added.length.sum() == pytest.approx(large.added.length.sum(), abs=1)


def test_touching_buildings_move_as_one_across_a_block_edge(tmp_path):
    row = shapely.box(np.arange(440, 580, 20), 482, np.arange(460, 600, 20), 490)
    world = World(tmp_path, features([*row, *displaced(HOUSES)]), probabilities(HOUSES))
    offsets = world.given[["dx", "dy"]].to_numpy()[: len(row)]
    assert np.ptp(offsets, axis=0).max() < 1e-9 and np.hypot(*offsets[0]) > 1


@pytest.mark.parametrize("moves", [True, False])
def test_junctions_stay_joined_and_a_way_gains_a_vertex_only_for_an_added_road(tmp_path, moves):
    roads = shapely.transform([MAIN, SIDE], lambda xy: xy + bend(xy))
    given = features(displaced(HOUSES), roads)
    world = World(tmp_path, given, probabilities(HOUSES, [MAIN, SIDE, LANE]), moves=moves)
    main, side = ([*line.coords] for line in shapes(world.given)[-2:])
    assert (len(main), len(side)) == (5, 2) and side[0] == main[1]
    added = shapely.line_merge(shapely.multilinestrings(shapes(world.added)))
    assert added.hausdorff_distance(LANE) < 6 and main[3] in (added.coords[0], added.coords[-1])
    assert np.hypot(world.given.dx, world.given.dy).min() > 1
    if moves:
        assert LineString(main).hausdorff_distance(MAIN) < 1
    else:
        assert shapely.equals_exact(shapes(world.given)[:-2], shapes(given)[:-2], 0).all()
        assert main[:3] + main[4:] == [*roads[0].coords]


def test_a_faint_building_is_added_only_where_the_map_is_incomplete(tmp_path):
    seen, faint = probabilities(HOUSES), shapely.box(484, 484, 493, 493)
    seen = np.maximum(seen, (probabilities([faint]) * 0.95).astype(np.uint8))
    for step, expected in (1, False), (2, True):
        world = World(tmp_path / str(step), features(HOUSES[::step]), seen)
        assert world.added.intersects(faint).any() == expected


def test_labels_outside_the_training_area_affect_nothing_inside(tmp_path):
    west, seen = shapely.box(0, 0, 485, 1024), probabilities(HOUSES)
    inside, outside = HOUSES[meets(HOUSES, west)], HOUSES[~meets(HOUSES, west)]
    offsets = []
    for name, others in ("true", outside), ("off", [affinity.translate(p, 4, 4) for p in outside]):
        world = World(tmp_path / name, features([*inside, *others]), seen, train_area=west)
        offsets.append(world.given[["dx", "dy"]].to_numpy())
    assert np.array_equal(offsets[0][: len(inside)], offsets[1][: len(inside)])
    assert np.median(offsets[1][len(inside) :], 0) == pytest.approx([-4, -4], abs=0.3)


def test_a_feature_off_the_imagery_or_out_of_sight_moves_but_is_not_judged(tmp_path):
    photo = np.ones((3, *SCENE.shape), np.uint8)
    photo[:, :, 960:] = 0
    given = features([*displaced(HOUSES), shapely.box(485, 485, 492, 492)])
    given.loc[len(HOUSES), "visible"] = False
    world = World(tmp_path, given, probabilities(HOUSES) * photo, photo=photo)
    blind = world.given[(world.given.bounds.minx > 960) | ~world.given.visible]
    assert len(blind) == 26 and blind.confidence.isna().all() and (blind.status == "kept").all()
    assert (blind.dx < -1.5).all()


def test_unmapped_ground_has_no_weight_and_neither_has_what_may_be_missing(tmp_path):
    west = HOUSES[shapely.bounds(HOUSES)[:, 2] < 200]
    world, block = World(tmp_path, features(west), probabilities(HOUSES)), Block(0, -1)
    target, weight = lessons.lesson(world.given, ["building"], world.image, block, AREA)
    assert weight[BUILDING, :, :420].all() and not weight[BUILDING, :, 480:].any()
    assert not weight[ROAD].any()
    unknown = lessons.unknown(world.given, target, world.seen, world.lattice, GRID.box(block))
    roofs = world.seen.read(GRID.box(block))[BUILDING] > 128
    assert unknown[BUILDING, :, 210:][roofs[:, 210:]].all() and unknown[BUILDING].mean() < 0.2
    assert not unknown[target].any()


@pytest.mark.parametrize("shift", [(0, 0), (4, 0), (-2.5, 7)])
def test_image_edges_show_a_common_shift(tmp_path, shift):
    noise = np.random.default_rng(0).normal(0, 5, (3, *SCENE.shape))
    image = pixels(tmp_path, "image", (90 + probabilities(HOUSES)[0] / 4 + noise).astype(np.uint8))
    labels = features([affinity.translate(house, *shift) for house in HOUSES])
    moves = np.concatenate([edge_peaks(labels, image, block) for block, _ in SCENE.squares(512)])
    assert common_shift(moves) == pytest.approx(-np.array(shift), abs=0.3)


def test_a_round_is_settled_when_few_features_come_go_or_move():
    before = features(HOUSES[:100]).assign(dx=0.0, dy=0.0)
    before.loc[:49, "status"] = "kept"
    redrawn = before.set_geometry(before.buffer(0.3)).assign(dx=0.4)
    assert settled(tally(redrawn, before)) and not settled(tally(before, None))
    assert tally(redrawn[:90], before)["changed"] == 10
    assert tally(before.assign(dx=2.0), before)["changed"] == 50


def test_a_land_use_polygon_neither_hides_nor_binds_the_houses_on_it(tmp_path):
    given = features([shapely.box(5, 5, 1020, 1020), *displaced(HOUSES[::2])])
    given.loc[0, "visible"] = False
    world = World(tmp_path, given, probabilities(HOUSES))
    assert len(world.added) == len(HOUSES[1::2]) and np.ptp(world.given.dx) > 2


def test_an_added_road_that_fades_does_not_stop_at_the_blocks_edge(tmp_path):
    seen = probabilities(roads=[MAIN, LineString([(845, 285), (845, 600)])])
    seen[:, :512] = seen[:, :512] * 0.65
    world = World(tmp_path, features(roads=[MAIN]), seen)
    assert world.added.total_bounds[3] > 590


def test_offsets_are_in_metres_on_a_fine_grid(tmp_path):
    grid, true = Grid(GRID.crs, 0.25, 512), HOUSES[(shapely.bounds(HOUSES)[:, 2:] < 240).all(1)]
    seen = (draw(features(true), grid, SCENE) * 255).astype(np.uint8)
    world = World(tmp_path, features([affinity.translate(p, 3, -2) for p in true]), seen, grid)
    assert np.allclose(world.given[["dx", "dy"]], [-3, 2], atol=0.3) and world.added.empty
    assert world.lattice.gaps(grid.box(Block(0, -1)))["building"].shape == (512, 512)
