"""A change as two small pictures, before and after, for the review and the report alike."""

import base64
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from shapely.affinity import translate

from ...core.status import Status
from ...tiling.grid import WGS84, project
from ..review import MISPLACED, RESHAPED, left_out
from ..view import LABELS_LAYER, MAP_LAYER, View
from ..writers.finished import Feature, geometries
from . import rasters, vectors
from .window import Window

PICTURE = 240
"""A picture's side, in pixels."""
CLOSEST_M, FARTHEST_M = 50, 400
"""The least and the most ground that it shows, along a side. The least is at a `scale` of 1."""
SUBJECT = "subject"
"""The further CSS class of the change itself."""

Outlines = list[tuple[str, str]]
"""Each shape's CSS classes, the first of which is its status or `given`, and its SVG path."""


class Chip(NamedTuple):
    """Each pair is before and after. Positions run right and down, from 0 to `PICTURE`."""

    photos: list[str]
    """Data URLs."""
    outlines: list[Outlines]
    """The labels, and the map as reviewed."""


def chip(view: View, kind: str, feature: Feature) -> Chip:
    """Return the photo around a change to a feature of the class `kind`, with outlines over it."""
    properties, [shape] = feature["properties"], geometries([feature], view.grid.crs)
    scale = next(one.scale for one in view.classes if one.name == kind)
    window, name = _frame(view, shape, scale), (kind, properties["id"])
    label, other_labels = _split(vectors.within(view, LABELS_LAYER, window), name)
    mended, others = _split(vectors.within(view, MAP_LAYER, window), name)
    if len(label) and len(mended) and vectors.review_statuses(mended).iloc[0] == MISPLACED:
        shape = translate(label.geometry.iloc[0], *mended[["dx", "dy"]].iloc[0])  # even if left
    before = _outlines(other_labels, LABELS_LAYER, window)
    before += _outlines(label, f"{LABELS_LAYER} {SUBJECT}", window)
    after = _neighbours(view, others, window)
    subject = pd.DataFrame({"geometry": [shapely.force_2d(shape)]})
    after += _outlines(subject, f"{properties.get('status', RESHAPED)} {SUBJECT}", window)
    photos = {layer: _photo(view, layer, window) for layer in {*view.photos}}
    return Chip([photos[layer] for layer in view.photos], [before, after])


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


def _frame(view: View, shape: shapely.Geometry, scale: float) -> Window:
    """Return the window around a shape, or around a point on it if it is too large."""
    west, south, east, north = shape.bounds
    metres = 1.3 * max(east - west, north - south) + 30 * scale
    middle = shape.envelope.centroid if metres <= FARTHEST_M else shape.point_on_surface()
    place = project(middle, view.grid.crs, WGS84)
    side_m = np.clip(metres, CLOSEST_M * scale, FARTHEST_M)
    return Window.around(place.x, place.y, side_m, view.grid)


def _split(frame: pd.DataFrame, name: tuple[str, str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the row of this class and id, if any, and the others."""
    if not len(frame):
        return frame, frame
    is_named = (frame.kind == name[0]) & (frame.id == name[1])
    return frame[is_named], frame[~is_named]


def _neighbours(view: View, frame: pd.DataFrame, window: Window) -> Outlines:
    """Return the outlines of those mended features that the review leaves in the map."""
    if not len(frame):
        return []
    frame = frame[~np.array([*map(left_out, frame.status, vectors.decisions(view, frame))])]
    return _outlines(frame, frame.status.mask(frame.routine, Status.KEPT.value), window)


def _outlines(frame: pd.DataFrame, styles: str | pd.Series, window: Window) -> Outlines:
    if not len(frame):
        return []
    shapes, rows = vectors.to_window(frame, window, PICTURE)
    return list(zip(pd.Series(styles, frame.index).array[rows], map(svg_path, shapes)))


def _photo(view: View, layer: str, window: Window) -> str:
    data, media_type = rasters.encode(rasters.draw(view, layer, window, PICTURE))
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
