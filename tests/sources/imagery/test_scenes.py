import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from rasterio.control import GroundControlPoint

from mapmend.core.errors import InputError
from mapmend.sources.imagery.scenes import describe, find_scenes

from geodata import NORTH_UP, PHOTO, write_scene
from support import mapmend
from variants import on_grid, picture

LOCAL_CRS = 'LOCAL_CS["site",UNIT["metre",1]]'


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"crs": None}, "no coordinate reference system"),
        ({"array": PHOTO[:1]}, "1 band"),
        ({"transform": NORTH_UP @ Affine.scale(30)}, "30 m pixels"),
        ({"crs": 4326}, "do not fit its CRS"),
    ],
)
def test_unusable_imagery_is_refused_by_name(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause) as error:
        describe(write_scene(tmp_path / "bad.tif", **options))
    assert "bad.tif" in str(error.value)


def test_a_truncated_file_is_refused(tmp_path):
    path = write_scene(tmp_path / "cut.tif")
    path.write_bytes(path.read_bytes()[:200_000])
    with pytest.raises(InputError, match="cut short"):
        describe(path)


def test_real_naip_keeps_its_near_infrared(data):
    for name in "long_beach_2016_13", "long_beach_2020_13", "m_3211605_ne_11_060_20200415":
        scene = describe(data / "naip" / f"{name}.tif")
        assert scene.bands == (1, 2, 3, 4) and scene.alpha is None


@pytest.mark.parametrize(("name", "sidecars"), [("a.jpg", "jgw prj"), ("b.png", "wld PRJ")])
def test_a_world_file_and_a_prj_place_a_picture(tmp_path, name, sidecars):
    path = picture(tmp_path / name)
    world, prj = (path.with_suffix(f".{suffix}") for suffix in sidecars.split())
    world.write_text("1\n0\n0\n-1\n100.5\n399.5\n")
    with pytest.raises(InputError, match="no coordinate reference system"):
        describe(path)
    prj.write_text("somewhere in Kansas")
    with pytest.raises(InputError, match=f"{prj.name} holds no CRS"):
        describe(path)
    prj.write_text(pyproj.CRS(5070).to_wkt("WKT1_ESRI"))
    assert abs(on_grid(path) - PHOTO[:3].astype(int)).mean() < 5


def test_extras_are_passed_over_but_a_scene_without_a_position_is_not(tmp_path, caplog):
    caplog.set_level("INFO", "mapmend")
    write_scene(tmp_path / "scene.tif")
    write_scene(tmp_path / "scene_udm2.tif", np.ones((8, 300, 300), np.uint8))
    write_scene(tmp_path / "PREVIEW_scene.tif", transform=NORTH_UP @ Affine.scale(16))
    picture(tmp_path / "0417.png")
    (tmp_path / "county.sid").write_bytes(b"msid" + bytes(99))
    assert [scene.name for scene in find_scenes([str(tmp_path)])] == ["scene"]
    for word in "scene_udm2.tif", "PREVIEW_scene.tif", "0417.png", "county.sid is in the MrSID":
        assert word in caplog.text
    with pytest.raises(InputError, match=r"0417\.png has no coordinate"):
        find_scenes([str(tmp_path / "0417.png")])
    write_scene(tmp_path / "silicon.tif", crs=None)
    with pytest.raises(InputError, match=r"silicon\.tif has no coordinate"):
        find_scenes([str(tmp_path)])


def test_a_sheet_that_lost_its_world_file_is_refused(tmp_path):
    picture(tmp_path / "a.jpg"), picture(tmp_path / "b.jpg")
    (tmp_path / "a.jgw").write_text("1\n0\n0\n-1\n100.5\n399.5\n")
    (tmp_path / "a.prj").write_text(pyproj.CRS(5070).to_wkt("WKT1_ESRI"))
    with pytest.raises(InputError, match=r"b\.jpg has no coordinate"):
        find_scenes([str(tmp_path)])


@pytest.mark.parametrize(("name", "kind"), [("county.SID", "MrSID"), ("city.ecw", "ECW")])
def test_a_proprietary_format_is_named_with_how_to_convert_it(tmp_path, name, kind):
    (tmp_path / name).write_bytes(b"msid" + bytes(999))
    picture(tmp_path / "browse.jpg")
    for source in tmp_path, tmp_path / name:
        with pytest.raises(InputError, match=f"{name} is in the {kind} format.*gdal_translate"):
            find_scenes([str(source)])


@pytest.mark.slow
def test_a_foreign_proj_database_is_named(town, tmp_path):
    photo, variable = write_scene(tmp_path / "a.tif"), "PROJ_LIB"
    ours = {name: value for name, value in os.environ.items() if not name.startswith("PROJ_")}
    sources = "--imagery", photo, "--labels", town.damaged, "--out", tmp_path / "out"
    done = mapmend("plan", *sources, code=2, env=ours | {variable: str(tmp_path)})
    assert f"unset {variable}" in done.stderr and len(done.stderr.splitlines()) == 1


def with_control_points(path, bend=0):
    """The photo, placed by nine control points. The middle one is `bend` metres off."""
    points = [
        GroundControlPoint(row, col, *NORTH_UP @ (col + bend * (row == col == 150), row))
        for row in (0, 150, 300)
        for col in (0, 150, 300)
    ]
    return write_scene(path, transform=None, gcps=points)


def run_the_remedy(error, folder, code=""):
    """Run the `gdalwarp` line in a message, and return the file that it made."""
    words = shlex.split(re.search("`(gdalwarp .*)`", str(error))[1].replace("CODE", code))
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return folder / words[-1]


def test_control_points_place_a_scan(tmp_path):
    assert np.array_equal(on_grid(with_control_points(tmp_path / "scan.tif")), PHOTO[:3])


def test_a_prj_overrules_a_local_crs(tmp_path):
    path = write_scene(tmp_path / "a.tif", crs=LOCAL_CRS)
    path.with_suffix(".prj").write_text(pyproj.CRS(5070).to_wkt("WKT1_ESRI"))
    assert np.array_equal(on_grid(path), PHOTO[:3]) and ".prj" in describe(path).notes[0]


@pytest.mark.skipif(not shutil.which("gdalwarp"), reason="needs GDAL's tools")
def test_a_bent_scan_and_a_local_crs_are_refused_with_the_line_that_mends_them(tmp_path):
    footprint = describe(write_scene(tmp_path / "a.tif")).footprint
    bent = with_control_points(tmp_path / "it's bent.tif", bend=5)
    for path, cause in (
        (bent, "control points"),
        (write_scene(tmp_path / "b.tif", crs=LOCAL_CRS), "local one 'site'"),
    ):
        with pytest.raises(InputError, match=cause) as error:
            describe(path)
        mended = describe(run_the_remedy(error.value, tmp_path, "5070"))
        assert mended.footprint.hausdorff_distance(footprint) < 5e-5


@pytest.mark.parametrize("nodata", [None, 7])
def test_one_band_is_read_through_its_colour_table(tmp_path, nodata):
    table = np.random.default_rng(0).integers(1, 250, (256, 3), np.uint8)
    table[128] = 7  # the nodata value is an index, and not this colour
    values = np.where(np.arange(300) < 50, 7, PHOTO[:1].clip(8))
    with rasterio.open(
        path := write_scene(tmp_path / "a.tif", values, nodata=nodata), "r+"
    ) as file:
        file.write_colormap(1, dict(enumerate(map(tuple, table))))
    expected = table.T[:, values[0]] * (values != nodata)
    assert np.array_equal(on_grid(path), expected)
