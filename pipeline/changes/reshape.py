"""New outlines for footprints whose building has another shape."""

from typing import NamedTuple

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ..topology import buffered
from .descriptors import inside, log_odds, log_size, on_walls
from .inputs import Evidence

THIN_M = 1.4
"""Half the width of the strips by which a right wall may differ from the detected one."""
BELONGS = 0.35
"""A detection is of a footprint if they share this much of the smaller of the two."""
SMALLEST_PART_M2, SMALLEST_SHARE = 20, 0.1
"""A wing or a cut has at least this area, and this share of its footprint's."""
LARGEST_WING = 10
"""A wing is at most so many times its footprint. A larger one is a building of its own, or none."""
BORDER_M = 1.5
"""A wall of a wing or a cut that lies this near the rest of the building is an inner one."""
STRAIGHT_M = 0.3
"""A vertex this near the line between its neighbours is dropped."""


class Difference(NamedTuple):
    """A wing, which is roof that its footprint lacks; or a cut, which is footprint without roof.

    Attributes:
        label: The footprint's index.
        ground: A polygon or multipolygon.
        shared: The ground that both have.
        crowding: The share of the roof that other labels cover, as in a row of houses.
    """

    label: int
    ground: shapely.Geometry
    shared: shapely.Geometry
    crowding: float


def differences(
    labels: np.ndarray, chosen: np.ndarray, detections: np.ndarray, scale: float
) -> tuple[list[Difference], list[Difference]]:
    """Return the wings and the cuts of some footprints: at most one of each for a footprint.

    Args:
        labels: A class's polygons, moved onto the imagery. No wing lies on any.
        chosen: The indexes of those to judge.
        detections: The class's.
        scale: The class's.
    """
    tree, areas, wings, cuts = shapely.STRtree(labels), shapely.area(labels), [], []
    seen, label = tree.query(detections, "intersects")
    shared = shapely.area(shapely.intersection(detections[seen], labels[label]))
    unclaimed = (shapely.area(detections) - np.bincount(seen, shared, len(detections)))[seen]
    belongs = shared > BELONGS * np.minimum(shapely.area(detections)[seen], areas[label])
    covered, beyond = (np.bincount(label, of * belongs, len(labels)) for of in (shared, unclaimed))
    rims = shapely.length(labels) * THIN_M * scale / 2  # walls differ by so much anyway
    least = np.maximum(SMALLEST_PART_M2 * scale**2, SMALLEST_SHARE * areas)
    has_cut, has_wing = areas - covered > least, beyond > least + rims
    for index in chosen[((covered > 0) & (has_cut | has_wing))[chosen]].tolist():
        footprint = labels[index]
        roof = shapely.union_all(detections[np.sort(seen[belongs & (label == index)])])
        free = roof - shapely.union_all(labels[np.sort(tree.query(roof, "intersects"))])
        rest = footprint & roof, 1 - (free.area + covered[index]) / roof.area
        if has_wing[index]:
            parts = _large_parts(opened(free, scale), scale)
            wing = shapely.union_all(parts[shapely.dwithin(parts, footprint, THIN_M * scale)])
            if least[index] < wing.area <= LARGEST_WING * areas[index]:
                wings.append(Difference(index, wing, *rest))
        if has_cut[index]:
            cut = shapely.union_all(_large_parts(opened(footprint - roof, scale), scale))
            cuts += [Difference(index, cut, *rest)] if cut.area > least[index] else []
    return wings, cuts


def describe_wings(
    wings: list[Difference], feature_class: FeatureClass, evidence: Evidence
) -> np.ndarray:
    """Return (wings, descriptors). A real wing is large, has walls, and has none to its footprint.

    They are its probability, its size beside the rest's, the outline on its outer and on its inner
    walls, and its `crowding`.
    """
    ground, shared = _geometries(wings)
    size = np.log(np.minimum(shapely.area(ground) / shapely.area(shared), 1))
    inner, outer = _walls(ground, shared, feature_class, evidence)
    probability = log_odds(inside(ground, feature_class, evidence))
    return np.c_[probability, size, outer, inner, [wing.crowding for wing in wings]]


def describe_cuts(
    cuts: list[Difference], feature_class: FeatureClass, evidence: Evidence
) -> np.ndarray:
    """Return (cuts, descriptors): the size, the probability, and the outline on the new wall.

    A roof that only runs on under a tree has no outline there.
    """
    ground, shared = _geometries(cuts)
    inner, _ = _walls(ground, shared, feature_class, evidence)
    probability = log_odds(inside(ground, feature_class, evidence))
    return np.c_[log_size(ground, feature_class), probability, inner]


def reshaped(
    footprint: shapely.Geometry,
    wing: shapely.Geometry,
    cut: shapely.Geometry,
    others: shapely.Geometry,
    scale: float,
) -> shapely.Geometry | None:
    """Return a footprint with a wing added and a cut taken off; None if too little would change.

    Walls that still hold are kept, as they were traced from a finer photo than the detections.

    Args:
        footprint: The label, moved onto the imagery.
        wing: It may be empty.
        cut: It may be empty, and may leave several polygons.
        others: The ground that the footprint must not grow onto.
        scale: Its class's.
    """
    outline, thin = footprint, THIN_M * scale
    if wing := opened(wing - others, scale):
        outline |= buffered(footprint | wing, thin, -thin) - others
    if cut:
        outline = opened(outline - cut, scale)
    parts = shapely.simplify(_large_parts(outline, scale), STRAIGHT_M * scale)
    outline = shapely.union_all(parts[shapely.area(shapely.intersection(parts, footprint)) > 0])
    is_plain = outline and (outline ^ footprint).area >= SMALLEST_PART_M2 * scale**2
    return outline if is_plain else None


def opened(polygon: shapely.Geometry, scale: float) -> shapely.Geometry:
    """Return a polygon without its parts thinner than twice `THIN_M`, at a class's scale."""
    thick = buffered(polygon, -THIN_M * scale, THIN_M * scale + 1e-3)
    return polygon & thick if thick else shapely.Polygon()  # GEOS may fail on an empty one


def _large_parts(geometry: shapely.Geometry, scale: float) -> np.ndarray:
    parts = shapely.get_parts(geometry)
    return parts[shapely.area(parts) >= SMALLEST_PART_M2 * scale**2]


def _geometries(found: list[Difference]) -> tuple[np.ndarray, np.ndarray]:
    """Return each difference's `ground`, and its `shared`."""
    ground, shared = [one.ground for one in found], [one.shared for one in found]
    return np.array(ground, object), np.array(shared, object)


def _walls(
    ground: np.ndarray, shared: np.ndarray, feature_class: FeatureClass, evidence: Evidence
) -> tuple[np.ndarray, np.ndarray]:
    """Return the outline's probability where each ground borders on `shared`, and elsewhere."""
    walls = shapely.boundary(ground)
    near = shapely.buffer(shared, BORDER_M * feature_class.scale, quad_segs=1)
    inner, outer = shapely.intersection(walls, near), shapely.difference(walls, near)
    return on_walls(inner, feature_class, evidence), on_walls(outer, feature_class, evidence)
