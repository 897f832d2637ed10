"""Taking a job through its stages: tiling, the rounds, and the final map."""

import logging

from .executor.base import Executor
from .graphs.rounds import Round
from .planning.recipes import with_recipe
from .planning.schedule import survey
from .planning.survey import LabelSample
from .workflow import Result, Run

log = logging.getLogger("mapmend")


def tile(run: Run, executor: Executor) -> Run:
    """Make all that the next round's training needs.

    Returns:
        The run, with the recipe that its labels allow.
    """
    if not run.plan.recipe.is_surveyed:
        run = _surveyed(run, executor)
        run.plan.amend(run.folder)
    if not (current := run.current_round()).stop_reason:
        executor.make(lambda: run.round(current.number).tiles)
        executor.make(lambda: () if current.is_trained else run.round(current.number).training_data)
    return run


def _surveyed(run: Run, executor: Executor) -> Run:
    """Tile and count the labels. They come before the imagery, as there may be too few to go on."""
    executor.make(lambda: [run.labels])
    plan, labels = run.plan, run.labels
    blocks, classes = labels.owner_blocks, plan.labels.classes
    if plan.streaming:
        executor.make(lambda: [run.census])
        census = run.census
        counts = {block: census.record(block).counts for block in labels.blocks_in(plan.trainable)}
        streaming = plan.streaming.sampled(plan.site, counts, plan.recipe.bundle.classes)
        plan, blocks = plan.replace(streaming=streaming), [*streaming.sample]
        if plan.recipe.reviewed:
            log.info("Of the review, only the decisions in the sampled blocks are learnt.")
    amounts = survey(labels.frames(blocks), classes, plan.training.ground)
    sample = LabelSample.of(labels.frames(labels.owner_blocks), classes, plan.site.ground)
    return Run(run.folder, with_recipe(plan, amounts, sample))


def finish_round(run: Run, number: int, executor: Executor) -> Round:
    """Train what is left of a round, map with it, and make what the next one's training needs."""
    executor.make(lambda: run.round(number).networks)
    executor.make(lambda: [run.round(number).outcome])
    tile(run, executor)
    return run.round(number)


def export(run: Run, number: int, executor: Executor) -> Result:
    """Map the whole area with a round's networks, and write each block's feature table."""
    moves = Result(run, run.round(number)).policy.moves  # a reviewer may change it meanwhile
    executor.make(lambda: Result(run, run.round(number), moves).stages)
    return Result(run, run.round(number), moves)
