"""The report's drawings, as numbers for its template to put into SVG.

Positions are in the units of each drawing's `viewBox`, and run right and down.
"""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ...core.status import Status
from ...pipeline.exports.finished import RESHAPES, Feature
from ...pipeline.exports.squares import Square, Squares
from ...pipeline.metrics import ConfidenceFit
from ..tiles import rasters, vectors
from ..tiles.window import Window
from ..view import LABELS_LAYER, MAP_LAYER, View

PICTURE = 240
"""The side of a before-and-after picture, in pixels."""
CLOSEST_M, FARTHEST_M = 70, 400
"""The least and the most ground that it shows, along a side."""
OVERVIEW = 480
"""The longer side of the area's overview."""
PLOT = 44, 12, 290, 150
"""A chart's left, top, right and bottom."""

Outlines = list[tuple[str, str]]
"""Each shape's CSS class, which is its status or `given`, and its SVG path."""


class Example(NamedTuple):
    """One feature before and after mending, with the facts for its caption."""

    name: str
    """From its tags, or else its id."""
    confidence: float
    size: str
    place: str
    photo: str
    """A data URL."""
    sides: tuple[Outlines, Outlines]
    """The labels, and the map."""


class Cell(NamedTuple):
    """One square of the overview."""

    corner: np.ndarray
    """Its left and top."""
    square: Square
    arrow: str
    """The SVG path of its mean offset."""
    offset_m: float


class Overview(NamedTuple):
    """The area on the grid, with each square's share of additions and its mean offset."""

    size: tuple[int, int]
    """Width and height."""
    outline: str
    """The area's SVG path."""
    side: float
    """Of a cell."""
    side_m: float
    cells: list[Cell]
    longest_m: float
    """The longest of the cells' offsets."""


class Chart(NamedTuple):
    """Lines by round, on a scale from zero up."""

    title: str
    rounds: np.ndarray
    """Each round's x."""
    ticks: list[tuple[float, str]]
    """The y and the text of each mark on the scale."""
    lines: dict[str, list[tuple[float, float, float]]]
    """By series, each point's x, y and value."""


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


def before_and_after(view: View, feature: Feature) -> Example:
    """Return the photo around an exported feature, with the labels and the map over it."""
    properties = feature["properties"]
    middle = shapely.geometry.shape(feature["geometry"]).point_on_surface()
    area, length = properties.get("area_m2", 0), properties.get("length_m", 0)
    metres = np.clip(3 * area**0.5 + 1.5 * length, CLOSEST_M, FARTHEST_M)
    window = Window.around(middle.x, middle.y, metres, view.grid)
    data, media_type = rasters.encode(rasters.draw(view, rasters.IMAGERY_LAYER, window, PICTURE))
    after = _outlines(view, MAP_LAYER, window)
    if "replaces" in properties:
        after += _outlines(view, RESHAPES, window)
    return Example(
        name=properties["tags"].get("name") or properties["id"],
        confidence=properties["confidence"],
        size=f"{area:,.0f} m²" if area else f"{length:,.0f} m",
        place=f"{middle.y:.5f}, {middle.x:.5f}",
        photo=f"data:{media_type};base64,{base64.b64encode(data).decode()}",
        sides=(_outlines(view, LABELS_LAYER, window), after),
    )


def _outlines(view: View, layer: str, window: Window) -> Outlines:
    frame = vectors.within(view, layer, window)
    if not len(frame):
        return []
    shapes, rows = vectors.to_window(frame, window, PICTURE)
    statuses = frame.status.fillna(LABELS_LAYER)
    if "routine" in frame:
        statuses = statuses.mask(frame.routine, Status.KEPT.value)
    return list(zip(statuses.array[rows], map(svg_path, shapes)))


def overview(view: View, squares: Squares) -> Overview:
    """Return the area and its squares, scaled to `OVERVIEW`."""
    west, south, east, north = view.area.envelope.buffer(squares.side_m).bounds
    scale = OVERVIEW / max(east - west, north - south)
    side = squares.side_m * scale

    def to_drawing(xy: np.ndarray) -> np.ndarray:
        return (xy - [west, north]) * [scale, -scale]

    means = {
        address: np.array([square.east_m, square.north_m]) / square.offsets
        for address, square in squares.items()
        if square.offsets
    }
    longest_m = max((float(np.hypot(*mean)) for mean in means.values()), default=0)
    cells = []
    for (x, y), square in squares.items():
        corner = to_drawing(np.array([x, y + 1]) * squares.side_m)
        mean = means.get((x, y), np.zeros(2))
        step = mean * [1, -1] * 1.1 * side / max(longest_m, 1)
        arrow = shapely.LineString([corner + (side - step) / 2, corner + (side + step) / 2])
        cells.append(Cell(corner.round(1), square, svg_path(arrow), np.hypot(*mean)))
    return Overview(
        size=(round((east - west) * scale), round((north - south) * scale)),
        outline=svg_path(shapely.transform(view.area, to_drawing).simplify(0.3)),
        side=round(side, 2),
        side_m=squares.side_m,
        cells=cells,
        longest_m=longest_m,
    )


def reliability(fit: ConfidenceFit) -> np.ndarray:
    """Return (tenths, 4): the x, y, confidence and hit rate of a reliability diagram's dots."""
    left, top, right, bottom = PLOT
    tenths = np.array(fit.tenths)
    return np.c_[(tenths * [right - left, top - bottom] + [left, bottom]).round(1), tenths]


def chart(title: str, series: Mapping[str, Sequence[float | None]]) -> Chart | None:
    """Return a chart, or None if there is nothing to draw.

    Args:
        title: The chart's heading.
        series: By the name of a line, its value in each round, or None where it has none.
    """
    known = {
        name: [(index, value) for index, value in enumerate(values) if value is not None]
        for name, values in series.items()
    }
    if not any(known.values()):
        return None
    left, top, right, bottom = PLOT
    highest = max(value for points in known.values() for _, value in points) or 1
    power = 10 ** np.floor(np.log10(highest))
    highest = np.ceil(highest / power) * power
    rounds = max(len(values) for values in series.values())
    xs = (left + (np.arange(rounds) + 0.5) / rounds * (right - left)).round(1)

    def y(value: float) -> float:
        return round(bottom - value / highest * (bottom - top), 1)

    ticks = [(y(value), f"{value:,g}") for value in (0, highest / 2, highest)]
    lines = {
        name: [(xs[index], y(value), value) for index, value in points]
        for name, points in known.items()
        if points
    }
    return Chart(title, xs, ticks, lines)
