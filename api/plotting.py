"""A run's changes over its photo, with Matplotlib."""

import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..core.status import Status
from ..results.finished import FinishedMap
from ..results.layers import CHANGES, MAP, select
from ..results.review import MISPLACED
from ..results.writers.changes.pictures import COLOURS
from ..tiling.grid import Box
from ..tiling.stores import OVERVIEWS

PIXELS = 2000
"""About the longest side of the photo that is drawn."""
MOST_OUTLINES = 20_000
"""Of a larger map, only the changes are drawn."""


def plot(finished: FinishedMap, ax: Axes | None) -> Axes:
    """Draw a map's changes in colour, over its other features in white and its photo."""
    ax, view = ax or plt.subplots(figsize=(9, 9), layout="constrained")[1], finished.view
    west, south, east, north = view.ground.bounds
    pixels = view.grid.to_pixels(np.array([[west, north], [east, south]]))
    cell = next(
        (one for one in (1, *OVERVIEWS) if np.ptp(pixels, axis=0).max() / one <= PIXELS), None
    )
    if cell and (view.photo.is_stored or cell == 1):
        box = Box(*(int(edge) * cell for edge in np.r_[pixels[0] // cell, pixels[1] // cell + 1]))
        image = np.moveaxis(view.photo.image.overview(cell).read(box)[:3], 0, 2)
        left, bottom, right, top = view.grid.polygon(box).bounds
        ax.imshow(np.dstack([image, 255 * (image[..., 0] > 0)]), extent=(left, right, bottom, top))
    else:
        ax.set_facecolor("0.25")

    def draw(table: pd.DataFrame, colour: str, width: float) -> None:
        if len(shapes := gpd.GeoSeries(table.geometry.to_numpy())):
            shapes.boundary.where(shapes.area > 0, shapes).plot(
                ax=ax, color=colour, linewidth=width
            )

    table = pd.concat(finished.reviewed(), ignore_index=True)
    if len(table) <= MOST_OUTLINES:
        draw(select(table, MAP), "white", 0.4)
    handles = []
    for status, changes in select(table, CHANGES).groupby("status"):
        draw(changes, colour := COLOURS[str(status)], 1.4)
        name = MISPLACED if status == Status.MOVED else status
        handles.append(Line2D([], [], color=colour, label=f"{len(changes):,} {name}"))
    if handles:
        ax.legend(handles=handles, loc="upper right", facecolor="0.15", labelcolor="white")
    ax.set(xlim=(west, east), ylim=(south, north), xticks=[], yticks=[], aspect="equal")
    ax.set(xlabel="", ylabel="")
    return ax
