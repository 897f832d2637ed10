"""`d1d`: the weights are averaged over all ranks while each computes its gradient."""

from concurrent.futures import ThreadPoolExecutor

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import Step
from .rule import UpdateRule


class DelayByOne(UpdateRule):
    def __init__(self, team: ProcessGroup, learner: Learner) -> None:
        super().__init__(team, learner)
        self.courier = ThreadPoolExecutor(1)

    def begin(self) -> None:
        self.averaging = self.courier.submit(self.team.average, self.weights.fetch())

    def update(self, step: Step) -> None:
        self.averaging.result()
        self.weights.store()
        step()
