"""How the ranks of a group combine what they learn."""

from collections.abc import Iterator

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import MAX_LR_SCALE, Iteration, Step


def lr_scale_for(learners: int) -> float:
    """Return the factor on the learning rate when the steps of several learners are averaged.

    An average of many steps is less noisy than one, and may go further.
    """
    return min(learners**0.5, MAX_LR_SCALE)


class UpdateRule:
    """The interface of all rules. Its own ranks iterate in lockstep and exchange nothing.

    A rule is made when all ranks hold the same weights.
    """

    shares_gradients = False
    """Whether ranks step by one gradient, and so must compute their steps in one float type."""

    def __init__(self, group: ProcessGroup, learner: Learner) -> None:
        self.group, self.weights, self.gradients = group, learner.weights, learner.gradients
        self.lr_scale = lr_scale_for(group.size)
        self.fade = self.lr_scale**2

    def iterations(self, start: int, steps: int) -> Iterator[Iteration]:
        """Yield this rank's iterations over the minibatches from `start` up to `steps`."""
        for first in range(start, steps, self.group.size):
            yield Iteration(first + self.group.rank, first, min(first + self.group.size, steps))

    def begin(self) -> None:
        """Start what may travel while the gradient is computed."""

    def update(self, step: Step) -> None:
        """Move the weights, once this iteration's gradient is ready."""
        step()

    def end(self) -> None:
        """Leave this rank's last weights in the network."""
