"""Taking a job through its stages: tiling, a round of mending, and the final map."""

from . import healing
from .executor.base import Executor
from .planning.planner import with_schedule
from .planning.schedule import survey
from .planning.survey import Sample
from .streaming import stream
from .workflow import Result, Round, Run


def tile(run: Run, executor: Executor) -> Run:
    """Do as `heal` does, and prepare the next round's targets."""
    run = heal(run, executor)
    executor.finish(run.rounds()[-1].prepare)
    return run


def heal(run: Run, executor: Executor) -> Run:
    """Tile what is not tiled, and make whole again every round that was mended.

    Returns:
        The run, with the classes and steps that its labels allow.
    """
    run = _tile_inputs(run, executor)
    for current in healing.trained_rounds(run):
        executor.finish(current.prepare)
        if healing.was_mended(current):
            for stage in current.mapping.stages:
                executor.finish(stage)
    return run


def _tile_inputs(run: Run, executor: Executor) -> Run:
    """Tile the labels and the imagery. The labels come first, as there may be too few to go on."""
    for photo in run.photos.tiled:
        if not (run.plan.only_streams or photo.is_finished):
            with photo.naming_damage():
                photo.require_unchanged()
    if run.labels.pending():
        with run.labels.naming_damage():
            run.labels.fetch(executor.progress)
        executor.finish(run.labels)
    executor.finish(run.census)
    if not run.plan.surveyed:
        run = surveyed(run)
        run.plan.amend(run.folder)
    if not run.plan.only_streams:
        for stage in run.stages:
            executor.finish(stage)
    return run


def surveyed(run: Run) -> Run:
    """Return a run whose plan has counted the labels, if they are tiled and it had not."""
    plan = run.plan
    if plan.surveyed or run.labels.pending() or run.census.pending():
        return run
    if plan.sample_size:
        if not plan.scenes:
            return run
        plan = plan.replace(sample=run.census.sample())
    frames = run.labels.frames(plan.sample.blocks if plan.sample else ())
    amounts = survey(frames, plan.bundle.feature_classes, plan.train_ground)
    sample = Sample.of(run.labels.frames(), plan.bundle.feature_classes, plan.ground)
    return Run(run.folder, with_schedule(plan, amounts, sample))


def mend(current: Round, executor: Executor) -> None:
    """Map with a trained round's model, and prepare the next round's targets if one follows."""
    plan = current.run.plan
    if plan.only_streams:
        return
    mapping = current.mapping if plan.job.rounds or plan.sample else Result(current).mapping
    for stage in mapping.stages:
        executor.finish(stage)
    if not current.stop_reason:
        executor.finish(current.next().prepare)


def export(result: Result, executor: Executor) -> None:
    """Map the whole area, and write each block's parts of the map."""
    if (plan := result.run.plan).streams:
        if plan.sample and not plan.job.rounds:  # no round's map says that the sample is mapped
            mend(result.last, executor)
        stream(result, executor)
    else:
        for stage in result.mapping.stages:
            executor.finish(stage)
    for stage in result.exporting:
        executor.finish(stage)
