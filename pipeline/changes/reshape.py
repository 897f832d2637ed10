"""New outlines for footprints whose building has another shape."""

from typing import NamedTuple

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ..topology import buffered, covers, unions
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
    tree, areas = shapely.STRtree(labels), shapely.area(labels)
    near = np.unique(shapely.STRtree(detections).query(labels[chosen])[1])
    seen, label = tree.query(detections := detections[near], "intersects")
    shared = shapely.area(shapely.intersection(detections[seen], labels[label]))
    unclaimed = (shapely.area(detections) - np.bincount(seen, shared, len(detections)))[seen]
    belongs = shared > BELONGS * np.minimum(shapely.area(detections)[seen], areas[label])
    covered, beyond = (np.bincount(label, of * belongs, len(labels)) for of in (shared, unclaimed))
    rims = shapely.length(labels) * THIN_M * scale / 2  # walls differ by so much anyway
    least = np.maximum(SMALLEST_PART_M2 * scale**2, SMALLEST_SHARE * areas)
    has_cut, has_wing = areas - covered > least, beyond > least + rims
    chosen = chosen[((covered > 0) & (has_cut | has_wing))[chosen]]
    pairs = np.flatnonzero(belongs & np.isin(label, chosen))
    pairs = pairs[np.lexsort((seen[pairs], label[pairs]))]
    roofs = unions(detections[seen[pairs]], label[pairs], len(labels))

    def found(indexes: np.ndarray, ground: np.ndarray, most: float) -> list[Difference]:
        sizes = shapely.area(ground)
        is_found = (least[indexes] < sizes) & (sizes <= most * areas[indexes])
        indexes, ground = indexes[is_found], ground[is_found]
        free = shapely.difference(roofs[indexes], covers(roofs[indexes], tree))
        crowding = 1 - (shapely.area(free) + covered[indexes]) / shapely.area(roofs[indexes])
        both = shapely.intersection(labels[indexes], roofs[indexes])
        return [*map(Difference, indexes.tolist(), ground, both, crowding.tolist())]

    winged, cut = chosen[has_wing[chosen]], chosen[has_cut[chosen]]
    free = shapely.difference(roofs[winged], covers(roofs[winged], tree))
    parts, owner = _large_parts(opened(free, scale, least[winged]), scale)
    is_joined = shapely.dwithin(parts, labels[winged[owner]], THIN_M * scale)
    wings = unions(parts[is_joined], owner[is_joined], len(winged))
    bare = opened(shapely.difference(labels[cut], roofs[cut]), scale, least[cut])
    cuts = unions(*_large_parts(bare, scale), len(cut))
    return found(winged, wings, LARGEST_WING), found(cut, cuts, np.inf)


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
    if wing := opened(np.array([wing - others]), scale)[0]:
        outline |= buffered(footprint | wing, thin, -thin) - others
    if cut:
        [outline] = opened(np.array([outline - cut]), scale)
    parts = shapely.simplify(_large_parts(outline, scale)[0], STRAIGHT_M * scale)
    outline = shapely.union_all(parts[shapely.area(shapely.intersection(parts, footprint)) > 0])
    is_plain = outline and (outline ^ footprint).area >= SMALLEST_PART_M2 * scale**2
    return outline if is_plain else None


def opened(polygons: np.ndarray, scale: float, least_m2: float | np.ndarray = 0) -> np.ndarray:
    """Return polygons without their parts thinner than twice `THIN_M`, at a class's scale.

    One that cannot keep `least_m2` comes back empty.
    """
    thick = np.where(shapely.area(polygons) >= least_m2, polygons, shapely.Polygon())
    for metres in -THIN_M * scale, THIN_M * scale + 1e-3:
        is_left = ~shapely.is_empty(thick)
        thick[is_left] = buffered(thick[is_left], metres)
    is_left = ~shapely.is_empty(thick) & (shapely.area(thick) >= least_m2)
    thick[is_left] = shapely.intersection(polygons[is_left], thick[is_left])
    return np.where(is_left, thick, shapely.Polygon())


def _large_parts(geometries: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the parts from `SMALLEST_PART_M2` on, and the index of each one's geometry."""
    parts, owner = shapely.get_parts(geometries, return_index=True)
    is_large = shapely.area(parts) >= SMALLEST_PART_M2 * scale**2
    return parts[is_large], owner[is_large]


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
