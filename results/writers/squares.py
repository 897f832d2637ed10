"""The map's additions and offsets, summed over squares of the grid."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import shapely

from ...core.status import Status
from ...tiling.grid import WGS84, transformer
from .finished import Feature


@dataclass
class Square:
    """The sums over the features in one square.

    Attributes:
        added: How many additions it has.
        labels: How many labels it has.
        east_m: The sum of the labels' offsets to the east.
        north_m: Likewise to the north.
        offsets: How many features `east_m` and `north_m` are the sums over.
    """

    added: int = 0
    labels: int = 0
    east_m: float = 0
    north_m: float = 0
    offsets: int = 0

    @property
    def missing(self) -> float:
        """The additions' share of the features."""
        return self.added / max(self.added + self.labels, 1)


class Squares(defaultdict[tuple[int, int], Square]):
    """Squares of `side_m` metres in `crs`, by their south-west corner, counted in sides."""

    def __init__(self, crs: str, side_m: float) -> None:
        super().__init__(Square)
        self.crs, self.side_m = crs, side_m

    def add(self, features: list[Feature], counted: bool = True) -> None:
        """Add features to the squares they lie in. Unless `counted`, they give only offsets."""
        for feature, (x, y) in zip(features, square_keys(features, self.crs, self.side_m)):
            square, properties = self[x, y], feature["properties"]
            if counted and properties["status"] == Status.ADDED:
                square.added += 1
            elif counted:
                square.labels += 1
            if properties["dx_m"] is not None:
                square.east_m += properties["dx_m"]
                square.north_m += properties["dy_m"]
                square.offsets += 1

    def polygon(self, x: int, y: int) -> shapely.Polygon:
        """Return the outline, in `crs`, of the square with this key."""
        return shapely.box(*np.array([x, y, x + 1, y + 1]) * self.side_m)


def square_keys(features: list[Feature], crs: str, side_m: float) -> list[list[int]]:
    """Return the (x, y) of the square that each feature lies in, as `Squares` counts them."""
    degrees = np.reshape([_middle(f["geometry"]["coordinates"]) for f in features], (-1, 2))
    middles = np.transpose(transformer(WGS84, crs).transform(*degrees.T))
    return (middles // side_m).astype(int).tolist()


def _middle(coordinates: list) -> tuple[float, float]:
    """Return the point halfway from the first vertex to the middle one: near enough, and quick."""
    while isinstance(coordinates[0][0], list):
        coordinates = coordinates[0]
    (x, y, *_), (x2, y2, *_) = coordinates[0], coordinates[len(coordinates) // 2]
    return (x + x2) / 2, (y + y2) / 2
