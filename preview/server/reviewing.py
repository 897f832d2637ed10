"""Single features for the page: what they are, which to review, and what was decided."""

from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel

from ...pipeline.exports.finished import Feature
from ...pipeline.exports.properties import to_geojson
from ...pipeline.review import REVIEWED, record
from ...tiling.grid import WGS84, Block, project
from ..tiles import vectors
from ..tiles.window import Window
from ..view import View

STRIP_M = 150
"""A block is reviewed in strips of this width, there and back, so that each step is short."""


class Named(BaseModel, extra="forbid", allow_inf_nan=False):
    """A feature, and a place on it."""

    kind: Literal["building", "road"]
    id: str
    lon: float
    lat: float


class Decision(Named):
    decision: Literal["accepted", "rejected"] | None


class Moves(BaseModel, extra="forbid", strict=True):
    moves: bool


def find(view: View, layer: str, named: Named) -> Feature | None:
    west, south, east, north = view.bounds
    if not (west <= named.lon <= east and south <= named.lat <= north):
        return None
    frame = vectors.within(view, layer, Window.around(named.lon, named.lat, 200, view.grid))
    if not len(frame):
        return None
    frame = frame.assign(review=vectors.verdicts(view, frame))  # it takes the neighbours to tell
    rows = frame[(frame.kind == named.kind) & (frame.id == named.id)]
    return next(iter(_described(view, rows)), None)


def queue(view: View, start: int, step: int) -> dict[str, Any]:
    """The added and unseen features of the first block that has any, from the `start`th on."""
    for number in range(start, len(view.blocks) if step > 0 else -1, step):
        if len(rows := _candidates(view, view.blocks[number])):
            features, square = _described(view, rows), view.grid.box(view.blocks[number])
            # The page names a feature by a place on it, which must be in a block that holds it.
            lines = shapely.shortest_line(rows.geometry.to_numpy(), view.grid.polygon(square))
            places = project(shapely.get_point(lines, 0), view.grid.crs, WGS84)
            for feature, place in zip(features, shapely.get_coordinates(places).tolist()):
                feature["at"] = place
            return {"block": number, "features": features}
    return {"block": None, "features": []}


def decide(view: View, decision: Decision) -> bool:
    """False if there is no such feature to decide on."""
    feature = find(view, "map", decision)
    if not feature or (status := feature["properties"]["status"]) not in REVIEWED:
        return False
    name = {"class": decision.kind, "status": status, "id": decision.id}
    record(
        view.folder.review, name | {"decision": decision.decision, "geometry": feature["geometry"]}
    )
    return True


def _candidates(view: View, block: Block) -> pd.DataFrame:
    if (frame := vectors.features(view, "map", block)) is None:
        return pd.DataFrame()
    frame = frame[frame.home & frame.status.isin(REVIEWED)]
    frame = frame.assign(review=vectors.verdicts(view, frame))
    strip = -frame.north // STRIP_M
    return frame.iloc[np.lexsort((frame.west * (1 - strip % 2 * 2), strip))]


def _described(view: View, rows: pd.DataFrame) -> list[Feature]:
    if not len(rows):
        return []
    features = to_geojson(gpd.GeoDataFrame(rows), view.source, view.scenes)
    for feature, kind, verdict in zip(features, rows.kind, rows.review):
        feature["properties"] |= {"class": kind, "review": None if pd.isna(verdict) else verdict}
    return features
