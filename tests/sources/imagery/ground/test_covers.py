import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from rasterio.enums import ColorInterp

from mapmend.sources.imagery.ground import covers
from mapmend.sources.imagery.ground.covers import default_area, with_covers
from mapmend.sources.imagery.mosaic import OpenScene
from mapmend.sources.imagery.scenes import describe, find_scenes
from mapmend.tiling.grid import WGS84, project

from geodata import NORTH_UP, PHOTO, write_scene

SIDE = 4200
ROWS, COLUMNS = np.ogrid[:SIDE, :SIDE]
TILED = {"tiled": True, "blockxsize": 128, "blockysize": 128}


def in_metres(geometry):
    return project(geometry, WGS84, "EPSG:5070")


def traced(path):
    return with_covers([describe(path)])[0]


def large_scene(path, is_imagery, **profile):
    """`SIDE` pixels of 1 m a side, with its lower left corner at the CRS's origin."""
    pixels = np.tile(PHOTO[:3], (1, 14, 14)) * is_imagery
    return write_scene(path, pixels, Affine(1, 0, 0, 0, -1, SIDE), **profile)


@pytest.fixture
def pixels_read(monkeypatch):
    """The size of each window that is read of a scene."""
    sizes, read = [], OpenScene.read

    def counted(self, window, shape):
        sizes.append(window.width * window.height)
        return read(self, window, shape)

    monkeypatch.setattr(OpenScene, "read", counted)
    return sizes


@pytest.mark.parametrize("marked_by", ["alpha", "mask", "nodata", "black", "white", "fill"])
def test_a_margin_is_no_part_of_the_cover_or_of_the_area(tmp_path, marked_by):
    rim, at = ((0, 0), (60, 60), (60, 60)), NORTH_UP @ Affine.translation(-60, -60)
    valid, path = np.pad(np.full((1, 300, 300), 255, np.uint8), rim), tmp_path / "a.tif"
    value = {"black": 0, "white": 255, "fill": -9999}.get(marked_by, 1)
    photo = np.pad(PHOTO[:3].astype("int16" if value < 0 else "uint8"), rim, constant_values=value)
    if marked_by == "alpha":
        write_scene(path, np.r_[photo, valid], at, fourth=ColorInterp.alpha)
    else:
        write_scene(path, photo, at, nodata=1 if marked_by == "nodata" else None)
    if marked_by == "mask":
        with rasterio.open(path, "r+") as file:
            file.write_mask(valid[0])
    scene = traced(path)
    for ground in scene.footprint, default_area([scene]):
        assert in_metres(ground).hausdorff_distance(shapely.box(100, 100, 400, 400)) < 2


@pytest.mark.parametrize("blank", [np.s_[:, :, :200], np.s_[:, 130:160, 130:160]])
def test_a_blank_side_or_a_hole_stays_in_the_area(tmp_path, blank):
    photo = PHOTO[:3].copy()
    photo[blank] = 0
    scene = traced(write_scene(tmp_path / "a.tif", photo))
    assert in_metres(scene.footprint).area == pytest.approx(np.count_nonzero(photo[0]), rel=0.02)
    assert in_metres(default_area([scene])).area == pytest.approx(300**2, rel=1e-4)


def test_a_blank_tile_has_no_cover(tmp_path):
    write_scene(tmp_path / "a.tif")
    write_scene(tmp_path / "b.tif", PHOTO[:3] * 0, NORTH_UP @ Affine.translation(300, 0))
    a, b = with_covers(find_scenes([str(tmp_path)]))
    assert a.cover is None and b.footprint.is_empty


def test_a_large_scene_is_read_only_along_its_blanks(tmp_path, pixels_read):
    scene = traced(large_scene(tmp_path / "a.tif", ROWS + COLUMNS > 1500, **TILED))
    truth = shapely.Polygon([(0, 0), (SIDE, 0), (SIDE, SIDE), (1502, SIDE), (0, SIDE - 1502)])
    cover = in_metres(scene.footprint)
    assert cover.buffer(0.1).contains(truth) and cover.area < 1.01 * truth.area
    assert sum(pixels_read) < SIDE**2 / 4


def test_a_narrow_corridor_is_never_lost(tmp_path, monkeypatch):
    path = large_scene(tmp_path / "a.tif", abs(ROWS - 500 - COLUMNS // 20) < 20, **TILED)
    corridor = shapely.LineString([(1, 3700), (SIDE - 1, 3490)]).buffer(18, cap_style="flat")
    whole = traced(path)
    monkeypatch.setattr(covers, "JOB_PIXELS", 0)
    in_part = traced(path)
    assert in_metres(whole.footprint).area < 0.03 * SIDE**2 < in_metres(in_part.footprint).area
    assert not whole.notes and "too large to trace" in in_part.notes[0]
    assert all((corridor - in_metres(one.footprint)).area < 5 for one in (whole, in_part))


def test_a_remote_scene_is_traced_from_its_overviews(server, tmp_path):
    plain, path = large_scene(tmp_path / "plain.tif", COLUMNS > 1400), tmp_path / "a.tif"
    rasterio.shutil.copy(plain, path, "COG", compress="none", blocksize=128, resampling="nearest")
    server.files["/a.tif"] = path.read_bytes()
    cover = in_metres(traced(f"{server.url}/a.tif").footprint)
    assert 1380 < cover.bounds[0] < 1401
    assert sum(server.sent.values()) < path.stat().st_size / 4


def test_a_vast_vrt_covers_the_ground_of_its_members(tmp_path, pixels_read):
    write_scene(tmp_path / "a.tif")
    member = (
        '<SimpleSource><SourceFilename relativeToVRT="1">a.tif</SourceFilename>'
        '<SourceBand>{0}</SourceBand><SrcRect xOff="0" yOff="0" xSize="300" ySize="300"/>'
        '<DstRect xOff="{1}" yOff="{1}" xSize="300" ySize="300"/></SimpleSource>'
    )
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{n}">'
        f"{member.format(n, 0)}{member.format(n, 99_700)}</VRTRasterBand>"
        for n in (1, 2, 3)
    )
    (path := tmp_path / "all.vrt").write_text(
        '<VRTDataset rasterXSize="100000" rasterYSize="100000"><SRS>EPSG:5070</SRS>'
        f"<GeoTransform>0, 1, 0, 0, 0, -1</GeoTransform>{bands}</VRTDataset>"
    )
    cover = in_metres(traced(path).footprint)
    members = shapely.box(1, -300, 300, -1), shapely.box(99_700, -99_999, 99_999, -99_700)
    assert cover.contains(members).all() and cover.area < 1e6 and not pixels_read
