"""An open scene, from a file or from a service: its pixels in 8 bits, and which are imagery."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from ...core.errors import InputError
from ...tiling.grid import WGS84, Box, Grid, project, transformer
from ...tiling.resample import MESH, resample
from ..services.tiles.client import TileClient
from ..services.tiles.pyramid import Pyramid
from .bands import colour_table
from .collars import COLLAR, WhiteCollar, black_collar, is_absurd
from .rasters import Georeferencing, georeferencing
from .scenes import Scene
from .stretch import to_8_bits


class OpenScene(ABC):
    """An open scene, of which the first `bands` are read.

    Args:
        scene: With the `pixel_m` of the overview or the level that is open.
        bands: 3 for red, green and blue; 4 with near-infrared.
        place: Where its pixels lie.
        shape: Its rows and columns.
        nodata: The value that it declares for pixels without data.
    """

    def __init__(
        self,
        scene: Scene,
        bands: int,
        place: Georeferencing,
        shape: tuple[int, int],
        nodata: float | None = None,
    ) -> None:
        self.scene, self.bands, self.place, self.shape = scene, bands, place, shape
        self.nodata = nodata if scene.nodata is None else scene.nodata
        self.white_collar = WhiteCollar(self.read, shape, scene.pixel_m)

    def warp(self, grid: Grid, window: Box, area: shapely.Geometry) -> np.ndarray:
        """Return uint8 (bands, rows, columns) of one window, from the scene's part under `area`."""
        reach = (grid.polygon(window.pad(4)) & area).segmentize(64 * grid.resolution)
        to_scene = partial(_scene_pixels, self.place, grid.crs)
        corners = to_scene(shapely.get_coordinates(reach))
        start = np.maximum(corners.min(0).astype(int) - COLLAR, 0)
        size = np.minimum(corners.max(0).astype(int) + COLLAR, self.shape[::-1]) - start
        if size.min() <= 0:
            return np.zeros((self.bands, *window.shape), np.uint8)
        thinned = np.maximum(size // max(int(grid.resolution / self.scene.pixel_m / 3), 1), 1)
        part = Window(*start, *size)
        colour, valid = self.read(part, tuple(thinned[::-1]))
        valid &= ~self.white_collar.within(part, colour, valid)
        mesh = to_scene(grid.from_pixels(MESH.reshape(-1, 2) + np.array([window.left, window.top])))
        return resample(colour, valid, ((mesh - start) * thinned / size).reshape(MESH.shape))

    def read(self, window: Window, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return a window as uint8 (bands, *shape), and which of its pixels are valid or white."""
        scene, (values, valid) = self.scene, self._stored(window, shape)
        if self.nodata is not None:
            valid &= (values[:3] != self.nodata).any(0)
        if scene.stretch:
            valid &= ~is_absurd(values[:3], scene.stretch)
        pixel_m = scene.pixel_m * window.height / shape[0]
        valid &= ~black_collar(values[:3], valid, scene.stretch, pixel_m)
        return to_8_bits(values, scene.stretches[: self.bands]) if scene.stretch else values, valid

    @abstractmethod
    def _stored(self, window: Window, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return a window as (bands, *shape) of the source's own type, and what no mask hides."""


class OpenFile(OpenScene):
    """A raster that GDAL has open. The mask is our own: GDAL's takes near-infrared for alpha."""

    def __init__(self, file: rasterio.DatasetReader, scene: Scene, bands: int) -> None:
        self.file, self.table = file, colour_table(file)
        has_8_bits = scene.stretch or file.dtypes[0] == "uint8"
        if self.table is None and (file.count < max(scene.bands[:bands]) or not has_8_bits):
            raise InputError(
                f"{scene.path} lacks the {bands} bands of 8 bits that its catalogue gave it. "
                "Name the file itself as `--imagery`."
            )
        nodata = file.nodata if self.table is None else None
        super().__init__(scene, bands, georeferencing(scene.path, file), file.shape, nodata)

    def _stored(self, window: Window, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        file, scene, bands = self.file, self.scene, self.bands
        if self.table is None:
            values = file.read(scene.bands[:bands], window=window, out_shape=(bands, *shape))
            valid = np.isfinite(values).all(0)
        else:
            colours = self.table[:, file.read(1, window=window, out_shape=shape)]
            values, valid = colours[:3], colours[3] > 0
        if scene.alpha:
            valid &= file.read(scene.alpha, window=window, out_shape=shape) > 0
        if file.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            valid &= file.read_masks(1, window=window, out_shape=shape) > 0
        return values, valid


class OpenService(OpenScene):
    """The level of a service that suits a resolution. Only tiles on the scene's cover are read."""

    def __init__(
        self, client: TileClient, scene: Scene, tiles: Pyramid, bands: int, resolution: float
    ) -> None:
        self.client, self.level = client, tiles.level_for(resolution)
        self.cover = project(scene.footprint, WGS84, tiles.crs)
        place = Georeferencing(tiles.crs, self.level.transform)
        scene = replace(scene, pixel_m=self.level.pixel * tiles.unit_m)
        super().__init__(scene, bands, place, self.level.shape)

    def _stored(self, window: Window, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        (top, bottom), (left, right) = np.array(window.toranges(), int).tolist()
        box, level, numbers = Box(left, top, right, bottom), self.level, self.scene.bands
        values = np.zeros((self.bands, *box.shape), np.float32 if self.scene.stretch else np.uint8)
        valid, places = np.zeros(box.shape, bool), level.tiles_on(self.cover, box)
        for place, tile in zip(places, self.client.tiles(level, places)):
            if tile:
                part = box.clip(square := level.box(place))
                taken = tile.values[np.array(numbers[: self.bands]) - 1]
                values[part.within(box)] = taken[part.within(square)]
                valid[part.within(box)] = tile.valid[part.within(square)]
        if shape == box.shape:
            return values, valid
        thinned = partial(cv2.resize, dsize=shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return np.stack([*map(thinned, values)]), thinned(valid.view(np.uint8)) > 0


def _scene_pixels(place: Georeferencing, crs: str, xy: np.ndarray) -> np.ndarray:
    """Return a scene's fractional (column, row) under each (x, y) of a CRS."""
    return np.transpose(~place.transform @ transformer(crs, place.crs).transform(*xy.T))
