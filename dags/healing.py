"""Finding how far a job had come before its folder lost files, and recovering its models.

A damaged block needs nothing here: it is pending again. But a lost summary or model makes a round
look unfinished, and a model that is trained again would not fit the results of the old one.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..core.files import read_whole_json
from ..pipeline.metrics import Metrics
from .executor.stage import Stage
from .guards.outputs import Outputs
from .workflow import Result, Round, Run


def trained_rounds(run: Run) -> Iterator[Round]:
    """Yield each round that has a model, recovered if need be.

    The next round is reached only if this one has its summary by then, so the caller may heal it.
    """
    current = Round(run)
    while True:
        _recover_model(current)
        if not current.train.is_finished:
            return
        yield current
        if current.stop_reason or not current.summary:
            return
        current = current.next()


def was_mended(current: Round) -> bool:
    """Return whether a round had come as far as its map, by what is left of it and after it."""
    if not current.run.plan.job.rounds:
        return False
    following = current.next()
    signs = current.mapping.mend, *Result(current).exporting, following.prepare, following.train
    return _have_records(signs) or _published(current) is not None


def first_damage(run: Run) -> Path | None:
    """Return a file that was made and that the next round's training needs, if one is lost."""
    if run.edges.folder.exists() and not run.edges.is_finished:
        return run.edges.summary_path
    for current in trained_rounds(run):
        if not current.summary and was_mended(current):
            return current.mapping.mend.summary_path
    stages = *run.stages, run.rounds()[-1].prepare
    begun = (stage for stage in stages if stage.folder.exists() and not run.plan.only_streams)
    return next((path for one in begun for b in one.blocks for path in one.damage(b)), None)


def _recover_model(current: Round) -> None:
    """Recover a round's model where it is damaged. Refuse to train one whose results are here."""
    train, model, outputs = current.train, current.run.folder.model, Outputs(current.run.folder)
    if train.is_finished and not train.lost_file:
        if not outputs.knows(model) and _published(current):
            train.require_same_weights(model)
        return
    metrics = _published(current)
    bundle = model if metrics and not outputs.is_edited(model) else None
    train.recover(bundle, metrics.rounds[-1].training if metrics else None)
    if train.plan.steps and not train.is_finished and _have_records(_dependents(current)):
        train.require_whole()


def _dependents(current: Round) -> list[Stage]:
    """Return the stages that follow from a round's model, as far as the next round's."""
    following = current.next()
    stages = [*Result(current, True).all_stages(), *Result(current, False).all_stages()]
    stages += following.prepare, following.train
    return [stage for stage in stages if stage not in (current.prepare, current.train)]


def _published(current: Round) -> Metrics | None:
    """Return the run folder's metrics, if they and so its `model` are of this round's model."""
    if metrics := read_whole_json(current.run.folder.metrics):
        lineages = {Result(current, moves).export.key.lineage for moves in (True, False)}
        if metrics["result"].partition(".")[0] in lineages:
            return Metrics.model_validate(metrics)
    return None


def _have_records(stages: Iterable[Stage]) -> bool:
    return any(any(stage.folder.glob("*.json")) for stage in stages)
