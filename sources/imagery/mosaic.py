"""Warping scenes onto the grid.

A pixel with imagery is at least 1 in every band; one without is 0.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import rasterio
import shapely
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from ...core.errors import InputError
from ...tiling.grid import WGS84, WINDOW, Block, Box, Grid, project, transformer
from ...tiling.rasterise import burn
from ...tiling.resample import MESH, resample
from ..services.ranges import Signing
from ..services.web import Services, is_url
from .bands import colour_table
from .collars import COLLAR, WhiteCollar, black_collar, is_absurd
from .rasters import Georeferencing, georeferencing, reading
from .scenes import Scene
from .stretch import to_8_bits

SCENE_CELL = 8
"""Pixels a side of the squares for which the scene is recorded."""


def mosaic(
    scenes: Sequence[Scene],
    bands: int,
    grid: Grid,
    block: Block,
    area: shapely.Geometry,
    services: Services | None = None,
    as_of: float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a block's image in and around an area, and which scene each cell came from.

    Args:
        scenes: Where they overlap, the earlier in the list is taken.
        bands: 3 for red, green and blue; 4 with near-infrared.
        grid: The grid to warp to.
        block: The block to fill.
        area: In the grid's CRS. Only the windows that meet it are read.
        services: Gives the tokens and the cache for signed scenes.
        as_of: When the job was first planned. It reads one version of each signed scene.

    Returns:
        The image, uint8 (bands, rows, columns), and the scene numbers, int32 (1, cells, cells) with
        cells of `SCENE_CELL` pixels a side. They count from 1 in `scenes`; 0 is no imagery.
    """
    box = grid.box(block)
    image = np.zeros((bands, *box.shape), np.uint8)
    cells = grid.block_size // SCENE_CELL
    scene_numbers = np.zeros((1, cells, cells), np.int32)
    footprints = project(shapely.from_wkt([scene.outline for scene in scenes]), WGS84, grid.crs)
    windows = [window for _, window in box.squares(WINDOW) if area.intersects(grid.polygon(window))]

    def fill(scene: Scene, holes: list[Box], file: rasterio.DatasetReader) -> None:
        source = OpenScene(file, scene, bands)
        while holes:  # a second attempt goes on where the first one failed
            view = image[holes[-1].within(box)]
            np.copyto(view, source.warp(grid, holes[-1], area), where=view[0] == 0)
            holes.pop()

    for index in np.flatnonzero(shapely.intersects(footprints, grid.polygon(box))).tolist():
        scene = scenes[index]
        filled = image[0] > 0
        ground = footprints[index] & area
        holes = [w for w in windows if ground.intersects(grid.polygon(w))]
        holes = [w for w in holes if (burn([ground], grid, w) & ~filled[w.within(box)]).any()]
        if not holes:
            continue
        signing = Signing(services, as_of) if services and scene.signed else None
        scene, options = _overview(scene, grid.resolution, signing)
        reading(scene.path, partial(fill, scene, holes), signing, **options)
        new = ((image[0] > 0) & ~filled).reshape(cells, SCENE_CELL, cells, SCENE_CELL)
        scene_numbers[0, new.any(1).any(2) & (scene_numbers[0] == 0)] = index + 1
    return image, scene_numbers


def overview_factor(scene: Scene, resolution: float) -> int:
    """Return the most by which a scene may be reduced for a grid of `resolution` metres.

    A remote scene is read at its coarsest that still has 1.5 pixels to each of the grid's. A local
    one gets 1.
    """
    return max(int(resolution / scene.pixel_m / 1.5), 1) if is_url(scene.path) else 1


def _overview(
    scene: Scene, resolution: float, signing: Signing | None
) -> tuple[Scene, dict[str, int]]:
    """Return the scene with the pixel size of the overview to read, and the options to open it."""
    most = overview_factor(scene, resolution)
    if most > 1:
        offered = reading(scene.path, lambda file: file.overviews(1), signing)
        factors = [factor for factor in offered if factor <= most]
        if factors:
            coarser = replace(scene, pixel_m=scene.pixel_m * factors[-1])
            return coarser, {"overview_level": len(factors) - 1}
    return scene, {}


class OpenScene:
    """An open scene, of which the first `bands` are read."""

    def __init__(self, file: rasterio.DatasetReader, scene: Scene, bands: int) -> None:
        self.table = colour_table(file)
        has_8_bits = scene.stretch or file.dtypes[0] == "uint8"
        if self.table is None and (file.count < max(scene.bands[:bands]) or not has_8_bits):
            raise InputError(
                f"{scene.path} lacks the {bands} bands of 8 bits that its catalogue gave it. "
                "Name the file itself as `--imagery`."
            )
        self.file, self.scene, self.bands = file, scene, bands
        self.place = georeferencing(scene.path, file)
        self.white_collar = WhiteCollar(self.read, file.shape, scene.pixel_m)

    def warp(self, grid: Grid, window: Box, area: shapely.Geometry) -> np.ndarray:
        """Return uint8 (bands, rows, columns) of one window, from the file's part under `area`."""
        reach = (grid.polygon(window.pad(4)) & area).segmentize(64 * grid.resolution)
        to_file = partial(_file_pixels, self.place, grid.crs)
        corners = to_file(shapely.get_coordinates(reach))
        start = np.maximum(corners.min(0).astype(int) - COLLAR, 0)
        size = np.minimum(corners.max(0).astype(int) + COLLAR, self.file.shape[::-1]) - start
        if size.min() <= 0:
            return np.zeros((self.bands, *window.shape), np.uint8)
        thinned = np.maximum(size // max(int(grid.resolution / self.scene.pixel_m / 3), 1), 1)
        part = Window(*start, *size)
        colour, valid = self.read(part, tuple(thinned[::-1]))
        valid &= ~self.white_collar.within(part, colour, valid)
        mesh = to_file(grid.from_pixels(MESH.reshape(-1, 2) + np.array([window.left, window.top])))
        return resample(colour, valid, ((mesh - start) * thinned / size).reshape(MESH.shape))

    def read(self, window: Window, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return a window as uint8 (bands, *shape), and which of its pixels are valid or white.

        The mask is our own, as GDAL's would take near-infrared for alpha.
        """
        file, scene, bands = self.file, self.scene, self.bands
        if self.table is None:
            values = file.read(scene.bands[:bands], window=window, out_shape=(bands, *shape))
            valid, declared = np.isfinite(values).all(0), file.nodata
        else:
            colours = self.table[:, file.read(1, window=window, out_shape=shape)]
            values, valid, declared = colours[:3], colours[3] > 0, None
        if scene.alpha:
            valid &= file.read(scene.alpha, window=window, out_shape=shape) > 0
        if file.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            valid &= file.read_masks(1, window=window, out_shape=shape) > 0
        if (nodata := declared if scene.nodata is None else scene.nodata) is not None:
            valid &= (values[:3] != nodata).any(0)
        if scene.stretch:
            valid &= ~is_absurd(values[:3], scene.stretch)
        pixel_m = scene.pixel_m * window.height / shape[0]
        valid &= ~black_collar(values[:3], valid, scene.stretch, pixel_m)
        return to_8_bits(values, scene.stretches[:bands]) if scene.stretch else values, valid


def _file_pixels(place: Georeferencing, crs: str, xy: np.ndarray) -> np.ndarray:
    """Return a file's fractional (column, row) under each (x, y) of a CRS."""
    return np.transpose(~place.transform @ transformer(crs, place.crs).transform(*xy.T))
