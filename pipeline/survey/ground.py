"""The ground on which a class is mapped, where its labels cover only a part of the imagery.

Labels often end at the edge of someone's task square. The houses beyond it are not background, but
the fields beyond the last house of a town are, so the photo has to tell the two cases apart.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import scipy
import shapely

from ...models.classifier import fit_classifier
from ...tiling.grid import Box, Grid
from ...tiling.rasterise import burn

MOST, MUCH = 0.8, 1 / 3
"""Shares of the imagery: see `covers`."""
BRIDGED = 3
"""A gap between labels is mapped up to a radius of so many times their spacing."""
LINE_MARGIN_M = 10
CELL = 16
"""Pixels a side of the squares whose looks are compared."""
COVERED = 0.25
"""A square is built on if labels cover this share of it."""
FEWEST_CELLS = 8
"""Fewer squares cannot be compared. So few labels are then taken to be a sample of more."""
GOES_ON = 0.2
"""Beyond the labels, built squares are at least this common, beside how common they are within."""


def labelled_ground(geometries: np.ndarray) -> shapely.Geometry:
    """Return the ground among one class's labels, with a margin as wide as their usual gaps.

    That of lines is their convex hull, as a whole road network may have any gaps.
    """
    if shapely.get_dimensions(geometries[0]) == 1:
        return shapely.convex_hull(shapely.geometrycollections(geometries)).buffer(LINE_MARGIN_M, 2)
    centres = shapely.get_coordinates(shapely.centroid(geometries))
    distances = scipy.spatial.KDTree(centres).query(centres, [min(4, len(centres))])[0]
    radius = BRIDGED * np.quantile(distances, 0.9)
    tree = shapely.STRtree(geometries)
    gaps = tree.query_nearest(geometries, exclusive=True, return_distance=True)[1]
    margin = max(np.median(gaps), 1) if len(gaps) else 1
    hulls = shapely.convex_hull(geometries)
    closed = shapely.union_all(shapely.buffer(hulls, radius + margin, quad_segs=4))
    ground = closed.simplify(radius / 100).buffer(-radius, quad_segs=4)
    astray = hulls[~shapely.contains(ground, hulls)]  # the closing has rounded their corners off
    return shapely.union_all([ground, *shapely.buffer(astray, margin, quad_segs=2)]).simplify(0.2)


def covers(ground: shapely.Geometry, imaged: shapely.Geometry) -> bool:
    """Return whether labelled ground reaches over `MOST` of the imagery and is `MUCH` of it.

    The gaps in such a map are left to the rounds, which fill them from all sides.
    """
    reach = (ground.convex_hull & imaged).area
    return reach > MOST * imaged.area and ground.area > MUCH * imaged.area


def goes_on(
    windows: Iterable[tuple[Box, np.ndarray]],
    grid: Grid,
    surfaces: np.ndarray,
    ground: shapely.Geometry,
) -> bool:
    """Return whether the photo shows more of what is labelled beyond the labels' ground.

    Args:
        windows: Boxes along the edge of that ground, each with its (bands, rows, columns).
        grid: That they are on.
        surfaces: The polygons that the labels cover.
        ground: Their `labelled_ground`.
    """
    built, beyond, within, tree = [], [], 0, shapely.STRtree(surfaces)
    for box, image in windows:
        cover = _means(burn(surfaces[tree.query(grid.polygon(box))], grid, box))
        inside, is_whole = _means(burn([ground], grid, box)), _means(image[0] > 0) == 1
        looks = np.stack([*_looks(image)], -1)
        built.append(looks[is_whole & (cover > COVERED)])
        beyond.append(looks[is_whole & (inside == 0)])
        within += int((is_whole & (inside > 0)).sum())
    counts = sum(map(len, beyond)), sum(map(len, built))
    if min(counts) < FEWEST_CELLS:
        return counts[0] >= FEWEST_CELLS
    _, alike = fit_classifier(np.concatenate(beyond + built), np.repeat([False, True], counts))
    return alike / counts[0] > GOES_ON * counts[1] / within


def _looks(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield (cells, cells) of each descriptor: light, colour, contrast and square edges."""
    red, green, blue = np.log(image[:3] + np.float32(10))
    grey = (red + green + blue) / 3
    for plane in grey, green - grey, blue - red:
        yield _means(plane)
        yield np.log(np.maximum(_means(plane**2) - _means(plane) ** 2, 1e-6))
    gradient = cv2.Sobel(grey, -1, 1, 0) + 1j * cv2.Sobel(grey, -1, 0, 1)
    strength = _means(abs(gradient)) + 1e-3
    yield np.log(strength)
    yield abs(_means(abs(gradient) * np.exp(4j * np.angle(gradient)))) / strength


def _means(plane: np.ndarray) -> np.ndarray:
    return plane.reshape(len(plane) // CELL, CELL, -1, CELL).mean((1, 3))
