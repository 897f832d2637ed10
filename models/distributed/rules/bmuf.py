"""`bmuf`: ranks train alone for a block of steps; their mean move then gains momentum."""

import numpy as np

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import Step
from .rule import UpdateRule

BLOCK = 8


class BlockMomentum(UpdateRule):
    def __init__(self, team: ProcessGroup, learner: Learner) -> None:
        super().__init__(team, learner)
        self.pace = 1.0  # the momentum speeds it up already
        self.momentum, self.taken = 1 - 1 / team.size, 0
        self.model = self.weights.fetch().copy()
        self.move = np.zeros_like(self.model)

    def update(self, step: Step) -> None:
        step()
        self.taken += 1
        if self.taken == BLOCK:
            self._filter()
            self.weights.host[:] = self.model + self.momentum * self.move
            self.weights.store()

    def end(self) -> None:
        if self.taken:
            self._filter()
        self.weights.host[:] = self.model
        self.weights.store()

    def mean(self) -> np.ndarray:
        self.team.average(weights := self.weights.fetch())
        return weights

    def _filter(self) -> None:
        start = self.model + self.momentum * self.move
        self.move = self.momentum * self.move + (self.mean() - start)
        self.model += self.move
        self.taken = 0
