"""Resampling a scene to one window, by OpenCV, in a tenth of the time of GDAL's warper."""

import cv2
import numpy as np

from .grid import WINDOW

KNOTS = np.linspace(0, WINDOW, 9)
"""The mesh's lines along one side of a window, in pixels."""
MESH = np.dstack(np.meshgrid(KNOTS, KNOTS))
"""The columns and rows of a window whose places in the scene are computed, and not interpolated."""
SHARES = ((np.arange(KNOTS[1]) + 0.5) / KNOTS[1]).astype(np.float32)[:, None]
"""How far each pixel's centre lies from one knot to the next."""
BLUR = 0.4
"""Scales the anti-aliasing: the Gaussian's sigma, in grid pixels, for a far finer scene."""
VALID = 200
"""A valid pixel's value in the 8-bit mask. Less than 255, as cubic interpolation overshoots."""

cv2.setNumThreads(1)  # blocks are what runs in parallel


def resample(colour: np.ndarray, valid: np.ndarray, mesh: np.ndarray) -> np.ndarray:
    """Return uint8 (bands, WINDOW, WINDOW), by cubic interpolation of the valid pixels alone.

    A pixel with imagery is at least 1 in every band; one without is 0.

    Args:
        colour: uint8 (bands, rows, columns), a part of a scene.
        valid: Boolean (rows, columns).
        mesh: (knots, knots, 2), the fractional column and row in `colour` under each of `MESH`.
    """
    cols, rows = _at_every_pixel(mesh[..., 0]), _at_every_pixel(mesh[..., 1])
    density = abs(np.linalg.det([mesh[0, 1] - mesh[0, 0], mesh[1, 0] - mesh[0, 0]]))
    sigma = BLUR * np.sqrt(max(density / KNOTS[1] ** 2 - 1, 0))

    def warp(pixels: np.ndarray) -> np.ndarray:
        if sigma > 0.2:
            pixels = cv2.GaussianBlur(pixels, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
        return cv2.remap(pixels, cols, rows, cv2.INTER_CUBIC)

    margin = 3 + 4 * sigma
    if valid.all() and mesh.min() > margin and (mesh < np.flip(valid.shape) - margin).all():
        return np.stack(cv2.split(warp(cv2.merge([*colour])))).clip(1)
    coverage = warp(valid * np.uint8(VALID))
    out = np.stack(cv2.split(warp(cv2.merge([*(colour * valid)]))))
    shown = coverage >= VALID // 2
    rim = np.flatnonzero(shown & (coverage != VALID))
    flat = out.reshape(len(out), -1)
    flat[:, rim] = (flat[:, rim] * (VALID / coverage.ravel()[rim])).round().clip(0, 255)
    return np.maximum(out, 1) * shown


def _at_every_pixel(at_knots: np.ndarray) -> np.ndarray:
    """Interpolate one coordinate from `MESH` to (WINDOW, WINDOW), with OpenCV's pixel centres.

    It takes no matrix product, whose rounding depends on the number of threads.
    """
    values = (at_knots - 0.5).astype(np.float32)
    for _ in range(2):
        knots = np.ascontiguousarray(values.T)[:, None]
        values = (knots[:-1] + SHARES * np.diff(knots, axis=0)).reshape(WINDOW, -1)
    return values
