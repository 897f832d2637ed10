"""Gathering the stages' summaries into `metrics.json`."""

import shlex
from collections.abc import Callable, Iterable
from importlib.metadata import version

from ...core.classes import FeatureClass
from ...core.secrets import redact
from ...core.status import Change
from ...pipeline.metrics import (
    ClassChanges,
    Comparison,
    GridMetrics,
    MappedGround,
    Metrics,
    PhotoOffset,
    RoundMetrics,
    SceneMetrics,
    SelfTest,
)
from ...results.report.digest import Digest
from ...sources.imagery.scenes import Scene
from ..graphs.rounds import Round
from ..jobs.plan import Plan
from ..planning.schedule import ADAPTING_STEPS
from ..workflow import Result, Run
from .dates import older_photo
from .imagery import describe_views
from .privacy import public_settings, short_name, with_numbered_hosts

WELL_MATCHED = 0.9
"""Two photos that match on a smaller share of their ground get a warning."""
Shown = Callable[[str], str]
"""Turns a path or a URL into what a message shows of it."""


def gather_metrics(result: Result, digest: Digest) -> Metrics:
    """Return the metrics of an exported result, given the digest of its reviewed map.

    They are made to be passed on, so they name no folder, host or service.
    """
    run, plan = result.run, result.run.plan
    last, site, notes = result.last, plan.site, result.label_notes
    labels, comparison = last.labels.summary, _comparison(result, digest)
    grid = GridMetrics(crs=site.grid.crs, resolution=site.grid.resolution, blocks=len(site.blocks))
    return Metrics(
        version=version("mapmend"),
        result=result.export.folder.name,
        models=plan.models,
        job=public_settings(plan.job),
        attribution=notes.get("attribution"),
        labels_date=notes.get("labels_date"),
        grid=grid,
        area_km2=round(site.area.area / 1e6, 3),
        imaged_km2=round(digest.imaged_m2 / 1e6, 3),
        mapped_ground=mapped_ground(plan),
        scenes=_scenes(site.scenes),
        given=labels.counts if labels else {},
        skipped=last.labels.skipped(),
        common_shift=last.shift.on_ground(),
        rounds=[_round_metrics(one) for one in result.last.history],
        calibration=last.calibrate.fits if last.calibrate else {},
        stopped=result.last.stop_reason or "not yet: more rounds are to come",
        map=digest.counts,
        review=digest.review,
        moves_applied=bool(plan.job.rounds)
        and result.policy.moves
        and not result.policy.trusts_map,
        routine_moves=digest.routine_moves,
        changes=_changes(result, digest) if plan.job.rounds else {},
        comparison=comparison,
        review_bytes=result.review.size,
        precision=digest.precision,
        learned_nothing=result.mapping.detections.assess.unlearned,
        older_photo=older_photo(run),
        warnings=_warnings(result, comparison, short_name),
    )


def with_whole_paths(metrics: Metrics, result: Result) -> Metrics:
    """Return a result's metrics for its own machine, where the warnings' commands can be run."""
    return metrics.model_copy(update={"warnings": _warnings(result, metrics.comparison, redact)})


def _warnings(result: Result, comparison: Comparison | None, shown: Shown) -> list[str]:
    """Return why the map is not to be taken as checked."""
    run = result.run
    warnings = [_learned_nothing(result)] if result.mapping.detections.assess.unlearned else []
    if not (warnings or comparison):
        unfamiliar = result.mapping.detections.probabilities.unfamiliar()
        if unfamiliar or (describe_views(run.plan) and not run.plan.recipe.steps):
            warnings = [_unfamiliar(run, unfamiliar, shown)]
    if misfits := result.mapping.mended and result.mapping.mended.misfits():
        warnings.append(_does_not_fit(misfits))
    return warnings + (_doubts(comparison) if comparison else [])


def _does_not_fit(misfits: dict[str, float]) -> str:
    """Return how much of each layer is not in the photo, what follows, and likely causes."""
    shares = " and ".join(f"{share:.0%} of the {layer}" for layer, share in misfits.items())
    return (
        f"The map does not fit the photo: about {shares} do not show where the map has them, so "
        "many verdicts may be false. Likely causes: some labels lie over 10 m off (check each "
        "source's CRS and datum); they are of another time; the photo is too coarse; or the model "
        "is too weak. Look at them in `mapmend serve`."
    )


def _scenes(scenes: Iterable[Scene]) -> list[SceneMetrics]:
    return [
        SceneMetrics(name=one.name, date=one.date, stretch=one.stretch, nir_stretch=one.nir_stretch)
        for one in scenes
    ]


def _comparison(result: Result, digest: Digest) -> Comparison | None:
    if not (result.last.offset and digest.differences):
        return None
    return Comparison(
        later_scenes=_scenes(result.mapping.photos[-1].scenes),
        offset=PhotoOffset(**result.last.offset.record().model_dump()),
        changes=digest.differences.amounts,
    )


def _doubts(comparison: Comparison) -> list[str]:
    """Return a warning for each layer of which most is gone, or could not be judged.

    Another is for ground where the photos share nothing, as no verdict there can be trusted.
    """
    causes = {
        Change.GONE: "Unless there was a disaster, the later photo is too unlike the earlier",
        Change.UNSURE: "A photo lacks data there or is clouded, or the model is too weak",
    }
    warnings = [
        f"Most of the {layer} are `{change}`. {cause}: look at both in `mapmend serve`."
        for layer, amounts in comparison.changes.items()
        for change, cause in causes.items()
        if 2 * amounts[change].features > sum(amount.features for amount in amounts.values())
    ]
    if (matched := comparison.offset.matched) < WELL_MATCHED:
        warnings.append(
            f"The photos do not match on {1 - matched:.0%} of their common ground. Either little "
            "is left the same there, or a scene is misplaced and its changes are false: look at "
            "both in `mapmend serve`."
        )
    return warnings


def mapped_ground(plan: Plan) -> dict[str, MappedGround]:
    """Return by layer the extent of the labels that cover only a part of the imagery."""
    classes, mapped = plan.classes, plan.training.mapped
    areas = {one.layer: mapped[one.name].area for one in classes if one.name in mapped}
    return {
        layer: MappedGround(area_km2=round(m2 / 1e6, 6), share=round(m2 / plan.site.ground.area, 4))
        for layer, m2 in areas.items()
    }


def class_changes(
    feature_class: FeatureClass,
    digest: Digest,
    is_by_rule: bool,
    self_test: SelfTest,
) -> ClassChanges:
    """Return a class's counts, and how its changes were decided.

    Args:
        feature_class: The class.
        digest: Of the reviewed map.
        is_by_rule: Whether a fixed rule decided its additions.
        self_test: The class's in the last round. It is empty if no fault was planted.
    """
    name, recalls = feature_class.name, self_test.get(Change.NEW, {}).values()
    hidden, came_back = sum(one.planted for one in recalls), sum(one.found for one in recalls)
    return ClassChanges(
        misplaced=digest.misplaced[name],
        reshapes=digest.reshapes[name],
        reshaped=digest.reshaped[name],
        candidates=digest.candidates[name],
        reasons=dict(sorted(digest.reasons[name].items())),
        self_test=self_test,
        hidden=hidden or None,
        came_back=round(came_back / hidden, 3) if hidden else None,
        additions_by_rule=is_by_rule,
    )


def _changes(result: Result, digest: Digest) -> dict[str, ClassChanges]:
    """Return `class_changes` by layer."""
    by_rule = mended.by_rule if (mended := result.mapping.mended) else set()
    tests = result.last.outcome.record().metrics.self_test
    return {
        one.layer: class_changes(one, digest, one.name in by_rule, tests.get(one.layer, {}))
        for one in result.run.plan.recipe.bundle.feature_classes
    }


def _learned_nothing(result: Result) -> str:
    """Return which classes the model cannot see, what that means for the map, and likely causes."""
    if result.run.plan.job.rounds:
        return result.mapping.detections.assess.diagnosis(
            "They were NOT checked: none was added or judged."
        )
    return result.mapping.detections.assess.diagnosis("The map has none of them.")


def _unfamiliar(run: Run, names: list[str], shown: Shown) -> str:
    """Return that the model hesitates over some classes or needs a view, and how to adapt it."""
    job, classes = run.plan.job, run.plan.recipe.bundle.trained_classes
    command = ["mapmend", "run", "--init", shown(str(job.init)), "--steps", str(ADAPTING_STEPS)]
    command += [word for source in job.imagery for word in ("--imagery", shown(source))]
    command += ["--area", shown(job.area)] if job.area else []
    command += ["--year", str(job.year)] if job.year else []
    command += ["--bands", ",".join(map(str, job.bands))] if job.bands else []
    command += ["--nodata", str(job.nodata)] if job.nodata is not None else []
    command += ["--labels", "LABELS"] if any(one.is_base for one in classes) else []
    command += [word for one in classes if one.is_own for word in ("--class", f"{one.name}=LABELS")]
    command += ["--rounds", "0", "--out", shown(f"{run.folder.root}-adapted")]
    layers = " and ".join(one.layer for one in classes if one.name in names)
    views = describe_views(run.plan)
    sign = f"is much less sure of {layers} here" if names else f"had to see {views}"
    return (
        f"This imagery is unlike the model's own: the model {sign}, so expect a worse map. "
        f"To adapt it, with labels of each class for a part of the ground: {shlex.join(command)}"
    )


def _round_metrics(finished: Round) -> RoundMetrics:
    metrics = finished.outcome.record().metrics
    return metrics.model_copy(update={"training": with_numbered_hosts(metrics.training)})
