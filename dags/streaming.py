"""Mapping an area that is too large to keep its pixels: which stage reads which, and how far."""

from math import ceil

from ..pipeline.align import offsets
from ..pipeline.dates import register
from ..pipeline.mend import block as mending
from ..pipeline.vectorise import centrelines
from .executor.base import Executor
from .executor.stage import Stage
from .executor.waves import Step, Waves
from .stages.vectorise import Vectorise
from .workflow import Result


def stream(result: Result, executor: Executor) -> None:
    """Go from the imagery to the map of the whole area in waves."""
    waves = Waves(_steps(result))
    for photo in result.mapping.photos.tiled:
        if waves.tasks[photo]:
            with photo.naming_damage():
                photo.require_unchanged()
    waves.run(executor, result.run.plan.wave_blocks)


def _steps(result: Result) -> list[Step]:
    mapping, grid = result.mapping, result.run.plan.grid
    photos, node_m = mapping.photos, grid.coarse.resolution

    def blocks(metres: float) -> int:
        return ceil(grid.pixels(metres) / grid.block_size)

    def detecting(vectorise: Vectorise) -> list[Step]:
        predict, photo = vectorise.predict, vectorise.predict.imagery
        return [
            Step(predict, [photo], 1, predict.store),
            Step(vectorise, [photo, predict], blocks(centrelines.HALO_M)),
        ]

    steps = [Step(photo, pixels=photo.store) for photo in photos.tiled]
    steps += detecting(mapping.vectorise)
    if not result.run.plan.job.rounds:
        return steps
    if similarity := photos.similarity:
        later, reach = similarity.later, blocks(register.SUPPORT_M + 3 * register.CELL * node_m)
        steps.append(Step(later, photos.tiled, reach, later.store))
        steps.append(Step(similarity, [photos.imagery, later], 1, similarity.store))
        steps += detecting(mapping.mend.vectorise)
    correlate, reach = mapping.correlate, blocks(offsets.SUPPORT_M + 5 * offsets.CELL * node_m)
    evidence: list[Stage] = [*(step.stage for step in steps), mapping.align]
    return [
        *steps,
        Step(correlate, [photos.imagery, mapping.predict], 1, correlate.store),
        Step(mapping.align, [correlate], reach),
        Step(
            mapping.mend, evidence, 1 + blocks(mending.HALO_M), further=result.run.census.distant()
        ),
    ]
