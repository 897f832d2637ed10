"""Damage that keeps a file's size gives the unbroken map, or exit 1 with the file's name."""

import random
import shutil
import tarfile
from functools import partial

import pytest
from damage import by_kind, garble, garble_any, outcome

from mapmend.core.errors import DamagedFileError
from mapmend.core.files import read_json
from mapmend.dags import commands, predict, run

from support import ROOT, mapmend, read_metrics, same_map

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
    damaged = [path for path in damaged if "1-model-" not in str(path)]  # it has no second copy
    for path in damaged:
        garble(path, rng)
    commands.export(staged_copy)
    assert (
        len(damaged) > 50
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
    [work] = copy.glob(f"work/2-model-*/{WEIGHTS}")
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


def test_a_stored_model_without_a_checksum_never_overwrites_its_other_copy(tmp_path):
    with tarfile.open(ROOT / "tests/release/25aeef1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    unbroken = shutil.copytree(folder := tmp_path / "run", tmp_path / "unbroken")
    [work] = folder.glob(f"work/2-model-*/{WEIGHTS}")
    zero_the_middle(work)
    with pytest.raises(DamagedFileError, match="one is damaged"):
        commands.export(folder)
    work.unlink()
    commands.export(folder)
    assert same_map(folder, unbroken)
