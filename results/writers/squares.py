"""The map's additions and offsets, summed over squares of the grid."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from ...core.status import Status
from ...tiling.stores import shapes
from ..table import Table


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
    """Squares of `side_m` metres on the grid, by their south-west corner, counted in sides."""

    def __init__(self, side_m: float) -> None:
        super().__init__(Square)
        self.side_m = side_m

    def add(self, table: Table, counted: bool | pd.Series = True) -> None:
        """Add features to their squares. Those that are not `counted` give only their offsets."""
        is_added = table.status == Status.ADDED
        terms = pd.DataFrame(
            {
                "added": is_added & counted,
                "labels": ~is_added & counted,
                "east_m": table.dx_m,
                "north_m": table.dy_m,
                "offsets": table.dx_m.notna(),
            }
        )
        sums = terms.groupby([*square_keys(table, self.side_m).T], sort=False).sum()
        for key, added, labels, east_m, north_m, offsets in sums.itertuples():
            square = self[key]
            square.added += added
            square.labels += labels
            square.east_m += east_m
            square.north_m += north_m
            square.offsets += offsets

    def polygon(self, x: int, y: int) -> shapely.Polygon:
        """Return the outline on the grid of the square with this key."""
        return shapely.box(*np.array([x, y, x + 1, y + 1]) * self.side_m)


def square_keys(table: Table, side_m: float) -> np.ndarray:
    """Return (features, 2): the key in `Squares` of the square that each feature lies in."""
    return (shapely.get_coordinates(shapely.point_on_surface(shapes(table))) // side_m).astype(int)
