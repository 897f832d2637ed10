"""A window's pixels from a scene's, by OpenCV, which takes a tenth of the time of GDAL's warper."""

import cv2
import numpy as np

from ..grid import WINDOW

KNOTS = np.linspace(0, WINDOW, 9)
MESH = np.dstack(np.meshgrid(KNOTS, KNOTS))
"""The columns and rows of a window whose places in the scene are computed, and not interpolated."""
SPREAD = np.array([np.interp(np.arange(WINDOW) + 0.5, KNOTS, one) for one in np.eye(9)], np.float32)
BLUR = 0.4
VALID = 200
"""Less than 255, as cubic interpolation overshoots."""

cv2.setNumThreads(1)  # blocks are what runs in parallel


def resample(colour: np.ndarray, valid: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Cubic, from the valid pixels alone. `places` is the scene's column and row under `MESH`."""
    cols, rows = (SPREAD.T @ (side - 0.5).astype(np.float32) @ SPREAD for side in places.T.mT)
    density = abs(np.linalg.det([places[0, 1] - places[0, 0], places[1, 0] - places[0, 0]]))
    sigma = BLUR * np.sqrt(max(density / KNOTS[1] ** 2 - 1, 0))

    def warp(pixels: np.ndarray) -> np.ndarray:
        if sigma > 0.2:
            pixels = cv2.GaussianBlur(pixels, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
        return cv2.remap(pixels, cols, rows, cv2.INTER_CUBIC)

    cover = warp(valid * np.uint8(VALID))
    out = np.stack(cv2.split(warp(cv2.merge([*(colour * valid)]))))
    shown = cover >= VALID // 2
    rim = np.flatnonzero(shown & (cover != VALID))
    flat = out.reshape(len(out), -1)
    flat[:, rim] = (flat[:, rim] * (VALID / cover.ravel()[rim])).round().clip(0, 255)
    return np.maximum(out, 1) * shown
