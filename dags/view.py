"""Handing a run, finished or not, to the preview and the report."""

from ..results.view import View
from .planning.job import Job
from .reporting.dates import older_photo
from .workflow import Mapping, Result


def make_view(result: Result) -> View:
    """Return the stores and settings that the preview and the report show of a result."""
    run, plan, last = result.run, result.run.plan, result.last
    newest_first = [one.mapping for one in reversed(last.history)]
    if plan.job.rounds:
        other_way = Mapping(
            last, result.scope, result.policy._replace(moves=not result.moves)
        )  # until a new choice is exported
        mends = [mapping.mend for mapping in (result.mapping, other_way, *newest_first)]
        maps, proposals = [mend.store for mend in mends], [mend.proposals for mend in mends]
    else:
        maps, proposals = [result.mapping.vectorise.store], []
    photos, shown = result.mapping.photos.tiled, result.mapping.mend.vectorise.predict.imagery
    earlier = photos[0].source if plan.streams else photos[0].store
    predictions = [mapping.mend.vectorise.predict for mapping in newest_first]
    predict = next((one for one in predictions if one.folder.exists()), predictions[0])
    return View(
        folder=run.folder,
        area=plan.ground,
        blocks=result.export.blocks,
        scenes=shown.scenes,
        image=photos[-1].source if plan.streams else shown.store,
        scene_numbers=shown.scene_numbers,
        probabilities=predict.store,
        labels=run.labels.store,
        maps=maps,
        classes=tuple(plan.bundle.feature_classes),
        mends=bool(plan.job.rounds),
        keeps_pixels=not plan.streams,
        moves=result.moves and not result.policy.trusts_map,
        moved_over_m=result.export.moved_over_m,
        odds=tuple(result.calibrate.odds.items()),
        imagery_credit=imagery_credit(plan.job),
        labels_credit=run.labels.notes().get("attribution", ""),
        proposals=proposals,
        trusts_map=result.policy.trusts_map,
        takes_reshapes=plan.job.reshape,
        mapped=plan.mapped,
        earlier=earlier if plan.job.later else None,
        earlier_scenes=plan.scenes if plan.job.later else (),
        older_photo=older_photo(run),
    )


def imagery_credit(job: Job) -> str:
    """Return the attribution that a job's imagery asks for, or an empty string."""
    return "Imagery: USDA NAIP" if job.uses_naip else ""
