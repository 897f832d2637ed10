"""Damage that keeps a file's size gives the unbroken map, or exit 1 with the file's name."""

import random
import re
from functools import partial

import pytest
from damage import by_kind, garble, garble_any, outcome

from mapmend.core.errors import DamagedFileError
from mapmend.core.files import read_json
from mapmend.dags import commands, predict, run

from support import mapmend, read_metrics, same_map

WEIGHTS = "model.safetensors"


def zero_the_middle(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4000] = bytes(4000)
    path.write_bytes(data)


@pytest.mark.parametrize("seed", range(6))
def test_a_seeded_work_file_is_healed(staged_job, staged_copy, staged, seed):
    damaged = garble_any(staged_copy, seed)
    assert outcome(partial(run, staged_job), staged_copy, staged, damaged) == "healed", damaged


def test_a_file_of_every_kind_at_once_is_written_as_it_was(staged_copy, staged):
    rng = random.Random(0)
    damaged = [rng.choice(files) for files in by_kind(staged_copy / "work")]
    unneeded = re.compile(r"work/(1-(?!targets)|2-(targets|agreement|tally)|edges)")
    damaged = [path for path in damaged if not unneeded.search(str(path))]
    damaged += [*staged_copy.glob("models/*/round-2/*"), *staged_copy.glob("models/*/outcome-*")]
    for path in damaged:
        garble(path, rng)
    commands.export(staged_copy)
    assert (
        len(damaged) > 30
        and same_map(staged_copy, staged)
        and not [*staged_copy.rglob("*.damaged")]
    )
    for path in damaged:
        if path.suffix == ".json":
            assert read_json(path)
        else:
            assert path.read_bytes() == (staged / path.relative_to(staged_copy)).read_bytes(), path
    assert read_metrics(staged_copy)["rounds"][-1] == read_metrics(staged)["rounds"][-1]


def test_either_copy_of_the_model_restores_the_other(copy, finished, town, tmp_path):
    [work] = copy.glob(f"models/*/round-2/{WEIGHTS}")
    zero_the_middle(work)
    commands.export(copy)
    assert same_map(copy, finished) and work.read_bytes() == (copy / "model" / WEIGHTS).read_bytes()

    zero_the_middle(copy / "model" / WEIGHTS)
    with pytest.raises(DamagedFileError, match="mapmend export"):
        predict(copy / "model", tmp_path / "predicted", imagery=town.photo)
    commands.export(copy)
    assert same_map(copy, finished)

    for path in work, copy / "model" / WEIGHTS:
        zero_the_middle(path)
    assert str(work) in mapmend("export", copy, code=1).stderr


def test_a_changed_digit_in_the_plan_is_noticed(job, copy, finished):
    plan = (path := copy / "plan.json").read_text()
    path.write_text(plan.replace('"moved_over_m": 1.0', '"moved_over_m": 9.0'))
    with pytest.raises(DamagedFileError, match=r"plan\.json"):
        commands.export(copy)
    run(job, copy)
    assert same_map(copy, finished)
