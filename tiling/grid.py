"""The one pixel grid of a job's imagery and labels, and the choice of its CRS."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine
from pyproj import Geod, Transformer

from ..core.errors import InputError
from .antimeridian import cut_crossings, join_cuts

WGS84, MERCATOR = "EPSG:4326", "EPSG:3857"
WORLD_M = 2 * np.pi * 6378137
"""The side of Web Mercator's world, which is the equator's length."""
GEOD = Geod(ellps="WGS84")
SLIGHT_DISTORTION, MOST_DISTORTION = 0.01, 0.05
"""The share by which a length on the grid may differ from that on the ground: for the sake of
keeping north up, and at all."""
WINDOW = 512
"""Pixels a side. Warping and inference work by window, so neither depends on the block size."""


class Block(NamedTuple):
    """The address of a square of the grid: the unit of scheduling, caching and retry.

    Columns count eastwards and rows southwards from the CRS's origin. Either may be negative.
    """

    col: int
    row: int

    @property
    def name(self) -> str:
        """The address as it is written in file names."""
        return f"{self.col}_{self.row}"

    def neighbourhood(self) -> list["Block"]:
        """Return this block and the eight around it."""
        return [Block(self.col + c, self.row + r) for c, r in product((-1, 0, 1), repeat=2)]


class Box(NamedTuple):
    """A rectangle in grid pixels; `right` and `bottom` lie just outside."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.bottom - self.top, self.right - self.left

    def pad(self, pixels: int) -> "Box":
        """Return the box grown by some pixels on every side."""
        return Box(self.left - pixels, self.top - pixels, self.right + pixels, self.bottom + pixels)

    def clip(self, other: "Box") -> "Box":
        """Return the intersection with another box. If they do not meet, a side is 0 or less."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Box(left, top, min(self.right, other.right), min(self.bottom, other.bottom))

    def within(self, outer: "Box") -> tuple[Any, slice, slice]:
        """Return the index of this box in an array (..., rows, columns) that covers `outer`."""
        rows = slice(self.top - outer.top, self.bottom - outer.top)
        return ..., rows, slice(self.left - outer.left, self.right - outer.left)

    def squares(self, size: int) -> Iterator[tuple[Block, "Box"]]:
        """Yield the address and extent of each grid square, `size` pixels a side, that it meets."""
        for row in range(self.top // size, -(-self.bottom // size)):
            for col in range(self.left // size, -(-self.right // size)):
                yield Block(col, row), _square(col, row, size)


def _square(col: int, row: int, size: int) -> Box:
    return Box(col * size, row * size, (col + 1) * size, (row + 1) * size)


@dataclass(frozen=True)
class Grid:
    """Square pixels in blocks. Pixel (0, 0) has its upper left corner at the CRS's origin.

    Attributes:
        crs: A projected CRS in metres, as a PROJ string or like `EPSG:32611`.
        resolution: Metres a pixel.
        block_size: Pixels a side of a block; a multiple of `WINDOW`.
    """

    crs: str
    resolution: float
    block_size: int

    @property
    def thinning(self) -> int:
        """How many pixels make one side of a pixel of `coarse`: a power of two."""
        return 2 ** max(int(np.ceil(np.log2(0.5 / self.resolution))), 0)

    @property
    def coarse(self) -> "Grid":
        """The same blocks with pixels of half a metre or more, which is enough to find offsets."""
        return Grid(self.crs, self.resolution * self.thinning, self.block_size // self.thinning)

    def box(self, block: Block) -> Box:
        """Return a block's extent in pixels."""
        return _square(*block, self.block_size)

    def pixels(self, metres: float) -> int:
        """Return a length in whole pixels, rounded up."""
        return int(np.ceil(metres / self.resolution))

    def transform(self, box: Box) -> Affine:
        """Return the affine map from (column, row) in an array that covers a box to (x, y)."""
        size = self.resolution
        return Affine(size, 0, box.left * size, 0, -size, -box.top * size)

    def polygon(self, box: Box) -> shapely.Polygon:
        """Return a box's outline in the grid's CRS."""
        return shapely.box(
            *np.array([box.left, -box.bottom, box.right, -box.top]) * self.resolution
        )

    def bounding(self, geometries: Any) -> Box:
        """Return the pixels that the bounds of a geometry, or of some together, reach."""
        bounds = (shapely.bounds(geometries).reshape(-1, 2) // self.resolution).astype(int)
        (west, south), (east, north) = bounds.min(0).tolist(), bounds.max(0).tolist()
        return Box(west, -north - 1, east + 1, -south)

    def to_pixels(self, xy: np.ndarray) -> np.ndarray:
        """Return the fractional (column, row) of each (x, y) in a (points, 2) array."""
        return np.stack([xy[..., 0], -xy[..., 1]], -1) / self.resolution

    def from_pixels(self, col_row: np.ndarray) -> np.ndarray:
        """Return the (x, y) of each fractional (column, row) in a (points, 2) array."""
        return col_row * [1, -1] * self.resolution

    def owners(self, geometries: np.ndarray) -> np.ndarray:
        """Return (geometries, 2): the address of the block with each one's representative point."""
        xy = shapely.get_coordinates(shapely.point_on_surface(geometries))
        return (self.to_pixels(xy) // self.block_size).astype(int)

    def north(self, boxes: Sequence[Box]) -> np.ndarray:
        """Return the `north_angles` at the middles of some boxes."""
        return north_angles(self.from_pixels(np.reshape(boxes, (-1, 2, 2)).mean(1)), self.crs)

    def blocks(self, geometry: shapely.Geometry) -> list[Block]:
        """Return the blocks that a geometry in the grid's CRS meets, sorted."""
        met: set[Block] = set()
        for part in shapely.get_parts(geometry):
            if not part.is_empty:
                left, top, right, bottom = self.bounding(part)
                shapely.prepare(part)
                squares = Box(left, top, right, bottom + 1).squares(self.block_size)
                met.update(block for block, box in squares if part.intersects(self.polygon(box)))
        return sorted(met)


def utm(longitude: float, latitude: float) -> str:
    """Return the CRS of the WGS 84 UTM zone at a point in degrees."""
    first_zone = 32601 if latitude >= 0 else 32701
    return f"EPSG:{first_zone + int((longitude + 180) // 6) % 60}"


def crs_for(area: shapely.Geometry, north: float = 0) -> str:
    """Return a conformal CRS for the grid of an area in degrees.

    Of the candidates within 1% of true scale, it is the one that keeps north nearest to the wanted
    angle. For a town or a county that is a Mercator, on which north is up everywhere. If none is
    within 1%, it is the truest: a Lambert conic for the contiguous US.

    Args:
        area: Polygons in degrees.
        north: Where north should point, in degrees anticlockwise from up.

    Raises:
        InputError: If no candidate is within `MOST_DISTORTION` of true scale in all of the area.
    """
    hulls = shapely.segmentize(shapely.convex_hull(shapely.get_parts(area)), 1)
    places = shapely.get_coordinates(hulls)
    places = places[:: len(places) // 10_000 + 1]
    fits = {crs: _misfit(crs, places, north) for crs in _candidates(places, north)}
    if slight := [crs for crs, fit in fits.items() if fit.distortion <= SLIGHT_DISTORTION]:
        return min(slight, key=lambda crs: fits[crs].degrees)
    truest = min(fits, key=lambda crs: fits[crs].distortion)
    if fits[truest].distortion > MOST_DISTORTION:
        raise InputError(
            f"The places lie from {places[:, 1].min():.0f}° to {places[:, 1].max():.0f}° of "
            f"latitude, and no one grid is within {MOST_DISTORTION:.0%} of true scale in all of "
            "them. Run the northern or the southern ones first, and give their model to the "
            "others with `--init`."
        )
    return truest


def _candidates(places: np.ndarray, north: float) -> list[str]:
    """Return conformal CRSs that are centred on (places, 2) in degrees.

    They are a Mercator, an oblique Mercator that is turned by `north`, and two Lambert conics: one
    true at the northernmost and the southernmost place, and one for the ground between them.
    """
    south_edge, north_edge = places[:, 1].min(), places[:, 1].max()
    latitude, longitude = (south_edge + north_edge) / 2, _middle_longitude(places[:, 0])
    projections = [
        f"merc +lat_ts={latitude:.2f} +lon_0={longitude:.0f}",
        f"omerc +lat_0={latitude:.2f} +lonc={longitude:.2f} +alpha=0 +gamma={0 - north:g} "
        "+x_0=1000 +y_0=1000",  # four blocks meet at the origin
    ]
    for inset in 0, (north_edge - south_edge) / 6:
        # The two parallels are rounded unlike, as a cone has no apex if they mirror each other.
        first, second = south_edge + inset, round(north_edge - inset, 1) + 0.05
        projections.append(f"lcc +lat_1={first:.1f} +lat_2={second:.2f} +lon_0={longitude:.0f}")
    return [f"+proj={projection} +datum=WGS84 +type=crs" for projection in projections]


def _middle_longitude(longitudes: np.ndarray) -> float:
    """Return the middle of the shortest arc that holds some longitudes. It may cross 180°."""
    ordered = np.sort(longitudes)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    return float((ordered[gaps.argmax()] + gaps.max() / 2) % 360 - 180)


class _Misfit(NamedTuple):
    """A CRS's largest error of scale, as a share, and of north, in whole degrees."""

    distortion: float
    degrees: float


def _misfit(crs: str, places: np.ndarray, north: float) -> _Misfit:
    """Return how far a CRS is from true scale, and from the angle `north`, at (places, 2)."""
    xy = np.transpose(transformer(WGS84, crs).transform(*places.T))
    if not np.isfinite(xy).all():
        return _Misfit(np.inf, np.inf)
    errors = abs(np.linalg.norm(ground_axes(xy, crs), axis=1) - 1)
    degrees = abs(north_angles(xy, crs) - north).max().round()
    return _Misfit(float(np.nan_to_num(errors, nan=np.inf).max()), float(degrees))


def north_angles(xy: np.ndarray, crs: str) -> np.ndarray:
    """Return where north points at (points, 2) of a CRS, in degrees anticlockwise from up.

    EPSG:5070 has -15.7 at Seattle and 15.2 at Boston.
    """
    east, north = ground_axes(xy, crs)[:, :, 1].T
    return np.degrees(np.arctan2(east, north))


@cache
def transformer(from_crs: str, to_crs: str) -> Transformer:
    """Return a cached transformer between two CRSs, with x or longitude first."""
    return Transformer.from_crs(from_crs, to_crs, always_xy=True)


def project(geometry: Any, from_crs: str, to_crs: str, keep_heights: bool = False) -> Any:
    """Return a geometry, or an array of them, in another CRS.

    One that crosses the antimeridian is cut there in `WGS84`, and whole in any other CRS.

    Args:
        geometry: In `from_crs`.
        from_crs: Any CRS that PROJ knows.
        to_crs: Likewise.
        keep_heights: Whether heights stay the numbers that they were, or are dropped.
    """
    move = transformer(from_crs, to_crs).transform
    moved = shapely.transform(
        join_cuts(geometry) if from_crs == WGS84 != to_crs else geometry,
        lambda x, y, *z: (*move(x, y), *z),
        include_z=None if keep_heights else False,
        interleaved=False,
    )
    return cut_crossings(moved) if to_crs == WGS84 else moved


def ground_axes(xy: np.ndarray, crs: str) -> np.ndarray:
    """Return (points, 2, 2) matrices that turn a step (dx, dy) into metres east and north.

    Args:
        xy: (points, 2), where the steps are taken.
        crs: The CRS of the points and of the steps.
    """
    starts, ends = np.repeat(xy, 2, 0), (xy[:, None] + np.eye(2)).reshape(-1, 2)
    to_degrees = transformer(crs, WGS84).transform
    azimuth, _, metres = GEOD.inv(*to_degrees(*starts.T), *to_degrees(*ends.T))
    steps = metres * np.array([np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))])
    return steps.reshape(2, -1, 2).swapaxes(0, 1)


def steady_wkt(geometry: shapely.Geometry, decimals: int) -> str:
    """Return a geometry as WKT that is rounded and normalised, and so fit for a key.

    Builds of PROJ and GEOS differ in last digits and in order.
    """
    return shapely.to_wkt(shapely.set_precision(geometry, 10.0**-decimals).normalize(), decimals)
