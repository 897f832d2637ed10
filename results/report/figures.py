"""The report's drawings, as numbers for its template to put into SVG.

Positions are in the units of each drawing's `viewBox`, and run right and down.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ...pipeline.metrics import ConfidenceFit
from ...tiling.grid import WGS84, project
from ..layers import DIFFERENT
from ..pictures.chips import Chip, chip, svg_path
from ..table import Row
from ..view import View
from ..writers.squares import Square, Squares

OVERVIEW = 480
"""The longer side of the area's overview."""
PLOT = 44, 12, 290, 150
"""A chart's left, top, right and bottom."""


class Example(NamedTuple):
    """One feature before and after mending, with the facts for its caption."""

    name: str
    """From its tags, or else its id."""
    confidence: float
    size: str
    place: str
    chip: Chip


class Cell(NamedTuple):
    """One square of the overview."""

    key: tuple[int, int]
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
    mapped: dict[str, str]
    """By class name, that of its mapped ground."""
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


def before_and_after(view: View, change: Row) -> Example:
    """Return the pictures and the caption of a measured change."""
    middle = project(change.geometry.point_on_surface(), view.crs, WGS84)
    return Example(
        name=json.loads(change.tags).get("name") or change.id,
        confidence=change.change_confidence if change.change in DIFFERENT else change.confidence,
        size=f"{change.area_m2:,.0f} m²" if change.area_m2 > 0 else f"{change.length_m:,.0f} m",
        place=f"{middle.y:.5f}, {middle.x:.5f}",
        chip=chip(view, change),
    )


def overview(view: View, squares: Squares) -> Overview:
    """Return the area and its squares, scaled to `OVERVIEW`."""
    west, south, east, north = view.ground.envelope.buffer(squares.side_m).bounds
    scale = OVERVIEW / max(east - west, north - south)
    side = squares.side_m * scale

    def to_drawing(xy: np.ndarray) -> np.ndarray:
        return (xy - [west, north]) * [scale, -scale]

    def path(ground: shapely.Geometry) -> str:
        return svg_path(shapely.transform(ground, to_drawing).simplify(0.3))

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
        cells.append(Cell((x, y), corner.round(1), square, svg_path(arrow), np.hypot(*mean)))
    return Overview(
        size=(round((east - west) * scale), round((north - south) * scale)),
        outline=path(view.ground),
        mapped={name: path(ground) for name, ground in view.mapped.items()},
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
