"""What the training loop asks of a way to train."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Step = Callable[[], object]
"""Lets the optimiser move the weights by the gradient."""


class Turn(NamedTuple):
    """Minibatches are numbered over all ranks. Those from `first` to `end` are taken together."""

    batch: int
    """This rank's. At or past `end`, it has none."""
    first: int
    end: int


class Strategy:
    """One learner alone."""

    rank, size = 0, 1
    pace = 1.0
    """A factor on the learning rate. Moments fade faster by its square, as steps are fewer."""

    @property
    def leads(self) -> bool:
        """Whether this rank writes the checkpoints."""
        return self.rank == 0

    def turns(self, start: int, steps: int) -> Iterator[Turn]:
        return (Turn(number, number, number + 1) for number in range(start, steps))

    def update(self, step: Step) -> None:
        """Called once in each turn, when the gradient is ready."""
        step()

    def finish(self) -> dict[str, Any]:
        """Leave the consensus in the network, and say what the ranks did."""
        return {}
