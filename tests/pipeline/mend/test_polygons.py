"""A generated map that is mostly right, judged by its own examples."""

import numpy as np
import pytest
import shapely
from shapely import affinity

from mapmend.pipeline.doubts import doubted
from mapmend.pipeline.evaluate.scores import match
from mapmend.pipeline.targets import make_targets
from mapmend.tiling.grid import Block, Grid
from mapmend.tiling.stores import join, shapes

from support import GRID, SCENE, features, houses, probabilities, sharpened

pytestmark = pytest.mark.slow

TRUE = np.array([affinity.scale(house, 1.2, 1.1) for house in houses()])
MISSING, EXTENDED, REDUCED, MISPLACED, GONE, COVERED = (slice(n, None, 30) for n in range(0, 30, 5))
SPECKS = shapely.buffer(shapely.points(np.arange(45, 1000, 40), 486), 3.5)
"""Faint detections where nothing stands."""


def aged_map():
    drawn, standing = TRUE.copy(), np.ones(len(TRUE), bool)
    drawn[EXTENDED] = [affinity.scale(h, 0.5, 1, origin=h.bounds[:2]) for h in TRUE[EXTENDED]]
    drawn[REDUCED] = [affinity.scale(h, 1, 1.7, origin=h.bounds[:2]) for h in TRUE[REDUCED]]
    drawn[MISPLACED] = [affinity.translate(house, 5, -4) for house in TRUE[MISPLACED]]
    standing[GONE] = standing[COVERED] = False
    predicted = np.maximum(probabilities(TRUE[standing]), probabilities(SPECKS) // 5 * 3)
    photo = np.full((3, *SCENE.shape), 120, np.uint8)
    photo[:, probabilities(shapely.buffer(TRUE[COVERED], 3))[0] > 99] = [[40], [80], [45]]
    labels = features(drawn).assign(id=[str(number) for number in range(len(TRUE))])
    return labels.drop(labels.index[MISSING]), sharpened(predicted), photo


@pytest.fixture(scope="module")
def world(make_world, tmp_path_factory):
    labels, predicted, photo = aged_map()
    folder = tmp_path_factory.mktemp("aged")
    return make_world(folder, labels, predicted, photo=photo, calibrated=True)


def ids(part):
    return {str(number) for number in range(len(TRUE))[part]}


def test_missing_buildings_are_added_and_specks_are_not(world):
    added = shapes(world.added)
    assert len(match(added, TRUE[MISSING], 0.7)) == len(added) == len(TRUE[MISSING])
    assert world.added.chance.min() > 0.6


def test_a_building_is_unseen_only_on_ground_that_is_in_sight(world):
    assert {*world.labels.index[world.labels.status == "unseen"]} == ids(GONE)
    assert world.labels.reason[world.labels.reason != ""].to_dict() == dict.fromkeys(
        ids(COVERED), "canopy"
    )


def test_misplaced_buildings_are_put_back_and_no_other(world):
    back = world.labels[world.labels.is_misplaced]
    assert {*back.index} == ids(MISPLACED)
    assert shapely.hausdorff_distance(shapes(back), TRUE[MISPLACED]).max() < 1


def test_new_outlines_are_only_proposed_and_keep_the_walls_that_hold(world):
    reshapes = world.proposals.query("proposal != 'candidate'").set_index("id")
    kinds = dict.fromkeys(ids(EXTENDED), "extended") | dict.fromkeys(ids(REDUCED), "reduced")
    assert reshapes.proposal.to_dict() == kinds
    for name, outline in reshapes.geometry.items():
        label, true = world.labels.geometry[name], TRUE[int(name)]
        assert (outline & true).area > 0.8 * (outline | true).area > (label & true).area * 0.8
        assert shapely.Point(label.bounds[:2]).distance(outline.boundary) < 0.01
        assert abs(np.log(label.area / true.area)) > 0.5


def test_what_is_proposed_is_left_out_of_the_next_rounds_loss(world, bundle):
    mask = doubted(world.features, world.proposals, bundle, world.probabilities, SCENE)
    for house in TRUE[EXTENDED]:
        _, south, east, north = house.bounds
        row = int(1024 - (south + north) / 2)
        assert mask[:2, row, int(east - 2)].all()
    assert not mask[:, (probabilities(TRUE[1::30]) > 99).any(0)].any()
    assert not mask[2].any()


def test_the_decisions_do_not_depend_on_the_blocks(world, make_world, tmp_path):
    labels, predicted, photo = aged_map()
    grid = Grid(GRID.crs, 1.0, 1024)
    other = make_world(tmp_path, labels, predicted, grid, photo=photo, calibrated=True)
    assert np.allclose(other.labels.chance, world.labels.chance, atol=0.02, equal_nan=True)
    assert len(match(shapes(other.added), shapes(world.added), 0.99)) == len(world.added)


def test_what_is_newer_than_the_photo_is_kept_as_drawn_and_taught_only_if_it_shows(
    world, make_world, bundle, tmp_path
):
    labels, predicted, photo = aged_map()
    is_newer = labels.index % 60 < 30
    labels = labels.assign(since=np.where(is_newer, "2023-01-01", "2022-12-31"))
    dated = make_world(
        tmp_path, labels, predicted, photo=photo, calibration=world.calibration, date="2022"
    )
    newer, older = dated.labels[is_newer], dated.labels[~is_newer]
    differing = {*newer.index} & set().union(*map(ids, (EXTENDED, REDUCED, MISPLACED, GONE)))
    assert {*newer.index[newer.reason == "newer"]} == differing | ids(COVERED) & {*newer.index}
    assert (newer.status == "kept").all() and not newer.is_misplaced.any()
    assert np.hypot(newer.dx, newer.dy).max() < 1 and not differing & {*dated.proposals.id}
    verdicts = ["status", "is_misplaced", "reason"]
    assert older[verdicts].equals(world.labels[~is_newer][verdicts])
    assert len(match(shapes(dated.added), TRUE[MISSING], 0.7)) == len(dated.added)
    box = GRID.box(Block(0, -1))
    doubt = doubted(dated.features, dated.proposals, bundle, dated.probabilities, box)[0]
    newer = newer[newer.within(GRID.polygon(box))]
    cols, rows = (shapely.get_coordinates(newer.centroid) * [1, -1] - box[:2]).astype(int).T
    assert [*doubt[rows, cols]] == [*(newer.reason == "newer")]


def test_copies_and_parts_change_nothing_and_follow_their_building(
    world, make_world, bundle, tmp_path
):
    labels, predicted, photo = aged_map()
    hosts = join([labels[:1]] * 50 + [labels[::2], labels[1::2][:99]])
    halves = [affinity.scale(h, 0.5, 1, origin=h.bounds[:2]) for h in hosts.geometry[50:]]
    extra = hosts.set_geometry([*hosts.geometry[:50], *halves])
    extra = extra.assign(id=[f"part {number}" for number in extra.index])
    both = join([extra, labels])
    other = make_world(tmp_path, both, predicted, photo=photo, calibrated=True)
    assert other.calibration.additions.bias == pytest.approx(
        world.calibration.additions.bias, abs=0.05
    )
    assert len(match(shapes(other.added), shapes(world.added), 0.99)) == len(other.added)
    assert {*other.proposals.id} == {*world.proposals.id}
    for ours, theirs in (labels.id, labels.id), (extra.id, hosts.id):
        ours, theirs = other.labels.loc[ours], world.labels.loc[theirs]
        assert [*ours.status] == [*theirs.status] and theirs.is_misplaced.any()
        assert np.allclose(ours[["dx", "dy"]], theirs[["dx", "dy"]], atol=0.01)
    parts, buildings = (shapes(other.labels.loc[one.id]) for one in (extra, hosts))
    assert shapely.covers(shapely.buffer(buildings, 1e-6), parts).all()
    where = bundle, world.image, Block(0, -1), GRID.polygon(SCENE)
    assert np.array_equal(make_targets(both, *where), make_targets(labels, *where))


def test_a_house_that_shares_a_wall_is_not_moved_on_its_own(world, make_world, tmp_path):
    labels, predicted, photo = aged_map()
    astray = labels[labels.id.isin(ids(MISPLACED))][:5]
    _, south, east, north = shapely.bounds(shapes(astray)).T
    annexes = features(shapely.box(east, south, east + 3, north))
    labels = join([labels, annexes])
    other = make_world(tmp_path, labels, predicted, photo=photo, calibration=world.calibration)
    pairs = (shapes(other.labels.loc[one.id]) for one in (astray, annexes))
    assert shapely.distance(*pairs).max() < 1e-6 and other.labels.is_misplaced.sum() > 10


@pytest.mark.parametrize(
    ("size", "steps", "moved"),
    [((14, 12), [(-6, 6)], 1), ((14, 12), [(-7, 7), (7, -7)], 1), ((6, 6), [(-4, 4)], 0)],
)
def test_no_shed_is_moved_onto_a_roof_and_no_two_houses_onto_one(
    world, make_world, tmp_path, size, steps, moved
):
    roof = shapely.box(120, 485, 120 + size[0], 485 + size[1])
    others = TRUE[~shapely.dwithin(TRUE, roof, 15)]
    labels = features([*(affinity.translate(roof, *step) for step in steps), *others])
    predicted = sharpened(probabilities([roof, *others]))
    other = make_world(tmp_path, labels, predicted, calibration=world.calibration)
    assert other.labels.is_misplaced.sum() == moved
