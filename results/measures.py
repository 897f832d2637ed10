"""Measuring features for their users: sizes and offsets on the ellipsoid, and the scene."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ..core.classes import ROAD
from ..pipeline.evidence import probes
from ..sources.imagery.scenes import Scene
from ..tiling.grid import GEOD, ground_axes
from ..tiling.stores import RasterStore, shapes
from .features import geometries
from .table import Table
from .view import Photo


def measure(table: Table, photo: Photo) -> Table:
    """Return a table with its measures filled in, and its numbers rounded as they are exported."""
    crs, on_grid = photo.scene_numbers.grid.crs, shapes(table)
    axes = ground_axes(shapely.get_coordinates(shapely.centroid(on_grid)), crs)
    east, north = (axes @ table[["dx", "dy"]].to_numpy(float)[..., None])[..., 0].T
    areas = shapely.area(on_grid) * abs(np.linalg.det(axes))
    has_area = (areas > 0) & (table.kind != ROAD.name).to_numpy()  # a plaza is measured as a road
    lengths = np.full(len(table), np.nan)
    lengths[~has_area] = [*map(GEOD.geometry_length, geometries(table[~has_area], crs))]
    scenes = scenes_under(on_grid, photo.scene_numbers, photo.scenes)
    dates = np.array([(scene and scene.date) or "" for scene in scenes], object)
    return table.assign(
        confidence=_rounded(table.confidence, 3),
        change_confidence=_rounded(table.change_confidence, 3),
        dx_m=_rounded(east, 2),
        dy_m=_rounded(north, 2),
        area_m2=_rounded(np.where(has_area, areas, np.nan), 1),
        length_m=_rounded(lengths, 1),
        width_m=_rounded(table.predicted_width_m.mask(has_area), 1),
        scene=np.array([scene.name if scene else "" for scene in scenes], object),
        imagery_date=dates,
        later_date=np.where(table.change != "", dates, ""),
    )


def scenes_under(
    geometries: np.ndarray, scene_numbers: RasterStore, scenes: Sequence[Scene]
) -> list[Scene | None]:
    """Return the first of the scenes under each geometry, or None if there is none."""
    xy, owner = probes(geometries)
    under = scene_numbers.sample(xy)[:, 0]
    none = np.iinfo(under.dtype).max
    numbers = np.full(len(geometries), none)
    np.minimum.at(numbers, owner[under > 0], under[under > 0])
    return [scenes[number - 1] if number else None for number in numbers % none]


def _rounded(values: ArrayLike, decimals: int) -> np.ndarray:
    """Return numbers rounded to their nearest decimals, which NumPy's own way can miss. -0 is 0."""
    return np.array([round(value, decimals) for value in np.asarray(values).tolist()], float) + 0.0
