"""One RGB scene in the forms in which imagery really comes."""

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from PIL import Image
from rasterio.enums import ColorInterp, Resampling
from rasterio.vrt import WarpedVRT

from mapmend.sources.imagery.mosaic import mosaic
from mapmend.sources.imagery.scenes import find_scenes
from mapmend.tiling.grid import Block, Box

from geodata import PHOTO
from support import GRID

PLACE = Box(100, -400, 400, -100).within(GRID.box(Block(0, -1)))
"""Where `geodata.write_scene` puts its photo."""
EVERYWHERE = shapely.box(-1e7, -1e7, 1e7, 1e7)


def on_grid(*paths, bands=3, told=None, nodata=None):
    scenes = find_scenes([*map(str, paths)], told, nodata)
    image, _ = mosaic(scenes, bands, GRID, Block(0, -1), EVERYWHERE)
    assert image.sum() == image[PLACE].sum()
    return image[PLACE]


def picture(path):
    """The photo with no position."""
    Image.fromarray(PHOTO[:3].transpose(1, 2, 0)).save(path, quality=98, subsampling=0)
    return path


def named(path, *names):
    with rasterio.open(path, "r+") as file:
        file.descriptions = names
    return path


def write(path, pixels, transform, crs, driver="GTiff", **profile):
    count, height, width = pixels.shape
    with rasterio.open(
        path, "w", driver, width, height, count, crs, transform, pixels.dtype, **profile
    ) as file:
        file.write(pixels)
    return path


def lossless(source, folder):
    """By name, a file or a folder that holds the same pixels."""
    with rasterio.open(source) as file:
        rgb, at, crs = file.read(), file.transform, file.crs
    height, width = rgb.shape[1:]
    dark_is_water = np.where(rgb[1:2] < 70, 0, rgb[1:2])
    framed = np.pad(rgb, rim := ((0, 0), (40, 40), (40, 40)))
    (odd := folder / "vol d'été [2022]").mkdir()
    write(odd / "Cañon City.TIF", rgb, at, crs)
    (odd / "Cañon City.TIF.aux.xml").write_text("<PAMDataset/>")
    (odd / "gone.tif.ovr").write_bytes(b"stray")
    (halves := folder / "halves").mkdir()
    write(halves / "west_2022.tif", rgb[..., : width // 2 + 50], at, crs)
    east = np.r_[rgb, dark_is_water][..., width // 2 :]
    write(halves / "east_2020.tif", east, at @ Affine.translation(width // 2, 0), crs)
    rasterio.shutil.copy(source, folder / "virtual.vrt", driver="VRT")
    turned = at @ Affine(0, 1, 0, 1, 0, 0)
    forms = {
        "south-up": (rgb[:, ::-1], at @ Affine(1, 0, 0, 0, -1, height)),
        "turned": (rgb.transpose(0, 2, 1), turned),
        "near-infrared as alpha": (np.r_[rgb, dark_is_water], at),
        "black collar": (framed, at @ Affine.translation(-40, -40)),
        "white collar": (np.pad(rgb, rim, constant_values=255), at @ Affine.translation(-40, -40)),
        "blue first": (rgb[::-1], at),
        "8 bits in 16": (rgb.astype(np.uint16), at),
    }
    made = {name: write(folder / f"{name}.tif", *form, crs) for name, form in forms.items()}
    with rasterio.open(made["near-infrared as alpha"], "r+") as file:
        file.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
    named(made["blue first"], "Blue", "Green", "Red")
    exact = {"quality": 100, "reversible": "YES"}
    return made | {
        "odd names and stray files": odd,
        "two years, RGB beside RGB+NIR": halves,
        "VRT": folder / "virtual.vrt",
        "JPEG 2000": write(folder / "wavelet.jp2", rgb, at, crs, "JP2OpenJPEG", **exact),
        "world file": write(folder / "world.tif", rgb, at, crs, profile="BASELINE", tfw="YES"),
    }


def resampled(source, folder, systems):
    """By name, the scene warped to each of some EPSG codes."""
    made = {}
    for name, code in systems.items():
        with (
            rasterio.open(source) as file,
            WarpedVRT(file, crs=f"EPSG:{code}", resampling=Resampling.cubic) as warped,
        ):
            made[name] = write(folder / f"{code}.tif", warped.read(), warped.transform, warped.crs)
    return made
