"""The order of the work: tile, then train and mend round by round, then export."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import stamp, write_json
from ..pipeline.align.shift import common_shift
from ..pipeline.mend.block import settled
from ..tiling.grid import Block
from ..tiling.labels.reader import label_stamp
from ..tiling.services.web import is_url
from . import tasks
from .executor.cluster import Cluster, Record, Stage
from .planning.schedule import survey
from .reporting.metrics import describe_round, describe_shift, total
from .workflow import SUMMARY, Round, Run

WAVE = 2048
"""About so many blocks of a streamed job are worked on at a time."""
log = logging.getLogger("mapmend")


def labelling(run: Run) -> Stage:
    return Stage("Tile labels", run.given.folder, partial(tasks.tile_labels, run), [None])


def tiling(run: Run) -> list[Stage]:
    plan = run.plan
    stages = [labelling(run)] if plan.job.labels else []
    stages += [
        Stage("Tile imagery", run.image.folder, partial(tasks.tile_imagery, run), plan.blocks)
    ]
    if plan.job.rounds:
        stages += [
            Stage("Match edges", run.edges, partial(tasks.match_edges, run), plan.train_blocks)
        ]
    return stages


def title(round: Round, what: str) -> str:
    if not round.run.plan.job.rounds:
        return what.capitalize()
    return f"{'Whole area' if round.everywhere else f'Round {round.number}'}: {what}"


def _stage(
    round: Round, what: str, folder: Path, task: Callable[..., Record], blocks: Sequence[Block]
) -> Stage:
    return Stage(title(round, what), folder, partial(task, round), blocks)


def preparing(round: Round) -> Stage:
    blocks = round.run.plan.train_blocks if round.run.plan.steps else []
    return _stage(round, "prepare", round.lessons, tasks.prepare, blocks)


def predicting(round: Round) -> Stage:
    stage = _stage(round, "predict", round.seen.folder, tasks.predict, round.image_blocks)
    return replace(stage, on_gpu=round.run.plan.job.device != "cpu")


def mapping(round: Round) -> list[Stage]:
    stages = [
        predicting(round),
        _stage(round, "vectorise", round.found.folder, tasks.trace, round.image_blocks),
    ]
    if round.run.plan.job.rounds:
        stages += [
            _stage(round, "match", round.votes.folder, tasks.vote, round.image_blocks),
            _stage(round, "align", round.lattice.folder, tasks.align, round.lattice_blocks),
            _stage(round, "mend", round.mended.folder, tasks.mend_block, round.map_blocks),
        ]
    return stages


def exporting(round: Round) -> list[Stage]:
    once = [None] * bool(round.run.plan.steps)
    return [
        Stage("Calibrate", round.calibration, partial(tasks.calibrate, round), once),
        Stage("Export", round.exported, partial(tasks.export_block, round), round.map_blocks),
    ]


def tiled(run: Run) -> bool:
    shift_known = not run.plan.job.rounds or (run.edges / SUMMARY).exists()
    return run.plan.streams or (
        shift_known
        and run.plan.surveyed
        and run.imaged
        and not any(stage.pending() for stage in tiling(run))
    )


def tile(run: Run, cluster: Cluster) -> Run:
    """Labels come first, as there may be too few. The run that is returned knows how many."""
    if not run.imaged:
        _check_sources((s.path, stamp, s.stamp) for s in run.plan.scenes if not is_url(s.path))
    if run.plan.job.labels and labelling(run).pending():
        _check_sources((path, label_stamp, planned) for path, planned in run.plan.labels.items())
        for done, wanted in enumerate(run.plan.downloads):
            cluster.progress("Fetch labels", done, len(run.plan.downloads))
            wanted.fetch(run.plan.cache)
        if run.plan.downloads:
            cluster.progress("Fetch labels", len(run.plan.downloads), len(run.plan.downloads))
        cluster.finish(labelling(run))
    if not run.plan.surveyed:
        (run := surveyed(run)).plan.write(run.folder)
    if run.plan.streams:
        return run
    for stage in (stages := tiling(run)):
        cluster.finish(stage)
    if run.plan.job.rounds and not (run.edges / SUMMARY).exists():
        peaks = [peak for record in stages[-1].records() for peak in record["peaks"]]
        write_json(run.edges / SUMMARY, {"shift": common_shift(peaks).tolist()})
        log.info(describe_shift(run, len(peaks)))
    cluster.finish(preparing(run.rounds()[-1]))
    return run


def surveyed(run: Run) -> Run:
    """With its labels counted, if they are tiled."""
    if run.plan.surveyed or labelling(run).pending():
        return run
    frames = (frame[frame.home] for frame in map(run.given.read, run.label_blocks))
    return Run(run.folder, run.plan.teaching(survey(frames, run.plan.train_area & run.plan.imaged)))


def mend(round: Round, cluster: Cluster) -> None:
    """Predict with a trained round's model, mend the map, and prepare the next round if any."""
    run = round.run
    if not run.plan.job.rounds:
        round = round.final
    if run.plan.streams:
        return
    for stage in (stages := mapping(round)):
        cluster.finish(stage)
    if run.plan.job.rounds and not round.summary:
        counts: dict[str, Any] = total(stages[-1].records())
        write_json(round.mended.folder / SUMMARY, counts | {"settled": settled(counts)})
        log.info(describe_round(round))
    if not round.stop:
        cluster.finish(preparing(Round(run, round.number + 1)))


def stream(round: Round, cluster: Cluster) -> None:
    """From imagery to vectors, west to east in waves. Pixels go once no neighbour needs them."""
    run, blocks = round.run, round.run.plan.blocks
    chain = *tiling(run), *mapping(round), exporting(round)[-1]
    ends = sorted({block.col + 1 for block in (*blocks[WAVE::WAVE], blocks[-1])})

    def between(west: int, east: int) -> list[Block]:
        return blocks[bisect_left(blocks, (west,)) : bisect_left(blocks, (east,))]

    with cluster.sharing(*chain):
        for number, (west, east) in enumerate(pairwise([blocks[0].col, *ends]), 1):
            for stage, ahead in zip(chain, (2, 1, 0, 0), strict=True):
                name = f"Wave {number} of {len(ends)}: {stage.title.lower()}"
                cluster.finish(replace(stage, title=name, blocks=between(west, east + ahead)))
            for block in between(west - 1, east - (east != ends[-1])):
                run.image.drop(block)
                round.seen.drop(block)


def _check_sources(sources: Iterable[tuple[str, Callable[[Path], str], str]]) -> None:
    """Results are filed under the sources' stamps, so a source must still be what was planned."""
    for path, stamp_of, planned in sources:
        if not Path(path).exists() or stamp_of(Path(path)) != planned:
            raise InputError(
                f"{path} has changed or gone since the plan. Run `mapmend plan` again."
            )
