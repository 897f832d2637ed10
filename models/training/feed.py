"""Batches for the training loop: sized for the device, drawn ahead, and augmented."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from typing import TypeVar

import torch

from ..crops import BATCH, CROP, BatchShape
from ..device import Device
from ..distributed.strategy import MAX_LR_SCALE, Iteration, Strategy
from ..networks.unet import UNet
from . import on_device
from .sampler import Sampler

SHAPES = (
    BatchShape(BATCH, CROP),
    BatchShape(2 * BATCH, CROP),
    BatchShape(4 * BATCH, CROP),
    BatchShape(2 * BATCH, 2 * CROP),
    BatchShape(4 * BATCH, 2 * CROP),
)
"""Of 1, 2, 4, 8 and 16 minibatches."""
FEWEST_UPDATES = 500
"""A batch grows only as far as leaves each rank this many updates of its weights."""
GPU_THREADS = 4
"""The most threads that cut windows for a GPU."""
Drawn = TypeVar("Drawn")


def choose_shape(network: UNet, device: Device, steps: int, ranks: int) -> BatchShape:
    """Return the largest batch that suits a training of `steps` minibatches over all ranks.

    It does not depend on the model of GPU, so ranks agree on it and a requeued job keeps it.
    A CycleGAN keeps the minibatch, for which its discriminators are made.
    """
    if device.name != "cuda" or network.bundle.architecture != "unet":
        return SHAPES[0]
    fitting = [shape for shape in SHAPES if shape.steps * ranks * FEWEST_UPDATES <= steps]
    return fitting[-1] if fitting else SHAPES[0]


class Feed:
    """One rank's batches and iterations. Steps count minibatches, however many a batch holds.

    Args:
        sampler: Gives the crops.
        shape: Of a batch.
        device: Where they are wanted. A CUDA GPU augments them itself.
        strategy: Shares the batches among the ranks.
    """

    def __init__(
        self, sampler: Sampler, shape: BatchShape, device: Device, strategy: Strategy
    ) -> None:
        self.sampler, self.shape, self.device, self.strategy = sampler, shape, device, strategy

    @property
    def lr_scale(self) -> float:
        """The strategy's factor on the learning rate, times the root of a batch's minibatches."""
        own = self.strategy.lr_scale
        return max(own, min(own * math.sqrt(self.shape.steps), MAX_LR_SCALE))

    @property
    def fade(self) -> float:
        """The strategy's factor on momentum's decay, raised with the learning rate of a batch."""
        return self.strategy.fade * (self.lr_scale / self.strategy.lr_scale) ** 2

    def iterations(self, start: int, steps: int) -> Iterator[Iteration]:
        """Yield this rank's iterations over the minibatches from `start` up to `steps`."""
        size = self.shape.steps
        last = math.ceil(steps / size)
        for one in self.strategy.iterations(last if start == steps else start // size, last):
            end = min(one.end * size, steps)
            yield one._replace(batch=one.batch * size, first=one.first * size, end=end)

    def batches(self, seed: tuple[int, ...], start: int) -> Iterator[on_device.Tensors]:
        """Yield this rank's endless batches from step `start`, each seeded by its first step."""
        sampler, shape, size = self.sampler, self.shape, self.shape.steps
        numbers = count((start // size + self.strategy.rank) * size, self.strategy.size * size)
        if self.device.name != "cuda" and shape == SHAPES[0]:  # OpenCV is quicker on a CPU
            for batch in _ahead(lambda n: sampler.batch(*seed, n), numbers, threads=1):
                image, target, weight = (self.device.upload(array).float() for array in batch)
                yield image, target, weight
        else:
            threads = min(torch.get_num_threads(), GPU_THREADS)
            for windows in _ahead(lambda n: sampler.windows(shape, *seed, n), numbers, threads):
                yield on_device.augment(windows, sampler.outputs, self.device)


def _ahead(draw: Callable[[int], Drawn], numbers: Iterator[int], threads: int) -> Iterator[Drawn]:
    """Yield `draw` of each of endless numbers, in order, computed ahead on other threads."""
    with ThreadPoolExecutor(threads) as pool:
        coming = deque(pool.submit(draw, number) for number in islice(numbers, threads + 1))
        for number in numbers:
            coming.append(pool.submit(draw, number))
            yield coming.popleft().result()
