"""A change as two small pictures, before and after, for the review and the report alike."""

import base64
from typing import NamedTuple

import numpy as np
import shapely
from shapely.affinity import translate

from ...core.status import Status
from ...tiling.grid import WGS84, project
from ..layers import GIVEN, in_map, is_routine
from ..review import MISPLACED
from ..table import Row, Table
from ..view import View
from . import nearby, rasters
from .window import Window

PICTURE = 240
"""A picture's side, in pixels."""
CLOSEST_M, FARTHEST_M = 50, 400
"""The least and the most ground that it shows, along a side. The least is at a `scale` of 1."""
SUBJECT = "subject"
"""The further CSS class of the change itself."""

Outlines = list[tuple[str, str]]
"""Each shape's CSS classes, the first of which is its status or `given`, and its SVG path."""
Shapes = list[tuple[str, shapely.Geometry]]
"""The same, with each as a geometry of one part."""


class Chip(NamedTuple):
    """Each pair is before and after. Positions run right and down, from 0 to `PICTURE`."""

    photos: list[str]
    """Data URLs."""
    outlines: list[Outlines]
    """The labels, and the map as reviewed."""


def chip(view: View, change: Row, patience_s: float | None = 0) -> Chip:
    """Return the photo around a change, with outlines over it. `patience_s` is as for `draw`."""
    window, layers = frame(view, change), rasters.photo_layers(view)
    photos = {layer: _photo(view, layer, window, patience_s) for layer in {*layers}}
    outlines = [
        [(style, svg_path(shape)) for style, shape in side]
        for side in shapes_around(view, change, window)
    ]
    return Chip([photos[layer] for layer in layers], outlines)


def shapes_around(view: View, change: Row, window: Window) -> list[Shapes]:
    """Return what to draw before and after, in a picture's pixels.

    The change is as it is proposed, whatever was decided, and its neighbours are as reviewed.
    """
    shape = change.geometry
    labels, table = nearby.labels_within(view, window), nearby.map_within(view, window)
    is_label, given = _is_named(labels, change), labels.geometry.to_numpy()
    if change.question == MISPLACED and is_label.any():  # where it belongs, even if moves are left
        shape = translate(given[is_label][0], change.dx, change.dy)
    before = _styled(given[~is_label], GIVEN, window)
    before += _styled(given[is_label], f"{GIVEN} {SUBJECT}", window)
    others = table[in_map(table) & ~_is_named(table, change)]
    styles = others.status.mask(is_routine(others), Status.KEPT.value).to_numpy()
    after = _styled(others.geometry.to_numpy(), styles, window)
    after += _styled(np.array([shape]), f"{change.status} {SUBJECT}", window)
    return [before, after]


def svg_path(shape: shapely.Geometry) -> str:
    """Return lines or polygons as the `d` of an SVG path."""

    def polyline(line: shapely.Geometry) -> str:
        return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line.coords)

    pieces = []
    for part in shapely.get_parts(shape):
        if part.is_empty:
            continue
        if isinstance(part, shapely.Polygon):
            pieces += [polyline(ring) + "Z" for ring in shapely.get_rings(part)]
        else:
            pieces.append(polyline(part))
    return "".join(pieces)


def frame(view: View, change: Row) -> Window:
    """Return the window around a change, or around a point on it if it is too large."""
    shape = change.geometry
    scale = next(one.scale for one in view.classes if one.name == change.kind)
    west, south, east, north = shape.bounds
    metres = 1.3 * max(east - west, north - south) + 30 * scale
    middle = shape.envelope.centroid if metres <= FARTHEST_M else shape.point_on_surface()
    place = project(middle, view.crs, WGS84)
    side_m = np.clip(metres, CLOSEST_M * scale, FARTHEST_M)
    return Window.around(place.x, place.y, side_m, view.grid)


def _is_named(table: Table, row: Row) -> np.ndarray:
    return ((table.kind == row.kind) & (table.id == row.id)).to_numpy()


def _styled(shapes: np.ndarray, styles: str | np.ndarray, window: Window) -> Shapes:
    parts, origins = nearby.to_window(shapes, window, PICTURE)
    return [*zip(np.broadcast_to(styles, len(shapes))[origins].tolist(), parts)]


def _photo(view: View, layer: str, window: Window, patience_s: float | None) -> str:
    is_finer = patience_s != 0 and view.photo.finest_m < window.metres / PICTURE
    picture = rasters.draw(view, layer, window, PICTURE * (1 + is_finer), patience_s)
    data, media_type = rasters.encode(picture)
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
