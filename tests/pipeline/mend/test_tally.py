from mapmend.core.classes import BASE_CLASSES
from mapmend.pipeline.mend.tally import has_improved, is_settled, tally, total
from mapmend.pipeline.metrics import Recall

from support import features, houses

HOUSES = houses()


def test_a_round_is_settled_when_few_features_come_go_or_move():
    before = features(HOUSES[:100]).assign(dx=0.0, dy=0.0)
    before.loc[:49, "status"] = "kept"
    redrawn = before.set_geometry(before.buffer(0.3)).assign(dx=0.4)
    assert is_settled(tally(redrawn, before, BASE_CLASSES)) and not is_settled(
        tally(before, None, BASE_CLASSES)
    )
    assert tally(redrawn[:90], before, BASE_CLASSES).changed == 10
    assert tally(before.assign(dx=2.5), before, BASE_CLASSES).changed == 50


def test_tallies_add_up_by_layer_and_status():
    added = features(HOUSES[:3])
    blocks = added, added[:2].assign(status="kept", dx=[0.0, 2.0], dy=0.0), added[:0]
    assert total(tally(block, None, BASE_CLASSES) for block in blocks).to_json() == {
        "buildings": {"added": 3, "kept": 1, "moved": 1},
        "roads": {},
        "features": 5,
        "changed": 4,
    }


def test_a_round_has_improved_if_it_finds_clearly_more_planted_faults():
    def finding(found):
        return {"buildings": {"new": {"small": Recall(planted=100, found=found)}}}

    assert has_improved(finding(80), finding(70)) and has_improved(finding(80), {})
    assert not has_improved(finding(80), finding(77)) and not has_improved({}, {})
