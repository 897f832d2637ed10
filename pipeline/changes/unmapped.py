"""Detections that the map lacks, and their descriptors."""

import numpy as np
import pandas as pd
import shapely

from ...core.classes import BUILDING, ROAD, FeatureClass
from ...tiling.rasterise import surfaces
from ...tiling.schema import LabelFrame
from ...tiling.stores import shapes
from ..evidence import probes, widths
from ..topology import buffered, covers, largest_parts, merge_lines
from ..untaught import footprints
from ..vectorise.detections import new_features
from .descriptors import around, inside, log_odds, log_size, on_walls
from .inputs import Evidence
from .reshape import opened

SLIVER = 0.15
"""An overlap up to this share of a detected polygon is just trimmed off."""
GAP_M = 0.05
"""What is left between a trimmed polygon and the label that it overlapped."""
CORRIDOR_M = 4
"""A detected line this near the edge of a mapped line's surface is that line."""
CROSSING_M = 15
"""A detected line that runs on a path, a plaza or a roof for no longer than this crosses it."""
NO_ROOFS = np.array([], object)


def unmapped_parts(
    polygons: np.ndarray, labelled: np.ndarray, scale: float, least_m2: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return each detection's largest part outside its labels, and the share that they cover.

    A house may be detected as one with its mapped neighbour. The strips that are then left along
    the neighbour's walls are no part of it. One that meets no label stays whole.

    Args:
        polygons: The detections.
        labelled: For each, the union of the labels that it meets.
        scale: Their class's.
        least_m2: A smaller part may come back empty.
    """
    rest, is_met = polygons.copy(), ~shapely.is_empty(labelled)
    rest[is_met] = shapely.difference(polygons[is_met], buffered(labelled[is_met], GAP_M))
    covered = 1 - shapely.area(rest) / shapely.area(polygons)
    rest[covered > SLIVER] = opened(rest[covered > SLIVER], scale, least_m2)
    return np.where(is_met, largest_parts(rest), polygons), covered


def unmapped_polygons(
    feature_class: FeatureClass, polygons: np.ndarray, cover: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return those `unmapped_parts` of some detections that are large enough, with their shares."""
    least, areas = feature_class.smallest_addition, shapely.area(polygons)
    polygons = polygons[areas >= least]
    labelled = covers(polygons, shapely.STRtree(cover))
    may_differ = shapely.area(shapely.difference(polygons, shapely.make_valid(labelled))) >= least
    polygons, labelled = polygons[may_differ], labelled[may_differ]
    parts, covered = unmapped_parts(polygons, labelled, feature_class.scale, least)
    is_kept = (shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & (
        shapely.area(parts) >= least
    )
    return parts[is_kept], covered[is_kept]


def describe_polygons(
    feature_class: FeatureClass, polygons: np.ndarray, covered: np.ndarray, evidence: Evidence
) -> np.ndarray:
    """Return (polygons, descriptors) for some `unmapped_polygons` and their covered shares.

    A parking row or a ball field may be as probable as a roof, but it has no clear outline, and
    fades into the ground around it.
    """
    where = polygons, feature_class, evidence
    columns = log_odds(inside(*where)), log_odds(on_walls(*where)), around(*where), covered
    return np.stack([log_size(polygons, feature_class), *columns], axis=1)


def describe_lines(
    feature_class: FeatureClass, lines: np.ndarray, labels: LabelFrame, evidence: Evidence
) -> np.ndarray:
    """Return (lines, descriptors) for some `unmapped_lines`, given the labels of their class."""
    bundle, probabilities = evidence.bundle, evidence.probabilities
    xy, owner = probes(lines)
    clear = 255 * bundle.clear_probability(feature_class)
    along = pd.Series(probabilities.sample(xy)[:, bundle.planes(feature_class)[0]] / clear)
    along = along.groupby(owner)
    starts, ends = shapely.get_point(lines, 0), shapely.get_point(lines, -1)
    corridors = shapely.STRtree(surfaces(labels[labels.width_m > 0], CORRIDOR_M))
    meeting = np.unique(corridors.query(np.r_[starts, ends], "dwithin", distance=1)[0])
    lengths = shapely.length(lines)
    columns = (
        *(along.mean(), along.quantile(0.2), along.max(), np.log(lengths + 10)),
        np.nan_to_num(widths(new_features(feature_class, lines), probabilities, bundle)),
        np.bincount(meeting % max(len(lines), 1), minlength=len(lines)),
        shapely.distance(starts, ends) / lengths,
    )
    return np.stack(columns, axis=1).astype(float)


def roofs_against(feature_class: FeatureClass, labels: LabelFrame) -> np.ndarray:
    """Return the polygons, among labels of any class, on which no line of a class is added.

    They are the buildings for roads: a model may take a long grey roof for a street.
    """
    if feature_class.name != ROAD.name:
        return NO_ROOFS
    buildings = labels[labels.kind == BUILDING.name]
    return np.r_[shapes(buildings[buildings.visible]), footprints(buildings)]


def unmapped_lines(
    lines: np.ndarray, labels: LabelFrame, roofs: np.ndarray = NO_ROOFS
) -> np.ndarray:
    """Return the stretches of detected lines outside the corridors of their class's labels.

    They are joined again across the blocks' edges. Those on a path or on `roofs` are left out too.
    """
    corridors = surfaces(labels[labels.width_m > 0], CORRIDOR_M)
    lines = shapely.get_parts(_outside(lines, corridors))
    lines = merge_lines(lines[shapely.length(lines) > 0])
    return _off_paths(lines, np.r_[footprints(labels), roofs])


def _outside(geometries: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    """Return what is left of each geometry without the polygons that it meets."""
    rest = geometries.copy()
    for index, other in shapely.STRtree(polygons).query(geometries, "intersects").T:
        rest[index] = rest[index].difference(polygons[other])
    return rest


def _off_paths(lines: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """Return the lines without their stretches on some polygons, but whole where they cross one."""
    pairs = shapely.STRtree(paths).query(lines, "intersects")
    rest = lines.copy()
    for index in np.unique(pairs[0]):
        line, paving = lines[index], shapely.union_all(paths[pairs[1, pairs[0] == index]])
        on = shapely.get_parts(shapely.line_merge(line & paving))
        followed = on[(shapely.length(on) > CROSSING_M) | paving.contains(line)]
        rest[index] = line - shapely.multilinestrings(followed).buffer(GAP_M)
    rest = shapely.get_parts(rest)
    return merge_lines(rest[shapely.length(rest) > 0])
