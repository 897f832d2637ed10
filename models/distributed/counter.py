"""The numbers of the minibatches, handed out by rank 0 to whoever is ready for one."""

import threading

import numpy as np
from mpi4py import MPI

from .group import IDLE_S, ProcessGroup, wait

REQUEST, REPLY = 1, 2
"""MPI tags."""


class BatchCounter:
    """A counter that all ranks share. A thread of rank 0 serves it.

    Args:
        group: The ranks.
        start: The first number to hand out.
    """

    def __init__(self, group: ProcessGroup, start: int) -> None:
        self.group, self.next = group, start
        self.wanted, self.reply = np.zeros(1, np.int64), np.zeros(1, np.int64)
        self.requests: list[MPI.Request] = []
        self.lock, self.closed = threading.Lock(), threading.Event()
        self.comm_thread = threading.Thread(target=self._serve, daemon=True)
        self.comm_thread.start()

    def request(self, count: int) -> None:
        """Ask for `count` numbers in a row. The reply travels while the caller goes on."""
        self.wanted[0] = count
        if self.group.rank == 0:
            self.reply[0] = self._advance(count)
        else:
            comm = self.group.comm
            self.requests = [comm.Irecv(self.reply, 0, REPLY), comm.Isend(self.wanted, 0, REQUEST)]

    def receive(self) -> int:
        """Wait for the reply, and return the first of the numbers that were asked for."""
        wait(*self.requests, longest_s=IDLE_S / 4)
        return int(self.reply[0])

    def close(self) -> None:
        """Stop serving. Call it once every rank has received its last number."""
        self.closed.set()
        self.comm_thread.join()

    def _advance(self, count: int) -> int:
        """Add `count` to the counter, and return its value before."""
        with self.lock:
            self.next += count
            return self.next - count

    def _serve(self) -> None:
        """On rank 0, answer the other ranks' requests until `close`."""
        comm, status, number = self.group.comm, MPI.Status(), np.zeros(1, np.int64)
        while self.group.rank == 0 and not self.closed.wait(IDLE_S):
            # A probe that fails may fetch a request, which only the next probe finds.
            while any(comm.Iprobe(MPI.ANY_SOURCE, REQUEST, status) for _ in range(2)):
                comm.Recv(number, status.source, REQUEST)
                number[0] = self._advance(int(number[0]))
                comm.Send(number, status.source, REPLY)
