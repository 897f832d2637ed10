"""`adpsgd`: while it computes, a rank averages its weights with one neighbour on a ring.

A thread averages a copy of the weights in host memory, whatever the rank is doing. Now and then the
rank merges: it adds what the averaging has changed to its weights, and renews the copy.
Even ranks offer and odd ones answer. On an odd ring the last rank offers to rank 0, which itself
offers only to odd ranks, so no wait can come round.
"""

import threading
from collections.abc import Iterator

import numpy as np
from mpi4py import MPI

from ..counter import BatchCounter
from ..flat import Learner
from ..group import IDLE_S, ProcessGroup, wait
from ..strategy import Iteration, Step
from .rule import UpdateRule

OFFER, HALF = 3, 4
"""MPI tags: for a rank's weights, and for the answer, which is half of their difference."""
MOST_SCALED = 8
"""More ranks take the learning rate of so many, as no higher one has been measured to help."""
LOCAL_STEPS = {"cpu": 1, "cuda": 10}
"""By device, the most steps between two merges. A GPU's step is quicker than an exchange."""
FEWEST_MERGES = 50
"""A short training merges more often, to reach so many, or the ranks would end far apart."""


class Gossip(UpdateRule):
    """Asynchronous decentralised parallel SGD on a fixed ring."""

    def __init__(self, group: ProcessGroup, learner: Learner) -> None:
        super().__init__(group, learner)
        # Averaging spreads a step thinly over the ring, so steps are longer than in lockstep.
        # Between seldom merges, such steps would carry the ranks too far apart.
        learners = min(group.size, MOST_SCALED)
        self.period = LOCAL_STEPS.get(self.weights.tensor.device.type, 1)
        self.lr_scale, self.fade = learners ** (0.75 if self.period == 1 else 0.5), learners**0.4
        self.offers = group.rank % 2 == 0 and group.size > 1
        self.answers = group.rank % 2 == 1 or (group.rank == 0 and group.size % 2 == 1)
        self.change = np.zeros_like(self.weights.fetch())
        self.local_steps = 0
        self.lock, self.ended = threading.Lock(), False
        self.due, self.done = threading.Semaphore(0), threading.Semaphore(0)
        self.comm_thread = threading.Thread(target=self._serve, daemon=True)
        self.comm_thread.start()

    @staticmethod
    def ring(size: int, number: int) -> list[int]:
        """Return the `size` ranks in their order on the ring, for the offer of this `number`."""
        return list(range(size))

    @classmethod
    def partner(cls, rank: int, size: int, number: int) -> int:
        """Return the neighbour that gets a rank's offer of this `number`: each side in turn."""
        ring = cls.ring(size, number)
        rightwards = number % 2 == 0 or (rank == 0 and size % 2 == 1)
        return ring[(ring.index(rank) + (1 if rightwards else -1)) % size]

    def iterations(self, start: int, steps: int, batches: int = 1) -> Iterator[Iteration]:
        """Yield iterations as fast as this rank takes them, each of `batches` minibatches.

        A rank asks for its next while it works, but not for the last ones, which it would keep
        from a rank that is ready sooner.
        """
        lap = batches * self.group.size
        self.period = max(min(self.period, steps // (lap * FEWEST_MERGES)), 1)
        self.counter = BatchCounter(self.group, start)
        self.counter.request(batches)
        while (first := self.counter.receive()) < steps:
            if asks_ahead := first + 2 * lap < steps:
                self.counter.request(batches)
            yield Iteration(first, first, min(first + batches, steps))
            if not asks_ahead:
                self.counter.request(batches)

    def begin(self) -> None:
        """Start an exchange of the weights that were just merged, if this rank makes offers."""
        if self.offers and not self.local_steps:
            self.due.release()

    def update(self, step: Step) -> None:
        """Step, and merge if that is due."""
        step()
        self.local_steps += 1
        if self.local_steps >= self.period:
            self._merge()

    def end(self) -> None:
        """Answer offers until all ranks are done, and leave the last weights in the network."""
        if self.local_steps:
            self._merge()
        self.group.barrier()  # others may still be offering
        self.ended = True
        self.comm_thread.join()
        self.counter.close()
        self._merge()

    def _merge(self) -> None:
        """Wait for this rank's own offer, and make the weights and their shared copy equal."""
        if self.offers and self.local_steps:
            self.done.acquire()
        with self.lock:
            self.weights.add(self.change)
            self.weights.fetch()
            self.change.fill(0)
        self.local_steps = 0

    def _serve(self) -> None:
        """Answer offers, and make those that are due, until `end`."""
        comm, status, number = self.group.comm, MPI.Status(), 0
        ours, half = self.weights.host, np.empty_like(self.change)
        while not self.ended:
            if self.answers and comm.Iprobe(MPI.ANY_SOURCE, OFFER, status):
                wait(comm.Irecv(half, status.source, OFFER))
                with self.lock:
                    half -= ours
                    half *= 0.5
                    ours += half
                    self.change += half
                wait(comm.Isend(half, status.source, HALF))
            elif self.due.acquire(timeout=IDLE_S if self.answers else 0.1):
                partner = self.partner(self.group.rank, self.group.size, number)
                with self.lock:
                    wait(comm.Isend(ours, partner, OFFER), comm.Irecv(half, partner, HALF))
                    self.change -= half
                    if self.answers:  # or nobody reads the copy before the next merge
                        ours -= half
                number += 1
                self.done.release()
            else:
                continue
            self.group.count_exchange(ours.nbytes)
