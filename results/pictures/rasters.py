"""Imagery and the model's probabilities as pictures, from the overview that suits the scale."""

import io
from collections.abc import Sequence
from itertools import product

import numpy as np
from PIL import Image

from ...core.classes import planes
from ...tiling.grid import WORLD_M
from ...tiling.stores import OVERVIEWS, RasterStore
from ..view import View
from .sharp import sharp_crop
from .window import POINTS_A_SIDE, Window

IMAGERY_LAYER, EARLIER_LAYER = "imagery", "earlier"
"""The layers of a job's last photo and of its first. Often one photo is both."""
CONFIDENCE_LAYER, EARLIER_CONFIDENCE_LAYER = "confidence", "earlier-confidence"
LAYERS = IMAGERY_LAYER, EARLIER_LAYER, CONFIDENCE_LAYER, EARLIER_CONFIDENCE_LAYER
TILE = 256
"""A tile's side in pixels."""
COARSEST, COARSEST_FROM_SOURCE = 8 * OVERVIEWS[-1], 32
"""The most grid pixels, along a side, that one pixel of a tile is made from: if they are stored,
and if the scenes must be read."""
PHOTO_BANDS = 0, 1, 2, None


def photo_layers(view: View) -> tuple[str, str]:
    """Return the layers that show the ground before and after."""
    return EARLIER_LAYER if len(view.photos) > 1 else IMAGERY_LAYER, IMAGERY_LAYER


def lowest_zoom(view: View) -> int:
    """Return the lowest zoom that has raster tiles, which follows from `COARSEST`."""
    coarsest = COARSEST if view.photo.is_stored else COARSEST_FROM_SOURCE
    return zoom_for(coarsest * view.grid.resolution, view.bounds)


def highest_zoom(view: View) -> int:
    """Return the zoom beyond which no raster gets sharper."""
    finest_m = min(view.grid.resolution / 4, *(photo.finest_m for photo in view.photos))
    return min(zoom_for(finest_m, view.bounds), 22)


def zoom_for(pixel_m: float, bounds: tuple[float, ...]) -> int:
    """Return the lowest zoom whose pixels are at most so large, within bounds in degrees."""
    _, south, _, north = bounds
    parallel_m = WORLD_M * np.cos(np.radians(min(abs(south), abs(north))))
    return max(int(np.ceil(np.log2(parallel_m / TILE / pixel_m))), 0)


def draw(
    view: View, layer: str, window: Window, size: int = TILE, patience_s: float | None = 0
) -> Image.Image:
    """Return an RGBA picture of a window.

    Args:
        view: The run.
        layer: One of `LAYERS`. In `confidence`, a pixel has the colour of its likeliest class, and
            is as opaque as that class is probable.
        window: The ground to draw.
        size: The picture's side in pixels.
        patience_s: How long to wait for a photo's source, where that is sharper than the grid.
            None waits until it answers or fails.
    """
    photos = {IMAGERY_LAYER: view.photo, EARLIER_LAYER: view.photos[0]}
    if photo := photos.get(layer):
        if patience_s != 0 and (sharp := sharp_crop(photo, window, size, patience_s)):
            return photograph(warp(sharp.pixels, 1, sharp.window, size, PHOTO_BANDS))
        return photograph(_warp_store(photo.image, window, size, PHOTO_BANDS))
    mask_planes = [numbers[0] for numbers in planes(view.classes).values()]
    earlier = view.earlier_probabilities if layer == EARLIER_CONFIDENCE_LAYER else None
    probabilities = np.array(_warp_store(earlier or view.probabilities, window, size, mask_planes))
    palette = np.array([feature_class.colour for feature_class in view.classes], np.uint8)
    return Image.fromarray(np.dstack([palette[probabilities.argmax(0)], probabilities.max(0)]))


def photograph(bands: Sequence[Image.Image]) -> Image.Image:
    """Return the warped `PHOTO_BANDS` as one RGBA picture."""
    return Image.merge("RGBa", bands).convert("RGBA")


def encode(picture: Image.Image | None) -> tuple[bytes, str]:
    """Return an RGBA picture's bytes and media type: JPEG if it is all opaque, and else PNG.

    None gives a transparent tile.
    """
    picture, buffer = picture or Image.new("RGBA", (TILE, TILE)), io.BytesIO()
    if np.asarray(picture.getchannel("A")).min() == 255:
        picture.convert("RGB").save(buffer, "JPEG", quality=88)
        return buffer.getvalue(), "image/jpeg"
    picture.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue(), "image/png"


def _warp_store(
    store: RasterStore, window: Window, size: int, bands: Sequence[int | None]
) -> list[Image.Image]:
    """Return `warp` of the overview that suits a picture."""
    ratio = window.metres / size / store.grid.resolution  # grid pixels to one of the picture
    cell = max(cell for cell in (1, *OVERVIEWS) if cell <= max(ratio, 1))
    return warp(store.overview(cell).read(window.box(cell)), cell, window, size, bands)


def warp(
    array: np.ndarray, cell: int, window: Window, size: int, bands: Sequence[int | None]
) -> list[Image.Image]:
    """Return a grey picture of each band, warped by quadrilaterals that follow the projection.

    Args:
        array: (bands, rows, columns) of `window.box(cell)`.
        cell: Grid pixels a side of one element.
        window: The ground to draw.
        size: The picture's side in pixels.
        bands: Their numbers. The band None is 255 where there is data.
    """
    ratio = window.metres / size / window.grid.resolution
    factor, box = max(int(ratio / cell), 1), window.box(cell)
    corners = (window.grid.to_pixels(window.control_points) - box[:2]) / cell / factor
    corners = corners.reshape(POINTS_A_SIDE, POINTS_A_SIDE, 2)
    edges = np.linspace(0, size, POINTS_A_SIDE, dtype=int).tolist()
    mesh = []
    for x, y in product(range(POINTS_A_SIDE - 1), repeat=2):
        rectangle = edges[x], edges[y], edges[x + 1], edges[y + 1]
        quadrilateral = corners[[y, y + 1, y + 1, y], [x, x, x + 1, x + 1]]
        mesh.append((rectangle, quadrilateral.ravel().tolist()))
    pictures = []
    for band in bands:
        plane = (array[0] > 0) * np.uint8(255) if band is None else array[band]
        reduced = Image.fromarray(plane).reduce(factor)
        pictures.append(
            reduced.transform((size, size), Image.Transform.MESH, mesh, Image.Resampling.BILINEAR)
        )
    return pictures
