import os
import shutil
from pathlib import Path

import numpy as np
import pyproj
import pytest
import rasterio

from mapmend.core.errors import InputError
from mapmend.sources.imagery import digests, rasters
from mapmend.sources.imagery.scenes import describe

from geodata import NORTH_UP, PHOTO, write_scene
from variants import on_grid, picture

RETOUCHED = PHOTO[:3].copy()
RETOUCHED[:, 7, 7] += 1


def replace_in_disguise(path, pixels=RETOUCHED):
    """Keep the size and the time of modification."""
    before = path.stat()
    os.utime(write_scene(path, pixels), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def assert_noticed(scene):
    now = describe(scene.path)
    assert (now.stamp, now.outline) != (scene.stamp, scene.outline)
    now.require_unchanged()
    with pytest.raises(InputError, match="has changed or gone"):
        scene.require_unchanged()


def vrt_of(source, path):
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{n}"><SimpleSource><SourceBand>{n}</SourceBand>'
        f'<SourceFilename relativeToVRT="1">{source}</SourceFilename>'
        "</SimpleSource></VRTRasterBand>"
        for n in (1, 2, 3)
    )
    place = f"<SRS>EPSG:5070</SRS><GeoTransform>{str(NORTH_UP.to_gdal())[1:-1]}</GeoTransform>"
    path.write_text(f'<VRTDataset rasterXSize="300" rasterYSize="300">{place}{bands}</VRTDataset>')
    return path


def test_a_copy_in_disguise_is_noticed_also_behind_vrts(tmp_path):
    path = write_scene(tmp_path / "a.tif")
    paths = path, vrt_of("a.tif", tmp_path / "b.vrt"), vrt_of("b.vrt", tmp_path / "c.vrt")
    scenes = [*map(describe, paths)]
    replace_in_disguise(path)
    for scene in scenes:
        assert_noticed(scene)


def test_a_large_file_is_known_by_pieces_and_its_time(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "WHOLE_BYTES", 1)
    scene = describe(path := write_scene(tmp_path / "a.tif"))
    replace_in_disguise(path, PHOTO[1:])
    assert_noticed(scene)
    scene = describe(path)
    os.utime(path, (1, 1))
    assert_noticed(scene)


@pytest.mark.parametrize("sidecar", ["pgw", "prj", "png.aux.xml", "png.msk"])
def test_a_changed_sidecar_is_noticed(tmp_path, sidecar):
    def write(variant):
        nodata = f'<PAMRasterBand band="1"><NoDataValue>{variant}</NoDataValue></PAMRasterBand>'
        return {
            "pgw": f"1\n0\n0\n-1\n10{variant}.5\n399.5\n",
            "prj": pyproj.CRS([5070, 3310][variant]).to_wkt("WKT1_ESRI"),
            "png.aux.xml": f"<PAMDataset>{nodata}</PAMDataset>",
        }

    path = picture(tmp_path / "a.png")
    for suffix, text in write(0).items():
        (tmp_path / f"a.{suffix}").write_text(text)
    write_scene(tmp_path / "a.png.msk", PHOTO[:1] // 128)
    scene = describe(path)
    if sidecar in write(1):
        (tmp_path / f"a.{sidecar}").write_text(write(1)[sidecar])
    else:
        write_scene(tmp_path / "a.png.msk", PHOTO[1:2] // 128)
    assert_noticed(scene)


def add_overviews(path):
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(path, "r+") as file:
        file.build_overviews([2])
    assert Path(f"{path}.ovr").exists()


def test_moving_copying_and_viewing_change_nothing(tmp_path):
    (here := tmp_path / "here").mkdir()
    write_scene(here / "a.tif"), vrt_of("a.tif", here / "b.vrt")
    there = shutil.copytree(here, tmp_path / "there", copy_function=shutil.copy)
    add_overviews(there / "a.tif")
    with rasterio.open(there / "a.tif") as file:
        file.stats()
    assert (there / "a.tif.aux.xml").exists()
    for name in "a.tif", "b.vrt":
        assert describe(here / name).stamp == describe(there / name).stamp


def test_the_overviews_of_an_earlier_photo_are_not_read(tmp_path):
    fine = NORTH_UP @ NORTH_UP.scale(0.1)
    add_overviews(path := write_scene(tmp_path / "a.tif", np.full_like(PHOTO[:3], 50), fine))
    os.utime(f"{path}.ovr", (1, 1))
    shutil.copy(write_scene(tmp_path / "new.tif", np.full_like(PHOTO[:3], 200), fine), path)
    assert (on_grid(path)[:, 2:28, 2:28] == 200).all()


def test_nor_are_they_when_the_new_photo_keeps_an_older_time(tmp_path, monkeypatch):
    monkeypatch.setattr(rasters, "COPY_SECONDS", -1)
    fine = NORTH_UP @ NORTH_UP.scale(0.1)
    os.utime(new := write_scene(tmp_path / "new.tif", np.full_like(PHOTO[:3], 200), fine), (1, 1))
    add_overviews(path := write_scene(tmp_path / "a.tif", np.full_like(PHOTO[:3], 50), fine))
    shutil.copy2(new, path)
    assert (on_grid(path)[:, 2:28, 2:28] == 200).all()


@pytest.mark.parametrize("through", ["address", "vrt"])
def test_an_address_with_new_content_is_noticed_and_read_afresh(server, tmp_path, through):
    source = url = f"{server.url}/a.tif"
    if through == "vrt":
        source = vrt_of(f"/vsicurl/{url}", tmp_path / "a.vrt")
    server.files["/a.tif"] = write_scene(tmp_path / "a.tif").read_bytes()
    scene = describe(source)
    assert np.array_equal(on_grid(source), PHOTO[:3])
    server.files["/a.tif"] = write_scene(tmp_path / "a.tif", PHOTO[1:]).read_bytes()
    assert_noticed(scene)
    assert np.array_equal(on_grid(source), PHOTO[1:])
