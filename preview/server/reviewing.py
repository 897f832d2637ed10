"""Single features for the page: what they are, which to review, and what was decided."""

from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel, ValidationInfo, field_validator
from pydantic_core import PydanticKnownError

from ...core.status import Status
from ...pipeline.exports.finished import RESHAPES, Feature
from ...pipeline.exports.properties import to_geojson
from ...pipeline.review import RESHAPED, REVIEWED, Decision, record
from ...tiling.grid import WGS84, Block, project
from ..tiles import vectors
from ..tiles.window import Window
from ..view import MAP_LAYER, View

STRIP_M = 150
"""A block is reviewed in strips of this width, there and back, so that each step is short."""
SEARCH_M = 200
"""The side of the square around a place in which a feature is looked for."""
REVIEWED_LAYERS = MAP_LAYER, RESHAPES
"""A label with a new outline is neither added nor unseen, so no id is asked about twice."""


class FeatureRequest(BaseModel, extra="forbid", allow_inf_nan=False):
    """A feature's class and id, and a place on it in degrees.

    Validate it with the job's classes as the `context`.
    """

    kind: str
    id: str
    lon: float
    lat: float

    @field_validator("kind", mode="before")
    @classmethod
    def _known(cls, kind: Any, info: ValidationInfo) -> Any:
        names = [feature_class.name for feature_class in info.context or ()]
        if kind not in names:
            raise PydanticKnownError("literal_error", {"expected": " or ".join(map(repr, names))})
        return kind


class DecisionRequest(FeatureRequest):
    """A decision on one feature. None withdraws an earlier one."""

    decision: Decision | None


class MovesRequest(BaseModel, extra="forbid", strict=True):
    """Whether the next export applies the offsets, for the whole run."""

    moves: bool


class ReviewQueue(NamedTuple):
    """One block's features to review, in order. Each has `at`, a place on it in degrees."""

    block: int | None
    """Its index in `View.blocks`. None if no block is left."""
    features: list[Feature]


def find(view: View, layer: str, request: FeatureRequest) -> Feature | None:
    """Return a vector layer's feature as GeoJSON, or None if it is not near the place named."""
    west, south, east, north = view.bounds
    if not (west <= request.lon <= east and south <= request.lat <= north):
        return None
    window = Window.around(request.lon, request.lat, SEARCH_M, view.grid)
    frame = vectors.within(view, layer, window)
    if not len(frame):
        return None
    frame = frame.assign(review=vectors.decisions(view, frame))  # it takes the neighbours to tell
    rows = frame[(frame.kind == request.kind) & (frame.id == request.id)]
    return _to_features(view, rows)[0] if len(rows) else None


def queue(view: View, start: int, step: int) -> ReviewQueue:
    """Return the additions, unseen labels and new outlines of the next block that has any.

    Args:
        view: The run.
        start: The index in `view.blocks` of the first block to try.
        step: 1 to go on from there, or -1 to go back.
    """
    stop = len(view.blocks) if step > 0 else -1
    for index in range(start, stop, step):
        block = view.blocks[index]
        rows = _reviewable(view, block)
        if not len(rows):
            continue
        features = _to_features(view, rows)
        # The page names a feature by a place on it, which must be in a block that holds it.
        square = view.grid.polygon(view.grid.box(block))
        lines = shapely.shortest_line(rows.geometry.to_numpy(), square)
        places = project(shapely.get_point(lines, 0), view.grid.crs, WGS84)
        for feature, place in zip(features, shapely.get_coordinates(places).tolist()):
            feature["at"] = place
        return ReviewQueue(index, features)
    return ReviewQueue(None, [])


def decide(view: View, request: DecisionRequest) -> bool:
    """Append a decision to the run's review. Return False if there is no such feature to review."""
    found = filter(None, (find(view, layer, request) for layer in REVIEWED_LAYERS))
    if not (feature := next((f for f in found if f["properties"]["status"] in REVIEWED), None)):
        return False
    entry = {
        "class": request.kind,
        "status": feature["properties"]["status"],
        "id": request.id,
        "decision": request.decision,
        "geometry": feature["geometry"],
    }
    record(view.folder.review, entry)
    return True


def _reviewable(view: View, block: Block) -> pd.DataFrame:
    """Return a block's own features to review, strip by strip from the north."""
    read = (vectors.read_block(view, layer, block) for layer in REVIEWED_LAYERS)
    if not (frames := [frame for frame in read if frame is not None and len(frame)]):
        return pd.DataFrame()
    frame = pd.concat(frames, ignore_index=True)
    frame = frame[frame.is_owner & frame.status.isin(REVIEWED)]
    frame = frame.assign(review=vectors.decisions(view, frame))
    strip = -frame.north // STRIP_M
    direction = np.where(strip % 2, -1, 1)
    return frame.iloc[np.lexsort((frame.west * direction, strip))]


def _to_features(view: View, rows: pd.DataFrame) -> list[Feature]:
    """Return rows as an export's GeoJSON features, with `class` and `review` as well."""
    features = to_geojson(gpd.GeoDataFrame(rows), view.scene_numbers, view.scenes)
    for feature, row in zip(features, rows.itertuples()):
        properties = feature["properties"]
        properties |= {"class": row.kind, "review": None if pd.isna(row.review) else row.review}
        if row.status == Status.MOVED:
            properties["routine"] = row.routine
        elif row.status == RESHAPED:
            properties["kind"] = row.proposal
    return features
