"""An update rule as the training loop's strategy."""

import os
import socket
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from ...core.errors import InputError
from ..device import Device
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
from .strategy import Iteration, Step, Strategy
from .summary import GroupSummary, RankSummary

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
"""By a job's `strategy`."""


class DistributedStrategy(Strategy):
    """Trains on MPI ranks by an update rule, times their work, and ends in a consensus.

    All ranks must call each method together.

    Args:
        name: A key of `RULES`.
        group: The ranks.
        gpu: This rank's, among those that it sees.
    """

    def __init__(self, name: str, group: ProcessGroup, gpu: int = 0) -> None:
        self.name, self.group, self.gpu = name, group, gpu
        self.rank, self.size = group.rank, group.size
        self.steps, self.working_seconds = 0, 0.0

    def choose_device(self, name: str, cores: int) -> Device:
        """Return this rank's device, and share the cores among the ranks that run on the same.

        Raises:
            InputError: If the ranks' devices are not of one kind.
        """
        machine = self.group.machine
        sharing = machine.gather(_affinity()).count(_affinity())
        # Under MPI, torch's own default is 1.
        most = torch.get_num_threads() if "OMP_NUM_THREADS" in os.environ else cores
        torch.set_num_threads(max(min(most, cores // sharing), 1))
        device = Device.choose(name, self.gpu)
        if not self.group.agrees(device.name):
            raise InputError("Some ranks lack the GPU that others have. Give all the same kind.")
        if RULES[self.name].shares_gradients and not self.group.agrees(device):
            return Device(device.name, torch.float32)  # or one gradient would give unlike steps
        return device

    def attach(self, network: nn.Module) -> None:
        """Move the network's weights and gradients into the flat buffers that ranks exchange."""
        self.network, self.learner = network, Learner(network)

    def iterations(self, start: int, steps: int) -> Iterator[Iteration]:
        """Start the rule, and yield its iterations. The caller's time counts as work."""
        self.group.barrier()
        self.group.traffic.clear()
        self.rule = RULES[self.name](self.group, self.learner)
        self.began = time.monotonic()
        self.lr_scale, self.fade = self.rule.lr_scale, self.rule.fade
        for iteration in self.rule.iterations(start, steps):
            self.rule.begin()
            if iteration.has_batch:
                self.steps += 1
            started = time.monotonic()
            yield iteration
            self.working_seconds += time.monotonic() - started

    def update(self, step: Step) -> None:
        """Move the weights by the rule. Only the optimiser's own time counts as work."""

        def timed_step() -> None:
            step_started = time.monotonic()
            step()
            self.working_seconds += time.monotonic() - step_started

        started = time.monotonic()
        self.rule.update(timed_step)
        self.working_seconds -= time.monotonic() - started  # `iterations` counts all of it

    def finish(self) -> GroupSummary:
        """Leave the mean of all ranks' weights in the network, and return what each rank did."""
        self.rule.end()
        traffic = self.group.traffic.copy()
        waiting_seconds = time.monotonic() - self.began - self.working_seconds
        own = self.learner.weights.fetch().copy()
        mean = self.learner.weights.host
        self.group.average(mean)
        self.learner.weights.store()
        self._average_statistics()
        summary = RankSummary(
            rank=self.rank,
            host=socket.gethostname(),
            steps=self.steps,
            exchanges=traffic["exchanges"],
            bytes=traffic["bytes"],
            waiting_seconds=round(waiting_seconds, 2),
            distance=float(np.linalg.norm(own - mean) / np.linalg.norm(mean)),
        )
        ranks = self.group.gather(summary)
        return GroupSummary(self.name, max(rank.distance for rank in ranks), ranks)

    def _average_statistics(self) -> None:
        """Average BatchNorm's statistics, which each rank gathered alone, by the ranks' steps."""
        steps = np.array(self.group.gather(self.steps))
        weight = steps[self.rank] / steps.mean() if steps.any() else 1
        buffers = [b for name, b in self.network.named_buffers() if "running_" in name]
        if buffers:
            values = (nn.utils.parameters_to_vector(buffers) * weight).cpu()
            self.group.average(values.numpy())
            for buffer, mean in zip(buffers, torch.split(values, [b.numel() for b in buffers])):
                buffer.copy_(mean.view_as(buffer))


def _affinity() -> set[int]:
    """Return the numbers of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))
