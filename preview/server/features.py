"""Single features for the page, as GeoJSON."""

from collections.abc import Sequence

import geopandas as gpd
import pandas as pd

from ...core.status import Status
from ...results.pictures import vectors
from ...results.pictures.window import Window
from ...results.review import RESHAPED, Entry
from ...results.view import View
from ...results.writers.finished import Feature
from ...results.writers.properties import to_geojson
from .messages import FeatureRequest

SEARCH_M = 200
"""The side of the square around a place in which a feature is looked for."""


def find(view: View, layer: str, request: FeatureRequest) -> Feature | None:
    """Return a vector layer's feature, or None if it is not near the place named."""
    west, south, east, north = view.bounds
    if not (west <= request.lon <= east and south <= request.lat <= north):
        return None
    window = Window.around(request.lon, request.lat, SEARCH_M, view.grid)
    frame = vectors.within(view, layer, window)
    if not len(frame):
        return None
    is_named = ((frame.kind == request.kind) & (frame.id == request.id)).to_numpy()
    if not is_named.any():
        return None
    entry = vectors.entries(view, frame)[is_named.argmax()]  # it takes the neighbours to tell
    return to_features(view, frame[is_named], [entry])[0]


def to_features(view: View, rows: pd.DataFrame, entries: Sequence[Entry | None]) -> list[Feature]:
    """Return rows as an export's features, with `class`, `review` and `reviewer` as well.

    Args:
        view: The run.
        rows: As `vectors` reads them.
        entries: The review's on each.
    """
    features = to_geojson(gpd.GeoDataFrame(rows), view.scene_numbers, view.scenes)
    for feature, row, entry in zip(features, rows.itertuples(), entries):
        properties = feature["properties"]
        properties |= {"class": row.kind} | verdict(entry)
        if row.status == Status.MOVED:
            properties["routine"] = row.routine
        elif row.status == RESHAPED:
            properties["kind"] = row.proposal
    return features


def verdict(entry: Entry | None) -> dict[str, str | None]:
    """Return an entry's decision as `review`, and its `reviewer`. Both may be None."""
    if not (entry and entry.decision):
        return {"review": None, "reviewer": None}
    return {"review": entry.decision, "reviewer": entry.reviewer}
