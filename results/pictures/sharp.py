"""A photo at its own resolution, where that is finer than the job's grid."""

import logging
from concurrent.futures import Future
from dataclasses import replace
from threading import BoundedSemaphore, Thread
from typing import NamedTuple

import cv2
import numpy as np

from ...core.errors import MapmendError
from ...pipeline.dates.register import REACH_M
from ...tiling.grid import Box, Grid
from ..view import Photo
from .window import Window

SHARPER = 1.3
"""The source is read only if it and the picture are so many times finer than the grid."""
READERS = BoundedSemaphore(8)
"""So many reads may be under way. A source that hangs holds them, and is then asked no more."""
log = logging.getLogger("mapmend")
_unreadable: set[str] = set()
"""The stamps of the first scenes of the photos whose sources have failed in this process."""


class Crop(NamedTuple):
    """uint8 (3, rows, columns) of `window.box()`, where the window is on a finer grid."""

    pixels: np.ndarray
    window: Window


def sharp_crop(photo: Photo, window: Window, size: int, patience_s: float | None) -> Crop | None:
    """Return a window's pixels from a photo's source. None if it is no sharper, or cannot be read.

    Args:
        photo: The photo.
        window: The ground, on the job's grid.
        size: The side of the picture that is to be made, in pixels.
        patience_s: The longest wait, or None for no limit.
    """
    factor = window.grid.resolution / max(window.metres / size, photo.finest_m)
    if factor < SHARPER or photo.scenes[0].stamp in _unreadable or not READERS.acquire(False):
        return None
    factor = int(np.ceil(factor))
    fine = replace(window, grid=replace(window.grid, resolution=window.grid.resolution / factor))
    read: Future[np.ndarray | None] = Future()
    Thread(target=_read, args=(photo, fine.grid, fine.box(), factor, read), daemon=True).start()
    try:
        pixels = read.result(patience_s)
    except TimeoutError:
        return None
    return None if pixels is None or not pixels.any() else Crop(pixels, fine)


def _read(photo: Photo, grid: Grid, box: Box, factor: int, read: Future) -> None:
    """Give a future a box of a grid that is `factor` times finer than the job's, or else None."""
    try:
        read.set_result(_in_the_maps_frame(photo, grid, box, factor))
    except MapmendError as error:
        _unreadable.add(photo.scenes[0].stamp)
        log.warning("Warning: the pictures are only as sharp as the job's grid. %s", error)
        read.set_result(None)
    except Exception as error:
        read.set_exception(error)
    finally:
        READERS.release()


def _in_the_maps_frame(photo: Photo, grid: Grid, box: Box, factor: int) -> np.ndarray | None:
    """Return a box from the source. A registered photo's is laid on its stored pixels."""
    if not (photo.source and photo.is_registered):
        return photo.source(grid, box) if photo.source else None
    coarse = Box(*(edge // factor for edge in box))
    reach, stored = photo.image.grid.pixels(REACH_M), photo.image.read(coarse)[1]
    if not np.ptp(stored):  # as beyond the photo's edge: every offset would fit alike
        return None
    around = photo.source(photo.image.grid, coarse.pad(reach))[1]
    fits = cv2.matchTemplate(around, stored, cv2.TM_CCOEFF_NORMED)
    right, down = (np.array(cv2.minMaxLoc(fits)[3]) - reach) * factor
    return photo.source(grid, Box(*map(int, np.add(box, [right, down] * 2))))
