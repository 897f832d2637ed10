"""The self-test on a generated map, with drawn probabilities in place of a network's."""

import numpy as np
import pytest
import shapely

from mapmend.core.classes import BUILDING
from mapmend.pipeline.changes.calibration import Calibration
from mapmend.pipeline.selftest.faults import choose_faults, count_sizes, fault_rates, with_faults
from mapmend.pipeline.selftest.search import recalls, search_faults
from mapmend.tiling.stores import join, shapes

from support import features, houses, probabilities

HOUSES = houses()[::2]
STREET = shapely.LineString([(0, 286), (1024, 286)])
LABELS = features(HOUSES, [STREET]).assign(id=[*map(str, range(len(HOUSES) + 1))])
GROUND = shapely.box(10, 10, 1014, 900)
FAULTS = choose_faults(LABELS, BUILDING, {"small": 0.08}, GROUND)
HIDDEN, INVENTED = (shapes(FAULTS[FAULTS.change == change]) for change in ("new", "gone"))
CREDULOUS = Calibration(additions={"weights": [0] * 5, "bias": 3})
"""Every unmapped detection is added."""


def test_a_small_map_gets_no_faults_and_a_large_one_a_fixed_number():
    assert fault_rates({"small": 199, "large": 5}) == {}
    assert fault_rates({"small": 400, "large": 3000}) == {"small": 0.05, "large": 0.01}
    depths = enumerate([3, 4, 24, 25, 101])
    sizes = features([shapely.box(50 * n, 0, 50 * n + 10, depth) for n, depth in depths])
    assert count_sizes(sizes, [BUILDING]) == {"building": {"small": 2, "large": 1}}


def test_hidden_labels_go_with_their_parts_and_invented_ones_lie_on_free_ground():
    assert min(len(HIDDEN), len(INVENTED)) > 10 and GROUND.contains(shapely.union_all(INVENTED))
    assert not shapely.dwithin(shapely.union_all(shapes(LABELS)), INVENTED, 3).any()
    parts = features(shapely.buffer(HIDDEN, -1))
    faulty = shapes(with_faults(join([LABELS, parts]), FAULTS))
    assert len(faulty) == len(LABELS) - len(HIDDEN) + len(INVENTED)
    assert not shapely.intersects(shapely.union_all(HIDDEN), faulty).any()


def test_the_faults_do_not_depend_on_which_block_owns_a_label():
    is_west = LABELS.centroid.x < 400
    halves = (LABELS.assign(is_owner=own) for own in (is_west, ~is_west))
    both = join([choose_faults(half, BUILDING, {"small": 0.08}, GROUND) for half in halves])
    assert {*zip(both.id, both.to_wkb().geometry)} == {*zip(FAULTS.id, FAULTS.to_wkb().geometry)}


@pytest.mark.slow
@pytest.mark.parametrize("is_memorised", [False, True])
def test_a_network_that_has_learnt_the_faults_by_heart_fails(make_world, tmp_path, is_memorised):
    seen = shapes(with_faults(LABELS, FAULTS).query("kind == 'building'"))
    world = make_world(tmp_path, LABELS, probabilities(seen if is_memorised else HOUSES))
    findings = []
    for block, (labels, evidence) in world.inputs.items():
        own = FAULTS[(evidence.image.grid.owners(shapes(FAULTS)) == block).all(1)]
        buildings = labels[labels.kind == "building"]
        findings += search_faults(BUILDING, buildings, own, evidence, CREDULOUS)
    assert [one.is_doubted for one in findings] == [not is_memorised] * len(FAULTS)
    for change, polygons in ("new", HIDDEN), ("gone", INVENTED):
        expected = {"planted": len(polygons), "found": 0 if is_memorised else len(polygons)}
        assert recalls(findings)[change]["small"].model_dump() == expected


@pytest.mark.slow
def test_a_fault_that_the_network_has_just_learnt_is_no_change(make_world, tmp_path):
    learnt = probabilities(shapes(with_faults(LABELS, FAULTS).query("kind == 'building'")))
    buildings = LABELS[LABELS.kind == "building"]
    unaware = make_world(tmp_path / "unaware", buildings, learnt, calibration=CREDULOUS)
    assert len(unaware.added) == len(INVENTED) and np.sum(unaware.labels.status == "unseen") > 10
    world = make_world(
        tmp_path / "aware", buildings, learnt, calibration=CREDULOUS, planted=[*HIDDEN, *INVENTED]
    )
    assert {*world.features.status} == {"kept"} and world.proposals.empty
