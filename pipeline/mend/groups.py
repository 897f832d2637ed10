"""Groups of touching polygons, such as a row of attached houses. Each group moves as one."""

import numpy as np
import pandas as pd
import shapely

from ...tiling.grid import Block
from ...tiling.schema import LabelFrame
from ...tiling.stores import VectorStore, meets, shapes
from ..parts import is_part
from ..topology import TOUCHING_M, clusters

LONGEST_M = 3000
"""A group that is longer along either axis stays where it is, as no one offset would fit it."""
WALL_M = 1.5
"""Two polygons are attached if their outlines run together for so long."""


def with_whole_groups(store: VectorStore, block: Block, halo: int) -> LabelFrame:
    """Return the labels within `halo` pixels of a block, and the rest of their groups.

    So every block finds the same move for a group. As from `VectorStore.around`, they are sorted
    by class and id, and `is_owner` is true for the block's own.
    """
    grid = store.grid
    near = grid.polygon(grid.box(block).pad(halo))
    reach = grid.box(block).pad(halo + grid.pixels(LONGEST_M))
    within_reach = {one for one, _ in reach.squares(grid.block_size)}
    blocks, needed = [block], {*block.neighbourhood()}
    while unread := sorted(needed & within_reach - {*blocks}):
        blocks += unread
        labels = store.gather(block, blocks).drop_duplicates(["kind", "id"])
        is_near = meets(shapes(labels), near) | labels.is_owner.to_numpy()
        labels = labels[_with_touching(labels, is_near)]
        bounds = shapely.bounds(shapes(labels)[_is_grouped(labels)])
        boxes = shapely.box(*(bounds + TOUCHING_M * np.array([-1, -1, 1, 1])).T)
        beyond = boxes[~shapely.contains(near, boxes)]
        needed = {*grid.blocks(shapely.geometrycollections(beyond))} if len(beyond) else set()
    return labels.sort_values(["kind", "id"], ignore_index=True)


def group_offsets(labels: LabelFrame, offsets: np.ndarray) -> np.ndarray:
    """Return (labels, 2): for each label, the mean of its group's offsets, weighted by area.

    Parts inside other labels do not count. Nor do members that may not be learnt from, if others
    may.

    Args:
        labels: Whole groups.
        offsets: (labels, 2), in metres: the offset at each one's centroid.
    """
    group, geometries = _groups(labels), shapes(labels)
    is_host = ~is_part(labels)
    teaches = labels.teaches.to_numpy(bool) & is_host
    counts = np.where(np.bincount(group, teaches)[group] > 0, teaches, is_host)
    weights = np.where(_is_grouped(labels), shapely.area(geometries) * counts, 1)
    sums = np.stack([np.bincount(group, weights * axis)[group] for axis in offsets.T], 1)
    bounds = pd.DataFrame(shapely.bounds(geometries)).groupby(group)
    sides = bounds.transform("max").to_numpy()[:, 2:] - bounds.transform("min").to_numpy()[:, :2]
    is_short = (sides <= LONGEST_M).all(1, keepdims=True)
    return np.where(is_short, sums / np.bincount(group, weights)[group, None], 0)


def is_attached(polygons: np.ndarray, chosen: np.ndarray, scale: float) -> np.ndarray:
    """Return whether each of the polygons with some indexes shares a wall with another of them."""
    one, other = shapely.STRtree(polygons).query(polygons[chosen], "dwithin", distance=TOUCHING_M)
    one, other = np.stack([one, other])[:, chosen[one] != other]
    walls = shapely.buffer(shapely.boundary(polygons[other]), TOUCHING_M)
    shared = shapely.length(shapely.intersection(shapely.boundary(polygons[chosen[one]]), walls))
    return np.isin(range(len(chosen)), one[shared >= WALL_M * scale])


def _is_grouped(labels: LabelFrame) -> np.ndarray:
    """Return which labels may belong to a group: the visible polygons."""
    return labels.visible.to_numpy(bool) & (shapely.area(shapes(labels)) > 0)


def _with_touching(labels: LabelFrame, is_chosen: np.ndarray) -> np.ndarray:
    """Return which labels are chosen, or in a group with one that is."""
    geometries, is_grouped, kinds = shapes(labels), _is_grouped(labels), labels.kind.to_numpy()
    is_member, others = is_chosen.copy(), np.flatnonzero(is_grouped & ~is_chosen)
    tree, newest = shapely.STRtree(geometries[others]), np.flatnonzero(is_grouped & is_chosen)
    while len(newest):
        one, other = tree.query(geometries[newest], "dwithin", distance=TOUCHING_M)
        newest, touched = newest[one], others[other]
        newest = np.unique(touched[(kinds[newest] == kinds[touched]) & ~is_member[touched]])
        is_member[newest] = True
    return is_member


def _groups(labels: LabelFrame) -> np.ndarray:
    """Return the number of each label's group. A label that touches none of its class is alone."""
    group, geometries, is_grouped = np.arange(len(labels)), shapes(labels), _is_grouped(labels)
    for kind in labels.kind[is_grouped].unique():
        members = np.flatnonzero(is_grouped & (labels.kind == kind).to_numpy())
        group[members] = members[clusters(geometries[members])]
    return group
