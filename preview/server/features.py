"""Single features for the page, as GeoJSON."""

from ...core.status import Status
from ...results.features import Feature, to_geojson
from ...results.layers import RESHAPES, select
from ...results.measures import measure
from ...results.pictures.window import Window
from ...results.review import RESHAPED, Entry
from ...results.table import Row, Table, rows
from ...results.view import View
from ..tiles import vectors
from .messages import FeatureRequest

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
    """Return rows as an export's features, with `class`, `review`, `reviewer` and a `question`."""
    features = to_geojson(measure(table.assign(heights=""), view.photo), view.crs)
    for feature, row in zip(features, rows(table)):
        feature["question"], properties = row.question or None, feature["properties"]
        properties |= {"class": row.kind, "review": row.review or None}
        properties["reviewer"] = row.reviewer or None
        if row.status == Status.MOVED:
            properties["routine"] = not row.question
        elif row.status == RESHAPED:
            properties["kind"] = row.proposal
    return features


def verdict(entry: Entry | None) -> dict[str, str | None]:
    """Return an entry's decision as `review`, and its `reviewer`. Both may be None."""
    if not (entry and entry.decision):
        return {"review": None, "reviewer": None}
    return {"review": entry.decision, "reviewer": entry.reviewer}


def _named(view: View, layer: str, request: FeatureRequest) -> Table | None:
    """Return the rows of a class and id near a place, or None if that is far from the area."""
    west, south, east, north = view.bounds
    if not (west <= request.lon <= east and south <= request.lat <= north):
        return None
    table = vectors.within(
        view, layer, Window.around(request.lon, request.lat, SEARCH_M, view.grid)
    )
    return table[(table.kind == request.kind) & (table.id == request.id)]
