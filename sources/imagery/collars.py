"""Finding the parts of a scene that hold no imagery, though the file does not say so.

Black and white collars are told from shadows and roofs by their size and by where they lie.
"""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
import scipy
from rasterio.windows import Window

from ...tiling.rasterise import dilated, eroded
from .stretch import Stretch

COLLAR = 7
"""A collar is at least this many of the scene's pixels wide."""
SHADOW_M = 10
"""Pure black that is narrower than this, with imagery all round it, is a shadow."""
WHITE = 253
"""The darkest value of a white collar, which lossy compression may have touched."""
ROOF_M2 = 200_000
"""Pure white that is larger than this is no roof."""
EDGE_M = 100, 200
"""White round a corner is a collar if it runs along the edge for a quarter of a side, within these
bounds. Elsewhere it must run twice as far."""
CONTEXT_M, CELL_M = 400, 2
"""White is judged with at least so much of the scene around it, in cells of about this size."""
RINGING, RINGING_PIXELS = 40, 32
"""How far lossy compression moves a collar's values, and how far from the imagery."""
Read = Callable[[Window, tuple[int, ...]], tuple[np.ndarray, np.ndarray]]
"""Returns a window at a shape: uint8 (bands, rows, columns), and which pixels are valid."""


def is_absurd(colour: np.ndarray, stretch: Stretch) -> np.ndarray:
    """Return which pixels of (3, ...) lie so far outside a stretch that they are fill, as -9999."""
    low, high = stretch
    return np.logical_or.reduce((colour < low - (high - low)) | (colour > 100 * high))


def black_collar(
    colour: np.ndarray, valid: np.ndarray, stretch: Stretch | None, pixel_m: float
) -> np.ndarray:
    """Return which pixels of a window are a black collar or hole.

    Args:
        colour: (3, rows, columns), as the file holds them.
        valid: The pixels that are not already known to be no data.
        stretch: The scene's, unless it has 8 bits. Then a grey that is negative, or the type's
            largest value and far above the sensor's, counts as black.
        pixel_m: A side of one of these pixels.
    """
    black = np.logical_and.reduce(colour == 0)
    if stretch:
        largest = np.iinfo(colour.dtype).max if colour.dtype.kind in "iu" else np.inf
        unreal = (colour[0] < 0) | ((colour[0] == largest) & (largest > 3 * stretch[1]))
        black |= unreal & (colour == colour[0]).all(0)
    if (black & valid).sum() < COLLAR:
        return np.zeros_like(valid)
    wide = eroded(black, COLLAR)
    wider_than_shadows = eroded(black, max(int(SHADOW_M / pixel_m), 1))
    collar = _parts_at(_parts_at(black, wide), wider_than_shadows | _border(valid))
    return _with_fringe(collar, valid, None if stretch else colour.max(0))


class WhiteCollar:
    """The white collar of one open scene.

    Args:
        read: Reads the scene.
        shape: The scene's rows and columns.
        pixel_m: A side of its pixels.
    """

    def __init__(self, read: Read, shape: tuple[int, int], pixel_m: float) -> None:
        self.read, self.shape, self.pixel_m = read, np.array(shape), pixel_m
        self._coarse = lru_cache(8)(self._judge)

    def within(self, window: Window, colour: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Return which pixels of a window, as `read` gave them, are the collar."""
        darkest = colour[:3].min(0)
        white = (darkest >= WHITE) & valid
        if white.sum() < COLLAR or (white & _border(valid)).sum() < COLLAR:
            return np.zeros_like(valid)
        first, last = np.array(window.toranges(), int).T
        step = int(CONTEXT_M / self.pixel_m)
        start = np.maximum((first // step - 1) * step, 0)
        stop = np.minimum((last // step + 2) * step, self.shape)
        coarse = self._coarse(*zip(start.tolist(), stop.tolist()))
        cells = (
            ((a + (np.arange(n) + 0.5) * (b - a) / n - origin) * count / side).astype(int)
            for a, b, n, origin, side, count in zip(
                first, last, white.shape, start, stop - start, coarse.shape
            )
        )
        return _with_fringe(_parts_at(white, coarse[np.ix_(*cells)]), valid, 255 - darkest)

    def _judge(self, rows: tuple[int, int], columns: tuple[int, int]) -> np.ndarray:
        """Return, in coarse cells, the white of some rows and columns that is no roof."""
        start, stop = np.transpose([rows, columns])
        thinning = max(int(CELL_M / self.pixel_m), 1)
        shape, cell_m = np.maximum((stop - start) // thinning, 1), thinning * self.pixel_m
        colour, valid = self.read(Window.from_slices(rows, columns), tuple(shape))
        parts, count = scipy.ndimage.label((colour[:3].min(0) >= WHITE) & valid)
        at_edge = tuple(zip(start == 0, stop == self.shape))
        outside = np.pad(~valid, 1, constant_values=at_edge)
        along_m = np.bincount(parts[_beside(outside)], minlength=count + 1) * cell_m
        side_m = self.shape.min() * self.pixel_m
        needed_m = np.full(count + 1, 2 * np.clip(side_m / 4, *EDGE_M))
        corners = parts[np.ix_([0, -1], [0, -1])][np.outer(at_edge[0], at_edge[1])]
        needed_m[corners] /= 2
        is_collar = along_m >= np.minimum(needed_m, 0.95 * side_m)
        is_collar |= np.bincount(parts.ravel()) * cell_m**2 > ROOF_M2
        is_collar[0] = False
        return is_collar[parts]


def _border(valid: np.ndarray) -> np.ndarray:
    """Return which pixels of a window lie on its edge, or beside one that is not valid."""
    return _beside(np.pad(~valid, 1, constant_values=True))


def _beside(padded: np.ndarray) -> np.ndarray:
    """Return which pixels have a neighbour in a mask that is one pixel larger on every side."""
    return padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]


def _parts_at(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the connected parts of a mask that hold a seed."""
    count, parts = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    is_seeded = np.bincount(parts[seeds & mask], minlength=count) > 0
    return is_seeded[parts.astype(int)]


def _with_fringe(collar: np.ndarray, valid: np.ndarray, distance: np.ndarray | None) -> np.ndarray:
    """Return a collar with the pixel that blends it, and with what compression has smudged of it.

    Args:
        collar: The pixels that have the collar's own value.
        valid: The pixels that are not already known to be no data.
        distance: How far each pixel's value is from the collar's, in 8 bits.
    """
    grown = dilated(collar, 3)
    rim = grown & ~collar & valid
    if distance is not None and rim.any() and (distance[rim] < RINGING / 4).mean() > 0.2:
        square = np.ones((3, 3), bool)
        smudged = scipy.ndimage.binary_dilation(collar, square, RINGING_PIXELS, distance < RINGING)
        return dilated(smudged, 5)
    return grown
