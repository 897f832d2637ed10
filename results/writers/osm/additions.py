"""What OpenStreetMap lacks, as GeoJSON: the additions, and the squares where to begin."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from ....core.classes import FeatureClass
from ....core.status import Status
from ....tiling.grid import WGS84, project
from ..accepted import additions, is_missing
from ..finished import Feature, FinishedMap, geometries
from ..fitting import carried_back, joined, trimmed
from ..geojson import write_collection
from ..inputs import Inputs
from ..squares import Squares
from .document import DECIMALS, Tags

REACH_M = 10
"""JOSM takes a loose end that is this near a way for one that should be connected."""
SQUARE_M = 500
"""The side of the squares in `missing.geojson`."""


class Joined(NamedTuple):
    """A label that additions end on, with its geometry and those points in the grid's CRS."""

    feature_class: FeatureClass
    id: str
    line: shapely.Geometry
    junctions: list[np.ndarray]


def editor(finished: FinishedMap, folder: Path, inputs: Inputs) -> list[Path]:
    """Write `additions.geojson`. JOSM makes a tag of every property, so there are no others."""
    path, features = folder / "additions.geojson", []
    for shape, tags in fitted_additions(finished, inputs)[0]:
        rounded = shapely.orient_polygons(shapely.transform(shape, lambda xy: xy.round(DECIMALS)))
        features.append(
            {"type": "Feature", "properties": tags, "geometry": rounded.__geo_interface__}
        )
    write_collection(path, features, finished.notes)
    return [path]


def fitted_additions(
    finished: FinishedMap, inputs: Inputs
) -> tuple[list[tuple[shapely.Geometry, Tags]], list[Joined]]:
    """Return the additions in degrees with their tags, and the labels that they join.

    They are fitted to the labels as given, since no file for an editor moves or deletes those.
    """
    new, met = list[tuple[shapely.Geometry, Tags]](), list[Joined]()
    for feature_class in finished.classes:
        if features := [*additions(finished, feature_class)]:
            shapes, labels = _fitted(feature_class, features, inputs)
            for feature, shape in zip(features, project(shapes, inputs.crs, WGS84)):
                if shape:
                    source = _source(finished.for_the_public(feature["properties"]))
                    new.append((shape, dict([feature_class.tag], source=source)))
            met += labels
    return new, met


def _fitted(
    feature_class: FeatureClass, features: list[Feature], inputs: Inputs
) -> tuple[np.ndarray, list[Joined]]:
    """Return a class's additions in the labels' frame, or None for each, and what they join."""
    labels, shapes = inputs.given(feature_class), geometries(features, inputs.crs)
    if not inputs.trusts_map:
        shapes = carried_back(shapes, labels, inputs.offsets)
    if feature_class.is_polygon:
        names = [feature["properties"]["id"] for feature in features]
        return trimmed(feature_class, shapes, names, labels), []
    shapes, junctions = joined(shapes, labels, REACH_M)
    return shapes, [
        Joined(feature_class, labels.id[number], labels.geometry[number], points)
        for number, points in junctions.items()
    ]


def _source(properties: dict[str, Any]) -> str:
    """Return an addition's `source` tag."""
    imagery = "imagery", properties["scene"], properties["imagery_date"]
    return f"mapmend; {' '.join(filter(None, imagery))}"


def grid(finished: FinishedMap, folder: Path) -> list[Path]:
    """Write `missing.geojson` for the first class, and a file for each further own class."""
    first, *others = finished.classes
    paths = {first: folder / "missing.geojson"}
    paths |= {one: folder / f"missing-{one.layer}.geojson" for one in others if one.is_own}
    for feature_class, path in paths.items():
        write_collection(path, _ranked_squares(finished, feature_class), finished.notes)
    return [*paths.values()]


def _ranked_squares(finished: FinishedMap, feature_class: FeatureClass) -> list[Feature]:
    """Return squares, ranked by how many features of a class were added in them.

    Filters choose among the additions; what is mapped counts in full.
    """
    squares = Squares(finished.review.crs, SQUARE_M)
    for batch in finished.batches(feature_class.layer):
        squares.add([*filter(is_missing, batch)])
    label_statuses = Status.KEPT, Status.MOVED, Status.UNSEEN
    labels = replace(finished, statuses=label_statuses, min_confidence=None)
    for batch in labels.batches(feature_class.layer):
        squares.add(batch)
    ranked = [(at, square) for at, square in squares.items() if square.added]
    ranked.sort(key=lambda item: -item[1].added)
    return [
        {
            "type": "Feature",
            "properties": {
                "rank": rank,
                "missing": square.added,
                "mapped": square.labels,
                "missing_share": round(square.missing, 3),
            },
            "geometry": shapely.geometry.mapping(project(squares.polygon(*at), squares.crs, WGS84)),
        }
        for rank, (at, square) in enumerate(ranked, 1)
    ]
