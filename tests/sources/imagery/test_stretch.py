import numpy as np
import pytest
from affine import Affine

from mapmend.sources.imagery.scenes import find_scenes

from geodata import NORTH_UP, PHOTO, write_scene
from variants import on_grid

WIDE = PHOTO.astype(np.uint16)


def stretches(folder):
    return {scene.name: scene.stretch for scene in find_scenes([str(folder)])}


@pytest.mark.parametrize(("glint", "side"), [(16383, 6), (65535, 6), (16383, 30)])
def test_a_flight_has_one_stretch_whatever_glints_or_is_dark(tmp_path, glint, side):
    photo = WIDE[:3] * 16
    photo[..., 200:] //= 4
    expected = photo / 16
    photo[:, 10 : 10 + side, 110 : 110 + side] = glint
    expected[:, 10 : 10 + side, 110 : 110 + side] = 255
    for left in 0, 100, 200:
        at = NORTH_UP @ Affine.translation(left, 0)
        write_scene(tmp_path / f"{left}.tif", photo[..., left : left + 100], at)
    assert abs(on_grid(tmp_path) - expected).max() <= 1


def test_near_infrared_has_its_own(tmp_path):
    path = write_scene(tmp_path / "a.tif", np.r_[WIDE[:3] * 8, WIDE[3:] * 64])
    assert np.array_equal(on_grid(path, bands=4), PHOTO)


def test_other_years_and_other_units_are_other_flights(tmp_path):
    for name, gain in ("a_2020", 8), ("b_2022", 16), ("c_2022", 256), ("d_2020", 0):
        write_scene(tmp_path / f"{name}.tif", WIDE[:3] * gain)
    highs = {name[0]: high for name, (_, high) in stretches(tmp_path).items()}
    assert highs == {"a": 2040, "b": 4080, "c": 65280, "d": 2040}


def test_reflectance_is_brought_near_a_photo(tmp_path):
    path = write_scene(tmp_path / "a.tif", (PHOTO[:3] / 600).astype(np.float32))
    assert on_grid(path).mean() == pytest.approx(PHOTO[:3].mean(), rel=0.1)
