"""The numbers of the minibatches, handed out by rank 0 to whoever is ready for one."""

import threading

import numpy as np
from mpi4py import MPI

from .group import IDLE_S, ProcessGroup, wait

ASK, GIVE = 1, 2


class Tickets:
    def __init__(self, team: ProcessGroup, start: int) -> None:
        self.team, self.next = team, start
        self.wanted, self.given = np.zeros(1, np.int64), np.zeros(1, np.int64)
        self.requests: list[MPI.Request] = []
        self.lock, self.closed = threading.Lock(), threading.Event()
        self.clerk = threading.Thread(target=self._serve, daemon=True)
        self.clerk.start()

    def ask(self, count: int) -> None:
        """The answer travels while the caller goes on."""
        self.wanted[0], comm = count, self.team.comm
        if self.team.rank:
            self.requests = [comm.Irecv(self.given, 0, GIVE), comm.Isend(self.wanted, 0, ASK)]
        else:
            self.given[0] = self._draw(count)

    def take(self) -> int:
        """The first of the numbers that were asked for."""
        wait(*self.requests, longest_s=IDLE_S / 4)
        return int(self.given[0])

    def close(self) -> None:
        """Once every rank has taken its last."""
        self.closed.set()
        self.clerk.join()

    def _draw(self, count: int) -> int:
        with self.lock:
            self.next += count
            return self.next - count

    def _serve(self) -> None:
        comm, status, number = self.team.comm, MPI.Status(), np.zeros(1, np.int64)
        while self.team.rank == 0 and not self.closed.wait(IDLE_S):
            while comm.Iprobe(MPI.ANY_SOURCE, ASK, status):
                comm.Recv(number, status.source, ASK)
                number[0] = self._draw(int(number[0]))
                comm.Send(number, status.source, GIVE)
