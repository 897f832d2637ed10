"""Refusing a job that would take the place of another job's results, or of its own input."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...core.errors import InputError
from ...core.files import read_whole_json
from ...core.folder import RunFolder
from ...results.layers import DIFFERENCES, MENDING_LAYERS
from ..executor.keys import SUMMARY
from ..planning.job import Job
from ..planning.plan import Plan
from ..workflow import Round, Run

NEUTRAL_SETTINGS = {
    *("rounds", "move", "trust", "add_above", "reshape", "moved_over_m", "device", "ranks"),
    *("strategy", "node_size", "allreduce", "workers", "scheduler", "connections", "cache"),
}
"""Settings that are never named as the cause of a refusal, as they alone change no model."""


def refuse_replacing(run: Run, earlier: Plan | None, only_plans: bool) -> None:
    """Refuse a job that differs from the folder's own, if that has results to lose.

    Two jobs are the same if they read the same labels and imagery, and have the same models. So
    more rounds, another threshold or other workers make no other job. Nor does learning from the
    folder's own review, which is a request to train it again.

    Args:
        run: The job as it is asked for now.
        earlier: The plan that its folder holds. Without one, the work folders tell.
        only_plans: Whether the job is only recorded, which leaves no map in place of the old one.
    """
    folder, trained = run.folder, _trained_models(run.folder)
    if earlier and run.plan.job.learn_from and folder.root.samefile(run.plan.job.learn_from):
        run = Run(folder, run.plan.replace(reviewed=earlier.reviewed))
    stored = Run(folder, earlier) if earlier else None
    rounds = max((int(lineage.partition("-")[0]) for lineage in trained), default=1)
    kept = _lineages(run, rounds)
    if stored:
        is_same = (
            kept == _lineages(stored, rounds) and stored.plan.photo_stamps == run.plan.photo_stamps
        )
        trained -= {one.train.key.lineage for one in stored.rounds() if one.mapping.assess.is_blind}
    else:
        labels = {path.name.partition(".")[0] for path in folder.work.glob("labels-*")}
        is_same = trained | labels <= kept
    results = {
        "trained model": bool(trained - kept) or _has_trained_bundle(folder),
        "review": folder.review.exists() or folder.review_backup.exists(),
        "finished map": only_plans and folder.metrics.exists(),
    }
    if not is_same and (at_stake := [name for name, is_there in results.items() if is_there]):
        raise InputError(
            f"{folder.root} holds the {' and the '.join(at_stake)} of another job"
            f"{_difference(earlier, run.plan) if earlier else ''}. Name another `--out`, or give "
            "`--replace` to put this job in its place."
        )


def refuse_overwriting(plan: Plan, folder: RunFolder) -> None:
    """Refuse a job that reads a file where it would write its results."""
    outputs = [folder.model, folder.work, folder.exports]
    if plan.job.later:
        outputs.append(folder.layer(DIFFERENCES))
    for layer in *MENDING_LAYERS, *(one.layer for one in plan.bundle.feature_classes):
        outputs += [folder.layer(layer), folder.root / layer]
    for source in filter(None, (*plan.labels, plan.job.init, plan.job.area, plan.job.train_area)):
        if any(Path(source).resolve().is_relative_to(output.resolve()) for output in outputs):
            raise InputError(f"The job would overwrite its input {source}. Name another `--out`.")


def _trained_models(folder: RunFolder) -> set[str]:
    """Return the lineages of the models that were trained in a folder, and not just copied in."""
    return {
        model.name.partition(".")[0]
        for model in folder.work.glob("*-model-*")
        if any(model.glob("model.*")) and (read_whole_json(model / SUMMARY) or {}).get("steps") != 0
    }


def _has_trained_bundle(folder: RunFolder) -> bool:
    """Return whether the published bundle was trained here. It outlasts a purge of `work/`."""
    rounds = (read_whole_json(folder.metrics) or {}).get("rounds", ())
    return folder.model.exists() and any(one["training"]["steps"] for one in rounds)


def _lineages(run: Run, rounds: int) -> set[str]:
    """Return the lineages of a job's labels, and of its models in so many rounds."""
    return {
        run.labels.key.lineage,
        *(one.train.key.lineage for one in islice(_rounds(run), rounds)),
    }


def _rounds(run: Run) -> Iterator[Round]:
    current = Round(run)
    while True:
        yield current
        current = current.next()


def _difference(earlier: Plan, plan: Plan) -> str:
    """Return a clause that names the inputs and the settings in which two plans differ."""
    names = [
        name
        for name in Job.model_fields
        if name not in {*NEUTRAL_SETTINGS, "labels", "imagery", "later"}
        and getattr(earlier.job, name) != getattr(plan.job, name)
    ]
    inputs = {
        "imagery": earlier.photo_stamps != plan.photo_stamps,
        "labels": earlier.label_stamps != plan.label_stamps,
        "rounds": bool(earlier.job.rounds) != bool(plan.job.rounds),
    }
    names[:0] = [name for name, differs in inputs.items() if differs]
    return f", which differs in its {', '.join(f'`{name}`' for name in names)}" if names else ""
