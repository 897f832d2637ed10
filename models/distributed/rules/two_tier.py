"""`two-tier`: `gtc` inside each node, and `bmuf` across the nodes."""

import numpy as np

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import Step
from .bmuf import BlockMomentum
from .gtc import Compressed
from .rule import UpdateRule


class TwoTier(BlockMomentum):
    def __init__(self, team: ProcessGroup, learner: Learner) -> None:
        super().__init__(team, learner)
        self.inner = (Compressed if team.node.size > 1 else UpdateRule)(team.node, learner)
        self.pace, self.momentum = self.inner.pace, 1 - 1 / team.gather(team.across.size)[0]

    def begin(self) -> None:
        self.inner.begin()

    def update(self, step: Step) -> None:
        super().update(lambda: self.inner.update(step))

    def mean(self) -> np.ndarray:
        """A node's ranks hold the same weights, so its first speaks for it."""
        weights = self.weights.fetch()
        if self.team.node.rank == 0:
            self.team.across.average(weights)
        self.team.node.broadcast(weights)
        return weights
