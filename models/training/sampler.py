"""Random training crops from memory-mapped blocks."""

import mmap
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..crops import BATCH, CROP, Batch, BatchShape
from ..turning import turn_between
from .augmentation import Augmentation, ColourJitter, Move

CELL = 8
"""Crops are centred on squares of this many pixels a side."""
LABELLED_SHARE = 0.5
"""The share of crops that is centred on a labelled pixel; the rest falls anywhere with weight."""
OPEN_FILES = 64
"""How many files a sampler keeps mapped into memory. A fresh map costs more than a crop."""
WEIGHTED, LABELLED = 0, 1
"""The two pools of cells that a crop may be centred on."""


class Sample(NamedTuple):
    """A block's `.npy` files. Bit k of a target or a weight, from the top, is for output k."""

    image: Path
    """uint8, (bands, rows, columns)."""
    target: Path
    """uint8, (1, rows, columns)."""
    weight: Path
    """uint8, (1, rows, columns)."""
    centres: Path
    """Both arrays that `centres` returns, one after the other."""
    cells: tuple[int, int]
    """The lengths of those two arrays."""
    north: float = 0
    """Where north points in the block, in degrees anticlockwise from up."""


def centres(target: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells that have weight, and those among them that are labelled.

    Args:
        target: Packed bits, (1, rows, columns).
        weight: Packed bits, (1, rows, columns).

    Returns:
        Two int16 arrays (cells, 2) of row and column, in units of `CELL` pixels.
    """
    target, weight = target[0, ::CELL, ::CELL], weight[0, ::CELL, ::CELL]
    return np.argwhere(weight).astype(np.int16), np.argwhere(target & weight).astype(np.int16)


class Windows(NamedTuple):
    """A batch as it lies on disk, with all that was drawn for its augmentation."""

    planes: np.ndarray
    """uint8 (crops, bands + 2, rows, columns): the image, the packed target, the packed weight."""
    moves: list[Move]
    jitter: ColourJitter


class Sampler:
    """Draws minibatches of random crops from blocks on disk.

    A batch depends on its seed alone, so a resumed run draws what an unbroken one would. Only the
    latest `OPEN_FILES` are open, so there may be any number of blocks.

    Args:
        samples: The blocks. At least one must have a cell with weight.
        outputs: How many planes the targets and weights are unpacked to.
        augmentation: How each crop is moved.
        north: Where north is to point in the crops, before that. With None, they are not turned.
        zoom: The network's. Crops are smaller by this factor, so that a step costs the same.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        outputs: int,
        augmentation: Augmentation = Augmentation.NONE,
        north: float | None = None,
        zoom: float = 1,
    ) -> None:
        self.samples, self.outputs, self.augmentation = samples, outputs, augmentation
        self.cumulative_cells = np.cumsum([sample.cells for sample in samples], axis=0).T.copy()
        self.north, self.zoom = north, zoom
        self.is_turned = any(turn_between(sample.north, north) for sample in samples)
        self._open = lru_cache(OPEN_FILES)(partial(_map, layouts={}))

    def batch(self, *seed: int) -> Batch:
        """Return the minibatch of `BATCH` crops that a seed determines."""
        return self.augment(self.windows(BatchShape(BATCH, CROP), *seed))

    def windows(self, shape: BatchShape, *seed: int) -> Windows:
        """Return the batch that a seed determines, for `augment` or for a GPU to augment."""
        rng, crop = np.random.default_rng(seed), round(shape.side / self.zoom)
        side = 2 * crop if self.augmentation.is_affine or self.is_turned else crop
        bands = len(self._open(self.samples[0].image))
        planes, moves = np.empty((shape.crops, bands + 2, side, side), np.uint8), []
        for window in planes:
            sample, row, column = self._choose_centre(rng)
            arrays = [self._open(path) for path in (sample.image, sample.target, sample.weight)]
            _, rows, columns = arrays[0].shape
            top = min(max(row - side // 2, 0), rows - side)
            left = min(max(column - side // 2, 0), columns - side)
            np.concatenate([a[:, top : top + side, left : left + side] for a in arrays], out=window)
            centre = [column - left, row - top]
            turn = turn_between(sample.north, self.north) if self.is_turned else None
            moves.append(Move.draw(self.augmentation, crop, centre, rng, turn))
        return Windows(planes, moves, ColourJitter.draw(shape.crops, bands, rng))

    def augment(self, windows: Windows) -> Batch:
        """Return a batch from its windows, made on the CPU."""
        pairs = list(zip(windows.moves, windows.planes))
        image = np.array([move.apply(planes[:-2], cv2.INTER_CUBIC) for move, planes in pairs])
        packed = np.array([move.apply(planes[-2:], cv2.INTER_NEAREST) for move, planes in pairs])
        shifts = np.arange(7, 7 - self.outputs, -1).astype(np.uint8)[:, None, None]
        target, weight = (packed[:, n, None] >> shifts & 1 for n in range(2))
        return windows.jitter.apply(image), target, weight

    def _choose_centre(self, rng: np.random.Generator) -> tuple[Sample, int, int]:
        """Return a random block, by its number of cells, and a row and a column in its pixels."""
        on_label = rng.random() < LABELLED_SHARE and self.cumulative_cells[LABELLED, -1] > 0
        pool = LABELLED if on_label else WEIGHTED
        ends = self.cumulative_cells[pool]
        sample = self.samples[ends.searchsorted(rng.integers(ends[-1]), "right")]
        first = sample.cells[WEIGHTED] if on_label else 0
        cell = self._open(sample.centres)[first + rng.integers(sample.cells[pool])]
        row, column = (cell.astype(int) * CELL + rng.integers(-CELL, CELL, 2)).tolist()
        return sample, row, column


def _map(path: Path, layouts: dict[Path, dict[str, Any]]) -> np.ndarray:
    """Return a `.npy` file mapped into memory. `layouts` keeps headers, which are slow to parse."""
    if path not in layouts:
        array = np.load(path, mmap_mode="r")
        names = "shape", "dtype", "offset", "strides"
        layouts[path] = {name: getattr(array, name) for name in names}
    with path.open("rb", buffering=0) as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.ndarray(buffer=mapped, **layouts[path])
