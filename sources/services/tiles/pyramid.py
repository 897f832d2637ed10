"""How a service cuts its imagery into tiles, at each of its scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine

from ....tiling.grid import GEOD, WGS84, Box, project, transformer

Place = tuple[int, int]
"""A tile's column and row."""
COARSER = 1.1
"""A level suits a grid if its pixels are at most so many times as large."""
DRAWN_SIDE = 1024
"""The most pixels a side that a service which draws on request is asked for, to show a place."""
JOB_SIDE = 2048
"""The same at the job's own level, which is read whole, if the service allows it."""
DRAWN_MARGIN = 8
"""Such a service is asked for so many pixels beyond the area."""


@dataclass(frozen=True)
class Level:
    """The tiles of one scale. Lengths are in the units of the pyramid's CRS.

    Attributes:
        name: What the service calls it, such as `17`.
        pixel: A side of a pixel.
        corner: The x and y of the upper left corner of tile (0, 0).
        size: A tile's width and height in pixels.
        count: How many columns and rows of tiles it has.
    """

    name: str
    pixel: float
    corner: tuple[float, float]
    size: tuple[int, int]
    count: tuple[int, int]

    @property
    def transform(self) -> Affine:
        """The map from a pixel's column and row to x and y."""
        return Affine(self.pixel, 0, self.corner[0], 0, -self.pixel, self.corner[1])

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of pixels in all of its tiles."""
        return self.size[1] * self.count[1], self.size[0] * self.count[0]

    def box(self, place: Place) -> Box:
        """Return a tile's pixels."""
        (column, row), (width, height) = place, self.size
        return Box(column * width, row * height, (column + 1) * width, (row + 1) * height)

    def bounds(self, box: Box) -> tuple[float, float, float, float]:
        """Return the west, south, east and north of some pixels."""
        return (*self.transform @ (box.left, box.bottom), *self.transform @ (box.right, box.top))

    def place_of(self, point: shapely.Point) -> Place:
        """Return the tile that a point lies on, or the nearest."""
        tile = np.array(~self.transform @ (point.x, point.y)) // self.size
        column, row = tile.clip(0, np.array(self.count) - 1).astype(int).tolist()
        return column, row

    def tiles_on(self, ground: shapely.Geometry, box: Box) -> list[Place]:
        """Return the tiles in a box of pixels that meet some ground by more than their edge."""
        width, height = self.size
        columns = range(box.left // width, -(-box.right // width))
        rows = range(box.top // height, -(-box.bottom // height))
        places = [(column, row) for row in rows for column in columns]
        insides = [shapely.box(*self.bounds(self.box(place).pad(-1))) for place in places]
        shapely.prepare(ground)
        return [place for place, inside in zip(places, insides) if ground.intersects(inside)]

    def address(self, template: str, place: Place) -> str:
        """Return a template with a tile's values in place of `{x}`, `{bbox}` and the like."""
        (column, row), (west, south, east, north) = place, self.bounds(self.box(place))
        bits = reversed(range(self.count[0].bit_length() - 1))
        values = {
            "z": self.name,
            "x": column,
            "y": row,
            "-y": self.count[1] - 1 - row,
            "q": "".join(str((column >> bit & 1) + 2 * (row >> bit & 1)) for bit in bits),
            "width": self.size[0],
            "height": self.size[1],
            "bbox": f"{west!r},{south!r},{east!r},{north!r}",
            "bbox-yx": f"{south!r},{west!r},{north!r},{east!r}",
        }
        for name, value in values.items():
            template = template.replace(f"{{{name}}}", str(value))
        return template


@dataclass(frozen=True)
class Pyramid:
    """A service's levels. The fields are stored in `plan.json`.

    Attributes:
        crs: That of the tiles.
        unit_m: The length on the ground of one unit of that CRS, in the job's area.
        levels: The coarsest first.
    """

    crs: str
    unit_m: float
    levels: tuple[Level, ...]

    @classmethod
    def over(cls, area: shapely.Geometry, crs: str, levels: Sequence[Level]) -> "Pyramid":
        """Return the pyramid of some levels, for an area in degrees."""
        return cls(crs, unit_m(crs, area), tuple(sorted(levels, key=lambda level: -level.pixel)))

    @classmethod
    def drawn(
        cls,
        area: shapely.Geometry,
        crs: str,
        resolution: float,
        anchor: tuple[float, float] = (0, 0),
        finest: float = 0,
        most_pixels: int = DRAWN_SIDE,
    ) -> "Pyramid":
        """Return levels for a service that draws any box, with tiles that just cover an area.

        Args:
            area: In degrees.
            crs: The one to ask for.
            resolution: The job's, in metres. One level has it, and the others halve or double it.
            anchor: A corner of one of the source's own pixels. Ours are aligned with it.
            finest: The side of those pixels, if it is known. No level is finer.
            most_pixels: The largest side that the service draws.
        """
        own = float(f"{resolution / unit_m(crs, area):.2g}")
        own = finest if own <= COARSER * finest else own
        pixels = {max(own * 2.0**power, finest) for power in range(-3, 6)}
        west, south, east, north = project(area, WGS84, crs).bounds
        levels = []
        for pixel in pixels:
            edges = (np.array([[west, north], [east, south]]) - anchor) / [pixel, -pixel]
            first, last = np.floor(edges[0]) - DRAWN_MARGIN, np.ceil(edges[1]) + DRAWN_MARGIN
            side = min(most_pixels, JOB_SIDE if pixel == own else DRAWN_SIDE)
            count = np.ceil((last - first) / side)
            size = np.ceil((last - first) / count)
            x, y = (anchor + first * [pixel, -pixel]).tolist()
            (width, height), (columns, rows) = np.array([size, count], int).tolist()
            levels.append(Level(f"{pixel:g}", pixel, (x, y), (width, height), (columns, rows)))
        return cls.over(area, crs, levels)

    def level_for(self, resolution: float) -> Level:
        """Return the coarsest level that suits a grid of so many metres, or else the finest."""
        suiting = (one for one in self.levels if one.pixel * self.unit_m <= COARSER * resolution)
        return next(suiting, self.levels[-1])


class Offer(NamedTuple):
    """What a service says of its imagery.

    Attributes:
        name: Of its layer.
        template: The address of a tile, with the names that `Level.address` fills in.
        tiles: Its levels. It need not have imagery at each.
        extent: The ground that it covers, in degrees, if it says.
        band_names: By band, the names that it gives.
    """

    name: str
    template: str
    tiles: Pyramid
    extent: shapely.Geometry | None = None
    band_names: Sequence[str] = ()


def unit_m(crs: str, area: shapely.Geometry) -> float:
    """Return the metres in one unit of a CRS from north to south, amid an area in degrees."""
    middle = area.point_on_surface()
    longitude, latitude, _ = GEOD.fwd(middle.x, middle.y, 0, 100)
    xs, ys = transformer(WGS84, crs).transform([middle.x, longitude], [middle.y, latitude])
    return float(f"{100 / np.hypot(xs[1] - xs[0], ys[1] - ys[0]):.6g}")
