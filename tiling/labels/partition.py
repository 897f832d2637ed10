"""Label files into blocks, in one pass."""

import json
import shutil
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from ...core.files import atomic
from ..grid import Block, Grid
from ..stores import VectorStore, meets, shapes
from .osm import is_osm
from .reader import label_date, read_labels

SKIPPED = "skipped.jsonl"
NEAR_M = 30
"""A label this near the area may belong inside it. It has no home, but it prevents a double."""


def partition(
    paths: Sequence[Path], area: shapely.Geometry, train_area: shapely.Geometry, store: VectorStore
) -> dict[str, Any]:
    """Copy each feature in or near the area into the blocks it crosses; list the unusable ones."""
    counts: Counter[str] = Counter()
    homes: set[Block] = set()
    near = area.buffer(NEAR_M, quad_segs=2)
    batches = chain.from_iterable(
        ((path, frame) for frame in read_labels(path, store.grid.crs, near)) for path in paths
    )
    from_osm = False
    shutil.rmtree(store.folder, ignore_errors=True)  # the parts of a pass that was broken off
    with closing(_Ids()) as ids, atomic(store.folder / SKIPPED) as skipped:
        for part, (path, frame) in enumerate(batches):
            shared = is_osm(path) & ~frame.id.str.contains("/-")  # a negative id is one file's own
            for row in frame.assign(shared=shared)[frame.problem != ""].itertuples():
                record = {"id": row.id, "file": path.name, "reason": row.problem}
                ids.skip(row.id if row.shared else None, json.dumps(record))
            taken = (frame.problem == "").to_numpy(copy=True)
            for index in np.flatnonzero(taken & shared):  # extracts and queries overlap
                taken[index] = ids.unique("object", name := frame.id.array[index]) == name
            frame = frame[taken]
            if not len(frame := frame[meets(shapes(frame), near)]):
                continue
            frame = frame.assign(
                id=[ids.unique(kind, name) for kind, name in zip(frame.kind, frame.id)],
                inside=meets(shapes(frame), train_area),
                home=meets(shapes(frame), area),
            )
            from_osm = from_osm or _from_osm(frame)
            counts.update(frame.kind[frame.home])
            counts["not_taught"] += int((frame.home & ~frame.visible).sum())
            homes |= _spread(frame, near, store, part)
        for line in ids.skipped():
            skipped.write(line.encode() + b"\n")
            counts["skipped"] += 1
    date = min(map(label_date, paths))
    return {"counts": counts, "blocks": sorted(homes), "from_osm": from_osm, "date": date}


def _from_osm(frame: gpd.GeoDataFrame) -> bool:
    named = frame.id.str.match(r"(way|relation)/") | frame.tags.str.contains(
        '"(?:osm_id|@id)":', case=False
    )
    return bool(named.any())


def _spread(
    frame: gpd.GeoDataFrame, area: shapely.Geometry, store: VectorStore, part: int
) -> set[Block]:
    geometries = shapes(frame)
    within = geometries.copy()
    cut = ~shapely.contains(area, geometries)
    within[cut] = shapely.intersection(geometries[cut], area)
    homes = [Block(*owner) for owner in store.grid.owners(within).tolist()]
    members = defaultdict(list)
    for index, crosses in enumerate(_crosses_blocks(geometries, store.grid)):
        for block in {homes[index], *(store.grid.blocks(within[index]) if crosses else ())}:
            members[block].append(index)
    for block, indexes in members.items():
        copy = frame.iloc[indexes]
        copy = copy.assign(home=copy.home & np.array([homes[i] == block for i in indexes]))
        store.write(block, copy.drop(columns="problem"), part)
    return set(homes)


def _crosses_blocks(geometries: np.ndarray, grid: Grid) -> np.ndarray:
    corners = shapely.bounds(geometries) // (grid.resolution * grid.block_size)
    return (corners[:, :2] != corners[:, 2:]).any(1)


class _Ids:
    """The ids given out so far, in a temporary database, as a country's do not fit in memory."""

    def __init__(self) -> None:
        self.db = sqlite3.connect("")
        self.db.execute("CREATE TABLE ids (kind, id, n, PRIMARY KEY (kind, id)) WITHOUT ROWID")
        self.db.execute("CREATE TABLE skipped (object UNIQUE, record)")

    def skip(self, osm_object: str | None, record: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO skipped VALUES (?, ?)", (osm_object, record))

    def skipped(self) -> Iterator[str]:
        """Less the objects that another file had whole."""
        whole = "SELECT 1 FROM ids WHERE kind = 'object' AND id = object"
        rows = self.db.execute(f"SELECT record FROM skipped WHERE NOT EXISTS ({whole})")
        return (record for (record,) in rows)

    def unique(self, kind: str, name: str) -> str:
        count = "INSERT INTO ids VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET n = n + 1 RETURNING n"
        [(seen,)] = self.db.execute(count, (kind, name))
        return name if seen == 1 else self.unique(kind, f"{name}-{seen}")

    def close(self) -> None:
        self.db.close()
