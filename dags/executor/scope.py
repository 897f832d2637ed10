"""A stage's place in a job."""

from dataclasses import dataclass
from pathlib import Path

from ...core.folder import RunFolder
from ..jobs.region import Region


@dataclass(frozen=True)
class Scope:
    """Where a stage works and writes, and what the progress calls it.

    Attributes:
        folder: The run folder.
        models: The folder of the job's models.
        code: The digest of the code that planned the job.
        region: The ground to work on.
        drops_pixels: Whether a stage's pixels are deleted once their last reader is done.
        round_number: From 1. It is 0 for the stages that come before the rounds.
        heading: The start of a stage's title, such as `Round 2`, or nothing.
        subject: The end of a stage's title, such as `, later photo`, or nothing.
    """

    folder: RunFolder
    models: Path
    code: str
    region: Region
    drops_pixels: bool = False
    round_number: int = 0
    heading: str = ""
    subject: str = ""

    def title(self, action: str) -> str:
        """Return a stage's line in the progress, such as `Round 2: predict`."""
        start = f"{self.heading}: {action}" if self.heading else action.capitalize()
        return start + self.subject
