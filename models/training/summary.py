"""What a round's training reports. Reading it needs no torch."""

from pathlib import Path

from pydantic import Field
from safetensors import SafetensorError, safe_open

from ...core.records import Record
from ..distributed.summary import RankSummary

METADATA_KEY = "progress"
"""Under which a checkpoint's metadata holds its summary, as JSON."""


class TrainingSummary(Record, frozen=True):
    """How far training has come. A model that is used as it is has only `steps`, which is 0."""

    steps: int
    length: int | None = None
    """In a checkpoint, the steps that the training is to take in all."""
    weights: str | None = None
    """The `weights_digest` of the finished network."""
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


def read_summary(checkpoint: Path) -> TrainingSummary:
    """Return the summary that a checkpoint file holds."""
    with safe_open(checkpoint, "numpy") as file:
        return TrainingSummary.model_validate_json(file.metadata()[METADATA_KEY])


def state_of(checkpoint: Path) -> TrainingSummary:
    """Return the summary in a checkpoint file, or one of no steps if that is unreadable."""
    try:
        return read_summary(checkpoint)
    except (FileNotFoundError, SafetensorError, KeyError, ValueError):
        return TrainingSummary(steps=0)
