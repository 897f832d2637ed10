"""Areas in degrees: from a box, a vector file or a place name."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely
from pyproj import Geod

from ..core.errors import InputError
from .vectors import read_batches, repair

NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*"
BOX = re.compile(",".join([NUMBER] * 4))
NUMBERS = re.compile(r"(?!\d{5}$)[-+\d\s.,;()\[\]]*")
"""A box, well written or not. Five digits are a ZIP code."""
PATH = re.compile(r"[/\\]|\.[A-Za-z]{3,}$")
"""Text with a folder or a suffix, which is meant as a file."""
STEP_DEGREES = 0.005
"""Edges get a vertex this often, so that they keep their course in another CRS."""


def is_file(text: str, folder: Path) -> bool:
    """Return whether the text of an area is meant as a file, relative to `folder`.

    A mistyped path is never looked up as a place.
    """
    return bool(PATH.search(text)) or (folder / text[:200]).is_file()


def read_area(
    text: str, find_place: Callable[[str], shapely.Geometry] | None = None
) -> shapely.Geometry:
    """Return the area, in degrees, that the user's text describes.

    Args:
        text: A box `W,S,E,N` in degrees, a vector file whose polygons are merged, or a place name.
        find_place: Returns a place's outline in degrees. Without it, a name is taken as a file.
    """
    if NUMBERS.fullmatch(text):
        return _box(text).segmentize(STEP_DEGREES)
    if find_place and not is_file(text, Path.cwd()):
        return find_place(text).segmentize(STEP_DEGREES)
    path = Path(text).expanduser()
    if not path.is_file():
        raise InputError(
            f"The area {text} is not a file. Give a vector file, a box W,S,E,N in degrees, "
            "or a place name."
        )
    geometries = [shape for batch in read_batches(path) for shape in repair(batch.geometries)]
    polygons = [shape for shape in geometries if shapely.get_dimensions(shape) == 2]
    if not polygons:
        raise InputError(f"The area {text} holds no polygon. Draw the area as one or more.")
    return merge(polygons).segmentize(STEP_DEGREES)


def _box(text: str) -> shapely.Polygon:
    if box := BOX.fullmatch(text):
        west, south, east, north = map(float, box.groups())
        if -180 <= west < east <= 180 and -90 <= south < north <= 90:
            return shapely.box(west, south, east, north)
    raise InputError(f"{text} is not a box. Give west,south,east,north in degrees.")


def merge(polygons: list[shapely.Geometry]) -> shapely.Geometry:
    """Return the union of polygons in degrees, without hairline gaps between those that abut."""
    grown = shapely.union_all(shapely.buffer(np.array(polygons, object), 1e-6, join_style="mitre"))
    return grown.buffer(-1e-6, join_style="mitre")


def squares(area: shapely.Geometry, degrees: float) -> list[shapely.Polygon]:
    """Return boxes that tightly cover an area in degrees, each at most `degrees` a side."""
    west, south, east, north = area.bounds
    xs = np.linspace(west, east, int(np.ceil((east - west) / degrees)) + 1)
    ys = np.linspace(south, north, int(np.ceil((north - south) / degrees)) + 1)
    cells = shapely.box(xs[:-1, None], ys[:-1], xs[1:, None], ys[1:]).ravel()
    shapely.prepare(area)
    parts = shapely.intersection(cells[shapely.intersects(area, cells)], area)
    return [shapely.box(*part.bounds) for part in parts if part.area]


def square_km(area: shapely.Geometry) -> float:
    """Return the square kilometres, on the ellipsoid, of polygons in degrees."""
    return Geod(ellps="WGS84").geometry_area_perimeter(shapely.orient_polygons(area))[0] / 1e6
