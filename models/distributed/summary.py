"""What training over several ranks reports. Reading it needs neither torch nor MPI."""

from typing import NamedTuple

from ...core.records import JsonModel


class RankSummary(JsonModel, frozen=True):
    """What one MPI rank did."""

    rank: int
    host: str
    steps: int
    exchanges: int
    bytes: int
    waiting_seconds: float
    distance: float
    """From its last weights to the mean of all ranks', as a share of that mean's norm."""


class GroupSummary(NamedTuple):
    """What all ranks did. Its fields become those of the `TrainingSummary`."""

    strategy: str
    distance: float
    """The largest of the ranks'."""
    ranks: list[RankSummary]
