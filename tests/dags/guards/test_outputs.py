"""No hand edit is overwritten, and an export that lacks a decision is called stale."""

import os
import shutil

import geopandas as gpd
import pytest

from mapmend.dags import commands, status
from mapmend.dags.publish import publish
from mapmend.results.writers.formats import ExportOptions

from support import mapmend, read_map, same_map


def kept(folder):
    """The contents of the files in `edited/`, by their former paths."""
    files = (path for path in folder.glob("edited/*/**/*") if path.is_file())
    return {"/".join(path.relative_to(folder).parts[2:]): path.read_bytes() for path in files}


def test_an_edited_file_is_kept_aside_once_it_is_replaced(copy, finished, reject, caplog):
    commands.export(copy, options=ExportOptions(["gpkg", "parquet"]))
    edits = {"buildings.geojson": b"mine", "exports/map.gpkg": b"mine too"}
    for name, data in (edits | {"exports/roads.parquet": b"stays", "exports/notes": b""}).items():
        (copy / name).write_bytes(data)
    commands.export(copy, options=ExportOptions(["gpkg"]))
    assert kept(copy) == edits and same_map(copy, finished)
    assert (copy / "exports/roads.parquet").read_bytes() == b"stays"
    assert f"{copy / 'buildings.geojson'} was edited, so it is kept as" in caplog.text

    shutil.rmtree(copy / "edited")
    reject(copy, 0)
    commands.export(copy, options=ExportOptions(["gpkg"]))
    assert not (copy / "edited").exists()


def test_an_edit_outlives_an_export_that_fails_and_a_folder_without_a_record(copy, monkeypatch):
    (copy / "outputs.json").unlink()
    (copy / "roads.geojson").write_bytes(b"mine")
    monkeypatch.setattr("mapmend.dags.publish.write_report", None)
    with pytest.raises(TypeError):
        commands.export(copy)
    assert kept(copy) == {"roads.geojson": b"mine"}
    assert (
        "roads.geojson has no checksum and may have been edited" in (copy / "run.log").read_text()
    )


def test_an_export_is_stale_until_it_holds_the_review_whatever_its_time(copy, reject):
    commands.export(copy, options=ExportOptions(["gpkg", "qgis"]))
    assert not status(copy)["stale_exports"]
    reject(copy, 0)
    os.utime(copy / "review.jsonl", (0, 0))
    assert status(copy)["stale_exports"] == ["map.gpkg", "qgis"]
    commands.export(copy, options=ExportOptions(["qgis"]))
    assert "renews them: map.gpkg." in (copy / "run.log").read_text()
    assert "Stale until `export --format` renews them: map.gpkg." in mapmend("status", copy).stdout


@pytest.mark.parametrize("decisions", [1, 2])
def test_a_decision_during_an_export_is_in_it_or_is_pointed_out(
    copy, reject, monkeypatch, decisions
):
    rejected = []

    def interrupted(*arguments):
        if len(rejected) < decisions:
            rejected.append(reject(copy, len(rejected)))
        return publish(*arguments)

    monkeypatch.setattr(commands, "publish", interrupted)
    commands.export(copy, options=ExportOptions(["gpkg"]))
    exported = gpd.read_file(copy / "exports/map.gpkg", layer="buildings")
    assert rejected[0] not in {*exported.id, *read_map(copy, "buildings").index}
    state = status(copy)
    expected = ("finished", []) if decisions == 1 else ("reviewed", ["map.gpkg"])
    assert (state["state"], state["stale_exports"]) == expected
    assert ("lacks the latest decisions" in (copy / "run.log").read_text()) == (decisions == 2)
