"""`sync`: every rank steps by the mean gradient. Its parts leave as the backward pass ends them."""

from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import Step
from .rule import UpdateRule

BUCKETS = 4
"""In how many parts the gradient is averaged."""


class Sync(UpdateRule):
    """Synchronous data-parallel SGD."""

    shares_gradients = True

    def __init__(self, group: ProcessGroup, learner: Learner) -> None:
        super().__init__(group, learner)
        self.comm_thread = ThreadPoolExecutor(1)
        self.edges = np.linspace(0, len(self.gradients.host), BUCKETS + 1, dtype=int).tolist()
        self.unsent: list[slice] = []
        self.sent: list[Future[None]] = []
        learner.watch(self._send_from)

    def begin(self) -> None:
        """Mark every part of the gradient as unsent."""
        self.unsent, self.sent = [slice(*pair) for pair in pairwise(self.edges)], []

    def update(self, step: Step) -> None:
        """Wait for the mean gradient, and step by it."""
        self._send_from(0)
        for part in self.sent:
            part.result()
        self.gradients.store()
        step()

    def _send_from(self, index: int) -> None:
        """Start averaging the unsent parts that lie wholly at or after `index`."""
        while self.unsent and self.unsent[-1].start >= index:
            part = self.gradients.fetch(self.unsent.pop())
            self.sent.append(self.comm_thread.submit(self.group.average, part))
