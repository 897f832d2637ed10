"""What a round's training reports. Reading it needs no torch."""

from pydantic import Field

from ...core.records import JsonModel, Record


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


class TrainingSummary(Record, frozen=True):
    """How far training has come. A model that is used as it is has only `steps`, which is 0."""

    steps: int
    loss: float | None = None
    """A running mean over the last minibatches."""
    lr_scale: float = Field(1, alias="pace")
    """The learning rate, as a multiple of one rank's."""
    device: str | None = None
    thresholds: dict[str, float] | None = None
    strategy: str | None = None
    distance: float | None = None
    """The largest of the ranks'."""
    ranks: list[RankSummary] | None = None
