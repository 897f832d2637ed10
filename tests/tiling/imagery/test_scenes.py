import pytest
from affine import Affine

from mapmend.core.errors import InputError
from mapmend.tiling.imagery.scenes import describe

from geodata import NORTH_UP, PHOTO, write_scene


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("m_3211605_ne_11_060_20200415", "2020-04-15"),
        ("naip_2022", "2022"),
        ("22978945_15", None),
        ("tile_0_2049", None),
    ],
)
def test_the_date_comes_from_the_name(tmp_path, name, date):
    assert describe(write_scene(tmp_path / f"{name}.tif")).date == date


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
