"""Running stages together in waves, west to east, and dropping pixels once they have been read.

A task reads just what it would if each stage were finished first, so the waves change no result.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import cast

import numpy as np

from ...tiling.grid import Block, Box
from ...tiling.stores import RasterStore
from .base import Executor
from .stage import Stage

NEVER = np.iinfo(np.int32).min
Timetable = list[tuple[int, Block]]
"""Blocks, each after the column of the first stage that it waits for, in the order of those."""


@dataclass(frozen=True)
class Step:
    """A stage, and what its tasks read.

    Attributes:
        stage: Each of its tasks is about one block.
        reads: The stages of earlier steps whose results it reads.
        reach: How many blocks beyond its own a task reads.
        pixels: Its result, if that is dropped.
        further: By block, distant ones that its task reads too, with their neighbours. No step may
            read one that has these.
    """

    stage: Stage
    reads: Sequence[Stage] = ()
    reach: int = 0
    pixels: RasterStore | None = None
    further: Mapping[Block, Sequence[Block]] = field(default_factory=dict)

    @property
    def blocks(self) -> Sequence[Block]:
        """The stage's."""
        return cast(Sequence[Block], self.stage.blocks)

    def boxes(self, block: Block) -> Iterator[Box]:
        """Yield the ranges of columns and rows that a block's task reads."""
        for one, reach in (block, self.reach), *((far, 1) for far in self.further.get(block, ())):
            yield Box(one.col, one.row, one.col + 1, one.row + 1).pad(reach)


class Waves:
    """What is left to do of some steps, and when each block's pixels can go.

    Pixels that were dropped count as lost only where a task that is left would read them.

    Args:
        steps: In order. The first sets the pace.

    Attributes:
        tasks: By stage.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps, lags = steps, dict[Stage, int]()
        for step in steps:
            lags[step.stage] = step.reach + max(map(lags.__getitem__, step.reads), default=0)
        cols, rows = np.transpose([block for step in steps for block in step.blocks])
        self._frame = frame = Box(cols.min(), rows.min(), cols.max() + 1, rows.max() + 1)
        self._last_read = {step.stage: np.full(frame.shape, NEVER, np.int32) for step in steps}
        self.tasks: dict[Stage, Timetable] = {}
        self._drops: dict[RasterStore, Timetable] = {}
        for step in reversed(steps):
            self._plan(step, lags[step.stage] - step.reach)

    def _plan(self, step: Step, lag: int) -> None:
        """Enter a step's tasks and drops. What it reads is made `lag` columns behind the first."""
        tasks, drops, frame = Timetable(), Timetable(), self._frame
        for block in step.blocks:
            last = int(self._last_read[step.stage][block.row - frame.top, block.col - frame.left])
            unneeded = step.pixels.paths(block) if step.pixels and last == NEVER else ()
            if step.stage.damage(block, unneeded):
                boxes = [*step.boxes(block)]
                tasks.append((due := max(box.right for box in boxes) - 1 + lag, block))
                last = max(last, due)
                for box in (box.clip(frame) for box in boxes):
                    for source in step.reads if min(box.shape) > 0 else ():
                        read = self._last_read[source][box.within(frame)]
                        np.maximum(read, due, out=read)
            drops.append((last, block))
        self.tasks[step.stage] = sorted(tasks)
        if step.pixels:
            self._drops[step.pixels] = sorted(drops)

    def run(self, executor: Executor, size: int) -> None:
        """Do the tasks in waves of about `size` blocks of the first step, in whole columns."""
        fronts = sorted({column + 1 for column, _ in self.tasks[self.steps[0].stage][size::size]})
        waves = [*pairwise([NEVER, *fronts, -NEVER])]
        with executor.sharing(*(stage for stage, tasks in self.tasks.items() if tasks)):
            for number, wave in enumerate(waves, 1):
                for stage in (step.stage for step in self.steps):
                    action = stage.title.rpartition(": ")[2].lower()
                    if blocks := _between(self.tasks[stage], *wave):
                        executor.finish_blocks(
                            stage, blocks, f"Wave {number} of {len(waves)}: {action}"
                        )
                for store, drops in self._drops.items():
                    for block in _between(drops, *wave):
                        store.drop(block)


def _between(timetable: Timetable, west: int, east: int) -> list[Block]:
    start, end = (bisect_left(timetable, (column,)) for column in (west, east))
    return [block for _, block in timetable[start:end]]
