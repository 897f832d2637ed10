"""A rule as the training loop's strategy: it keeps the accounts, and ends in a consensus."""

import socket
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from .flat import Learner
from .group import ProcessGroup
from .rules.adpsgd import Gossip
from .rules.bmuf import BlockMomentum
from .rules.d1d import DelayByOne
from .rules.gtc import Compressed
from .rules.hadpsgd import Hierarchical
from .rules.rand import RandomGossip
from .rules.rule import UpdateRule
from .rules.sync import Sync
from .rules.two_tier import TwoTier
from .strategy import Step, Strategy, Turn

RULES: dict[str, type[UpdateRule]] = {
    "adpsgd": Gossip,
    "rand": RandomGossip,
    "d1d": DelayByOne,
    "hadpsgd": Hierarchical,
    "sync": Sync,
    "gtc": Compressed,
    "bmuf": BlockMomentum,
    "two-tier": TwoTier,
}


class DistributedStrategy(Strategy):
    def __init__(self, name: str, team: ProcessGroup, network: nn.Module) -> None:
        self.name, self.team, self.network, self.learner = name, team, network, Learner(network)
        self.rank, self.size, self.steps, self.working = team.rank, team.size, 0, 0.0

    def turns(self, start: int, steps: int) -> Iterator[Turn]:
        self.team.barrier()
        self.team.tally.clear()
        self.rule, self.began = RULES[self.name](self.team, self.learner), time.monotonic()
        self.pace = self.rule.pace
        for turn in self.rule.turns(start, steps):
            self.rule.begin()
            self.steps += turn.batch < turn.end
            self.working -= time.monotonic()
            yield turn
            self.working += time.monotonic()

    def update(self, step: Step) -> None:
        def timed() -> None:
            self.working -= time.monotonic()
            step()
            self.working += time.monotonic()

        self.working += time.monotonic()
        self.rule.update(timed)
        self.working -= time.monotonic()

    def finish(self) -> dict[str, Any]:
        self.rule.end()
        ours = {
            "rank": self.team.rank,
            "host": socket.gethostname(),
            "steps": self.steps,
            "exchanges": self.team.tally["exchanges"],
            "bytes": self.team.tally["bytes"],
            "waiting_seconds": round(time.monotonic() - self.began - self.working, 2),
        }
        own = self.learner.weights.fetch().copy()
        self.team.average(mean := self.learner.weights.host)
        self.learner.weights.store()
        self._average_statistics()
        ours["distance"] = float(np.linalg.norm(own - mean) / np.linalg.norm(mean))
        ranks = self.team.gather(ours)
        distance = max(rank["distance"] for rank in ranks)
        return {"strategy": self.name, "distance": distance, "ranks": ranks}

    def _average_statistics(self) -> None:
        """BatchNorm's, which each rank gathered alone; a rank counts by its steps."""
        share = np.array(self.team.gather(self.steps))
        weight = share[self.team.rank] / share.mean() if share.any() else 1
        buffers = [b for name, b in self.network.named_buffers() if "running_" in name]
        if buffers:
            values = (nn.utils.parameters_to_vector(buffers) * weight).cpu()
            self.team.average(values.numpy())
            for buffer, mean in zip(buffers, torch.split(values, [b.numel() for b in buffers])):
                buffer.copy_(mean.view_as(buffer))
