"""What the training loop asks of a way to train, and the answers of one learner alone."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import nn

from ..device import Device
from .summary import GroupSummary

MAX_LR_SCALE = 3.0
"""The most that the learning rate is raised for a large batch, or for ranks in lockstep."""
Step = Callable[[], object]
"""Lets the optimiser move the weights by the gradient."""


class Iteration(NamedTuple):
    """One pass of the training loop. Minibatches are numbered over all ranks."""

    batch: int
    """The number of this rank's minibatch."""
    first: int
    end: int
    """The minibatches from `first` up to `end` are taken together."""

    @property
    def has_batch(self) -> bool:
        """Whether a minibatch is left for this rank. In the last iteration there may be none."""
        return self.batch < self.end


class Strategy:
    """One learner alone, and the interface of every way to train on several."""

    rank, size = 0, 1
    lr_scale = 1.0
    """A factor on the learning rate."""
    fade = 1.0
    """How many times as fast momentum decays, as each rank takes fewer steps."""

    @property
    def leads(self) -> bool:
        """Whether this rank writes the checkpoints."""
        return self.rank == 0

    def choose_device(self, name: str, cores: int) -> Device:
        """Return the device to train on, and set torch's number of threads.

        Args:
            name: `auto`, `cpu`, `cuda` or `mps`.
            cores: How many this process may run on.
        """
        torch.set_num_threads(max(min(torch.get_num_threads(), cores), 1))
        return Device.choose(name)

    def attach(self, network: nn.Module) -> None:
        """Take the network, which is on its device, before the first iteration."""

    def iterations(self, start: int, steps: int) -> Iterator[Iteration]:
        """Yield this rank's iterations over the minibatches from `start` up to `steps`."""
        for number in range(start, steps):
            yield Iteration(number, number, number + 1)

    def update(self, step: Step) -> None:
        """Move the weights. It is called once in each iteration, when the gradient is ready."""
        step()

    def finish(self) -> GroupSummary | None:
        """Leave the ranks' consensus in the network and return what they did; None if alone."""
        return None
