"""Whether the photo plainly shows the ground under a footprint."""

import numpy as np
import pandas as pd
import shapely

from ...core.status import Obstacle
from ...tiling.stores import RasterStore
from ..evidence import is_in_view, probes

FEWEST_PIXELS = 30
"""A smaller footprint is too small for the imagery."""
AROUND_M, LIT = np.argwhere(np.ones((9, 9))) * 30 - 120, 0.85
"""The brightness of sunlit ground is this quantile of these points around a footprint. Flights
differ much in it, and in a wood the mean would be that of the trees."""
SHADOW = 0.3
"""A pixel under this share of the sunlit brightness lies in deep shadow."""
DARK_CROWN, LEAFY = 0.62, 0.1
"""A pixel is of a tree under the first share of it, if green exceeds red by the second share of its
own brightness. Lawns are lighter."""
HIDDEN, IN_SIGHT_M2 = 0.5, 20
"""Shadow and canopy hide a footprint if they cover this share of it and leave less than this."""
HIDDEN_HOUSE, HOUSE_M2 = 0.8, 400
"""They also hide one of up to this area if they cover this share of it."""


def obstacles(
    footprints: np.ndarray, image: RasterStore, false_colour: bool, scale: float = 1
) -> np.ndarray:
    """Return each footprint's `Obstacle` as text, or "" where the ground is plainly visible.

    Args:
        footprints: Polygons on the grid, moved onto the imagery.
        image: The photo.
        false_colour: Whether its first band is near-infrared, so that plants are red.
        scale: Their class's.
    """
    causes = {
        Obstacle.NO_DATA: ~is_in_view(footprints, image),
        Obstacle.TOO_SMALL: shapely.area(footprints) < FEWEST_PIXELS * image.grid.resolution**2,
    }
    covers = cover(footprints, image, false_colour, scale)
    return np.select([*causes.values()], [cause.value for cause in causes], covers)


def cover(
    footprints: np.ndarray, image: RasterStore, false_colour: bool, scale: float | np.ndarray
) -> np.ndarray:
    """Return as `obstacles` does whether shadow or canopy hides each footprint, or each line."""
    xy, owner = probes(footprints)
    colours = image.sample(xy)[:, :3].astype(float)
    grey = colours.mean(1)
    around = shapely.get_coordinates(shapely.centroid(footprints))[:, None] + AROUND_M
    lit = image.sample(around.reshape(-1, 2))[:, :3].mean(1).reshape(-1, len(AROUND_M))
    sunlit = np.nan_to_num(pd.DataFrame(lit).mask(lit == 0).quantile(LIT, axis=1).to_numpy())[owner]
    is_shadow = grey < SHADOW * sunlit
    plants, red = colours.T[[0, 1] if false_colour else [1, 0]]
    is_canopy = (plants - red > LEAFY * grey) & (grey < DARK_CROWN * sunlit) & ~is_shadow
    shadow, canopy = (np.bincount(owner, of) / np.bincount(owner) for of in (is_shadow, is_canopy))
    covered, areas = shadow + canopy, shapely.area(footprints) / scale**2
    is_hidden = (covered > HIDDEN) & ((1 - covered) * areas < IN_SIGHT_M2)
    is_hidden |= (covered > HIDDEN_HOUSE) & (areas <= HOUSE_M2)
    cause = np.where(shadow > canopy, Obstacle.SHADOW.value, Obstacle.CANOPY.value)
    return np.where(is_hidden, cause, "")
