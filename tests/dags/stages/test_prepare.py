"""What each round of a job is taught, on the generated town."""

import numpy as np

from mapmend.core.folder import RunFolder
from mapmend.dags.workflow import Run
from mapmend.pipeline.mend.moving import move
from mapmend.pipeline.targets import unpacked
from mapmend.tiling.stores import join

from support import read_metrics


def taught(current, features):
    """At the middle of each feature: whether a round's target is a building, and if it counts."""
    [targets], middles = current.targets, features.representative_point().get_coordinates()
    stores = targets.target, targets.weights("weight"), targets.weights("validation")
    target, *weights = (unpacked(one.sample(middles.to_numpy()).T, 1)[0] for one in stores)
    return target, np.any(weights, axis=0)


def test_faults_are_planted_before_training_and_are_in_no_later_target_and_no_map(tested):
    first, second = map(Run.open(RunFolder(tested)).round, (1, 2))
    stage = first.findings.faults
    faults_as_given = join([stage.store.read(one) for one in stage.blocks])
    faults = first.shift.value.applied(faults_as_given)
    is_hidden = (faults.change == "new").to_numpy()
    target, counts = taught(first, faults)
    assert is_hidden.sum() > 3 and counts.all() and [*target] == [*~is_hidden]
    assert not taught(second, move(faults_as_given, second.trial.mended.sight.align.offsets))[
        1
    ].any()
    assert "invented" not in (tested / "buildings.geojson").read_text()
    assert {*read_metrics(tested)["map"]["buildings"]} <= {"kept", "moved"}
    test = read_metrics(tested)["changes"]["buildings"]["self_test"]
    assert 0 < test["new"]["small"]["found"] <= test["new"]["small"]["planted"] <= is_hidden.sum()


def test_no_round_is_taught_a_label_that_an_earlier_one_doubted(finished):
    first, second = map(Run.open(RunFolder(finished)).round, (1, 2))
    mended = first.trial.mended
    unseen = join([mended.store.read(one) for one in mended.blocks]).query("status == 'unseen'")
    assert len(unseen) and not taught(second, unseen.query("kind == 'building'"))[1].any()
