"""The pixels that a round puts in doubt. No later round is taught them.

A network that is taught a map's error soon learns it by heart, and then stops seeing that change.
"""

import math

import cv2
import numpy as np
import shapely

from ..core.classes import FeatureClass
from ..core.status import Obstacle, Status
from ..models.bundle import Bundle
from ..tiling.grid import Box, Grid
from ..tiling.rasterise import OUTLINE_M, burn, dilated, surfaces
from ..tiling.schema import FeatureFrame, LabelFrame
from ..tiling.stores import RasterStore, shapes
from .align.offsets import OffsetField

FAINT, POSSIBLE_ROOF = 0.25, 0.3
"""The probabilities contradict a polygon under the first share of a clear example's probability,
and contradict unlabelled ground over the second."""
FAINT_RADIUS_M, ROOF_RADIUS_M = 3, 2
"""A contradiction must hold a disc of this radius. Thinner ones are the noise along walls."""
WALL_M, MARGIN_M = 1, 3
"""How far a roof may reach beyond its label, and a doubt beyond the contradiction."""
SURE_ADDITION = 0.75
"""From this confidence on, an added polygon is taught. A less sure one is in doubt."""
POSSIBLE = 0.1
"""Over this probability, a pixel may belong to an unmapped feature."""
INCOMPLETE = 0.15
"""Over this missing share, the map is too incomplete to teach such a pixel as background."""
RIM_M = 2
"""The ground this near a label is known to be background, whatever the model predicts."""


def is_absent(features: FeatureFrame) -> np.ndarray:
    """Return which mended features the photo does not show: the `unseen` and the `newer` ones."""
    return ((features.status == Status.UNSEEN) | (features.reason == Obstacle.NEWER)).to_numpy()


def is_sure_addition(features: FeatureFrame) -> np.ndarray:
    """Return which mended features are added and taught: the lines, and the surest polygons."""
    is_sure = (features.chance >= SURE_ADDITION) | (shapely.get_dimensions(shapes(features)) == 1)
    return ((features.status == Status.ADDED) & is_sure).to_numpy()


def doubted(
    features: FeatureFrame,
    proposals: FeatureFrame,
    bundle: Bundle,
    probabilities: RasterStore,
    box: Box,
) -> np.ndarray:
    """Return boolean (outputs, rows, columns): where a round's evidence and its map disagree.

    That is the ground of absent labels, unsure additions and candidates, the ground that a new
    outline would change, and wherever the probabilities contradict a class of polygons.

    Args:
        features: The round's mended features in and around the box.
        proposals: Its candidates and new outlines.
        bundle: Gives each class's planes and threshold.
        probabilities: The round's.
        box: A block's pixels.
    """
    grid = probabilities.grid
    is_unsure = (features.status == Status.ADDED) & ~is_sure_addition(features)
    mask = ground_of(features[is_absent(features) | is_unsure], bundle, grid, box)
    old = shapes(features.set_index(["kind", "id"]).reindex(zip(proposals.kind, proposals.id)))
    changed = shapely.symmetric_difference(shapes(proposals), old)
    changed = np.where(shapely.is_missing(old), shapes(proposals), changed)
    mask |= ground_of(proposals.set_geometry(changed), bundle, grid, box)
    for feature_class in bundle.trained_classes:
        if feature_class.is_polygon:
            members = features[(features.kind == feature_class.name) & features.visible]
            contradicted = _contradicted(shapes(members), feature_class, bundle, probabilities, box)
            mask[bundle.planes(feature_class)] |= contradicted
    return mask


def ground_of(features: LabelFrame, bundle: Bundle, grid: Grid, box: Box) -> np.ndarray:
    """Return boolean (outputs, rows, columns): features with their outlines, each in its planes."""
    mask = np.zeros((len(bundle.outputs), *box.shape), bool)
    for feature_class in bundle.feature_classes:
        members = features[features.kind == feature_class.name]
        ground = surfaces(members, (OUTLINE_M + 0.5) * feature_class.scale)
        mask[bundle.planes(feature_class)] = burn(ground, grid, box)
    return mask


def possibly_unmapped(
    target: np.ndarray, bundle: Bundle, probabilities: RasterStore, offsets: OffsetField, box: Box
) -> np.ndarray:
    """Return boolean (outputs, rows, columns): what might be a feature where many are unmapped.

    It is left out of the next round alone.

    Args:
        target: Of `box`, as `make_targets` drew it from the last round's map.
        bundle: Gives each class's planes.
        probabilities: The last round's.
        offsets: The last round's, for each class's missing share.
        box: A block's pixels.
    """
    probability, missing = probabilities.read(box), offsets.missing_rasters(box)
    mask = np.zeros_like(target)
    for feature_class in bundle.feature_classes:
        planes = bundle.planes(feature_class)
        possible = (probability[planes[0]] > 255 * POSSIBLE) & (missing[feature_class] > INCOMPLETE)
        rim = probabilities.grid.pixels(RIM_M * feature_class.scale)
        labelled = dilated(target[planes[0]], 2 * rim + 1)
        mask[planes] = dilated(possible, 3) & ~labelled
    return mask


def _contradicted(
    polygons: np.ndarray,
    feature_class: FeatureClass,
    bundle: Bundle,
    probabilities: RasterStore,
    box: Box,
) -> np.ndarray:
    """Return boolean (rows, columns): faint parts of some polygons, and roofs outside them all."""
    grid = probabilities.grid

    def disc(radius_m: float) -> np.ndarray:
        side = 2 * grid.pixels(radius_m * feature_class.scale) + 1
        return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))

    def patches(mask: np.ndarray, radius_m: float) -> np.ndarray:
        opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc(radius_m))
        return cv2.dilate(opened, disc(MARGIN_M)) > 0

    outer = box.pad(2 * len(disc(MARGIN_M)))
    labelled = burn(polygons, grid, outer)
    seen = probabilities.read(outer)[bundle.planes(feature_class)[0]]
    clear = 255 * bundle.clear_probability(feature_class)
    is_free = cv2.dilate(labelled.view(np.uint8), disc(WALL_M)) == 0
    faint = patches(labelled & (seen < math.ceil(FAINT * clear)), FAINT_RADIUS_M)
    roofs = patches(is_free & (seen > int(POSSIBLE_ROOF * clear)), ROOF_RADIUS_M) & ~labelled
    return (faint | roofs)[box.within(outer)]
