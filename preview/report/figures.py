"""The report's drawings, as numbers for its template to put into SVG."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from ...pipeline.exports.squares import Squares
from ..tiles import rasters, vectors
from ..tiles.window import Window
from ..view import View

PICTURE = 240
CLOSEST_M, FARTHEST_M = 70, 400
MAP = 480
PLOT = 44, 12, 290, 150
"""A chart's left, top, right and bottom."""
Figure = dict[str, Any]


def path(shape: shapely.Geometry) -> str:
    def points(line: shapely.Geometry) -> str:
        return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line.coords)

    return "".join(
        "".join(points(ring) + "Z" for ring in shapely.get_rings(part)) or points(part)
        for part in shapely.get_parts(shape)
        if not part.is_empty
    )


def before_and_after(view: View, feature: dict[str, Any]) -> Figure:
    middle = shapely.geometry.shape(feature["geometry"]).point_on_surface()
    area, length = (feature["properties"].get(name, 0) for name in ("area_m2", "length_m"))
    metres = np.clip(3 * area**0.5 + 1.5 * length, CLOSEST_M, FARTHEST_M)
    window = Window.around(middle.x, middle.y, metres, view.grid)
    data, kind = rasters.encode(rasters.draw(view, "imagery", window, PICTURE))

    def outlines(layer: str) -> list[tuple[str, str]]:
        if not len(frame := vectors.within(view, layer, window)):
            return []
        shapes, rows = vectors.drawn(frame, window, PICTURE)
        statuses = frame.status.fillna("given").array[rows]
        return [*zip(statuses, map(path, shapes))]

    return feature["properties"] | {
        "photo": f"data:{kind};base64,{base64.b64encode(data).decode()}",
        "sides": [outlines("given"), outlines("map")],
        "size": f"{area:,.0f} m²" if area else f"{length:,.0f} m",
        "place": f"{middle.y:.5f}, {middle.x:.5f}",
    }


def overview(view: View, squares: Squares) -> Figure:
    """The area on the grid, with each square's share of additions and its mean offset."""
    west, south, east, north = view.area.envelope.buffer(squares.side_m).bounds
    scale = MAP / max(east - west, north - south)
    side, cells = squares.side_m * scale, []
    means = {
        at: np.array([square.east_m, square.north_m]) / square.offsets
        for at, square in squares.items()
        if square.offsets
    }
    longest = max((float(np.hypot(*mean)) for mean in means.values()), default=0)
    for at, square in squares.items():
        corner = (np.array([at[0], at[1] + 1]) * squares.side_m - [west, north]) * [scale, -scale]
        mean = means.get(at, np.zeros(2))
        step = mean * [1, -1] * 1.1 * side / max(longest, 1)
        arrow = shapely.LineString([corner + (side - step) / 2, corner + (side + step) / 2])
        cells.append(
            {
                "at": corner.round(1),
                "square": square,
                "arrow": path(arrow),
                "metres": np.hypot(*mean),
            }
        )
    outline = shapely.transform(view.area, lambda xy: (xy - [west, north]) * [scale, -scale])
    return {
        "size": (round((east - west) * scale), round((north - south) * scale)),
        "outline": path(outline.simplify(0.3)),
        "side": round(side, 2),
        "side_m": squares.side_m,
        "cells": cells,
        "longest_m": longest,
    }


def reliability(fits: dict[str, Any]) -> dict[str, np.ndarray]:
    """By class, rows of x, y, confidence and hit rate."""
    left, top, right, bottom = PLOT
    tenths = {kind: np.array(fit["tenths"]) for kind, fit in fits.items()}
    return {
        kind: np.c_[(rows * [right - left, top - bottom] + [left, bottom]).round(1), rows]
        for kind, rows in tenths.items()
    }


def chart(title: str, series: dict[str, Sequence[float | None]]) -> Figure | None:
    """Lines by round, from zero up. None if there is nothing to draw."""
    known = {
        name: [(number, value) for number, value in enumerate(values) if value is not None]
        for name, values in series.items()
    }
    if not any(known.values()):
        return None
    left, top, right, bottom = PLOT
    highest = max(value for points in known.values() for _, value in points) or 1
    power = 10 ** np.floor(np.log10(highest))
    highest, rounds = np.ceil(highest / power) * power, max(map(len, series.values()))
    xs = (left + (np.arange(rounds) + 0.5) / rounds * (right - left)).round(1)

    def y(value: float) -> float:
        return round(bottom - value / highest * (bottom - top), 1)

    return {
        "title": title,
        "rounds": xs,
        "ticks": [(y(value), f"{value:,g}") for value in (0, highest / 2, highest)],
        "lines": {
            name: [(xs[number], y(value), value) for number, value in points]
            for name, points in known.items()
            if points
        },
    }
