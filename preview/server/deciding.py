"""What a reviewer's request adds to the review: one line, or none."""

import json
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.status import Change, Status
from ...results.decisions import is_mapped
from ...results.features import DECIMALS
from ...results.layers import in_map
from ...results.pictures import nearby
from ...results.pictures.window import Window
from ...results.review import SAME_ID_M, Decision, Entry, Name, Review
from ...results.view import View
from ...tiling.grid import WGS84, Block, project
from .messages import DecisionRequest

MOST_CORNERS = 2000


class BadShapeError(InputError):
    """A shape was refused, and nothing was written."""


class Subject(NamedTuple):
    """What a decision is about.

    Attributes:
        name: What the review calls it.
        shape: Its geometry as it was proposed or drawn, in the grid's CRS.
        is_unmapped_loss: Whether it was never mapped, and is gone by a later photo.
        is_drawn: Whether it is an addition that a reviewer has drawn.
    """

    name: Name
    shape: shapely.Geometry
    is_unmapped_loss: bool = False
    is_drawn: bool = False


def line_for(
    view: View,
    request: DecisionRequest,
    reviewer: str,
    subject: Subject,
    standing: Entry | None,
    review: Review,
) -> dict[str, Any] | None:
    """Return the line that a request adds to a review, given the entry that stands on its subject.

    None is added if the request was saved before, would overrule a decision that its reviewer has
    not seen, or would take back another reviewer's.
    """
    if request.uid in review.by_uid:
        return None
    line: dict[str, Any] = dict(zip(("class", "status", "id"), subject.name))
    line |= {"decision": request.decision, "reviewer": reviewer, "uid": request.uid}
    line["geometry"] = shapely.geometry.mapping(project(subject.shape, view.crs, WGS84))
    line |= {"change": Change.GONE} if subject.is_unmapped_loss else {}
    line |= {"drawn": True} if subject.is_drawn else {}
    if not request.decision:
        own = review.by_uid.get(request.undoes) if request.undoes else standing
        if not own or own.undoes or own.reviewer != reviewer:
            return None
        return line | {"undoes": own.uid}
    stands = standing.decision if standing else None
    agrees = stands == request.decision and not request.outline
    if "seen" in request.model_fields_set and stands not in (None, request.seen) and not agrees:
        return None
    if request.outline and not subject.is_drawn:
        if subject.name[1] == Status.UNSEEN or request.decision != Decision.ACCEPTED:
            raise BadShapeError("Only an accepted addition, new outline or move takes an outline.")
        _require_near(checked_outline(view, request), subject.shape)
        return line | {"outline": request.outline}
    if request.outline:
        before = review.shape(standing) if standing else None
        _require_unmapped(view, request.kind, subject.shape, before)
    elif standing and stands and standing.outline and not subject.is_drawn:
        line["outline"] = standing.outline
    return line


def checked_outline(view: View, request: DecisionRequest) -> shapely.Geometry:
    """Return a request's outline in the grid's CRS. Raise `BadShapeError` if it is unusable."""
    drawn = shapely.from_geojson(json.dumps(request.outline), on_invalid="ignore")
    feature_class = next(one for one in view.classes if one.name == request.kind)
    is_plain = drawn and not drawn.has_z and drawn.geom_type != "GeometryCollection"
    if not is_plain or shapely.get_dimensions(drawn) != feature_class.geometry:
        raise BadShapeError(f"A {feature_class.noun} is a {feature_class.geometry.name.lower()}.")
    if shapely.get_num_coordinates(drawn) > MOST_CORNERS:
        raise BadShapeError(f"It has over {MOST_CORNERS:,} corners.")
    if not shapely.transform(drawn, lambda xy: xy.round(DECIMALS)).is_valid:
        raise BadShapeError("Its outline crosses itself.")
    is_near = shapely.box(*view.bounds).contains(drawn)
    if not (is_near and (outline := project(drawn, WGS84, view.crs)).intersects(view.ground)):
        raise BadShapeError("It lies outside the job's area.")
    return outline


def _require_near(outline: shapely.Geometry, change: shapely.Geometry) -> None:
    if outline.distance(change) > SAME_ID_M:
        raise BadShapeError(
            f"It lies over {SAME_ID_M} m from the change. Reject that, and draw the missed one."
        )


def _require_unmapped(
    view: View, kind: str, outline: shapely.Geometry, before: shapely.Geometry | None
) -> None:
    """Refuse a drawn addition that no export would have, or that the map would have twice.

    `before` is its own earlier outline. A label that may be gone is no obstacle.
    """
    if Block(*view.grid.owners(np.array([outline]))[0].tolist()) not in view.blocks:
        raise BadShapeError("It lies outside the job's area.")
    place = project(outline.point_on_surface(), view.crs, WGS84)
    around = nearby.map_within(view, Window.around(place.x, place.y, outline.length, view.grid))
    is_doubted = (around.status == Status.UNSEEN) & (around.review != Decision.REJECTED)
    is_own = shapely.equals_exact(around.geometry.to_numpy(), before, tolerance=0.01)
    others = around[in_map(around) & ~is_doubted & ~is_own]
    added = others.geometry[(others.kind == kind) & (others.status == Status.ADDED)]
    swallows = any(2 * (one & outline).area > one.area for one in added)
    if swallows or is_mapped(others, kind, outline):
        raise BadShapeError("The map has one there already. Correct that one, or reject it first.")
