"""Turning images, so that a network sees north where it learnt it, however the grid lies."""

import cv2
import numpy as np

LEAST_DEGREES = 3
"""A smaller turn gains no more than its resampling loses."""


def turn_between(north: float, wanted: float | None) -> int:
    """Return the whole degrees by which to turn imagery anticlockwise for a model.

    Args:
        north: Where north points in the imagery, in degrees anticlockwise from up.
        wanted: The model's `Bundle.north`. With None, it sees the imagery as it lies.
    """
    degrees = 0 if wanted is None else round(wanted - north)
    return degrees if abs(degrees) >= LEAST_DEGREES else 0


def turned(
    image: np.ndarray, degrees: float, shape: tuple[int, int], scale: float = 1
) -> np.ndarray:
    """Return (planes, rows, columns) turned anticlockwise about its middle, with 0 around it.

    Args:
        image: Of 8 bits.
        degrees: The turn.
        shape: The result's rows and columns. Its middle is the image's.
        scale: The factor by which it is enlarged.
    """
    middle, new_middle = ((np.array(sides[::-1]) - 1) / 2 for sides in (image.shape[1:], shape))
    matrix = cv2.getRotationMatrix2D(middle.tolist(), degrees, scale)
    matrix[:, 2] += new_middle - middle
    return np.array(
        [cv2.warpAffine(plane, matrix, shape[::-1], flags=cv2.INTER_CUBIC) for plane in image]
    )


def turned_shape(
    shape: tuple[int, ...], degrees: float, stride: int, scale: float = 1
) -> tuple[int, int]:
    """Return the rows and columns, in multiples of `stride`, that hold a turned image whole."""
    cos, sin = abs(np.cos(np.radians(degrees))), abs(np.sin(np.radians(degrees)))
    sides = scale * np.array([[cos, sin], [sin, cos]]) @ shape[-2:]
    rows, columns = np.ceil(sides / stride) * stride
    return int(rows), int(columns)
