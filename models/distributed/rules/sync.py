"""`sync`: every rank steps by the mean gradient. Its parts leave as the backward pass ends them."""

from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import Step
from .rule import UpdateRule

PARTS = 4


class Sync(UpdateRule):
    def __init__(self, team: ProcessGroup, learner: Learner) -> None:
        super().__init__(team, learner)
        self.courier = ThreadPoolExecutor(1)
        self.edges = np.linspace(0, len(self.gradients.host), PARTS + 1, dtype=int).tolist()
        self.unsent: list[slice] = []
        self.sent: list[Future[None]] = []
        learner.watch(self._send_from)

    def begin(self) -> None:
        self.unsent, self.sent = [slice(*pair) for pair in pairwise(self.edges)], []

    def update(self, step: Step) -> None:
        self._send_from(0)
        for part in self.sent:
            part.result()
        self.gradients.store()
        step()

    def _send_from(self, index: int) -> None:
        while self.unsent and self.unsent[-1].start >= index:
            part = self.gradients.fetch(self.unsent.pop())
            self.sent.append(self.courier.submit(self.team.average, part))
