"""`hadpsgd`: `sync` inside each node, and `adpsgd` between the nodes' first ranks."""

from collections.abc import Iterator

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import Step, Turn
from .adpsgd import Gossip
from .rule import UpdateRule
from .sync import Sync


class Hierarchical(UpdateRule):
    def __init__(self, team: ProcessGroup, learner: Learner) -> None:
        super().__init__(team, learner)
        self.node, across = team.node, team.across
        self.inner = Sync(self.node, learner)
        self.outer = Gossip(across, learner) if self.node.rank == 0 else None

    def turns(self, start: int, steps: int) -> Iterator[Turn]:
        drawn = self.outer.turns(start, steps, self.node.size) if self.outer else iter(())
        while turn := self.node.gather(next(drawn, None))[0]:
            yield turn._replace(batch=turn.first + self.node.rank)

    def begin(self) -> None:
        self.inner.begin()
        if self.outer:
            self.outer.begin()

    def update(self, step: Step) -> None:
        self.inner.update(lambda: self.outer.update(step) if self.outer else None)
        self._follow()

    def end(self) -> None:
        if self.outer:
            self.outer.end()
        self._follow()

    def _follow(self) -> None:
        """The first rank's own copy in host memory may be amid an exchange, so it sends another."""
        if self.node.size > 1:
            spare = self.gradients
            spare.tensor.copy_(self.weights.tensor)
            self.node.broadcast(spare.fetch())
            spare.store()
            self.weights.tensor.copy_(spare.tensor)
