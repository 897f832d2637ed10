"""A north-up square of Web Mercator, as it lies on the grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from ...tiling.grid import WGS84, Box, Grid, project

MERCATOR = "EPSG:3857"
WORLD_M = 2 * np.pi * 6378137
SIDE = 5
SHARES = np.argwhere(np.ones((SIDE, SIDE)))[:, ::-1] / (SIDE - 1)
"""The points at which the two projections are compared: across and down, from 0 to 1."""


@dataclass(frozen=True)
class Window:
    west: float
    north: float
    side: float
    grid: Grid

    @classmethod
    def tile(cls, z: int, x: int, y: int, grid: Grid) -> "Window":
        side = WORLD_M / 2**z
        return cls(x * side - WORLD_M / 2, WORLD_M / 2 - y * side, side, grid)

    @classmethod
    def around(cls, longitude: float, latitude: float, metres: float, grid: Grid) -> "Window":
        middle = project(shapely.Point(longitude, latitude), WGS84, MERCATOR)
        side = metres / np.cos(np.radians(latitude))
        return cls(middle.x - side / 2, middle.y + side / 2, side, grid)

    def meets(self, bounds: tuple[float, ...]) -> bool:
        """Bounds in degrees. Far from them, the grid's projection means nothing."""
        square = shapely.box(self.west, self.north - self.side, self.west + self.side, self.north)
        return square.intersects(project(shapely.box(*bounds), WGS84, MERCATOR))

    @cached_property
    def lattice(self) -> np.ndarray:
        """Where the `SHARES` lie on the grid."""
        points = shapely.points([self.west, self.north] + SHARES * [self.side, -self.side])
        return shapely.get_coordinates(project(points, MERCATOR, self.grid.crs))

    @property
    def metres(self) -> float:
        return float(np.hypot(*(self.lattice[SIDE - 1] - self.lattice[0])))

    def box(self, cell: int = 1) -> Box:
        """The grid's pixels under it, in whole cells."""
        cells = self.grid.to_pixels(self.lattice) / cell
        return Box(*(int(edge) * cell for edge in np.r_[cells.min(0) - 2, cells.max(0) + 3] // 1))

    def shares(self, xy: np.ndarray) -> np.ndarray:
        """Where points of the grid lie in it. A quadratic is as good as the projections here."""
        return self._terms(xy) @ np.linalg.lstsq(self._terms(self.lattice), SHARES)[0]

    def _terms(self, xy: np.ndarray) -> np.ndarray:
        x, y = ((xy - self.lattice[0]) / self.metres).T
        return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], 1)
