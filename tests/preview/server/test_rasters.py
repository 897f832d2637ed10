"""Raster tiles, over real sockets."""

import io

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from mapmend.results.pictures.window import Window

from support import GRID, tile_of


@pytest.mark.parametrize("z", [13, 15, 17, 19])
def test_imagery_lies_where_gdal_puts_the_photo(url, fetch, town, middle, z):
    tile = tile_of(*middle, z)
    ours = np.asarray(Image.open(io.BytesIO(fetch(url, "imagery", tile))).convert("RGBA"), float)
    window = Window.tile(*tile, GRID)
    pixel = window.side / 256
    onto = {"crs": 3857, "width": 256, "height": 256, "resampling": Resampling.average}
    transform = rasterio.Affine(pixel, 0, window.west, 0, -pixel, window.north)
    with rasterio.open(town.photo) as file, WarpedVRT(file, transform=transform, **onto) as warped:
        theirs = warped.read(1).astype(float)
    shown = ours[..., 3] == 255
    assert shown.sum() == pytest.approx((theirs > 0).sum(), rel=0.2)

    def correlation(dy, dx):
        return np.corrcoef(ours[..., 0][shown], np.roll(theirs, (dy, dx), (0, 1))[shown])[0, 1]

    step = max(round(1 / pixel), 1)
    moves = (step, 0), (-step, 0), (0, step), (0, -step)
    assert correlation(0, 0) > max(0.8, *(correlation(*move) for move in moves))


def test_confidence_is_opaque_where_the_model_is_sure(url, fetch, middle):
    sure = Image.open(io.BytesIO(fetch(url, "confidence", tile_of(*middle, 17)))).getchannel("A")
    assert 0.05 < (np.asarray(sure) > 128).mean() < 0.5
