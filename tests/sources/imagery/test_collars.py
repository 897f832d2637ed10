import numpy as np
import pytest
from affine import Affine

from mapmend.sources.imagery.mosaic import mosaic
from mapmend.sources.imagery.scenes import describe
from mapmend.tiling.grid import Block

from geodata import PHOTO, write_scene
from support import GRID
from variants import EVERYWHERE, on_grid

ROWS, COLUMNS = np.mgrid[:300, :300]
WEDGE = ROWS + COLUMNS < 120
JPEG = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}


@pytest.mark.parametrize(
    ("dtype", "gain", "fill"),
    [
        ("float32", 1 / 600, -9999),
        ("float32", 1 / 255, -1),
        ("float32", 1, np.finfo("float32").min),
        ("float32", 1, np.nan),
        ("float64", 16, 1e20),
        ("int16", 16, -32768),
        ("int16", 100, -9999),
        ("int16", 16, 32767),
        ("uint16", 16, 65535),
        ("uint16", 16, 4095),
        ("uint8", 1, 255),
        ("uint8", 1, 254),
    ],
)
def test_an_undeclared_fill_is_no_data_and_leaves_the_colours(tmp_path, dtype, gain, fill):
    photo = (PHOTO[:3] * float(gain)).astype(dtype)
    clean = on_grid(write_scene(tmp_path / "clean.tif", photo))
    photo[:, WEDGE] = fill
    ours, far = on_grid(write_scene(tmp_path / "a.tif", photo)), ROWS + COLUMNS > 124
    assert not ours[:, WEDGE].any() and abs(ours - clean.astype(int))[:, far].max() <= 2


@pytest.mark.parametrize("fill", [0, 255])
def test_a_collar_that_jpeg_smudged_leaves_no_specks(tmp_path, fill):
    ours = on_grid(write_scene(tmp_path / "a.tif", np.where(WEDGE, fill, PHOTO[:3]), **JPEG))
    assert not ours[:, WEDGE].any() and ours[:, ROWS + COLUMNS > 130].all()


def test_white_roofs_and_deep_shadows_are_imagery(tmp_path):
    photo = PHOTO[:3].copy()
    photo[:, 100:220, 100:250] = photo[:, :40, 100:190] = photo[:, -40:, -40:] = 255
    photo[:, 220:229, 100:250] = 0
    photo[:, 50:150, :60] = PHOTO[:3, 50:150, :60] // 32 + 1
    assert np.array_equal(on_grid(write_scene(tmp_path / "a.tif", photo)), np.maximum(photo, 1))


def test_a_black_hole_is_no_data(tmp_path):
    photo = PHOTO[:3].copy()
    photo[:, 100:120, 100:120] = 0
    assert not on_grid(write_scene(tmp_path / "a.tif", photo))[:, 100:120, 100:120].any()


def test_white_is_judged_beyond_one_window(tmp_path):
    photo = np.tile(PHOTO[:3], (1, 4, 4))[:, :1024, :1024]
    photo[:, :520, 60:520] = 255  # of this hole, the window to the south-east holds 8 m a side
    photo[:, 700:800, 450:600] = 255  # a roof across two windows
    scene = describe(write_scene(tmp_path / "a.tif", photo, Affine(1, 0, 0, 0, -1, 1024)))
    image, _ = mosaic([scene], 3, GRID, Block(1, -1), EVERYWHERE)
    assert not image[:, :8, :8].any() and image[:, 12:].all()


def test_the_user_may_name_any_value_and_overrule_the_file(tmp_path):
    photo = PHOTO[:3].copy()
    photo[:, 100:103, 100:103], photo[:, 200:203, 200:203] = 1, 255
    path = write_scene(tmp_path / "a.tif", photo, nodata=255)
    for nodata, blank in (None, 255), (1, 1), (-9999, 255):
        assert np.array_equal(on_grid(path, nodata=nodata)[0] == 0, (photo == blank).all(0))
