"""`bmuf`: ranks train alone for a block of steps; their mean move then gains momentum."""

import numpy as np

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import Step
from .rule import UpdateRule

LOCAL_STEPS = 8
"""How many steps a rank takes alone between two averages."""


class BlockMomentum(UpdateRule):
    """Blockwise model-update filtering, with Nesterov momentum."""

    def __init__(self, group: ProcessGroup, learner: Learner) -> None:
        super().__init__(group, learner)
        self.lr_scale = 1.0  # the momentum speeds it up already
        self.momentum, self.taken = 1 - 1 / group.size, 0
        self.global_weights = self.weights.fetch().copy()
        self.move = np.zeros_like(self.global_weights)

    def update(self, step: Step) -> None:
        """Step alone, and after `LOCAL_STEPS` go on from the global weights and their momentum."""
        step()
        self.taken += 1
        if self.taken == LOCAL_STEPS:
            self._filter()
            self.weights.host[:] = self.global_weights + self.momentum * self.move
            self.weights.store()

    def end(self) -> None:
        """Average the last steps, and leave the global weights in the network."""
        if self.taken:
            self._filter()
        self.weights.host[:] = self.global_weights
        self.weights.store()

    def mean(self) -> np.ndarray:
        """Return the mean of all ranks' weights."""
        weights = self.weights.fetch()
        self.group.average(weights)
        return weights

    def _filter(self) -> None:
        """Move the global weights by the ranks' mean move and by momentum."""
        start = self.global_weights + self.momentum * self.move
        self.move = self.momentum * self.move + (self.mean() - start)
        self.global_weights += self.move
        self.taken = 0
