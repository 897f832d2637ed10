"""How well one map matches another."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ...core.classes import CLASSES, FeatureClass
from ...core.errors import InputError
from ...tiling.antimeridian import continuous, cut
from ...tiling.grid import WGS84, project, utm
from ...tiling.schema import LabelFrame
from ...tiling.stores import join, meets, shapes
from ..topology import without_scraps
from ..untaught import footprints, with_street_widths
from .apls import apls
from .maps import read_class, read_map

MATCH_IOU = 0.5
"""Two polygons match from this intersection over union."""
SMALLEST_M2 = 40
"""A smaller polygon may match, but is never counted."""
LINE_TOLERANCE_M = 5
"""A stretch of line is correct if the other map has a line this near."""
SHORTEST_PIECE_M = 10
"""A shorter connected component of the predicted lines is ignored."""
STEP_M = 1
"""The longest stretch of line that is scored as one."""


class PolygonScores(NamedTuple):
    """The scores of a polygon class. The fields are the public keys.

    `found`, `false` and `missed` count true positives, false positives and false negatives.
    """

    area_iou: float
    precision: float
    recall: float
    f1: float
    found: int
    false: int
    missed: int


class LineScores(NamedTuple):
    """The scores of a line class, as shares of length. The fields are the public keys."""

    precision: float
    recall: float
    f1: float


def compare_files(
    predicted: Sequence[Path],
    truth: Sequence[Path],
    area: shapely.Geometry | None,
    only: FeatureClass | None = None,
) -> dict[str, dict[str, float]]:
    """Return the scores, by layer, of each class that the truth holds.

    Args:
        predicted: The files of the map to score.
        truth: The files of the map to score it against.
        area: In degrees. None takes the bounds of both maps.
        only: A class of the user's own, which all features of both maps are then taken for.

    Returns:
        The fields of `PolygonScores`, or those of `LineScores` and `apls`.
    """
    classes = [only] if only else list(CLASSES.values())
    predictions, labels = (
        read_class(one, only) if only else read_map(one) for one in (predicted, truth)
    )
    if area is None and len(labels):
        both = continuous(shapely.geometrycollections(shapes(join([predictions, labels]))))
        area = cut(both.envelope.buffer(1e-3).segmentize(0.005))
    if area is None or not meets(_scored(labels), area).any():
        names = " or ".join(feature_class.name for feature_class in classes)
        raise InputError(f"{truth[0]} has no {names} in the area. Check the file and area.")
    crs = utm(*continuous(area).centroid.coords[0])
    predictions = predictions.set_geometry(project(shapes(predictions), WGS84, crs))
    labels = labels.set_geometry(project(shapes(labels), WGS84, crs))
    area = project(area, WGS84, crs)
    scores = {}
    for feature_class in classes:
        ours, theirs = (frame[frame.kind == feature_class.name] for frame in (predictions, labels))
        if len(_scored(theirs)):
            score = _polygon_scores if feature_class.is_polygon else _line_scores
            if (
                feature_class.is_polygon and feature_class.is_own
            ):  # it may be far smaller than a house
                score = partial(
                    _polygon_scores, smallest_m2=min(theirs.area.median() / 4, SMALLEST_M2)
                )
            scores[feature_class.layer] = score(ours, theirs, area)
    return scores


def match(predicted: np.ndarray, truth: np.ndarray, iou: float = MATCH_IOU) -> np.ndarray:
    """Return (pairs, 2) indexes of polygons matched one to one, the best overlaps first.

    Args:
        predicted: The polygons that the first column indexes.
        truth: Those that the second does.
        iou: The least intersection over union of a pair.
    """
    pairs = shapely.STRtree(truth).query(predicted, "intersects").T
    a, b = predicted[pairs[:, 0]], truth[pairs[:, 1]]
    shared = shapely.area(shapely.intersection(a, b))
    overlap = shared / (shapely.area(a) + shapely.area(b) - shared)
    enough = overlap >= iou
    partners: dict[int, int] = {}
    taken: set[int] = set()
    for prediction, label in pairs[enough][np.argsort(-overlap[enough])].tolist():
        if prediction not in partners and label not in taken:
            partners[prediction] = label
            taken.add(label)
    return np.array(list(partners.items()), int).reshape(-1, 2)


def score_polygons(
    predicted: np.ndarray,
    truth: np.ndarray,
    area: shapely.Geometry,
    smallest_m2: float = SMALLEST_M2,
) -> PolygonScores:
    """Return how well polygons match inside an area, all in one CRS of metres.

    One that is under `smallest_m2` or cut by the area's edge may match, but is never counted.
    """
    predicted, predicted_counts = _crop(predicted, area, smallest_m2)
    truth, truth_counts = _crop(truth, area, smallest_m2)
    pairs = match(predicted, truth)
    correct, recalled = predicted_counts[pairs[:, 0]].sum(), truth_counts[pairs[:, 1]].sum()
    precision = _ratio(correct, predicted_counts.sum())
    recall = _ratio(recalled, truth_counts.sum())
    union = _covered_area(np.r_[predicted, truth])
    return PolygonScores(
        area_iou=_ratio(_covered_area(predicted) + _covered_area(truth) - union, union),
        precision=precision,
        recall=recall,
        f1=_f1(precision, recall),
        found=int(recalled),
        false=int(predicted_counts.sum() - correct),
        missed=int(truth_counts.sum() - recalled),
    )


def score_lines(
    predicted: np.ndarray, truth: np.ndarray, optional: np.ndarray, area: shapely.Geometry
) -> LineScores:
    """Return the shares of each map's length that lie near the other.

    Args:
        predicted: Lines in a CRS of metres, as are the rest.
        truth: The lines that must be predicted.
        optional: True lines and areas on which a prediction is neither right nor wrong.
        area: Only what lies inside it counts.
    """
    predicted, truth = without_scraps(_dissolve(predicted), SHORTEST_PIECE_M), _dissolve(truth)
    points, lengths = _stretches(predicted, area)
    correct = _near(points, truth)
    counted = correct | ~_near(points, optional)
    precision = _ratio(lengths[correct].sum(), lengths[counted].sum())
    points, lengths = _stretches(truth, area)
    recall = _ratio(lengths[_near(points, predicted)].sum(), lengths.sum())
    return LineScores(precision, recall, _f1(precision, recall))


def _scored(features: LabelFrame) -> np.ndarray:
    """Return the geometries of the features that are taught, and of service roads and tracks."""
    return shapes(features[features.visible | (features.width_m > 0)])


def _polygon_scores(
    predictions: LabelFrame,
    labels: LabelFrame,
    area: shapely.Geometry,
    smallest_m2: float = SMALLEST_M2,
) -> dict[str, float]:
    """Return a polygon class's scores. To find a true building site is neither right nor wrong."""
    predicted, truth = _scored(predictions), _scored(labels)
    on_site = match(predicted, footprints(labels))[:, 0]
    on_site = np.delete(on_site, match(predicted[on_site], truth)[:, 0])
    return score_polygons(np.delete(predicted, on_site), truth, area, smallest_m2)._asdict()


def _line_scores(
    predictions: LabelFrame, labels: LabelFrame, area: shapely.Geometry
) -> dict[str, float]:
    """Return a line class's scores. To find a true path or plaza is neither right nor wrong."""
    predicted, truth = _scored(predictions), shapes(labels[labels.visible])
    minor = _scored(labels[~labels.visible])
    untaught = with_street_widths(labels[~labels.visible])
    optional = np.r_[_scored(untaught), footprints(untaught)]
    major = shapes(predictions[predictions.visible])
    routes = apls(*(_within(lines, area) for lines in (predicted, truth, minor, major)))
    return score_lines(predicted, truth, optional, area)._asdict() | {"apls": routes}


def _covered_area(polygons: np.ndarray) -> float:
    return shapely.disjoint_subset_union_all(polygons).area


def _crop(
    polygons: np.ndarray, area: shapely.Geometry, smallest_m2: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the polygons cut to an area, and whether each is whole and large enough to count."""
    polygons = shapely.make_valid(polygons[meets(polygons, area)], method="structure")
    whole = shapely.contains_properly(area, polygons)
    polygons[~whole] = shapely.intersection(polygons[~whole], area)
    size = shapely.area(polygons)
    return polygons[size > 0], (whole & (size >= smallest_m2))[size > 0]


def _within(lines: np.ndarray, area: shapely.Geometry) -> np.ndarray:
    lines = lines[meets(lines, area)]
    cut = ~shapely.contains(area, lines)
    return np.r_[lines[~cut], shapely.intersection(lines[cut], area)]


def _dissolve(lines: np.ndarray) -> np.ndarray:
    """Return the union of lines, so that one that is drawn twice counts once."""
    return shapely.get_parts(shapely.union_all(lines, grid_size=0.01))


def _stretches(lines: np.ndarray, area: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Return the middle and length of each short stretch of the lines that lies in the area."""
    lines = shapely.segmentize(lines[meets(lines, area)], STEP_M)
    xy, line = shapely.get_coordinates(lines, return_index=True)
    middles = (xy[1:] + xy[:-1]) / 2
    keep = (line[1:] == line[:-1]) & shapely.contains_xy(area, *middles.T)
    return shapely.points(middles[keep]), np.hypot(*np.diff(xy, axis=0).T)[keep]


def _near(points: np.ndarray, lines: np.ndarray) -> np.ndarray:
    near = shapely.STRtree(lines).query(points, "dwithin", distance=LINE_TOLERANCE_M)[0]
    return np.bincount(near, minlength=len(points)) > 0


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _f1(precision: float, recall: float) -> float:
    return _ratio(2 * precision * recall, precision + recall)
