import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp

from mapmend.sources.imagery.mosaic import mosaic
from mapmend.sources.imagery.scenes import describe, find_scenes
from mapmend.tiling.grid import WGS84, Block, Grid, project
from mapmend.tiling.rasterise import burn

from geodata import NORTH_UP, PHOTO, write_scene
from support import GRID
from variants import EVERYWHERE, lossless, on_grid, resampled


def test_pixels_land_where_they_belong_however_the_file_is_turned(tmp_path):
    south_up = write_scene(tmp_path / "s.tif", PHOTO[:3, ::-1], Affine(1, 0, 100, 0, 1, 100))
    turned = write_scene(
        tmp_path / "t.tif", PHOTO[:3].transpose(0, 2, 1), Affine(0, 1, 100, -1, 0, 400)
    )
    for path in write_scene(tmp_path / "n.tif"), south_up, turned:
        assert np.array_equal(on_grid(path), PHOTO[:3])


def test_near_infrared_tagged_as_alpha_masks_nothing(tmp_path):
    photo = PHOTO.copy()
    photo[3, :50] = 0
    path = write_scene(tmp_path / "a.tif", photo, fourth=ColorInterp.alpha)
    assert np.array_equal(on_grid(path, bands=4), np.maximum(photo, 1))


@pytest.mark.parametrize("marked_by", ["alpha", "nodata", "black", "white", "mask"])
def test_a_collar_is_left_out_or_filled_from_an_older_scene(tmp_path, marked_by):
    valid, path = np.full((1, 300, 300), 255, np.uint8), tmp_path / "new_2022.tif"
    valid[:, :50] = 0
    if marked_by == "alpha":
        write_scene(path, np.r_[PHOTO[:3], valid], fourth=ColorInterp.alpha)
    elif marked_by == "mask":
        with rasterio.open(write_scene(path), "r+") as file:
            file.write_mask(valid[0])
    else:
        value = {"nodata": 1, "black": 0, "white": 255}[marked_by]
        nodata = value if marked_by == "nodata" else None
        write_scene(path, np.where(valid, PHOTO[:3], value), nodata=nodata)
    alone = on_grid(path)
    assert not alone[:, :50].any() and np.array_equal(alone[:, 52:], PHOTO[:3, 52:])
    both = on_grid(
        write_scene(tmp_path / "old_2020.tif", np.full((3, 300, 300), 77, np.uint8)), path
    )
    assert (both[:, :50] == 77).all() and np.array_equal(both[:, 52:], PHOTO[:3, 52:])


def test_warped_pixels_do_not_depend_on_the_block_size(town):
    scenes, small, large = find_scenes([str(town.photo)]), GRID, Grid(GRID.crs, 1.0, 2048)

    middle = np.array([project(scenes[0].footprint, WGS84, GRID.crs)])
    block, outer = (Block(*grid.owners(middle)[0].tolist()) for grid in (small, large))
    part, whole = (
        mosaic(scenes, 3, g, b, EVERYWHERE)[0] for g, b in ((small, block), (large, outer))
    )
    assert part.any() and np.array_equal(part, whole[small.box(block).within(large.box(outer))])


@pytest.mark.slow
def test_every_form_of_a_scene_gives_its_pixels(town, tmp_path):
    area = project(describe(town.photo).footprint, WGS84, GRID.crs).buffer(-5)

    def pixels_in_area(source):
        scenes, blocks = find_scenes([str(source)]), GRID.blocks(area)
        images = ((mosaic(scenes, 3, GRID, block, area)[0], GRID.box(block)) for block in blocks)
        return np.hstack([image[:, burn([area], GRID, box)] for image, box in images]).astype(int)

    clean, systems = (
        pixels_in_area(town.photo),
        {"feet": 3419, "degrees": 4326, "UTM": 26915, "web": 3857},
    )
    for bound, forms in (
        (0.3, lossless(town.photo, tmp_path)),
        (1.5, resampled(town.photo, tmp_path, systems)),
    ):
        for name, source in forms.items():
            pixels = pixels_in_area(source)
            assert pixels.all() and abs(pixels - clean).mean() < bound, name


def test_of_one_year_the_finer_scene_wins(tmp_path):
    coarse = write_scene(
        tmp_path / "a_2020.tif", np.full((3, 150, 150), 77, np.uint8), NORTH_UP @ Affine.scale(2)
    )
    both = on_grid(coarse, write_scene(tmp_path / "b_2020.tif", PHOTO[:3, :100]))
    assert np.array_equal(both[:, :100], PHOTO[:3, :100])
    assert abs(both[:, 100:] - 77.0).max() <= 1


@pytest.mark.parametrize(
    ("case", "share", "error"),
    [
        ("float_undeclared_nodata", 0.72, 2),
        ("white_collar", 1, 0.1),
        ("white_collar/photo_2022.tif", 0.72, 0.1),
        ("blue_first_named", 1, 0.1),
        ("uint16_tiles_with_a_glint", 1, 0.1),
        ("grid_number_like_a_year", 1, 0.1),
        ("world_file_and_prj", 1, 4),
        ("delivery_with_thumbnail", 1, 0.1),
        ("control_points", 1, 0.1),
        ("local_crs_with_prj", 1, 4),
    ],
)
def test_real_deliveries_give_the_plain_photo(data, case, share, error):
    plain, ours = (find_scenes([str(data / "cases" / name)]) for name in ("plain", case))
    area = project(plain[0].footprint, WGS84, GRID.crs)
    plain, ours = (
        np.dstack([mosaic(scenes, 3, GRID, block, area)[0] for block in GRID.blocks(area)])
        for scenes in (plain, ours)
    )
    both = (plain[0] > 0) & (ours[0] > 0)
    assert both.sum() / (plain[0] > 0).sum() == pytest.approx(share, abs=0.01)
    assert abs(ours.astype(int) - plain)[:, both].mean() < error
