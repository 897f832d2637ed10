"""Running stages together in waves, west to east, and dropping pixels once they have been read.

A task reads just what it would if each stage were finished first, so the waves change no result.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import cast

import numpy as np

from ...tiling.grid import Block, Box
from ...tiling.stores import RasterStore
from ..jobs.job import Job
from .cores import cpu_count
from .stage import Stage

WAVE_BLOCKS, WORKER_BLOCKS = 2048, 16
"""About so many blocks make a wave: on a cluster, and for each worker on one machine."""
NEVER = np.iinfo(np.int32).min
Timetable = list[tuple[int, Block]]
"""Blocks, each after the column of the first stage that it waits for, in the order of those."""
Window = tuple[slice, slice]
"""Rows and columns in an array with an element for each block."""


def wave_blocks(job: Job) -> int:
    """Return about how many blocks make a wave where a job runs."""
    if job.scheduler:
        return WAVE_BLOCKS
    return min(WORKER_BLOCKS * (job.workers or cpu_count()), WAVE_BLOCKS)


def in_waves(stages: Sequence[Stage]) -> list[Stage]:
    """Return those of some stages, in order, that drop pixels or read such stages by block."""
    members: list[Stage] = []
    for stage in stages:
        if stage.dropped or any(halo and source in members for source, halo in stage.inputs):
            members.append(stage)
    return members


class Waves:
    """What is left to do of some stages, and when each block's pixels can go.

    Pixels that were dropped count as lost only where a task that is left would read them.

    Args:
        stages: As `in_waves` returns them. The first sets the pace.
    """

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        cols, rows = np.transpose([block for stage in stages for block in _blocks(stage)])
        self._frame = frame = Box(cols.min(), rows.min(), cols.max() + 1, rows.max() + 1)
        self._distant = {stage: stage.distant_blocks() for stage in stages}
        self._due: dict[Stage, np.ndarray] = {}
        for stage in stages:
            self._due[stage] = self._earliest(stage)
        self._last_read = {stage: np.full(frame.shape, NEVER, np.int32) for stage in stages}
        self._tasks: dict[Stage, Timetable] = {}
        self._drops: dict[RasterStore, Timetable] = {}
        for stage in reversed(stages):
            self._plan(stage)

    @property
    def busy(self) -> list[Stage]:
        """The stages that have a task left."""
        return [stage for stage in self.stages if self._tasks[stage]]

    def run(self, size: int) -> Iterator[tuple[Stage, list[Block], str]]:
        """Yield a stage, some of its blocks and their title, for the caller to finish in turn.

        Args:
            size: About how many blocks of the first stage make a wave, in whole columns.
        """
        fronts = sorted({column + 1 for column, _ in self._tasks[self.stages[0]][size::size]})
        waves = [*pairwise([NEVER, *fronts, -NEVER])]
        for number, wave in enumerate(waves, 1):
            for stage in self.stages:
                if blocks := _between(self._tasks[stage], *wave):
                    action = stage.title.rpartition(": ")[2].lower()
                    yield stage, blocks, f"Wave {number} of {len(waves)}: {action}"
            for store, drops in self._drops.items():
                for block in _between(drops, *wave):
                    store.drop(block)

    def _reads(self, stage: Stage, block: Block) -> Iterator[tuple[Stage, Window]]:
        """Yield each input in the waves that a block's task reads, with the blocks read."""
        for source, halo in stage.inputs:
            if halo and source in self._distant:
                yield source, self._around(block, halo.reach(stage.grid))
                for far in self._distant[stage].get(block, ()):
                    yield source, self._around(far, 1)

    def _around(self, block: Block, reach: int) -> Window:
        """Return the blocks within some reach of one, as slices of an array over all blocks."""
        row, col = block.row - self._frame.top, block.col - self._frame.left
        rows, cols = (slice(max(at - reach, 0), max(at + reach + 1, 0)) for at in (row, col))
        return rows, cols

    def _earliest(self, stage: Stage) -> np.ndarray:
        """Return for each block the column of the first stage that its task waits for."""
        due = np.full(self._frame.shape, NEVER, np.int32)
        for block in _blocks(stage):
            waits = (self._due[one][at].max(initial=NEVER) for one, at in self._reads(stage, block))
            due[self._around(block, 0)] = max([block.col, *waits])
        return due

    def _plan(self, stage: Stage) -> None:
        """Enter a stage's tasks and drops, once those of all its readers are entered."""
        tasks, drops, pixels = Timetable(), Timetable(), stage.dropped
        for block in _blocks(stage):
            own = self._around(block, 0)
            due, last = self._due[stage][own].item(), self._last_read[stage][own].item()
            if stage.damage(block, pixels.paths(block) if pixels and last == NEVER else ()):
                tasks.append((due, block))
                last = max(last, due)
                for source, window in self._reads(stage, block):
                    read = self._last_read[source][window]
                    np.maximum(read, due, out=read)
            drops.append((last, block))
        self._tasks[stage] = sorted(tasks)
        if pixels:
            self._drops[pixels] = sorted(drops)


def _blocks(stage: Stage) -> Sequence[Block]:
    return cast(Sequence[Block], stage.blocks)


def _between(timetable: Timetable, west: int, east: int) -> list[Block]:
    start, end = (bisect_left(timetable, (column,)) for column in (west, east))
    return [block for _, block in timetable[start:end]]
