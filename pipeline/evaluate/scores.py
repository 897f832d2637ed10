"""How well one map matches another."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from ...core.errors import InputError
from ...tiling.grid import WGS84, project, utm
from ...tiling.labels.reader import read_labels
from ...tiling.labels.tags import is_minor
from ...tiling.stores import join, meets, shapes
from ..topology import without_scraps
from .apls import apls

MATCH_IOU = 0.5
SMALLEST_M2 = 40
ROAD_TOLERANCE_M = 5
SHORTEST_PIECE_M = 10
STEP_M = 1


def compare_files(
    predicted: Sequence[Path], truth: Sequence[Path], area: shapely.Geometry | None
) -> dict[str, Any]:
    """Scores for each class that the truth holds, inside an area in degrees."""
    ours, theirs = _read(predicted), _read(truth)
    if area is None and len(theirs):
        area = shapely.box(*join([ours, theirs]).total_bounds).buffer(1e-3).segmentize(0.005)
    if area is None or not meets(shapes(theirs), area).any():
        raise InputError(
            f"{truth[0]} has no building or road in the area. Check the file and area."
        )
    crs = utm(*area.centroid.coords[0])
    ours, theirs = (f.set_geometry(project(shapes(f), WGS84, crs)) for f in (ours, theirs))
    area = project(area, WGS84, crs)
    scores: dict[str, Any] = {}
    if len(buildings := _of(theirs, "building")):
        scores["buildings"] = score_buildings(
            shapes(_of(ours, "building")), shapes(buildings), area
        )
    if len(roads := _of(theirs, "road")):
        minor = roads.tags.map(is_minor).to_numpy(bool)
        lines = shapes(_of(ours, "road")), shapes(roads[~minor]), shapes(roads[minor])
        routes = apls(*(_within(side, area) for side in lines))
        scores["roads"] = score_roads(*lines, area) | {"apls": routes}
    return scores


def match(predicted: np.ndarray, truth: np.ndarray, iou: float = MATCH_IOU) -> np.ndarray:
    """(pairs, 2) indexes of polygons matched one to one, the best overlaps first."""
    pairs = shapely.STRtree(truth).query(predicted, "intersects").T
    a, b = predicted[pairs[:, 0]], truth[pairs[:, 1]]
    shared = shapely.area(shapely.intersection(a, b))
    overlap = shared / (shapely.area(a) + shapely.area(b) - shared)
    partners: dict[int, int] = {}
    taken: set[int] = set()
    for ours, theirs in pairs[overlap >= iou][np.argsort(-overlap[overlap >= iou])].tolist():
        if ours not in partners and theirs not in taken:
            partners[ours] = theirs
            taken.add(theirs)
    return np.array(list(partners.items()), int).reshape(-1, 2)


def score_buildings(
    predicted: np.ndarray, truth: np.ndarray, area: shapely.Geometry, smallest: float = SMALLEST_M2
) -> dict[str, float]:
    """A footprint that is small or cut by the area's edge may match, but is never counted."""
    (ours, our_counted), (theirs, their_counted) = (
        _crop(side, area, smallest) for side in (predicted, truth)
    )
    pairs = match(ours, theirs)
    right, found = our_counted[pairs[:, 0]].sum(), their_counted[pairs[:, 1]].sum()
    a, b, either = (
        shapely.disjoint_subset_union_all(side).area for side in (ours, theirs, np.r_[ours, theirs])
    )
    return {
        "area_iou": _ratio(a + b - either, either),
        **_rates(_ratio(right, our_counted.sum()), _ratio(found, their_counted.sum())),
        "found": int(found),
        "false": int(our_counted.sum() - right),
        "missed": int(their_counted.sum() - found),
    }


def score_roads(
    predicted: np.ndarray, truth: np.ndarray, optional: np.ndarray, area: shapely.Geometry
) -> dict[str, float]:
    """Shares of length near the other map. An optional road is neither right nor wrong."""
    predicted, truth = without_scraps(_dissolve(predicted), SHORTEST_PIECE_M), _dissolve(truth)
    points, lengths = _stretches(predicted, area)
    right = _near(points, truth)
    judged = right | ~_near(points, optional)
    precision = _ratio(lengths[right].sum(), lengths[judged].sum())
    points, lengths = _stretches(truth, area)
    return _rates(precision, _ratio(lengths[_near(points, predicted)].sum(), lengths.sum()))


def _read(paths: Sequence[Path]) -> gpd.GeoDataFrame:
    return join([frame[frame.problem == ""] for p in paths for frame in read_labels(p, WGS84)])


def _of(features: gpd.GeoDataFrame, kind: str) -> gpd.GeoDataFrame:
    dimension = 2 if kind == "building" else 1
    return features[
        (features.kind == kind) & (shapely.get_dimensions(shapes(features)) == dimension)
    ]


def _crop(
    polygons: np.ndarray, area: shapely.Geometry, smallest: float
) -> tuple[np.ndarray, np.ndarray]:
    polygons = shapely.make_valid(polygons[meets(polygons, area)], method="structure")
    whole = shapely.contains_properly(area, polygons)
    polygons[~whole] = shapely.intersection(polygons[~whole], area)
    size = shapely.area(polygons)
    return polygons[size > 0], (whole & (size >= smallest))[size > 0]


def _within(lines: np.ndarray, area: shapely.Geometry) -> np.ndarray:
    lines = lines[meets(lines, area)]
    cut = ~shapely.contains(area, lines)
    return np.r_[lines[~cut], shapely.intersection(lines[cut], area)]


def _dissolve(lines: np.ndarray) -> np.ndarray:
    """A line that is drawn twice counts once."""
    return shapely.get_parts(shapely.union_all(lines, grid_size=0.01))


def _stretches(lines: np.ndarray, area: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
    """The middle and the length of each short stretch of the lines that lies in the area."""
    lines = shapely.segmentize(lines[meets(lines, area)], STEP_M)
    xy, line = shapely.get_coordinates(lines, return_index=True)
    middles = (xy[1:] + xy[:-1]) / 2
    keep = (line[1:] == line[:-1]) & shapely.contains_xy(area, *middles.T)
    return shapely.points(middles[keep]), np.hypot(*np.diff(xy, axis=0).T)[keep]


def _near(points: np.ndarray, lines: np.ndarray) -> np.ndarray:
    near = shapely.STRtree(lines).query(points, "dwithin", distance=ROAD_TOLERANCE_M)[0]
    return np.bincount(near, minlength=len(points)) > 0


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _rates(precision: float, recall: float) -> dict[str, float]:
    f1 = _ratio(2 * precision * recall, precision + recall)
    return {"precision": precision, "recall": recall, "f1": f1}
