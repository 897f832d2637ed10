"""Areas in degrees: from a box, a vector file or a place name."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import shapely
from pyproj import Geod

from ..core.errors import InputError
from ..core.secrets import redact, refuse_connection
from ..tiling.antimeridian import cut
from . import vectors
from .formats.layer import Layer

NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*"
BOX = re.compile(",".join([NUMBER] * 4))
NUMBERS = re.compile(r"(?!\d{5}$)[-+\d\s.,;()\[\]]*")
"""A box, well written or not. Five digits are a ZIP code."""
PATH = re.compile(r"[/\\*=]|\.[A-Za-z]{3,}$")
"""Text with a folder, a suffix or a sign that no place name has, which is meant as a file."""
LAYER_NAME = re.compile(
    r"(study|project|work|survey|site|train(ing)?|city|town|county|municipal)?"
    r"(area(ofinterest)?|aoi|boundary|extent|limits?)"
)
"""The names of a layer that holds an area, in lower case and letters alone."""
STEP_DEGREES = 0.005
"""Edges get a vertex this often, so that they keep their course in another CRS."""
log = logging.getLogger("mapmend")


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
        text: A box `W,S,E,N` in degrees, a place name, or a vector file, folder or glob, whose
            polygons are merged. Of several layers of polygons, one named as an area is taken.
        find_place: Returns a place's outline in degrees. Without it, a name is taken as a file.
    """
    refuse_connection(text, "area")
    if NUMBERS.fullmatch(text):
        return _box(text).segmentize(STEP_DEGREES)
    if find_place and not is_file(text, Path.cwd()):
        return find_place(text).segmentize(STEP_DEGREES)
    try:
        paths = vectors.find_files(text, "area")
    except InputError:
        raise InputError(
            f"The area {redact(text)} is not a file. Give a vector file, a box W,S,E,N in degrees, "
            "or a place name."
        ) from None
    return merge(_area_polygons(text, paths)).segmentize(STEP_DEGREES)


def is_area_name(name: str) -> bool:
    """Return whether a layer is named as an area is, such as `study_area` or `CityLimits`."""
    return bool(LAYER_NAME.fullmatch(re.sub(r"[^a-z]", "", name.lower())))


def _area_polygons(source: str, paths: Sequence[Path]) -> list[shapely.Geometry]:
    """Return the polygons of the one layer of a source that is its area."""
    layers = [layer for path in paths for layer in vectors.find_layers(path, len(paths) > 1)]
    named = [layer for layer in layers if is_area_name(layer.name)]
    found = _polygons(named) or _polygons(layers)
    if not found:
        raise InputError(f"The area {source} holds no polygon. Draw the area as one or more.")
    if len(found) > 1:
        raise InputError(
            f"Cannot tell which layer of {source} is the area. It has polygons in "
            f"{', '.join(found)}. Save the area as a file of its own."
        )
    [(name, polygons)] = found.items()
    if len(layers) > 1:
        log.info("Layer:   %s of %s is the area", name, Path(source).name)
    return polygons


def _polygons(layers: Sequence[Layer]) -> dict[str, list[shapely.Geometry]]:
    """Return the polygons of the layers that have any, by name. Numbered files are one layer."""
    found: dict[str, list[shapely.Geometry]] = defaultdict(list)
    for layer in layers:
        name = layer.name if layer.in_database else re.sub(r"\d+", "*", layer.name)
        for batch in vectors.read_layer(layer):
            geometries = vectors.repair(shapely.force_2d(batch.geometries))
            found[name] += [*geometries[shapely.get_dimensions(geometries) == 2]]
    return {name: polygons for name, polygons in found.items() if polygons}


def _box(text: str) -> shapely.Geometry:
    """Return `W,S,E,N` as an area. One that crosses the antimeridian has E less than W."""
    if box := BOX.fullmatch(text):
        west, south, east, north = map(float, box.groups())
        if -180 <= west < east <= 180 and -90 <= south < north <= 90:
            return shapely.box(west, south, east, north)
        if -180 < east < -90 and 90 < west < 180 and -90 <= south < north <= 90:
            return cut(shapely.box(west, south, east + 360, north))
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
