"""What the page is told of the run, at `/page/state`."""

from typing import Any

import shapely

from ...core.classes import FeatureClass
from ...core.files import key, read_whole_json
from ...core.records import JsonModel
from ...core.status import Change
from ...dags.reporting.progress import JobProgress, JobState, StageProgress
from ...pipeline.metrics import Amount, ClassChanges, OlderPhoto, StatusCounts
from ...results.pictures.nearby import current_review
from ...results.pictures.rasters import photo_layers
from ...results.report.findings import describe_misses
from ...results.view import View
from ...tiling.antimeridian import continuous
from .features import verdict


class PageClass(JsonModel, frozen=True):
    """What the page needs of a `FeatureClass`."""

    name: str
    layer: str
    noun: str
    geometry: str
    """`polygon` or `line`."""
    colour: tuple[int, int, int]
    scale: float
    mapped: dict[str, Any] | None
    """Its mapped ground as a GeoJSON geometry, unless that is everywhere."""


class PageState(JsonModel, frozen=True):
    """The run as it is now. The page asks again every few seconds."""

    name: str
    """The run folder's."""
    run: str
    """A digest of the folder's path, by which the page notices that another run is served."""
    bounds: tuple[float, ...]
    """The area's west, south, east and north, in degrees."""
    outline: dict[str, Any]
    """The area as a GeoJSON geometry."""
    credits: list[str]
    classes: list[PageClass]
    photos: dict[str, str]
    """The raster layer `before` and `after` the divider."""
    older_photo: OlderPhoto | None
    blocks: int
    mends: bool
    moves: bool
    """Whether the map takes the offsets at the next export."""
    trusts_map: bool
    """If so, the offsets are never applied."""
    takes_reshapes: bool
    """Whether the map takes the new outlines that nobody decided on."""
    counts: dict[str, StatusCounts] | None
    """By layer. None until the map is exported."""
    changes: dict[str, ClassChanges]
    """By layer. Empty until then, too."""
    differences: dict[str, dict[Change, Amount]]
    """By layer, between two photos. Empty until then, and for a job with one photo."""
    finished: bool
    state: JobState
    command: str | None
    stale_exports: tuple[str, ...]
    stage: StageProgress | None
    """The first that is not done."""
    revision: str
    """Changes whenever tiles may have."""
    reviewer: str
    """The name on a decision that has none."""
    decided: int
    """How many decisions the review has had. The page asks for those `since` then."""
    decisions: list[dict[str, Any]]
    """The `verdict` that stands on each feature of those, with its `class`, `change` and `id`."""
    warnings: list[str]
    misses: list[str]
    """What the run's self-test says that the list lacks."""


def page_state(
    view: View, progress: JobProgress, reviewer: str = "", since: int | None = None
) -> PageState:
    """Return the page's state, with the counts and the review as they are on disk now."""
    folder, review = view.folder, current_review(view)
    moves_decided = None if view.trusts_map else review.moves
    news = [] if since is None else dict.fromkeys(one.name for one in review.entries[since:])
    metrics = read_whole_json(folder.metrics) or {}
    return PageState(
        name=folder.root.name,
        run=view.folder_digest,
        bounds=continuous(view.outline).bounds,
        outline=shapely.geometry.mapping(view.outline),
        credits=[_imagery_credit(view), view.labels.credit],
        classes=[_page_class(view, feature_class) for feature_class in view.classes],
        photos=dict(zip(("before", "after"), photo_layers(view))),
        older_photo=view.older_photo,
        blocks=len(view.blocks),
        mends=view.mends,
        moves=view.map.is_moved if moves_decided is None else moves_decided,
        trusts_map=view.trusts_map,
        takes_reshapes=view.takes_reshapes,
        counts=metrics.get("map"),
        changes=metrics.get("changes", {}),
        differences=(metrics.get("comparison") or {}).get("changes", {}),
        finished=progress.finished,
        state=progress.state,
        command=progress.command,
        stale_exports=progress.stale_exports,
        stage=next((stage for stage in progress.stages if stage.done < stage.total), None),
        revision=_revision(view, progress),
        reviewer=reviewer,
        decided=len(review.entries),
        decisions=[
            dict(zip(("class", "change", "id"), name)) | verdict(review.by_name[name])
            for name in news
        ],
        warnings=metrics.get("warnings", []),
        misses=describe_misses(
            {name: ClassChanges(**one) for name, one in metrics.get("changes", {}).items()}
        ),
    )


def _page_class(view: View, feature_class: FeatureClass) -> PageClass:
    mapped = view.mapped_outlines.get(feature_class.name)
    return PageClass(
        name=feature_class.name,
        layer=feature_class.layer,
        noun=feature_class.noun,
        geometry=feature_class.geometry.name.lower(),
        colour=feature_class.colour,
        scale=feature_class.scale,
        mapped=shapely.geometry.mapping(mapped) if mapped else None,
    )


def _imagery_credit(view: View) -> str:
    """Return the imagery's credit, followed by its years."""
    scenes = [scene for photo in view.photos for scene in photo.scenes]
    credit = view.imagery_credit or "Imagery: as given to the job"
    if not view.photo.is_stored:
        credit = f"Zoom in for the photo, which is read from its source. {credit}"
    years = sorted({scene.date[:4] for scene in scenes if scene.date})
    return ", ".join([credit, *years])


def _revision(view: View, progress: JobProgress) -> str:
    """Return a digest of how many blocks are finished. A step of training changes no tile."""
    stages = [row.to_json() for row in progress.stages if not row.stage.lower().endswith("train")]
    maps = [stored.features.folder.name for stored in view.maps]
    return key(stages, maps, view.probabilities.folder.name)
