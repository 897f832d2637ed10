"""A review that has lost decisions stops the export, and the message's ways out work."""

import shutil

import geopandas as gpd
import pytest

from mapmend.core.errors import DamagedFileError
from mapmend.dags import commands, run
from mapmend.preview.serve import serve

from support import read_map


def test_rejected_additions_are_not_published_again_until_the_user_says_so(job, copy, reject):
    first, review, backup = reject(copy, 0), copy / "review.jsonl", copy / "review.backup.jsonl"
    commands.export(copy)
    review.unlink()
    for command in commands.export, commands.export, lambda out: run(job, out):
        with pytest.raises(DamagedFileError, match=r"lost 1 decision.*review\.backup\.jsonl"):
            command(copy)
    later = {reject(copy, n) for n in (1, 2)}  # the new file is longer than the lost one
    with pytest.raises(DamagedFileError, match="lost 1 decision"):
        commands.export(copy)
    assert first not in read_map(copy, "buildings").index

    review.write_bytes(backup.read_bytes() + review.read_bytes())
    commands.export(copy)
    assert not {first, *later} & {*read_map(copy, "buildings").index}

    shutil.move(review, copy.with_name("elsewhere"))
    backup.unlink()
    with pytest.raises(DamagedFileError, match=r"delete .*metrics\.json"):
        commands.export(copy)
    (copy / "metrics.json").unlink()
    commands.export(copy)
    assert {first, *later} <= {*read_map(copy, "buildings").index}


def test_what_was_applied_is_backed_up_and_a_loss_stops_the_preview(copy, reject, town, tmp_path):
    gpd.read_file(town.damaged).to_file(target := tmp_path / "map.gpkg")
    reject(copy, 0)
    commands.apply(copy, target)
    (copy / "review.jsonl").unlink()
    with pytest.raises(DamagedFileError, match="lost 1 decision"):
        commands.apply(copy, target)
    with pytest.raises(DamagedFileError, match="lost 1 decision"):
        serve(copy, "127.0.0.1", 0, lambda url: pytest.fail("It is served."))
