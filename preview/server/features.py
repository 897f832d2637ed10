"""Single features for the page, as GeoJSON."""

from itertools import chain
from typing import Any

import numpy as np
import shapely

from ...core.status import Status
from ...results.features import Feature, to_geojson
from ...results.layers import RESHAPES, select
from ...results.measures import measure
from ...results.pictures import nearby
from ...results.pictures.window import Window
from ...results.review import MISPLACED, RESHAPED, Entry
from ...results.table import Row, Table, rows
from ...results.view import View
from ...tiling.grid import WGS84, project
from ..tiles import vectors
from .messages import FeatureRequest, SearchRequest

SEARCH_M = 200
"""The side of the square around a place in which a feature is looked for."""


def find(view: View, layer: str, request: FeatureRequest) -> Feature | None:
    """Return a vector layer's feature, or None if it is not near the place named."""
    if (named := _named(view, layer, request)) is None:
        return None
    return next(iter(to_features(view, select(named, layer))), None)


def find_change(view: View, layer: str, request: FeatureRequest) -> Row | None:
    """Return a change that a layer has or had before the review, or None if it is not there."""
    if (named := _named(view, layer, request)) is None:
        return None
    changes = (row for row in rows(named) if row.question)
    return next((row for row in changes if (row.question == RESHAPED) == (layer == RESHAPES)), None)


def to_features(view: View, table: Table) -> list[Feature]:
    """Return rows as an export's features, with `class`, `review` and `reviewer`.

    Each also has its `question`, and a place on it as `at`.
    """
    features = to_geojson(measure(table.assign(heights=""), view.photo), view.crs)
    points = project(shapely.point_on_surface(table.geometry.to_numpy()), view.crs, WGS84)
    for feature, row, point in zip(features, rows(table), points):
        feature["question"], properties = row.question or None, feature["properties"]
        feature["at"] = [point.x, point.y]
        if row.is_drawn and row.question == RESHAPED:  # the decision is on its label's move
            feature["question"] = MISPLACED
        properties |= {"class": row.kind, "review": row.review or None}
        properties["reviewer"] = row.reviewer or None
        if row.status == Status.MOVED:
            properties["routine"] = not row.question
        elif row.status == RESHAPED:
            properties["kind"] = row.proposal
    return features


def verdict(entry: Entry | None) -> dict[str, Any]:
    """Return an entry's decision as `review`, with its `reviewer`, `uid` and any `outline`."""
    if not (entry and entry.decision):
        return dict.fromkeys(["review", "reviewer", "uid", "outline"])
    own = {"reviewer": entry.reviewer, "uid": entry.uid, "outline": entry.outline}
    return {"review": entry.decision} | own


def search(view: View, request: SearchRequest) -> Feature | None:
    """Return the reviewed map's feature with an id, a change before any other, or None."""
    blocks = filter(None, (nearby.newest(view, block) for block in view.blocks))
    drawn = (one for one in nearby.current_review(view).drawn if one.name[2] == request.id)
    tables = map(nearby.read_stored, blocks)
    shapes = chain(
        map(nearby.current_review(view).shape, drawn),
        (shape for table in tables for shape in table.geometry[table.id == request.id]),
    )
    for shape in shapes:
        place = project(shape.point_on_surface(), view.crs, WGS84)
        table = nearby.map_within(view, Window.around(place.x, place.y, SEARCH_M, view.grid))
        table = table[(table.id == request.id) & (table.kind == (request.kind or table.kind))]
        ranks = np.where(table.question == request.change, 0, 1 + (table.question == ""))
        for feature in to_features(view, table.iloc[np.argsort(ranks, kind="stable")]):
            return feature
    return None


def _named(view: View, layer: str, request: FeatureRequest) -> Table | None:
    """Return the rows of a class and id near a place, or None if that is far from the area."""
    west, south, east, north = view.bounds
    if not (west <= request.lon <= east and south <= request.lat <= north):
        return None
    table = vectors.within(
        view, layer, Window.around(request.lon, request.lat, SEARCH_M, view.grid)
    )
    return table[(table.kind == request.kind) & (table.id == request.id)]
