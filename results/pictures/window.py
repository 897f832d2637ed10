"""A north-up square of Web Mercator, as it lies on the grid."""

from dataclasses import dataclass

import numpy as np
import shapely

from ...core.lazy import cached_property
from ...tiling.grid import MERCATOR, WGS84, WORLD_M, Box, Grid, project

POINTS_A_SIDE = 5
"""The two projections are compared at a square of control points, with so many to a side."""
CONTROL_SHARES = np.argwhere(np.ones((POINTS_A_SIDE, POINTS_A_SIDE)))[:, ::-1] / (POINTS_A_SIDE - 1)
"""(points, 2), row by row: how far across and down a window each one lies, from 0 to 1."""


@dataclass(frozen=True)
class Window:
    """The ground of one tile or picture. `west`, `north` and `side` are in Web Mercator's units."""

    west: float
    north: float
    side: float
    grid: Grid

    @classmethod
    def tile(cls, z: int, x: int, y: int, grid: Grid) -> "Window":
        """Return the window of an XYZ tile, whose `y` counts from the north."""
        side = WORLD_M / 2**z
        return cls(x * side - WORLD_M / 2, WORLD_M / 2 - y * side, side, grid)

    @classmethod
    def around(cls, longitude: float, latitude: float, metres: float, grid: Grid) -> "Window":
        """Return the window with a place in its middle, and a side of `metres` on the ground."""
        middle = project(shapely.Point(longitude, latitude), WGS84, MERCATOR)
        side = metres / np.cos(np.radians(latitude))
        return cls(middle.x - side / 2, middle.y + side / 2, side, grid)

    def meets(self, bounds: tuple[float, ...]) -> bool:
        """Return whether it intersects a west, south, east and north in degrees.

        Ask this first: far from the area, the grid's projection means nothing.
        """
        square = shapely.box(self.west, self.north - self.side, self.west + self.side, self.north)
        return square.intersects(project(shapely.box(*bounds), WGS84, MERCATOR))

    @cached_property
    def control_points(self) -> np.ndarray:
        """(points, 2): the `CONTROL_SHARES` in the grid's CRS."""
        points = shapely.points([self.west, self.north] + CONTROL_SHARES * [self.side, -self.side])
        return shapely.get_coordinates(project(points, MERCATOR, self.grid.crs))

    @property
    def metres(self) -> float:
        """The length of its northern edge on the grid."""
        return float(np.hypot(*(self.control_points[POINTS_A_SIDE - 1] - self.control_points[0])))

    def box(self, cell: int = 1) -> Box:
        """Return the grid's pixels under it, in whole cells of `cell` pixels, with two to spare."""
        cells = self.grid.to_pixels(self.control_points) / cell
        edges = np.floor(np.r_[cells.min(0) - 2, cells.max(0) + 3])
        return Box(*(int(edge) * cell for edge in edges))

    def shares(self, xy: np.ndarray) -> np.ndarray:
        """Return how far across and down it some points lie, from 0 to 1.

        A quadratic that is fitted to the control points is as good as the projections here.

        Args:
            xy: (points, 2) in the grid's CRS. The result has the same shape.
        """
        coefficients = np.linalg.lstsq(self._terms(self.control_points), CONTROL_SHARES)[0]
        return self._terms(xy) @ coefficients

    def _terms(self, xy: np.ndarray) -> np.ndarray:
        """Return (points, 6): the terms of a quadratic in x and y."""
        x, y = ((xy - self.control_points[0]) / self.metres).T
        return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], 1)
