"""Which way up a job's model sees the ground: the grid, the model's north, each flight's view."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import shapely

from ...core.errors import MapmendError
from ...core.folder import RunFolder
from ...models.bundle import Bundle
from ...models.inference.engines import Engine, load_engine
from ...models.inference.views import AS_IT_IS, choose_turn, choose_view, turned_whole
from ...models.turning import turn_between
from ...pipeline.survey.flights import flights
from ...sources.imagery.scenes import Scene
from ...tiling.grid import WGS84, crs_for, north_angles, project, steady_wkt
from ..jobs.job import Job
from ..jobs.photo import Photo
from ..jobs.plan import Plan
from ..jobs.recipe import FlightView, Recipe
from ..jobs.site import Site, on_grid
from ..migration.plans import stored_plan

ALBERS = "EPSG:5070"
CONUS = shapely.Polygon(
    [(-125.5, 49.5), (-125.5, 32), (-117, 31), (-97, 24), (-80, 24), (-66, 44), (-66, 49.5)]
)
"""In degrees, where the bundles that record no north were trained on `ALBERS`."""
ALBERS_NORTHS = -14, -7, 0, 7, 14
"""Where north points on `ALBERS`, from the west coast to the east coast."""


def choose_crs_and_north(
    job: Job,
    scenes: Sequence[Scene],
    area: shapely.Geometry,
    ground: shapely.Geometry,
    earlier: Plan | None,
) -> tuple[str, float | None]:
    """Return the CRS of a job's grid, and its model's `Bundle.north`.

    The grid is turned as the model is, so that the imagery is resampled only once.

    Args:
        job: The settings.
        scenes: The job's, if they are found yet.
        area: The job's, in degrees.
        ground: The part of the area that has imagery.
        earlier: The run folder's plan. The same ground keeps its grid, and with that its models.
    """
    north = _recorded_north(Path(job.init)) if job.init else 0
    if north is None:
        north = _albers_north(ground)
    if not (earlier and _is_same_ground(scenes, area, earlier.site)):
        return crs_for(ground, north), north
    if earlier.recipe.bundle.north is None:
        north = Bundle.read(Path(job.init)).north if job.init else None
    return earlier.site.grid.crs, north


def _is_same_ground(scenes: Sequence[Scene], area: shapely.Geometry, site: Site) -> bool:
    """Return whether a site has these scenes, or this area in degrees if either has no scenes."""
    if scenes and site.scenes:
        known = {scene.identity for scene in site.scenes}
        inside = {scene.identity for scene in scenes if area.intersects(scene.frame)}
        return {*site.photo_stamps[0]} <= {scene.identity for scene in scenes} and inside <= known
    if not np.isfinite(project(area, WGS84, site.grid.crs).bounds).all():
        return False
    return steady_wkt(on_grid(area, site.grid), 3) == site.area_wkt


def _recorded_north(bundle: Path) -> float | None:
    """Return the north that a bundle records, or else the run folder that it lies in."""
    north, folder = Bundle.read(bundle).north, RunFolder(bundle.parent)
    if north is None and bundle == folder.model:
        with suppress(MapmendError, ValueError):  # it was copied to where no plan is
            return stored_plan(folder).trained_north
    return north


def _albers_north(ground: shapely.Geometry) -> float:
    """Return the north of a bundle that records none, if it was trained on some ground."""
    if not CONUS.contains(middle := ground.point_on_surface()):
        return 0
    xy = shapely.get_coordinates(project(middle, WGS84, ALBERS))
    return round(float(north_angles(xy, ALBERS)[0]), 1)


def with_views(plan: Plan) -> Recipe:
    """Return the recipe of a plan that uses its `init` model as it is, with views that suit it.

    If nothing records the model's north, the one of which it is surest replaces the guess.
    """
    init, bundle = Path(str(plan.job.init)), plan.recipe.bundle
    if not (plan.site.scenes and bundle.decisiveness):
        return plan.recipe
    engine = load_engine(init, "cpu", plan.job.precision)
    if bundle.north is not None and _recorded_north(init) is None:
        turns = [turn_between(bundle.north, other) for other in ALBERS_NORTHS]
        turn = choose_turn(engine, bundle, _images(plan.photos[0], bundle), turns)
        bundle = bundle.model_copy(update={"north": round(bundle.north + turn, 1)})
    return plan.recipe.replace(bundle=bundle, views=tuple(_flight_views(plan, engine, bundle)))


def _flight_views(plan: Plan, engine: Engine, bundle: Bundle) -> Iterator[FlightView]:
    """Yield the view of each flight that the model is surer of in another than the plain one."""
    for photo in plan.photos:
        for flight in map(photo.part, flights(photo.scenes, photo.outlines.geometries)):
            if (view := choose_view(engine, bundle, _images(flight, bundle))) != AS_IT_IS:
                yield FlightView(scenes=tuple(scene.stamp for scene in flight.scenes), view=view)


def _images(photo: Photo, bundle: Bundle) -> list[np.ndarray]:
    """Return windows from all over a photo, each with north where a model has it."""
    return [
        turned_whole(image, turn_between(photo.grid.north([box])[0], bundle.north))
        for box, image in photo.scattered(bundle.bands)
    ]
