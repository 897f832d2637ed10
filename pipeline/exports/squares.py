"""The map's additions and offsets, summed over squares of the grid."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import shapely

from ...tiling.grid import WGS84, transformer
from .finished import Feature


@dataclass
class Square:
    added: int = 0
    given: int = 0
    east_m: float = 0
    north_m: float = 0
    offsets: int = 0
    """How many features `east_m` and `north_m` are the sums over."""

    @property
    def missing(self) -> float:
        return self.added / max(self.added + self.given, 1)


class Squares(defaultdict[tuple[int, int], Square]):
    """By the south-west corner, counted in sides."""

    def __init__(self, crs: str, side_m: float) -> None:
        super().__init__(Square)
        self.crs, self.side_m = crs, side_m

    def add(self, features: list[Feature], counted: bool = True) -> None:
        """Those that are not `counted` give only their offsets."""
        degrees = np.reshape([_middle(f["geometry"]["coordinates"]) for f in features], (-1, 2))
        middles = np.transpose(transformer(WGS84, self.crs).transform(*degrees.T))
        for feature, (x, y) in zip(features, (middles // self.side_m).astype(int).tolist()):
            square, properties = self[x, y], feature["properties"]
            square.added += counted and properties["status"] == "added"
            square.given += counted and properties["status"] != "added"
            if properties["dx_m"] is not None:
                square.east_m += properties["dx_m"]
                square.north_m += properties["dy_m"]
                square.offsets += 1

    def polygon(self, x: int, y: int) -> shapely.Polygon:
        return shapely.box(*np.array([x, y, x + 1, y + 1]) * self.side_m)


def _middle(coordinates: list) -> tuple[float, float]:
    """Halfway from the first vertex to the middle one, which is near enough and quick."""
    while isinstance(coordinates[0][0], list):
        coordinates = coordinates[0]
    (x, y), (x2, y2) = coordinates[0], coordinates[len(coordinates) // 2]
    return (x + x2) / 2, (y + y2) / 2
