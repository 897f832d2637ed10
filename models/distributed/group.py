"""MPI ranks that wait by test and sleep, as a blocking call would spin a core that others need."""

import time
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
from mpi4py import MPI

from ...core.errors import InputError
from ...core.lazy import cached_property
from ..gpus import gpus, visible_gpus

BUSY_S, IDLE_S = 2e-5, 2e-3
"""Seconds between two tests while a message moves, and while another rank is awaited."""


def wait(*requests: MPI.Request, longest_s: float = BUSY_S) -> None:
    """Return once all requests are complete, with pauses that grow to `longest_s` seconds.

    A large message moves only while it is tested, so by default the pauses stay short.
    """
    pause = BUSY_S
    while not MPI.Request.Testall(requests):
        time.sleep(pause)
        pause = min(pause * 1.5, longest_s)


class ProcessGroup:
    """Some MPI ranks and their collective operations, which all of them must call together.

    Args:
        comm: The mpi4py communicator.
        node_size: How many ranks of a machine form a node. By default all do.
        rings: Whether to average by rings within and then across nodes, or by MPI's allreduce.
        traffic: Counts this rank's `exchanges` and the `bytes` that it sends. Subgroups share it.
    """

    def __init__(
        self,
        comm: Any = MPI.COMM_WORLD,
        node_size: int | None = None,
        rings: bool = False,
        traffic: Counter[str] | None = None,
    ) -> None:
        self.comm, self.node_size, self.rings = comm, node_size, rings
        self.rank: int = comm.rank
        self.size: int = comm.size
        self.traffic = Counter() if traffic is None else traffic
        if rings and not self.agrees((self.node.size, self.across.size)):
            raise InputError('Nodes differ in their number of ranks. Use `allreduce = "mpi"`.')

    @cached_property
    def machine(self) -> "ProcessGroup":
        """The ranks that share memory. All ranks must ask at once, as for the next two."""
        return ProcessGroup(self.comm.Split_type(MPI.COMM_TYPE_SHARED), traffic=self.traffic)

    @cached_property
    def node(self) -> "ProcessGroup":
        """This rank's node: the machine, or `node_size` ranks of it."""
        machine = self.machine
        node_number = machine.rank // (self.node_size or machine.size)
        return ProcessGroup(machine.comm.Split(node_number), traffic=self.traffic)

    @cached_property
    def across(self) -> "ProcessGroup":
        """The ranks that have this one's place in their nodes."""
        return ProcessGroup(self.comm.Split(self.node.rank), traffic=self.traffic)

    def own_gpu(self, device: str) -> int | None:
        """Return this rank's GPU among those that it sees, or None if other ranks have them all.

        Args:
            device: The job's. A rank that is to use the CPU gets 0.
        """
        count, seen = 0, None
        try:
            seen = visible_gpus() if (count := gpus(device)) else None
        finally:  # a rank whose GPU is refused must not leave the others waiting
            visible = self.machine.gather(seen)
        number = visible[: self.machine.rank].count(seen) if count else 0
        return None if number >= count > 0 else number

    def count_exchange(self, sent: float) -> None:
        """Add one exchange, in which this rank sent `sent` bytes, to the traffic."""
        if self.size > 1:
            self.traffic.update(exchanges=1, bytes=int(sent))

    def barrier(self) -> None:
        """Return once every rank has come here."""
        wait(self.comm.Ibarrier(), longest_s=IDLE_S)

    def gather(self, value: Any) -> list[Any]:
        """Return every rank's small value, in the order of the ranks."""
        self.barrier()
        return self.comm.allgather(value)

    def agrees(self, value: Hashable) -> bool:
        """Return whether all ranks have the same small value."""
        return len(set(self.gather(value))) == 1

    def broadcast(self, array: np.ndarray) -> None:
        """Overwrite the array with that of rank 0."""
        self.barrier()
        wait(self.comm.Ibcast(array))
        if self.rank == 0:
            self.traffic.update(bytes=array.nbytes * (self.size - 1))

    def average(self, array: np.ndarray) -> None:
        """Overwrite the array with its mean over the ranks.

        The bytes are counted as for a ring, which is the least that it can take.
        """
        self.barrier()
        if self.rings:
            self._sum_by_rings(array, [self.node, self.across])
        else:
            wait(self.comm.Iallreduce(MPI.IN_PLACE, array))
        array /= self.size
        self.count_exchange(2 * array.nbytes * (self.size - 1) / self.size)

    def _sum_by_rings(self, array: np.ndarray, rings: list["ProcessGroup"]) -> None:
        """Sum in place: reduce-scatter round each ring on an ever smaller share, then gather."""
        ring, *outer = rings
        shares = np.array_split(array, ring.size)

        def share(back: int) -> np.ndarray:
            return shares[(ring.rank - back) % ring.size]

        def pass_on(sent: np.ndarray, received: np.ndarray) -> np.ndarray:
            right, left = (ring.rank + 1) % ring.size, (ring.rank - 1) % ring.size
            wait(ring.comm.Irecv(received, left), ring.comm.Isend(sent, right))
            return received

        for back in range(1, ring.size):
            share(back + 1)[:] += pass_on(share(back), np.empty_like(share(back + 1)))
        if outer:
            self._sum_by_rings(share(0), outer)
        for back in range(ring.size - 1):
            pass_on(share(back), share(back + 1))
