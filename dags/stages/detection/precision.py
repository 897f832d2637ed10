"""Settling the one number type in which a job predicts."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....core.records import Record
from ....models.inference.engines import fastest_precision
from ...executor.stage import DeviceStage


class PrecisionRecord(Record, frozen=True):
    """`int8`, `bfloat16` or `float32`."""

    precision: str


@dataclass(frozen=True, eq=False)
class ChoosePrecision(DeviceStage[PrecisionRecord]):
    """Asks one worker for its fastest number type, which every block is then predicted in.

    Types round differently, so blocks of unlike workers or attempts would differ at their seams.

    Attributes:
        wanted: The job's `precision`: `auto` or `float32`.
        encoder: That of the job's network.
    """

    wanted: str
    encoder: str

    name, action, record_type = "precision", "choose the precision", PrecisionRecord
    is_regional = False

    @property
    def blocks(self) -> Sequence[None]:
        """The one task."""
        return [None]

    def task(self, block: None) -> PrecisionRecord:
        """Choose for this worker's device, unless the job has named a type."""
        is_free = self.wanted == "auto"
        chosen = fastest_precision(self.encoder, self.device) if is_free else self.wanted
        return PrecisionRecord(precision=chosen)

    def progress(self) -> tuple[int, int]:
        """Return that there is nothing to count."""
        return 0, 0
