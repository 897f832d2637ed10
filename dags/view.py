"""Handing a run, finished or not, to the page, the report and the writers."""

from ..results.finished import FinishedMap
from ..results.view import Labels, Photo, View
from ..sources.services.web import is_url
from .jobs.job import Job
from .jobs.plan import Plan
from .reporting.dates import older_photo
from .stages.inputs.imagery import Imagery
from .workflow import Result


def finished_map(result: Result) -> FinishedMap:
    """Return an exported result with its review."""
    return FinishedMap(make_view(result), result.review)


def make_view(result: Result) -> View:
    """Return a result's stores and settings."""
    run, plan, last, policy = result.run, result.run.plan, result.last, result.policy
    trials, mappings = [one.trial for one in reversed(last.history)], [result.mapping]
    if result.mapping.mended:  # the other choice of moves is shown until a new one is exported
        mappings += last.mapping(last.final, policy._replace(moves=not policy.moves)), *trials
    shown = next((one for one in trials if one.detections.probabilities.folder.exists()), trials[0])
    earlier = shown.maps[0].sight.detections.probabilities.pixels if shown.maps[1:] else None
    return View(
        folder=run.folder,
        area=plan.site.area,
        ground=plan.site.ground,
        blocks=result.export.blocks,
        classes=tuple(plan.classes),
        photos=[*map(_photo, result.mapping.photos)],
        probabilities=shown.detections.probabilities.pixels,
        earlier_probabilities=earlier,
        labels=_labels(result),
        maps=[result.export.stored_map(mapping.features) for mapping in mappings],
        tables=result.export.folder,
        mends=bool(result.mapping.mended),
        trusts_map=policy.trusts_map,
        takes_reshapes=plan.job.reshape,
        mapped=plan.training.mapped,
        older_photo=older_photo(run),
        imagery_credit=imagery_credit(plan.job),
        public_scenes=public_scenes(plan),
    )


def _photo(stage: Imagery) -> Photo:
    is_registered = stage is not stage.tiled and not stage.dropped
    source = stage.tiled.photo.crop
    return Photo(stage.picture, stage.scene_numbers, stage.scenes, source, is_registered)


def _labels(result: Result) -> Labels:
    labels = result.last.labels
    return Labels(
        store=labels.store,
        blocks=labels.owner_blocks,
        notes=result.label_notes,
        column_types=labels.column_types,
        files=labels.paths,
        layers=labels.layers_again,
        layer_choices=labels.sources.layers,
        id_column=labels.sources.id_column,
    )


def public_scenes(plan: Plan) -> set[str]:
    """Return the names of the scenes that the catalogue gave."""
    named = {source for sources in plan.job.photos for source in sources}
    scenes = (one for photo in plan.photos for one in photo.scenes) if plan.job.uses_naip else ()
    return {
        one.name for one in scenes if is_url(one.path) and not (one.digest or one.path in named)
    }


def imagery_credit(job: Job) -> str:
    """Return the attribution that a job's imagery asks for, or an empty string."""
    return "Imagery: USDA NAIP" if job.uses_naip else ""
