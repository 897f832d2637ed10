"""Footprints that lie metres from their roof, while their neighbours lie on theirs."""

import cv2
import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...tiling.grid import Box, Grid
from ...tiling.rasterise import layers
from ..align.correlate import peaks
from ..topology import longest_sides
from .descriptors import log_size, on_walls
from .inputs import Evidence

REACH_M = 11
"""How far a footprint is slid along each axis, to see whether it fits better there."""
JITTER_M, ASTRAY_M = 2.2, 3
"""A right footprint may lie the first distance off its roof. The second is another place."""
RING_M = 3
"""The width of the ground around a footprint that should be free of its class."""
CORE_M = 2.5
"""The core of a footprint lies this far inside its walls."""
SMALLEST_M2, LARGEST_M = 40, 300
"""A smaller or a longer footprint is not slid. A shed would fit on any porch nearby."""
ON_ITS_WALLS = 0.6
"""A footprint whose walls have this much of a clear outline's probability is not slid."""


def slides(
    labels: np.ndarray, chosen: np.ndarray, feature_class: FeatureClass, evidence: Evidence
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Slide those of some labels whose walls lie on no outline.

    Args:
        labels: A class's polygons, moved onto the imagery.
        chosen: The indexes of those to judge.
        feature_class: The class.
        evidence: The round's.

    Returns:
        Their indexes, (labels, 2) metres to where else each fits best, and their descriptors:
        the fit there, the fit where it lies, and the size.
    """
    sides = longest_sides(labels[chosen])
    is_off = on_walls(labels[chosen], feature_class, evidence) < ON_ITS_WALLS
    is_off &= shapely.area(labels[chosen]) >= SMALLEST_M2 * feature_class.scale**2
    chosen, grid = chosen[is_off & (sides <= LARGEST_M)], evidence.image.grid.coarse
    rows, scale = np.zeros((len(chosen), 4)), feature_class.scale
    margin = grid.pixels(RING_M * scale) + 1 + grid.pixels(REACH_M * scale)
    if len(chosen):
        around = grid.bounding(labels[chosen]).pad(margin)
        planes = evidence.probabilities.read_coarse(around)[evidence.bundle.planes(feature_class)]
        counts = layers(labels, grid, around)
        for row, footprint in zip(rows, labels[chosen]):
            part = (box := grid.bounding(footprint).pad(margin)).within(around)
            row[:] = _slide(footprint, box, planes[part], counts[part], grid, scale)
    fits = rows[:, 2:] / evidence.bundle.clear_probability(feature_class)
    return chosen, rows[:, :2], np.c_[fits, log_size(labels[chosen], feature_class)]


def _slide(
    footprint: shapely.Geometry,
    box: Box,
    planes: np.ndarray,
    counts: np.ndarray,
    grid: Grid,
    scale: float,
) -> list[float]:
    """Return x and y to where else a label fits best, its fit there, and its fit where it lies.

    The fit is the mask inside it less that around it, plus the outline on its walls less half of
    that in its core. Ground that other labels cover counts as empty.

    Args:
        footprint: The label.
        box: The pixels that it and its ring may be slid onto.
        planes: Its class's mask and outline there, from 0 to 255.
        counts: How many labels cover each of those pixels.
        grid: The box's.
        scale: Its class's.
    """
    reach, pixel = grid.pixels(REACH_M * scale), grid.resolution
    own = layers([footprint], grid, box)
    inside = own[reach:-reach, reach:-reach] != 0
    inside[inside.shape[0] // 2, inside.shape[1] // 2] |= not inside.any()
    inwards, outwards = (
        cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 3) for side in (inside, ~inside)
    )
    depth = inwards - outwards  # in pixels
    ring = (depth < -1) & (depth >= -max(RING_M * scale / pixel, 2))
    wall, core = abs(depth) <= 1, depth >= min(CORE_M * scale / pixel, depth.max())
    mask, outline = planes * (counts == own) / 255
    fit = _match(mask, inside / inside.sum() - ring / ring.sum())
    fit += _match(outline, wall / wall.sum() - core / core.sum() / 2)
    steps = np.arange(-reach, reach + 1) * pixel / scale
    distances = np.hypot(steps[:, None], steps)
    far = np.where(distances > ASTRAY_M, fit, -np.inf)
    move = np.array(divmod(far.argmax(), len(far))[::-1], float) - reach
    if fit.argmax() == far.argmax():
        move = np.where(np.isnan(peak := peaks(fit)), move, peak)
    return [*grid.from_pixels(move), far.max(), fit[distances <= JITTER_M].max()]


def _match(plane: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return a plane's sum under a template, for every slide of that."""
    return cv2.matchTemplate(plane.astype(np.float32), template.astype(np.float32), cv2.TM_CCORR)
