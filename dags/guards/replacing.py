"""Refusing a job that would take the place of another job's results, or of its own input."""

from pathlib import Path

from ...core.errors import InputError
from ...core.files import read_whole_json
from ...core.folder import RunFolder
from ...results.layers import DIFFERENCES, MENDING_LAYERS
from ..executor.stage import SUMMARY
from ..jobs.job import Job
from ..jobs.plan import Plan
from ..workflow import Run

NEUTRAL_SETTINGS = {
    *("rounds", "move", "trust", "add_above", "reshape", "moved_over_m", "device", "precision"),
    *(
        "ranks",
        "strategy",
        "node_size",
        "allreduce",
        "workers",
        "scheduler",
        "connections",
        "cache",
        "review_from",
    ),
}
"""Settings that are never named as the cause of a refusal, as they alone change no model."""


def refuse_replacing(plan: Plan, folder: RunFolder, earlier: Plan | None, only_plans: bool) -> None:
    """Refuse a job that differs from the folder's own, if that has results to lose.

    Two jobs are the same if they read the same labels and imagery, and have the same models. So
    more rounds, another threshold or other workers make no other job. Nor does learning from the
    folder's own review, which is a request to train it again.

    Args:
        plan: The job as it is asked for now.
        folder: Its run folder.
        earlier: The plan that the folder holds, if any.
        only_plans: Whether the job is only recorded, which leaves no map in place of the old one.
    """
    metrics = read_whole_json(folder.metrics) or {}
    if _is_same_job(plan, earlier, folder) if earlier else metrics.get("models") == plan.models:
        return
    trained = _trained_models(folder) - {plan.models}
    if earlier and Run(folder, earlier).round(1).trial.detections.assess.is_blind:
        trained.discard(earlier.models)
    was_trained = any(one["training"]["steps"] for one in metrics.get("rounds", ()))
    results = {
        "trained model": trained or (was_trained and folder.model.exists()),
        "review": folder.review.exists() or folder.review_backup.exists(),
        "finished map": only_plans and folder.metrics.exists(),
    }
    if at_stake := [name for name, is_there in results.items() if is_there]:
        raise InputError(
            f"{folder.root} holds the {' and the '.join(at_stake)} of another job"
            f"{_difference(earlier, plan) if earlier else ''}. Name another `--out`, or give "
            "`--replace` to put this job in its place."
        )


def refuse_overwriting(plan: Plan, folder: RunFolder) -> None:
    """Refuse a job that reads a file where it would write its results."""
    outputs = [folder.work, folder.models, folder.exports, *published_paths(plan, folder)]
    job = plan.job
    for source in filter(None, (*plan.labels.files, job.init, job.area, job.train_area)):
        if any(Path(source).resolve().is_relative_to(output.resolve()) for output in outputs):
            raise InputError(f"The job would overwrite its input {source}. Name another `--out`.")


def published_paths(plan: Plan, folder: RunFolder) -> list[Path]:
    """Return where publishing a job writes or deletes its bundle and its layers."""
    layers = [*MENDING_LAYERS, *(one.layer for one in plan.classes)]
    layers += [DIFFERENCES] * (len(plan.photos) > 1)
    return [
        folder.model,
        *(path for one in layers for path in (folder.layer(one), folder.root / one)),
    ]


def _is_same_job(plan: Plan, earlier: Plan, folder: RunFolder) -> bool:
    if plan.job.learn_from and folder.root.samefile(plan.job.learn_from):
        plan = plan.replace(recipe=plan.recipe.replace(reviewed=earlier.recipe.reviewed))
    if not (plan.recipe.steps or earlier.recipe.steps):
        return plan.inputs == earlier.inputs
    ours, theirs = ((one.training_inputs, one.recipe_settings) for one in (plan, earlier))
    return plan.models == earlier.models or ours == theirs


def _trained_models(folder: RunFolder) -> set[str]:
    """Return the names of the jobs' folders with a model that was trained, and not just copied."""
    return {
        bundle.parent.name
        for job in folder.jobs_models
        for bundle in job.glob("*/")
        if any(bundle.glob("model.*"))
        and (read_whole_json(bundle / SUMMARY) or {}).get("steps") != 0
    }


def _difference(earlier: Plan, plan: Plan) -> str:
    """Return a clause that names the inputs and the settings in which two plans differ."""
    inputs = {
        "imagery": earlier.site.photo_stamps != plan.site.photo_stamps,
        "labels": earlier.labels.stamps != plan.labels.stamps,
        "rounds": bool(earlier.job.rounds) != bool(plan.job.rounds),
    }
    names = [name for name, differs in inputs.items() if differs]
    names += [
        name
        for name in Job.model_fields
        if name not in {*NEUTRAL_SETTINGS, *inputs, "later"}
        and getattr(earlier.job, name) != getattr(plan.job, name)
    ]
    return f", which differs in its {', '.join(f'`{name}`' for name in names)}" if names else ""
