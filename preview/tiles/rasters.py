"""Imagery and the model's confidence as pictures, from the overview that suits the scale."""

import io
from itertools import product

import numpy as np
from PIL import Image

from ...tiling.rasterise import BUILDING, ROAD
from ...tiling.stores import OVERVIEWS, RasterStore
from ..view import View
from .window import SIDE, WORLD_M, Window

LAYERS = "imagery", "confidence"
TILE = 256
COARSEST = 8 * OVERVIEWS[-1]
"""The most grid pixels, along a side, that one pixel of a tile is made from."""
BUILDING_COLOUR, ROAD_COLOUR = (230, 159, 0), (0, 114, 178)


def lowest_zoom(view: View) -> int:
    widest = WORLD_M * np.cos(np.radians(min(map(abs, view.bounds[1::2]))))
    return max(int(np.ceil(np.log2(widest / TILE / COARSEST / view.grid.resolution))), 0)


def draw(view: View, layer: str, window: Window, size: int = TILE) -> Image.Image:
    if layer == "imagery":
        bands = _warp(view.image, window, size, (0, 1, 2, None))
        return Image.merge("RGBa", bands).convert("RGBA")
    building, road = map(np.asarray, _warp(view.seen, window, size, (BUILDING, ROAD)))
    colours = np.where((building >= road)[..., None], BUILDING_COLOUR, ROAD_COLOUR)
    return Image.fromarray(np.dstack([colours, np.maximum(building, road)]).astype(np.uint8))


def encode(picture: Image.Image | None) -> tuple[bytes, str]:
    """The bytes and their media type: JPEG where all is opaque. None is an empty tile."""
    picture, buffer = picture or Image.new("RGBA", (TILE, TILE)), io.BytesIO()
    if np.asarray(picture.getchannel("A")).min() == 255:
        picture.convert("RGB").save(buffer, "JPEG", quality=88)
        return buffer.getvalue(), "image/jpeg"
    picture.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue(), "image/png"


def _warp(
    pixels: RasterStore, window: Window, size: int, bands: tuple[int | None, ...]
) -> list[Image.Image]:
    """Each band, or for None where there is data, in quadrilaterals that follow the projection."""
    ratio = window.metres / size / pixels.grid.resolution
    cell = max(cell for cell in (1, *OVERVIEWS) if cell <= max(ratio, 1))
    factor, box = max(int(ratio / cell), 1), window.box(cell)
    array = pixels.overview(cell).read(box)
    corners = (pixels.grid.to_pixels(window.lattice) - box[:2]) / cell / factor
    corners, edges = corners.reshape(SIDE, SIDE, 2), np.linspace(0, size, SIDE, dtype=int).tolist()
    mesh = [
        (
            (edges[x], edges[y], edges[x + 1], edges[y + 1]),
            corners[[y, y + 1, y + 1, y], [x, x, x + 1, x + 1]].ravel().tolist(),
        )
        for x, y in product(range(SIDE - 1), repeat=2)
    ]
    planes = ((array[0] > 0) * np.uint8(255) if band is None else array[band] for band in bands)
    how = Image.Transform.MESH, mesh, Image.Resampling.BILINEAR
    return [Image.fromarray(p).reduce(factor).transform((size, size), *how) for p in planes]
