"""`d1d`: the weights are averaged over all ranks while each computes its gradient."""

from concurrent.futures import ThreadPoolExecutor

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import Step
from .rule import UpdateRule


class DelayByOne(UpdateRule):
    """Decentralised SGD whose average of all ranks lags the gradient by one step."""

    def __init__(self, group: ProcessGroup, learner: Learner) -> None:
        super().__init__(group, learner)
        self.comm_thread = ThreadPoolExecutor(1)

    def begin(self) -> None:
        """Start averaging the weights."""
        self.averaging = self.comm_thread.submit(self.group.average, self.weights.fetch())

    def update(self, step: Step) -> None:
        """Wait for the average, and step from it."""
        self.averaging.result()
        self.weights.store()
        step()
