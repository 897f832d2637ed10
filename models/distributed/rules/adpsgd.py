"""`adpsgd`: while it computes, a rank averages its weights with one neighbour on a ring.

The weights that count lie in host memory, where a thread averages them whatever the rank is doing.
Even ranks offer and odd ones answer. On an odd ring the last rank offers to rank 0, which itself
offers only to odd ranks, so no wait can come round.
"""

import threading
from collections.abc import Iterator

import numpy as np
from mpi4py import MPI

from ..flat import Learner
from ..group import IDLE_S, ProcessGroup, wait
from ..strategy import Step, Turn
from ..tickets import Tickets
from .rule import UpdateRule

OFFER, MEAN = 3, 4


class Gossip(UpdateRule):
    def __init__(self, team: ProcessGroup, learner: Learner) -> None:
        super().__init__(team, learner)
        self.offers = team.rank % 2 == 0 and team.size > 1
        self.answers = team.rank % 2 == 1 or (team.rank == 0 and team.size % 2 == 1)
        self.weights.fetch()
        self.lock, self.ended = threading.Lock(), False
        self.due, self.done = threading.Semaphore(0), threading.Semaphore(0)
        self.courier = threading.Thread(target=self._serve, daemon=True)
        self.courier.start()

    @staticmethod
    def ring(size: int, number: int) -> list[int]:
        """The ranks in order, for a rank's offer of this number."""
        return list(range(size))

    @classmethod
    def partner(cls, rank: int, size: int, number: int) -> int:
        ring = cls.ring(size, number)
        rightwards = number % 2 == 0 or (rank == 0 and size % 2 == 1)
        return ring[(ring.index(rank) + (1 if rightwards else -1)) % size]

    def turns(self, start: int, steps: int, share: int = 1) -> Iterator[Turn]:
        self.tickets, self.share = Tickets(self.team, start), share
        self.tickets.ask(share)
        while (first := self.tickets.take()) < steps:
            yield Turn(first, first, min(first + share, steps))

    def begin(self) -> None:
        if self.offers:
            self.due.release()

    def update(self, step: Step) -> None:
        self.tickets.ask(self.share)
        if self.offers:
            self.done.acquire()
        with self.lock:
            self.weights.store()
            step()
            self.weights.fetch()

    def end(self) -> None:
        self.team.barrier()  # others may still be offering
        self.ended = True
        self.courier.join()
        self.tickets.close()
        self.weights.store()

    def _serve(self) -> None:
        comm, status, number = self.team.comm, MPI.Status(), 0
        ours, theirs = self.weights.host, np.empty_like(self.weights.host)
        while not self.ended:
            if self.answers and comm.Iprobe(MPI.ANY_SOURCE, OFFER, status):
                wait(comm.Irecv(theirs, status.source, OFFER))
                with self.lock:
                    theirs += ours
                    ours[:] = np.multiply(theirs, 0.5, out=theirs)
                wait(comm.Isend(theirs, status.source, MEAN))
            elif self.due.acquire(timeout=IDLE_S if self.answers else 0.1):
                partner = self.partner(self.team.rank, self.team.size, number)
                with self.lock:
                    wait(comm.Isend(ours, partner, OFFER))
                    wait(comm.Irecv(ours, partner, MEAN))
                number += 1
                self.done.release()
            else:
                continue
            self.team.count(ours.nbytes)
