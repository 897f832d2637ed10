"""A job's results in words and numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import shapely

from ...pipeline.align.shift import FEWEST_CELLS
from ...tiling.grid import ground_axes
from ..executor.cluster import Record
from ..workflow import Round, Run


def total(records: Iterable[Record]) -> Record:
    """The sum of blocks' records, key by key."""
    sums: Record = {}
    for record in records:
        for name, value in record.items():
            if isinstance(value, dict):
                sums[name] = total([sums.get(name, {}), value])
            else:
                sums[name] = round(sums.get(name, 0) + value, 2)
    return sums


def shift_metres(run: Run) -> dict[str, float]:
    middle = shapely.get_coordinates(run.plan.train_area.centroid)
    east, north = ground_axes(middle, run.plan.grid.crs)[0] @ run.shift
    return {"dx_m": round(east.item(), 2), "dy_m": round(north.item(), 2)}


def describe_shift(run: Run, cells: int) -> str:
    if cells < FEWEST_CELLS:
        return "There are too few buildings to tell whether all labels share a shift."
    if not np.any(run.shift):
        return "Image edges show no shift that is common to all labels."
    words = "By the image edges, all labels belong {dx_m:+.1f} m east and {dy_m:+.1f} m north."
    return words.format(**shift_metres(run))


def describe_round(round: Round) -> str:
    summary: Any = round.summary
    return f"Round {round.number}: {describe_counts(summary)}."


def describe_counts(counts: Record) -> str:
    def statuses(layer: str) -> str:
        numbers = (
            (status, counts[layer].get(status)) for status in ("kept", "moved", "added", "unseen")
        )
        return ", ".join(f"{number:,} {status}" for status, number in numbers if number) or "none"

    return "; ".join(f"{layer} {statuses(layer)}" for layer in ("buildings", "roads"))
