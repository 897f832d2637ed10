"""`rand`: `adpsgd` on a ring that is shuffled anew for each exchange."""

import numpy as np

from .adpsgd import Gossip


class RandomGossip(Gossip):
    """Gossip with a random neighbour, which mixes the weights of many ranks faster."""

    @staticmethod
    def ring(size: int, number: int) -> list[int]:
        """Return the `size` ranks in a shuffled order, for the offer of this `number`.

        Rank 0 stays and even ranks stay in even places, so ranks need not agree on a number.
        """
        ring, rng = np.arange(size), np.random.default_rng(number)
        rng.shuffle(ring[1::2])
        rng.shuffle(ring[2::2])
        return ring.tolist()
