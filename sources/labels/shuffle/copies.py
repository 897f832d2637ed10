"""The copies of labels that go into each block, as Arrow tables."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import geopandas as gpd
import numpy as np
import pyarrow as pa
import shapely

from ....tiling.grid import Block, Grid
from ....tiling.schema import LABELS, LabelFrame
from ....tiling.stores import shapes

TYPES = {"str": pa.large_string(), "bool": pa.bool_(), "float64": pa.float64()}


def copy_into_blocks(labels: LabelFrame, area: shapely.Geometry, grid: Grid) -> pa.Table:
    """Return a row for each label and each block that it crosses within `area`, label by label.

    Beside the columns of `LABELS` are the geometry as `wkb`, the label's index as `place`, the
    block's `col` and `row`, and `is_home`: whether that block has its representative point.
    """
    geometries = shapes(labels)
    within = geometries.copy()
    cut = ~shapely.contains(area, geometries)
    within[cut] = shapely.intersection(geometries[cut], area)
    owners = grid.owners(within)
    further = [
        (index, *block)
        for index in np.flatnonzero(_crosses_blocks(geometries, grid))
        for block in grid.blocks(within[index])
        if block != tuple(owners[index])
    ]
    copies = np.r_[np.c_[np.arange(len(labels)), owners], np.array(further, int).reshape(-1, 3)]
    order = np.argsort(copies[:, 0], kind="stable")
    (indexes, cols, rows), is_home = copies[order].T, order < len(labels)
    columns = {c.name: pa.array(labels[c.name], TYPES[c.dtype]) for c in LABELS.columns}
    columns["wkb"] = pa.array(shapely.to_wkb(geometries), pa.large_binary())
    columns["place"] = pa.array(labels.index, pa.int64())
    columns = {name: column.take(indexes) for name, column in columns.items()}
    columns["is_owner"] = labels.is_owner.to_numpy(bool)[indexes] & is_home
    return pa.table(columns | {"col": cols, "row": rows, "is_home": is_home})


def block_shards(copies: pa.Table, count: int) -> np.ndarray:
    """Return the shard of each copy's block. Neighbours are scattered, so a city is shared out."""
    cols, rows = (copies[name].to_numpy().astype(np.uint64) for name in ("col", "row"))
    mixed = (cols * np.uint64(1_000_003) + rows) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(32)).astype(int) % count


def by_block(parts: Sequence[pa.Table]) -> Iterator[tuple[Block, LabelFrame]]:
    """Yield each block that some tables have copies for, with those in their order."""
    if not sum(map(len, parts)):
        return
    copies = pa.concat_tables(parts)
    addresses = np.c_[copies["col"].to_numpy(), copies["row"].to_numpy()]
    order = np.lexsort(addresses.T)
    addresses, copies = addresses[order], copies.take(order)
    starts = np.flatnonzero(np.diff(addresses, axis=0).any(1)) + 1
    frame = copies.select([*(column.name for column in LABELS.columns), "is_home"]).to_pandas()
    for start, end in pairwise([0, *starts, len(copies)]):
        geometries = shapely.from_wkb(copies["wkb"][start:end].to_numpy())
        labels = gpd.GeoDataFrame(frame[start:end], geometry=geometries)
        yield Block(*addresses[start].tolist()), labels


def _crosses_blocks(geometries: np.ndarray, grid: Grid) -> np.ndarray:
    """Return whether each geometry's bounds reach into more than one block."""
    corners = shapely.bounds(geometries) // (grid.resolution * grid.block_size)
    return (corners[:, :2] != corners[:, 2:]).any(1)
