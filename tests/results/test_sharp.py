"""Pictures from the source of a later photo, which lies 4 m from where the job has laid it."""

from types import SimpleNamespace

import numpy as np
import shapely
from scipy import ndimage

from mapmend.results.pictures.sharp import sharp_crop
from mapmend.results.pictures.window import Window
from mapmend.results.view import Photo
from mapmend.tiling.grid import WGS84, project

from support import GRID, SCENE, pixels

NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SCENE.shape), 2)
GROUND = np.array([128 + 100 * NOISE / np.abs(NOISE).max()] * 3, np.uint8)


def crop(folder, x, y):
    """The sharp pixels around a place, and the stored ones at the same size."""
    stored = pixels(folder, "image", GROUND)

    def source(grid, box, east_m=4):
        rows = (np.arange(box.top, box.bottom) * grid.resolution - SCENE.top).astype(int)
        columns = (np.arange(box.left, box.right) * grid.resolution - east_m).astype(int)
        return np.pad(GROUND, ((0, 0), (0, 200), (0, 200)))[:, rows[:, None], columns]

    photo = Photo(stored, stored, [SimpleNamespace(stamp="", finest_m=0.5)], source, True)
    [place] = project(shapely.Point(x, y), GRID.crs, WGS84).coords
    sharp = sharp_crop(photo, Window.around(*place, 30, GRID), 256, None)
    return sharp and (sharp.pixels, source(sharp.window.grid, sharp.window.box(), east_m=0))


def test_they_are_laid_on_the_stored_pixels(tmp_path):
    sharp, stored = crop(tmp_path, 500, 500)
    assert (sharp == stored).all()


def test_none_appear_beyond_the_photos_edge(tmp_path):
    assert crop(tmp_path, 500, -30) is None
