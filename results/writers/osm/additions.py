"""What OpenStreetMap lacks, as GeoJSON: the additions, and the squares where to begin."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ....core.classes import FeatureClass
from ....core.status import Status
from ....tiling.grid import WGS84, project
from ...features import Feature, geometries
from ...finished import FinishedMap
from ...layers import MAP, select
from ...table import Row, Table, rows
from ...view import View
from ..accepted import additions, missing
from ..fitting import carried_back, joined, trimmed
from ..geojson import write_collection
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


def editor(finished: FinishedMap, folder: Path) -> list[Path]:
    """Write `additions.geojson`. JOSM makes a tag of every property, so there are no others."""
    path, features = folder / "additions.geojson", []
    for shape, tags in fitted_additions(finished)[0]:
        rounded = shapely.orient_polygons(shapely.transform(shape, lambda xy: xy.round(DECIMALS)))
        features.append(
            {"type": "Feature", "properties": tags, "geometry": rounded.__geo_interface__}
        )
    write_collection(path, features, finished.view.labels.notes)
    return [path]


def fitted_additions(
    finished: FinishedMap,
) -> tuple[list[tuple[shapely.Geometry, Tags]], list[Joined]]:
    """Return the additions in degrees with their tags, and the labels that they join.

    They are fitted to the labels as given, since no file for an editor moves or deletes those.
    """
    new, met = list[tuple[shapely.Geometry, Tags]](), list[Joined]()
    for feature_class in finished.view.classes:
        if len(added := finished.for_the_public(additions(finished, feature_class))):
            shapes, labels = _fitted(feature_class, added, finished.view)
            for row, shape in zip(rows(added), project(shapes, finished.view.crs, WGS84)):
                if shape:
                    new.append((shape, dict([feature_class.tag], source=_source(row))))
            met += labels
    return new, met


def _fitted(
    feature_class: FeatureClass, added: Table, view: View
) -> tuple[np.ndarray, list[Joined]]:
    """Return a class's additions in the labels' frame, or None for each, and what they join."""
    labels, shapes = view.labels.of_class(feature_class), geometries(added, view.crs, view.crs)
    if not view.trusts_map:
        shapes = carried_back(shapes, labels, view.map.offsets)
    if feature_class.is_polygon:
        return trimmed(feature_class, shapes, added.id.tolist(), labels), []
    shapes, junctions = joined(shapes, labels, REACH_M)
    return shapes, [
        Joined(feature_class, labels.id[number], labels.geometry[number], points)
        for number, points in junctions.items()
    ]


def _source(addition: Row) -> str:
    """Return an addition's `source` tag."""
    imagery = "imagery", addition.scene, addition.imagery_date
    return f"mapmend; {' '.join(filter(None, imagery))}"


def grid(finished: FinishedMap, folder: Path) -> list[Path]:
    """Write `missing.geojson` for the first class, and a file for each further own class."""
    first, *others = finished.view.classes
    paths = {first: folder / "missing.geojson"}
    paths |= {one: folder / f"missing-{one.layer}.geojson" for one in others if one.is_own}
    for feature_class, path in paths.items():
        write_collection(path, _ranked_squares(finished, feature_class), finished.view.labels.notes)
    return [*paths.values()]


def _ranked_squares(finished: FinishedMap, feature_class: FeatureClass) -> list[Feature]:
    """Return squares, ranked by how many features of a class were added in them.

    Filters choose among the additions; what is mapped counts in full.
    """
    squares = Squares(SQUARE_M)
    for table in finished.reviewed(feature_class):
        features = select(table, MAP)
        squares.add(finished.filtered(missing(features)))
        squares.add(features[features.status != Status.ADDED])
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
            "geometry": shapely.geometry.mapping(
                project(squares.polygon(*at), finished.view.crs, WGS84)
            ),
        }
        for rank, (at, square) in enumerate(ranked, 1)
    ]
