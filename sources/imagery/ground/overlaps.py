"""Scenes that overlap: those whose order is unknown, and those that are hidden."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from ....core.errors import InputError
from ....core.secrets import redact
from ....tiling.grid import WGS84, WINDOW, Grid, project, utm
from ...services.web import Access
from ..mosaic import mosaic
from ..scenes import Scene

SEAM_SHARE, SEAM_DEGREES = 0.25, 0.01
"""An overlap is a seam up to this share of the smaller scene, and this width: about 1 km."""
MOST_COMPARED = 12
"""So many pairs of undated scenes have their pixels compared, the most suspect first."""
COMPARED_PIXELS = 256
"""A side of the square that is compared, in pixels twice as large as the coarser scene's."""
LEAST_CORRELATION, MOST_DIFFERENCE = 0.9, 2
"""Two pictures are of one flight if their greys correlate so well, or, as on open water, differ
by no more than so many of 255 levels on average."""


def require_order(
    scenes: Sequence[Scene], area: shapely.Geometry | None, access: Access | None = None
) -> None:
    """Refuse scenes that overlap by more than a seam, unless it is known which is newer.

    Two undated scenes that show the same pixels are tiles of one flight, and need no order.

    Args:
        scenes: Those of one photo.
        area: In degrees. Overlaps outside it do not matter.
        access: The job's, for remote scenes.
    """
    pairs = _wide_overlaps(scenes, area)
    for undated, other, _ in pairs:
        if other.date and not _are_numbered_alike(undated, other):
            raise InputError(
                f"{redact(undated.path)} has no date, and overlaps {other.name} of {other.date}. "
                "Say which is newer by adding its year or day, like "
                f"`--imagery {redact(undated.path)}:YYYY`, or leave one out."
            )
    pairs.sort(key=lambda pair: _delivery(pair[0]) == _delivery(pair[1]))
    for first, second, overlap in pairs[:MOST_COMPARED]:
        if first.false_colour == second.false_colour and _differ(first, second, overlap, access):
            raise InputError(
                f"{redact(first.path)} and {redact(second.path)} show different pictures of the "
                "same ground, and no dates say which is newer. Add each one's year or day, like "
                f"`--imagery {redact(first.path)}:YYYY`, or leave one out. For frames of one "
                "flight, add its year to their folder."
            )


def hidden(footprints: np.ndarray) -> list[int]:
    """Return the indexes of the footprints that earlier ones cover, but for slivers under 2 m wide.

    Args:
        footprints: Polygons in metres, in the mosaic's order.
    """
    tree, found = shapely.STRtree(footprints), []
    for index, footprint in enumerate(footprints):
        above = tree.query(footprint)
        if footprint.area > footprint.length and len(above := above[above < index]):
            shown = footprint - shapely.union_all(footprints[above])
            if shown.area <= shown.length:
                found.append(index)
    return found


def _wide_overlaps(
    scenes: Sequence[Scene], area: shapely.Geometry | None
) -> list[tuple[Scene, Scene, shapely.Geometry]]:
    """Return each undated scene with another that it overlaps widely, and that overlap in the area.

    The pair that shares the most of its smaller scene comes first.
    """
    is_dated = np.array([bool(scene.date) for scene in scenes])
    if is_dated.all():
        return []
    footprints = np.array([scene.footprint for scene in scenes])
    undated = np.flatnonzero(~is_dated)
    ours, theirs = shapely.STRtree(footprints).query(footprints[undated])
    pairs = np.transpose([undated[ours], theirs])
    pairs = pairs[is_dated[theirs] | (undated[ours] < theirs)]
    overlaps = shapely.intersection(*footprints[pairs.T])
    shares = shapely.area(overlaps) / shapely.area(footprints[pairs]).min(1)
    is_wide = 2 * shapely.area(overlaps) > SEAM_DEGREES * shapely.length(overlaps)
    wide = np.flatnonzero((shares > SEAM_SHARE) | is_wide)
    wide = wide[np.argsort(-shares[wide], kind="stable")]
    inside = shapely.intersection(overlaps[wide], area) if area else overlaps[wide]
    return [(scenes[a], scenes[b], part) for (a, b), part in zip(pairs[wide], inside) if part.area]


def _are_numbered_alike(first: Scene, second: Scene) -> bool:
    """Return whether two names differ only in digits, as in `tile_1939` and `tile_1940`.

    The second of those reads as a year, but it may be no date.
    """
    return re.sub(r"\d", "0", first.name) == re.sub(r"\d", "0", second.name)


def _delivery(scene: Scene) -> tuple[Path, float]:
    """Return what the tiles of one delivery share: their folder and their pixel size."""
    return Path(scene.path).parent, round(scene.pixel_m, 2)


def _differ(first: Scene, second: Scene, overlap: shapely.Geometry, access: Access | None) -> bool:
    """Return whether two scenes show different pictures in the middle of an overlap in degrees."""
    middle = overlap.point_on_surface()
    grid = Grid(utm(middle.x, middle.y), 2 * max(first.pixel_m, second.pixel_m), WINDOW)
    square = project(middle, WGS84, grid.crs).buffer(
        COMPARED_PIXELS / 2 * grid.resolution, cap_style="square"
    )
    square &= project(overlap, WGS84, grid.crs).buffer(-2 * grid.resolution)
    if not (blocks := grid.blocks(square)):
        return False
    greys = np.array(
        [
            [mosaic([scene], 3, grid, block, square, access)[0].mean(0) for block in blocks]
            for scene in (first, second)
        ]
    )
    greys = greys[:, greys.all(0)]
    if not greys.size or abs(greys[0] - greys[1]).mean() <= MOST_DIFFERENCE:
        return False
    (one, both), (_, other) = np.cov(greys, bias=True)
    return bool(both <= LEAST_CORRELATION * np.sqrt(one * other))
