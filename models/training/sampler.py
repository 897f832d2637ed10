"""Random training crops from memory-mapped blocks."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np

from ..bundle import OUTPUTS

CROP = 96
BATCH = 16
CELL = 8
"""Crops are centred on squares of this many pixels a side."""
FOCUS = 0.5
"""The share of crops that is centred on a labelled pixel; the rest falls anywhere with weight."""
AHEAD = 2
TILT, ZOOM = 30, 1.2
Augmentation = Literal["plain", "tilts", "turns"]
Batch = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Images, targets and weights, each (crops, planes, rows, columns)."""


class Sample(NamedTuple):
    """A block's `.npy` files. Bit k of a target or a weight, from the top, is for output k."""

    image: Path
    target: Path
    weight: Path
    centres: Path
    """Both sorts, one after the other."""
    cells: tuple[int, int]
    """How many of `centres` there are of each sort."""


def centres(target: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(row, column) of the cells that have weight, and of those among them that are labelled."""
    target, weight = target[0, ::CELL, ::CELL], weight[0, ::CELL, ::CELL]
    return np.argwhere(weight).astype(np.int16), np.argwhere(target & weight).astype(np.int16)


class Sampler:
    """A batch depends on its seed alone, so a resumed run draws what an unbroken one would.

    A block is open only while a crop is taken from it, so there may be any number of them.

    A model would learn a small area by heart. So `tilts` turns and scales the crops a little, and
    `turns` turns and mirrors them fully, which costs accuracy: shadows tell where walls stand.
    """

    def __init__(self, samples: Sequence[Sample], variety: Augmentation = "plain") -> None:
        self.samples, self.variety = samples, variety
        self.ends = np.cumsum([sample.cells for sample in samples], axis=0).T

    def batch(self, *seed: int) -> Batch:
        rng = np.random.default_rng(seed)
        image, *packed = (np.stack(c) for c in zip(*(self._crop(rng) for _ in range(BATCH))))
        target, weight = (np.unpackbits(bits, axis=1, count=len(OUTPUTS)) for bits in packed)
        return _relight(image, rng), target, weight

    def batches(self, seed: tuple[int, ...], numbers: Iterator[int]) -> Iterator[Batch]:
        """Drawn ahead, on another thread."""
        with ThreadPoolExecutor(1) as pool:
            coming = deque(pool.submit(self.batch, *seed, n) for n in islice(numbers, AHEAD))
            for number in numbers:
                coming.append(pool.submit(self.batch, *seed, number))
                yield coming.popleft().result()

    def _crop(self, rng: np.random.Generator) -> list[np.ndarray]:
        sort = int(rng.random() < FOCUS and self.ends[1, -1] > 0)
        index = np.searchsorted(self.ends[sort], rng.integers(self.ends[sort, -1]), "right")
        paths, counts = self.samples[index][:4], self.samples[index].cells
        *arrays, cells = (np.load(path, mmap_mode="r") for path in paths)
        cell = cells[sort * counts[0] + rng.integers(counts[sort])]
        centre = cell.astype(int) * CELL + rng.integers(-CELL, CELL, 2)
        side = 2 * CROP if self.variety == "tilts" else CROP
        top, left = np.clip(centre - side // 2, 0, np.array(arrays[0].shape[1:]) - side)
        crops = [array[:, top : top + side, left : left + side] for array in arrays]
        if self.variety == "tilts":
            return _tilt(crops, (centre - [top, left])[::-1], rng)
        if self.variety == "turns":
            quarters, mirror = int(rng.integers(4)), rng.choice([1, -1])
            crops = [np.rot90(crop, quarters, (1, 2))[:, ::mirror] for crop in crops]
        return crops


def _tilt(
    crops: list[np.ndarray], centre: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    degrees, zoom = rng.uniform(-TILT, TILT), ZOOM ** rng.uniform(-1, 1)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), degrees, zoom)
    matrix[:, 2] += CROP / 2 - centre
    return [
        np.stack([cv2.warpAffine(plane, matrix, (CROP, CROP), flags=how) for plane in crop])
        for crop, how in zip(crops, (cv2.INTER_CUBIC, cv2.INTER_NEAREST, cv2.INTER_NEAREST))
    ]


def _relight(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary contrast, brightness and tint."""
    crops, bands = images.shape[:2]
    contrast = rng.uniform(0.85, 1.15, (crops, 1, 1, 1)).astype(np.float32)
    light = rng.uniform(-9, 9, (crops, 1, 1, 1)) + rng.uniform(-3, 3, (crops, bands, 1, 1))
    lit = (images - np.float32(128)) * contrast + (128 + light).astype(np.float32)
    return lit.clip(1, 255) * (images > 0)
