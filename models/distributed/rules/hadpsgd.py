"""`hadpsgd`: `sync` inside each node, and `adpsgd` between the nodes' first ranks."""

from collections.abc import Iterator

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import Iteration, Step
from .adpsgd import Gossip
from .rule import UpdateRule
from .sync import Sync


class Hierarchical(UpdateRule):
    """Hierarchical gossip: each node acts as one learner with a larger minibatch."""

    shares_gradients = True

    def __init__(self, group: ProcessGroup, learner: Learner) -> None:
        super().__init__(group, learner)
        self.node, across = group.node, group.across
        self.inner = Sync(self.node, learner)
        self.outer = Gossip(across, learner) if self.node.rank == 0 else None

    def iterations(self, start: int, steps: int) -> Iterator[Iteration]:
        """Yield the iterations of the node's first rank, with a minibatch for each rank."""
        drawn = self.outer.iterations(start, steps, self.node.size) if self.outer else iter(())
        while iteration := self.node.gather(next(drawn, None))[0]:
            yield iteration._replace(batch=iteration.first + self.node.rank)

    def begin(self) -> None:
        """Start the exchanges of both rules."""
        self.inner.begin()
        if self.outer:
            self.outer.begin()

    def update(self, step: Step) -> None:
        """Let the node's first rank step by the node's mean gradient, and copy its weights."""

        def step_if_first() -> None:
            if self.outer:
                self.outer.update(step)

        self.inner.update(step_if_first)
        self._follow()

    def end(self) -> None:
        """End the gossip, and copy the first rank's last weights."""
        if self.outer:
            self.outer.end()
        self._follow()

    def _follow(self) -> None:
        """Give all ranks of the node the weights of its first.

        The first rank's own copy in host memory may be amid an exchange, so it sends another.
        """
        if self.node.size > 1:
            spare = self.gradients
            spare.tensor.copy_(self.weights.tensor)
            self.node.broadcast(spare.fetch())
            spare.store()
            self.weights.tensor.copy_(spare.tensor)
