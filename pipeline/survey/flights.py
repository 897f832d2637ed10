"""Grouping scenes into flights: those that were photographed together, under much the same sun."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import scipy
import shapely

from ...sources.imagery.scenes import Scene

MOST_FLIGHTS = 64
"""A job with more flights has them merged, as each costs a look at its imagery."""
GAP_M = 10_000
"""Scenes that lie further apart, with none between them, are of different flights."""
DAY, MONTH, YEAR = len("YYYY-MM-DD"), len("YYYY-MM"), len("YYYY")


def flights(scenes: Sequence[Scene], outlines: np.ndarray) -> list[list[int]]:
    """Return the scenes' indexes, grouped into at most `MOST_FLIGHTS` flights.

    A flight's scenes share a day, a pixel size and a place. If that gives too many flights, they
    share a month, then a year. After that, the smallest flights are taken together as the last.

    Args:
        scenes: Of one photo.
        outlines: Theirs, in a CRS of metres.
    """
    for length in DAY, MONTH, YEAR:
        alike = _grouped(((one.date or "")[:length], f"{one.pixel_m:.1f}") for one in scenes)
        if len(alike) > MOST_FLIGHTS and length != YEAR:
            continue
        groups = [place for members in alike for place in _places(members, outlines)]
        if len(groups) <= MOST_FLIGHTS:
            return sorted(groups)
    groups.sort(key=lambda members: -shapely.area(outlines[members]).sum())
    rest = sorted(index for members in groups[MOST_FLIGHTS - 1 :] for index in members)
    return [*groups[: MOST_FLIGHTS - 1], rest]


def _places(members: list[int], outlines: np.ndarray) -> list[list[int]]:
    """Return some indexes of outlines, grouped where no gap of `GAP_M` parts them."""
    bounds = shapely.bounds(outlines[members]) + np.array([-1, -1, 1, 1]) * GAP_M / 2
    cells = np.hstack([np.floor(bounds[:, :2] / 1000), np.ceil(bounds[:, 2:] / 1000)])
    cells, owners = np.unique(cells, axis=0, return_inverse=True)  # small tiles fall together
    boxes = shapely.box(*cells.T)
    pairs = shapely.STRtree(boxes).query(boxes)
    graph = scipy.sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)))
    _, places = scipy.sparse.csgraph.connected_components(graph, False)
    return [[members[n] for n in group] for group in _grouped(places[owners.ravel()].tolist())]


def _grouped(keys: Iterable[Hashable]) -> list[list[int]]:
    """Return the positions of each distinct key."""
    groups = defaultdict(list)
    for position, key in enumerate(keys):
        groups[key].append(position)
    return [*groups.values()]
