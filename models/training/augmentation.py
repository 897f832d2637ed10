"""Random changes to training crops, so that a model does not learn a small area by heart."""

from enum import StrEnum
from typing import NamedTuple

import cv2
import numpy as np

MAX_DEGREES = 30
"""How far a crop is tilted, either way."""
MAX_ZOOM = 1.2
"""The largest factor by which a crop is enlarged or shrunk."""


class Augmentation(StrEnum):
    """How crops are moved. Their colours are always jittered. The values are on disk."""

    NONE = "plain"
    """Not at all."""
    AFFINE = "tilts"
    """Rotated and scaled a little."""
    DIHEDRAL = "turns"
    """Rotated by right angles and mirrored. It costs accuracy: shadows tell where walls stand."""
    BOTH = "both"
    """For ground so small that the model would learn it by heart."""

    @property
    def is_affine(self) -> bool:
        """Whether crops are tilted and scaled, and so need pixels from around them."""
        return self in (Augmentation.AFFINE, Augmentation.BOTH)

    @property
    def is_dihedral(self) -> bool:
        """Whether crops are turned and mirrored."""
        return self in (Augmentation.DIHEDRAL, Augmentation.BOTH)


class Move(NamedTuple):
    """How a square crop is taken from a window of a block: warped, then turned, then mirrored."""

    side: int
    """Of the crop, in pixels."""
    affine: np.ndarray | None
    """(2, 3), from the window's column and row to the crop's. None if the window is the crop."""
    quarters: int
    """Turns by a right angle, anticlockwise."""
    is_mirrored: bool
    """Top to bottom."""

    @classmethod
    def draw(
        cls,
        augmentation: Augmentation,
        side: int,
        centre: list[int],
        rng: np.random.Generator,
        turn: float | None = None,
    ) -> "Move":
        """Return a random move.

        Args:
            augmentation: Which kinds of move are drawn.
            side: Of the crop, in pixels.
            centre: The window's column and row that a warp brings to the middle.
            rng: Draws the move.
            turn: If given, the crop is always warped, by so many more degrees anticlockwise.
        """
        affine, quarters, is_mirrored, degrees, zoom = None, 0, False, turn or 0.0, 1.0
        if augmentation.is_affine:
            degrees += rng.uniform(-MAX_DEGREES, MAX_DEGREES)
            zoom = MAX_ZOOM ** rng.uniform(-1, 1)
        if augmentation.is_affine or turn is not None:
            affine = cv2.getRotationMatrix2D(centre, degrees, zoom)
            affine[:, 2] += side / 2 - np.array(centre)
        if augmentation.is_dihedral:
            quarters, is_mirrored = int(rng.integers(4)), bool(rng.integers(2))
        return cls(side, affine, quarters, is_mirrored)

    def apply(self, window: np.ndarray, interpolation: int) -> np.ndarray:
        """Return the crop of a (planes, rows, columns) window, by one of OpenCV's `INTER_` ways."""
        if self.affine is not None:
            size = self.side, self.side
            if interpolation == cv2.INTER_NEAREST:
                planes = [cv2.warpAffine(p, self.affine, size, flags=interpolation) for p in window]
            else:  # a pixel's bands share their weights
                pixels = cv2.merge(list(window))
                planes = [
                    *cv2.split(cv2.warpAffine(pixels, self.affine, size, flags=interpolation))
                ]
            window = np.array(planes)
        turned = np.rot90(window, self.quarters, (1, 2)) if self.quarters else window
        return turned[:, ::-1] if self.is_mirrored else turned

    def to_window(self) -> np.ndarray:
        """Return the whole move backwards: (2, 3), from the crop's column, row and 1."""
        last = self.side - 1
        matrix = np.eye(2, 3) if self.affine is None else cv2.invertAffineTransform(self.affine)
        for _ in range(self.quarters):
            matrix = matrix @ [[0, -1, last], [1, 0, 0], [0, 0, 1]]
        return matrix @ [[1, 0, 0], [0, -1, last], [0, 0, 1]] if self.is_mirrored else matrix


class ColourJitter(NamedTuple):
    """A random contrast, light and tint for each crop of a batch."""

    contrast: np.ndarray
    """float32 (crops, 1, 1, 1)."""
    grey: np.ndarray
    """float32 (crops, bands, 1, 1): what the value 128 becomes."""

    @classmethod
    def draw(cls, crops: int, bands: int, rng: np.random.Generator) -> "ColourJitter":
        """Return random changes for so many crops."""
        contrast = rng.uniform(0.85, 1.15, (crops, 1, 1, 1))
        light = rng.uniform(-9, 9, (crops, 1, 1, 1)) + rng.uniform(-3, 3, (crops, bands, 1, 1))
        return cls(contrast.astype(np.float32), (128 + light).astype(np.float32))

    def apply(self, images: np.ndarray) -> np.ndarray:
        """Return 8-bit (crops, bands, rows, columns) as float32 with the changes made.

        No data stays 0, and no other pixel becomes 0.
        """
        jittered = images - np.float32(128)
        jittered *= self.contrast
        jittered += self.grey
        jittered.clip(1, 255, out=jittered)
        jittered[images == 0] = 0
        return jittered
