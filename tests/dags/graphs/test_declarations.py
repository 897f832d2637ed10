"""Each stage reads only what it declares, and its key holds all that it declares."""

import shutil
from dataclasses import dataclass, replace
from typing import Annotated

import pytest

from mapmend.core.folder import RunFolder
from mapmend.dags.executor.graph import unfinished, upstream
from mapmend.dags.executor.stage import UNKEYED, Halo, Kept, Stage
from mapmend.dags.workflow import Result, Run


@dataclass(frozen=True, eq=False)
class Step(Stage):
    sources: Annotated[tuple[Stage, ...], Halo(metres=600)] = ()
    threshold: float = 1
    device: Annotated[str, UNKEYED] = "cpu"

    name = action = "step"


def stages_of(folder):
    run = Run.open(RunFolder(folder))
    return upstream(Result(run, run.current_round()).stages)


def results(stage, block):
    return {name: (stage.folder / name).read_bytes() for name in stage.record(block).files}


@pytest.mark.parametrize("name", ["tested", "compared"])
@pytest.mark.slow
def test_a_stage_gives_the_same_with_only_the_folders_of_its_inputs(name, request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(name), tmp_path / "run")
    hidden = (folder / "work").rename(tmp_path / "hidden")
    [labels] = hidden.glob("labels-*")  # whose record says which blocks the stages have
    only_the_record = shutil.ignore_patterns("*_*")
    last_of_each = {type(one): one for one in stages_of(request.getfixturevalue(name))}
    last_of_each = {kind: one for kind, one in last_of_each.items() if not isinstance(one, Kept)}
    assert len(last_of_each) > 12
    for original in last_of_each.values():
        shutil.rmtree(folder / "work", ignore_errors=True)
        shutil.copytree(labels, folder / "work" / labels.name, ignore=only_the_record)
        for source, _ in original.inputs:
            if not isinstance(source, Kept):
                place = source.folder.name
                shutil.copytree(hidden / place, folder / "work" / place, dirs_exist_ok=True)
        [stage] = (one for one in stages_of(folder) if one.folder.name == original.folder.name)
        block = max(original.blocks, key=lambda one: sum(original.record(one).files.values()))
        stage.perform(block)
        assert results(stage, block) == results(original, block), stage.title
        ours, theirs = (one.record(block).model_dump() for one in (stage, original))
        times = {"seconds": 0, "network_seconds": 0}
        assert ours | times == theirs | times, stage.title


def test_a_key_holds_the_code_the_region_the_parameters_and_the_inputs(finished):
    scope = Run.open(RunFolder(finished)).labels.scope
    step, region = Step(scope), scope.region
    others = [
        Step(replace(scope, code="another")),
        Step(replace(scope, region=region.within(region.blocks[:1]))),
        Step(scope, threshold=2),
        Step(scope, (step,)),
        Step(scope, (Step(scope, threshold=2),)),
    ]
    assert len({one.key for one in (step, *others)}) == 6
    assert Step(replace(scope, heading="Round 1"), threshold=1.0, device="cuda") == step
    assert [halo.reach(step.grid) for _, halo in others[3].inputs] == [2]


def test_nothing_behind_a_finished_stage_is_needed(finished):
    scope = Run.open(RunFolder(finished)).labels.scope
    first, other = Step(scope), Step(scope, threshold=2)
    last = Step(scope, (middle := Step(scope, (first,)), other))
    assert upstream([last]) == [first, middle, other, last]
    assert unfinished([last], lambda stage: stage == middle) == [other, last]
