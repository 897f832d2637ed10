"""`mend` and `open_run`, as a notebook and a script use them."""

import subprocess
import sys

import geopandas as gpd
import matplotlib
import pytest
import rasterio
import shapely

import mapmend

from support import MARKUP, Reviewer, read_map, serving

matplotlib.use("Agg")


def settings(finished):
    return {"init": str(finished / "model"), "steps": 0, "block_size": 512}


def test_frames_and_a_raster_in_memory_go_in_and_frames_come_out(
    hamlet, finished, tmp_path, capsys
):
    labels = gpd.read_file(hamlet.damaged).to_crs(26914).drop(columns="id")
    labels = labels.set_axis(labels.index * 2).assign(mixed=[1, *["a"] * (len(labels) - 1)])
    area = shapely.box(*labels.to_crs(4326).total_bounds)
    with rasterio.MemoryFile(hamlet.photo.read_bytes()) as memory, memory.open() as photo:
        result = mapmend.mend(photo, labels, tmp_path / "run", area=area, **settings(finished))
        assert "The map is in" in capsys.readouterr().out
        stages = []
        mapmend.mend(
            photo,
            labels,
            result.folder,
            area=area,
            progress=lambda *one: stages.append(one),
            **settings(finished),
        )
        assert not stages and not capsys.readouterr().out
    buildings, changes = result.layer("buildings"), result.changes
    given = buildings[buildings.status != "added"]
    assert {*given.id} == {*labels.index[labels.area > 0].astype(str)} and {*given.mixed} <= {
        "1",
        "a",
    }
    assert sorted(changes.id) == sorted(read_map(result.folder, "changes").index)
    assert changes.crs == buildings.crs == "EPSG:4326" and changes.is_valid.all()
    assert "geometry" in result.layer("reshapes")
    added = changes[(changes.status == "added") & (changes["class"] == "building")]
    assert f"{len(added)}" in repr(result) and len(added) > 5
    with serving(result.folder) as (_, url):
        Reviewer(url, "Ann").decide(added.head(2).to_dict("records"), "rejected")
    assert len(mapmend.open_run(result.folder).changes) == len(changes) - 2
    wards = gpd.GeoDataFrame({"ward": ["007"]}, geometry=[area], crs=4326)
    table, *_ = result.export("csv", by=wards, by_id="ward")
    assert table.read_text().count("\n007,") >= len(added)
    axes = result.plot()
    assert axes.images and any("added" in text.get_text() for text in axes.get_legend().texts)


def test_refusals_are_the_projects_errors(hamlet, finished, tmp_path):
    labels = gpd.read_file(hamlet.damaged)
    for call, cause in (
        (
            lambda: mapmend.mend(hamlet.photo, labels.set_crs(None, allow_override=True), tmp_path),
            "set_crs",
        ),
        (
            lambda: mapmend.mend(hamlet.photo, labels.drop(columns="geometry"), tmp_path),
            "without geometry",
        ),
        (lambda: mapmend.mend(hamlet.photo, labels, tmp_path, round=2), "Did you mean `rounds`"),
        (lambda: mapmend.open_run(tmp_path), "holds no job"),
        (lambda: mapmend.open_run(finished).layer("pools"), "has no layer pools"),
        (lambda: mapmend.open_run(finished).export("gpkg", epsg=1), "no option"),
    ):
        with pytest.raises(mapmend.InputError, match=cause):
            call()


def test_the_summary_keeps_a_folders_name_as_text(hostile):
    html = mapmend.open_run(hostile)._repr_html_()
    assert "&lt;b&gt;run" in html and MARKUP not in html


def program(hamlet, finished, out):
    return f"""import geopandas, mapmend
print("The script begins.")
labels = geopandas.read_file({str(hamlet.damaged)!r})
mapmend.mend({str(hamlet.photo)!r}, labels, {str(out)!r}, workers=2, **{settings(finished)})"""


def test_a_script_with_workers_needs_no_guard(hamlet, finished, tmp_path):
    (script := tmp_path / "script.py").write_text(program(hamlet, finished, tmp_path / "run"))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0 and done.stdout.count("The script begins.") == 1, done.stderr
