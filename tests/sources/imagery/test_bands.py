from dataclasses import replace

import numpy as np
import pytest
import rasterio

from mapmend.core.errors import InputError
from mapmend.sources.imagery.bands import SUSPECT
from mapmend.sources.imagery.scenes import describe, find_scenes

from geodata import PHOTO, write_scene
from variants import named, on_grid

MANY = np.r_[PHOTO, PHOTO]


@pytest.mark.parametrize(
    ("names", "bands", "false_colour"),
    [
        ("blue,green,red,nir", (3, 2, 1, 4), False),
        ("B,G,R", (3, 2, 1), False),
        ("Band 1 (Blue),Band 2 (Green),Band 3 (Red),Near Infrared", (3, 2, 1, 4), False),
        ("NIR,Red,Green,Blue", (2, 3, 4, 1), False),
        ("Blue,Green,Red,RedEdge,NIR", (3, 2, 1, 5), False),
        ("coastal_blue,blue,green_i,green,yellow,red,rededge,nir", (6, 4, 2, 8), False),
        ("B1,B2,B3,B4", (1, 2, 3, 4), False),
        ("Band_1,Band_2,Band_3", (1, 2, 3), False),
        ("NIR,Red,Green", (1, 2, 3), True),
        ("near-infrared,,", (1, 2, 3), True),
        ("Green,Red,Red edge,NIR1", (4, 2, 1), True),
    ],
)
def test_bands_are_read_by_their_names(tmp_path, names, bands, false_colour):
    names = names.split(",")
    scene = describe(named(write_scene(tmp_path / "a.tif", MANY[: len(names)]), *names))
    assert (scene.bands, scene.false_colour) == (bands, false_colour)


def test_wavelengths_name_bands(tmp_path):
    with rasterio.open(path := write_scene(tmp_path / "a.tif", PHOTO), "r+") as file:
        for band, wavelength in enumerate(["0.48", "0.55", "660", "830"], 1):
            file.update_tags(band, wavelength=wavelength)
    assert describe(path).bands == (3, 2, 1, 4)


def test_a_name_can_say_false_colour(tmp_path):
    assert describe(write_scene(tmp_path / "county_CIR_2020.tif")).false_colour
    assert not describe(write_scene(tmp_path / "circle.tif")).false_colour
    assert not describe(write_scene(tmp_path / "four_cir.tif", PHOTO)).false_colour


def test_bands_that_leave_it_open_are_refused_until_the_user_says(tmp_path):
    eight = write_scene(tmp_path / "eight.tif", MANY)
    for path in eight, named(write_scene(tmp_path / "swir.tif"), "swir", "nir", "red"):
        with pytest.raises(InputError, match=rf"{path.name} are .*--bands"):
            describe(path)
    assert np.array_equal(on_grid(eight, bands=4, told=(5, 3, 2, 8)), PHOTO[[0, 2, 1, 3]])
    with pytest.raises(InputError, match="has 8 bands, but `--bands` names band 9"):
        on_grid(eight, told=(9, 2, 1))


def test_real_colour_infrared_is_known_by_its_names_or_suspected_by_its_values(data, tmp_path):
    assert describe(data / "cases/colour_infrared/photo_cir.tif").false_colour
    with rasterio.open(data / "naip/long_beach_2020_13.tif") as file:
        for bands, notes in ([4, 1, 2], (SUSPECT,)), ([1, 2, 3], ()):
            assert describe(write_scene(tmp_path / "a.tif", file.read(bands))).notes == notes


@pytest.mark.parametrize(
    ("said", "bands"),
    [
        (lambda file: file.set_band_description(4, "Height"), (1, 2, 3)),
        (lambda file: file.set_band_description(4, "canopy_elevation"), (1, 2, 3)),
        (lambda file: file.set_band_description(4, "DSM"), (1, 2, 3)),
        (lambda file: file.update_tags(4, TYPE="nDSM"), (1, 2, 3)),
        (lambda file: file.set_band_unit(4, "m"), (1, 2, 3)),
        (lambda file: file.set_band_unit(4, "W/m2/sr"), (1, 2, 3, 4)),
    ],
)
def test_a_fourth_band_that_is_a_height_is_passed_over_with_a_note(tmp_path, said, bands):
    place = {"crs": "EPSG:26914", "transform": rasterio.Affine(1, 0, 536_000, 0, -1, 4_408_000)}
    with rasterio.open(
        path := tmp_path / "a.tif", "w", "GTiff", 64, 64, 4, dtype="uint8", **place
    ) as file:
        file.write(np.random.default_rng(0).integers(1, 250, (4, 64, 64), "uint8"))
        said(file)
    [scene] = find_scenes([str(path)])
    assert scene.bands == bands and ("is a height" in "".join(scene.notes)) == (len(bands) == 3)
    stored = replace(scene, bands=(1, 2, 3, 4))  # a run whose model has learnt that band
    assert find_scenes([str(path)], earlier=[stored])[0].bands == stored.bands
