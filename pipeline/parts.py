"""Labels that lie inside another of their class: copies of a footprint, and building parts.

A photo shows one roof for all of them. So only the outermost, their host, is taught and judged.
"""

import numpy as np
import pandas as pd
import shapely

from ..tiling.schema import LabelFrame
from ..tiling.stores import shapes
from .topology import pairs_of_boxes

INSIDE = 0.8
"""A polygon is a part of a larger one that covers this share of it."""


def hosts(labels: LabelFrame) -> np.ndarray:
    """Return the position of the outermost label around each label, which is mostly itself.

    Only visible polygons are hosts or parts. Of exact copies, that with the lowest id is the host.
    """
    geometries, host = shapes(labels), np.arange(len(labels))
    areas, ids = shapely.area(geometries), labels.id.to_numpy(str)
    order = np.lexsort((ids, np.char.str_len(ids), -areas))
    order = order[(labels.visible.to_numpy(bool) & (areas > 0))[order]]
    for kind in labels.kind.unique():
        members = order[labels.kind.to_numpy()[order] == kind]
        host[members] = members[_outermost(geometries[members])]
    return host


def is_part(labels: LabelFrame) -> np.ndarray:
    """Return which labels lie inside another."""
    return hosts(labels) != np.arange(len(labels))


def without_parts(labels: LabelFrame) -> LabelFrame:
    """Return the labels that lie inside no other."""
    return labels[~is_part(labels)]


def _outermost(polygons: np.ndarray) -> np.ndarray:
    """Return the index of each polygon's host. They must be sorted by area, the largest first."""
    copy_of, _ = pd.factorize(shapely.to_wkb(polygons))
    distinct = np.unique(copy_of, return_index=True)[1]
    polygons, host = polygons[distinct], np.arange(len(distinct))
    pairs = pairs_of_boxes(polygons)
    bounds, areas = shapely.bounds(polygons[pairs]), shapely.area(polygons[pairs[0]])
    shared_sides = bounds[..., 2:].min(0) - bounds[..., :2].max(0)
    inner, outer = pairs[:, shared_sides.prod(1) >= INSIDE * areas]
    shared = shapely.area(shapely.intersection(polygons[inner], polygons[outer]))
    is_inside = shared >= INSIDE * shapely.area(polygons[inner])
    np.minimum.at(host, inner[is_inside], outer[is_inside])
    while (host != host[host]).any():
        host = host[host]
    return distinct[host[copy_of]]
