"""Cutting label files into blocks, in one pass."""

import json
import shutil
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.files import atomic
from ...core.records import Record
from ..grid import Block, Grid
from ..schema import LabelFrame
from ..stores import VectorStore, meets, shapes
from .osm import is_osm
from .reader import label_date, read_labels

SKIPPED = "skipped.jsonl"
"""The file in the store's folder that lists the unusable features, each with its reason."""
NEAR_M = 30
"""A label this near the area is stored too, as it may belong inside it.

No block owns it, but it prevents a duplicate.
"""


class LabelSummary(Record, frozen=True):
    """What `partition` read."""

    counts: dict[str, int]
    """By class name, the labels in the area; those of them that are not visible (`not_taught`);
    and the unusable features (`skipped`). A count of 0 may be left out."""
    blocks: list[Block]
    """The blocks that hold the representative point of a label in or near the area."""
    from_osm: bool
    """Whether any label is OpenStreetMap's, which must then be credited."""
    date: str
    """The day of the oldest file, as `label_date` gives it."""


def partition(
    paths: Sequence[Path],
    classes: Sequence[FeatureClass],
    area: shapely.Geometry,
    train_area: shapely.Geometry,
    store: VectorStore,
) -> LabelSummary:
    """Write each label in or near the area into the blocks that it crosses, with a unique id.

    Args:
        paths: The label files. An OpenStreetMap object that several hold is taken once.
        classes: The job's classes.
        area: What is mapped, in the grid's CRS. A label that meets it gets one owner block.
        train_area: In the grid's CRS. A label that meets it is `in_train_area`.
        store: With the schema `LABELS`. Its folder is emptied first, and also gets `SKIPPED`.
    """
    counts: Counter[str] = Counter()
    blocks: set[Block] = set()
    near = area.buffer(NEAR_M, quad_segs=2)
    batches = (
        (path, batch)
        for path in paths
        for batch in read_labels(path, store.grid.crs, classes, near)
    )
    from_osm = False
    shutil.rmtree(store.folder, ignore_errors=True)  # the parts of a pass that was broken off
    with closing(_Ids()) as ids, atomic(store.folder / SKIPPED) as skipped:
        for part, (path, batch) in enumerate(batches):
            usable = _usable(batch, path, ids)
            usable = usable[meets(shapes(usable), near)]
            if not len(usable):
                continue
            labels = usable.assign(
                id=[ids.unique(kind, name) for kind, name in zip(usable.kind, usable.id)],
                in_train_area=meets(shapes(usable), train_area),
                is_owner=meets(shapes(usable), area),
            )
            from_osm = from_osm or _from_osm(labels)
            counts.update(labels.kind[labels.is_owner])
            counts["not_taught"] += int((labels.is_owner & ~labels.visible).sum())
            blocks |= _write_copies(labels, near, store, part)
        for line in ids.skipped():
            skipped.write(line.encode() + b"\n")
            counts["skipped"] += 1
    date = min(map(label_date, paths))
    return LabelSummary(counts=dict(counts), blocks=sorted(blocks), from_osm=from_osm, date=date)


def _usable(batch: gpd.GeoDataFrame, path: Path, ids: "_Ids") -> gpd.GeoDataFrame:
    """Return the rows that have no problem and that no earlier file had. Note the problems."""
    shared = is_osm(path) & ~batch.id.str.contains("/-")  # a negative id is one file's own
    for row in batch.assign(shared=shared)[batch.problem != ""].itertuples():
        record = {"id": row.id, "file": path.name, "reason": row.problem}
        ids.skip(row.id if row.shared else None, json.dumps(record))
    taken = (batch.problem == "").to_numpy(copy=True)
    for index in np.flatnonzero(taken & shared):  # extracts and queries overlap
        name = batch.id.array[index]
        taken[index] = ids.unique("object", name) == name
    return batch[taken]


def _from_osm(labels: LabelFrame) -> bool:
    """Return whether any label has an OpenStreetMap id, as its own or in a column."""
    own = labels.id.str.match(r"(way|relation)/")
    in_column = labels.tags.str.contains('"(?:osm_id|@id)":', case=False)
    return bool((own | in_column).any())


def _write_copies(
    labels: LabelFrame, area: shapely.Geometry, store: VectorStore, part: int
) -> set[Block]:
    """Write each label whole into the blocks that it crosses within `area`. Return the owners."""
    geometries = shapes(labels)
    within = geometries.copy()
    cut = ~shapely.contains(area, geometries)
    within[cut] = shapely.intersection(geometries[cut], area)
    owners = [Block(*owner) for owner in store.grid.owners(within).tolist()]
    members = defaultdict(list)
    for index, crosses in enumerate(_crosses_blocks(geometries, store.grid)):
        crossed = store.grid.blocks(within[index]) if crosses else []
        for block in {owners[index], *crossed}:
            members[block].append(index)
    for block, indexes in members.items():
        copies = labels.iloc[indexes]
        owned_here = np.array([owners[index] == block for index in indexes])
        store.write(block, copies.assign(is_owner=copies.is_owner & owned_here), part)
    return set(owners)


def _crosses_blocks(geometries: np.ndarray, grid: Grid) -> np.ndarray:
    """Return whether each geometry's bounds reach into more than one block."""
    corners = shapely.bounds(geometries) // (grid.resolution * grid.block_size)
    return (corners[:, :2] != corners[:, 2:]).any(1)


class _Ids:
    """The ids given out so far, in a temporary database, as a country's do not fit in memory."""

    def __init__(self) -> None:
        self.db = sqlite3.connect("")
        self.db.execute("CREATE TABLE ids (kind, id, n, PRIMARY KEY (kind, id)) WITHOUT ROWID")
        self.db.execute("CREATE TABLE skipped (object UNIQUE, record)")

    def skip(self, osm_object: str | None, record: str) -> None:
        """Note an unusable feature. An OpenStreetMap object is noted once."""
        self.db.execute("INSERT OR IGNORE INTO skipped VALUES (?, ?)", (osm_object, record))

    def skipped(self) -> Iterator[str]:
        """Return the records of unusable features, less the objects that another file had whole."""
        whole = "SELECT 1 FROM ids WHERE kind = 'object' AND id = object"
        rows = self.db.execute(f"SELECT record FROM skipped WHERE NOT EXISTS ({whole})")
        return (record for (record,) in rows)

    def unique(self, kind: str, name: str) -> str:
        """Give out `name` if it is still free within `kind`, and else `name-2`, `name-3`, ..."""
        count = "INSERT INTO ids VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET n = n + 1 RETURNING n"
        [(uses,)] = self.db.execute(count, (kind, name))
        return name if uses == 1 else self.unique(kind, f"{name}-{uses}")

    def close(self) -> None:
        self.db.close()
