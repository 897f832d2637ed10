"""Handing a run, finished or not, to the page, the report and the writers."""

from ..results.finished import FinishedMap
from ..results.view import Labels, Photo, View
from ..sources.services.web import is_url
from .planning.job import Job
from .planning.plan import Plan
from .reporting.dates import older_photo
from .workflow import Mapping, Result, Run


def finished_map(result: Result) -> FinishedMap:
    """Return an exported result with its review."""
    return FinishedMap(make_view(result), result.review)


def make_view(result: Result) -> View:
    """Return a result's stores and settings."""
    run, plan, last = result.run, result.run.plan, result.last
    newest_first, mappings = [one.mapping for one in reversed(last.history)], [result.mapping]
    if plan.job.rounds:  # the other choice of moves is shown until a new one is exported
        other_way = Mapping(last, result.scope, result.policy._replace(moves=not result.moves))
        mappings += other_way, *newest_first
    predictions = [mapping.mend.vectorise.predict for mapping in newest_first]
    predict = next((one for one in predictions if one.folder.exists()), predictions[0])
    return View(
        folder=run.folder,
        area=plan.area,
        ground=plan.ground,
        blocks=result.export.blocks,
        classes=tuple(plan.bundle.feature_classes),
        photos=_photos(result),
        probabilities=predict.store,
        labels=_labels(run),
        maps=[result.export.stored_map(mapping.mend) for mapping in mappings],
        tables=result.export.folder,
        mends=bool(plan.job.rounds),
        trusts_map=result.policy.trusts_map,
        takes_reshapes=plan.job.reshape,
        mapped=plan.mapped,
        older_photo=older_photo(run),
        imagery_credit=imagery_credit(plan.job),
        public_scenes=public_scenes(plan),
    )


def _photos(result: Result) -> list[Photo]:
    """Return the photos, with the later one as it is laid on the earlier."""
    tiled, streams = result.mapping.photos.tiled, result.run.plan.streams
    shown = [*tiled[:-1], result.mapping.mend.vectorise.predict.imagery]
    return [
        Photo(original.source if streams else one.store, one.scene_numbers, one.scenes)
        for original, one in zip(tiled, shown)
    ]


def _labels(run: Run) -> Labels:
    plan, labels = run.plan, run.labels
    return Labels(
        store=labels.store,
        blocks=labels.owner_blocks,
        notes=labels.notes(),
        column_types=labels.column_types,
        files=plan.label_files,
        layers=labels.layers_again,
        layer_choices=plan.layers,
        id_column=plan.job.id_column,
    )


def public_scenes(plan: Plan) -> set[str]:
    """Return the names of the scenes that the catalogue gave."""
    job = plan.job
    scenes = (*plan.scenes, *plan.later_scenes) if job.uses_naip else ()
    remote = (one for one in scenes if is_url(one.path) and not one.digest)
    return {scene.name for scene in remote if scene.path not in (*job.imagery, *job.later)}


def imagery_credit(job: Job) -> str:
    """Return the attribution that a job's imagery asks for, or an empty string."""
    return "Imagery: USDA NAIP" if job.uses_naip else ""
