import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.enums import ColorInterp
from scipy import ndimage

from mapmend.core.errors import InputError
from mapmend.tiling.grid import WGS84, Block, Box, Grid, project
from mapmend.tiling.imagery.mosaic import mosaic
from mapmend.tiling.imagery.scenes import describe, find_scenes
from mapmend.tiling.rasterise import burn

from support import GRID
from variants import lossless, resampled

NORTH_UP = Affine(1, 0, 100, 0, -1, 400)
PLACE = Box(100, -400, 400, -100).within(GRID.box(Block(0, -1)))
NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(4, 300, 300)), (0, 2, 2))
PHOTO = (128 + NOISE / abs(NOISE).max() * 126).astype(np.uint8)
EVERYWHERE = shapely.box(-1e7, -1e7, 1e7, 1e7)


def write(path, array=PHOTO[:3], transform=NORTH_UP, crs=5070, fourth=None, **profile):
    count, height, width = array.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, array.dtype, **profile
    ) as file:
        if fourth is not None:
            file.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, fourth]
        file.write(array)
    return path


def on_grid(*paths, bands=3):
    image, _ = mosaic(find_scenes([*map(str, paths)]), bands, GRID, Block(0, -1), EVERYWHERE)
    assert image.sum() == image[PLACE].sum()
    return image[PLACE]


def test_pixels_land_where_they_belong_however_the_file_is_turned(tmp_path):
    south_up = write(tmp_path / "s.tif", PHOTO[:3, ::-1], Affine(1, 0, 100, 0, 1, 100))
    turned = write(tmp_path / "t.tif", PHOTO[:3].transpose(0, 2, 1), Affine(0, 1, 100, -1, 0, 400))
    for path in write(tmp_path / "n.tif"), south_up, turned:
        assert np.array_equal(on_grid(path), PHOTO[:3])


def test_near_infrared_tagged_as_alpha_masks_nothing(tmp_path):
    photo = PHOTO.copy()
    photo[3, :50] = 0
    path = write(tmp_path / "a.tif", photo, fourth=ColorInterp.alpha)
    assert np.array_equal(on_grid(path, bands=4), np.maximum(photo, 1))


@pytest.mark.parametrize("marked_by", ["alpha", "nodata", "black", "mask"])
def test_a_collar_is_left_out_or_filled_from_an_older_scene(tmp_path, marked_by):
    valid, path = np.full((1, 300, 300), 255, np.uint8), tmp_path / "new_2022.tif"
    valid[:, :50] = 0
    if marked_by == "alpha":
        write(path, np.r_[PHOTO[:3], valid], fourth=ColorInterp.alpha)
    elif marked_by == "mask":
        with rasterio.open(write(path), "r+") as file:
            file.write_mask(valid[0])
    else:
        nodata = 255 if marked_by == "nodata" else None
        write(path, np.where(valid, PHOTO[:3], nodata or 0), nodata=nodata)
    alone = on_grid(path)
    assert not alone[:, :50].any() and np.array_equal(alone[:, 52:], PHOTO[:3, 52:])
    both = on_grid(write(tmp_path / "old_2020.tif", np.full((3, 300, 300), 77, np.uint8)), path)
    assert (both[:, :50] == 77).all() and np.array_equal(both[:, 52:], PHOTO[:3, 52:])


def test_sixteen_bits_get_one_stretch(tmp_path):
    path = write(tmp_path / "a.tif", PHOTO[:3].astype(np.uint16) * 16)
    low, high = describe(path).stretch
    assert (
        abs(on_grid(path) - ((PHOTO[:3] * 16.0 - low) / (high - low) * 255).clip(1, 255)).max() < 1
    )


def test_warped_pixels_do_not_depend_on_the_block_size(town):
    scenes, small, large = find_scenes([str(town.photo)]), GRID, Grid(GRID.crs, 1.0, 2048)

    middle = np.array([project(scenes[0].footprint, WGS84, GRID.crs)])
    block, outer = (Block(*grid.owners(middle)[0].tolist()) for grid in (small, large))
    part, whole = (
        mosaic(scenes, 3, g, b, EVERYWHERE)[0] for g, b in ((small, block), (large, outer))
    )
    assert part.any() and np.array_equal(part, whole[small.box(block).within(large.box(outer))])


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
    assert describe(write(tmp_path / f"{name}.tif")).date == date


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
        describe(write(tmp_path / "bad.tif", **options))
    assert "bad.tif" in str(error.value)


def test_a_truncated_file_is_refused(tmp_path):
    path = write(tmp_path / "cut.tif")
    path.write_bytes(path.read_bytes()[:200_000])
    with pytest.raises(InputError, match="cut short"):
        describe(path)


def test_real_naip_keeps_its_near_infrared(data):
    for name in "long_beach_2016_13", "long_beach_2020_13", "m_3211605_ne_11_060_20200415":
        scene = describe(data / "naip" / f"{name}.tif")
        assert scene.bands == (1, 2, 3, 4) and scene.alpha is None


def test_every_form_of_a_scene_gives_its_pixels(town, tmp_path):
    area = project(describe(town.photo).footprint, WGS84, GRID.crs).buffer(-5)

    def inside(source):
        scenes, blocks = find_scenes([str(source)]), GRID.blocks(area)
        images = ((mosaic(scenes, 3, GRID, block, area)[0], GRID.box(block)) for block in blocks)
        return np.hstack([image[:, burn([area], GRID, box)] for image, box in images]).astype(int)

    clean, systems = inside(town.photo), {"feet": 3419, "degrees": 4326, "UTM": 26915, "web": 3857}
    for bound, forms in (
        (0.3, lossless(town.photo, tmp_path)),
        (1.5, resampled(town.photo, tmp_path, systems)),
    ):
        for name, source in forms.items():
            pixels = inside(source)
            assert pixels.all() and abs(pixels - clean).mean() < bound, name


def test_of_one_year_the_finer_scene_wins(tmp_path):
    coarse = write(
        tmp_path / "a_2020.tif", np.full((3, 150, 150), 77, np.uint8), NORTH_UP @ Affine.scale(2)
    )
    both = on_grid(coarse, write(tmp_path / "b_2020.tif", PHOTO[:3, :100]))
    assert np.array_equal(both[:, :100], PHOTO[:3, :100])
    assert abs(both[:, 100:] - 77.0).max() <= 1
