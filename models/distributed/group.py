"""MPI ranks that wait by test and sleep, as a blocking call would spin a core that others need."""

import time
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
from mpi4py import MPI

from ...core.errors import InputError

BUSY_S, IDLE_S = 2e-5, 2e-3


def wait(*requests: MPI.Request, longest_s: float = BUSY_S) -> None:
    """A large message moves only while it is tested, so by default the pauses stay short."""
    pause = BUSY_S
    while not MPI.Request.Testall(requests):
        time.sleep(pause)
        pause = min(pause * 1.5, longest_s)


class ProcessGroup:
    """`tally` counts this rank's exchanges and the bytes that it sends, in all of its teams."""

    def __init__(
        self,
        comm: Any = MPI.COMM_WORLD,
        node_size: int | None = None,
        rings: bool = False,
        tally: Counter[str] | None = None,
    ) -> None:
        self.comm, self.node_size, self.rings = comm, node_size, rings
        self.rank: int = comm.rank
        self.size: int = comm.size
        self.tally = Counter() if tally is None else tally
        if rings and len(set(self.gather((self.node.size, self.across.size)))) > 1:
            raise InputError('Nodes differ in their number of ranks. Use `allreduce = "mpi"`.')

    @cached_property
    def machine(self) -> "ProcessGroup":
        """The ranks that share memory. All ranks must ask at once, as for the next two."""
        return ProcessGroup(self.comm.Split_type(MPI.COMM_TYPE_SHARED), tally=self.tally)

    @cached_property
    def node(self) -> "ProcessGroup":
        """The machine, or `node_size` ranks of it."""
        machine = self.machine
        return ProcessGroup(
            machine.comm.Split(machine.rank // (self.node_size or machine.size)), tally=self.tally
        )

    @cached_property
    def across(self) -> "ProcessGroup":
        """The ranks that have this one's place in their nodes."""
        return ProcessGroup(self.comm.Split(self.node.rank), tally=self.tally)

    def count(self, sent: float) -> None:
        if self.size > 1:
            self.tally.update(exchanges=1, bytes=int(sent))

    def barrier(self) -> None:
        wait(self.comm.Ibarrier(), longest_s=IDLE_S)

    def gather(self, value: Any) -> list[Any]:
        """Every rank's small value."""
        self.barrier()
        return self.comm.allgather(value)

    def broadcast(self, array: np.ndarray) -> None:
        self.barrier()
        wait(self.comm.Ibcast(array))
        self.tally.update(bytes=array.nbytes * (self.size - 1) * (self.rank == 0))

    def average(self, array: np.ndarray) -> None:
        """In place. The bytes are counted as for a ring, which is the least that it can take."""
        self.barrier()
        if self.rings:
            self._sum_by_rings(array, [self.node, self.across])
        else:
            wait(self.comm.Iallreduce(MPI.IN_PLACE, array))
        array /= self.size
        self.count(2 * array.nbytes * (self.size - 1) / self.size)

    def _sum_by_rings(self, array: np.ndarray, rings: list["ProcessGroup"]) -> None:
        """Reduce-scatter round each ring in turn, on an ever smaller share; all-gather back."""
        ring, *outer = rings
        shares = np.array_split(array, ring.size)

        def share(back: int) -> np.ndarray:
            return shares[(ring.rank - back) % ring.size]

        def pass_on(sent: np.ndarray, received: np.ndarray) -> np.ndarray:
            right, left = ((ring.rank + side) % ring.size for side in (1, -1))
            wait(ring.comm.Irecv(received, left), ring.comm.Isend(sent, right))
            return received

        for back in range(1, ring.size):
            share(back + 1)[:] += pass_on(share(back), np.empty_like(share(back + 1)))
        if outer:
            self._sum_by_rings(share(0), outer)
        for back in range(ring.size - 1):
            pass_on(share(back), share(back + 1))
