"""However the labels are shared out, they are tiled as by one pass through the files."""

import json
from contextlib import closing
from random import Random

import numpy as np
import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.sources.labels.intake import Intake
from mapmend.sources.labels.partition import OUTSIDE, SCRATCH, SKIPPED, Partition, partition
from mapmend.sources.labels.reader import label_batches
from mapmend.tiling.grid import WGS84, project
from mapmend.tiling.schema import LABELS
from mapmend.tiling.stores import VectorStore, join

from geodata import save
from support import GRID

AREA = shapely.box(0, 0, 1400, 1400)
IDS = "1", "2", "1-2", "1-2-2", "2-3", "south:1", "south:1-2", "way/1", "way/-1", "a:b", None


def strewn(rng, count):
    """Houses, long roads and points in no order, of which some lie outside the area."""
    x, y = rng.uniform(-300, 1800, (2, count))
    roads = shapely.linestrings(np.c_[x, y, x + 600, y + 90].reshape(-1, 2, 2))
    kinds = shapely.box(x, y, x + 12, y + 9), roads, shapely.points(x, y)
    return np.choose(rng.choice(3, count, p=[0.7, 0.2, 0.1]), kinds)


def write_extract(path, numbers, is_cut):
    """A road for each number, in the same place in every file. Some may lack their nodes."""
    elements = []
    for n in numbers:
        line = shapely.LineString([(abs(n) * 100, 20), (abs(n) * 100, 700)])
        ends = enumerate(project(line, GRID.crs, WGS84).coords, 100 + 2 * n)
        nodes = [{"type": "node", "id": node, "lon": x, "lat": y} for node, (x, y) in ends]
        way = {"type": "way", "id": n, "nodes": [node["id"] for node in nodes]}
        elements += [way | {"tags": {"highway": "residential"}}, *([] if is_cut(n) else nodes)]
    path.write_text(json.dumps({"version": 0.6, "elements": elements}))
    return path


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Files whose ids collide in every way."""
    folder, rng = tmp_path_factory.mktemp("labels"), np.random.default_rng(0)
    for layer in "north", "south":
        save(folder / "keyed.gpkg", strewn(rng, 40), layer=layer, height=rng.random(40))
    return [
        save(folder / "named.parquet", strewn(rng, 50), id=rng.choice(IDS, 50)),
        folder / "keyed.gpkg",
        write_extract(folder / "a.json", range(1, 15), lambda n: n % 3 == 0),
        write_extract(folder / "b.json", range(5, 22), lambda n: n % 2 == 0),
        save(folder / "empty.gpkg", []),
    ]


def contents(store):
    """Each file's bytes, by its path in the store."""
    files = sorted(path for path in store.folder.rglob("*") if path.is_file())
    return {path.relative_to(store.folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("mapmend.sources.vectors.BATCH", 16)
    monkeypatch.setattr("mapmend.sources.labels.osm.BATCH", 8)


def test_the_shards_and_the_order_of_the_pieces_change_no_byte(paths, tmp_path, monkeypatch):
    whole, shared = (VectorStore(tmp_path / name, GRID, LABELS) for name in "ab")
    summary = partition(paths, BASE_CLASSES, AREA, whole)
    monkeypatch.setattr("mapmend.sources.labels.partition.SHARD_FEATURES", 25)
    work = Partition(paths, BASE_CLASSES, AREA, shared)
    for _, pieces in work.steps():
        assert len(pieces) > 5
        for piece in Random(0).sample(pieces, len(pieces)) + pieces[:1]:  # one is tried twice
            work.do(piece)
    assert work.finish() == summary
    work.tidy()
    assert contents(shared) == contents(whole)
    assert summary.counts["skipped"] and summary.counts["outside"] and summary.from_osm
    assert not (shared.folder / SCRATCH).exists()
    assert {*contents(shared)} == {*summary.files, SKIPPED, OUTSIDE}
    assert all(len(shared.paths(block)) == 1 for block in summary.blocks)


def test_the_ids_are_those_that_an_export_finds_in_one_pass(paths, tmp_path, monkeypatch):
    monkeypatch.setattr("mapmend.sources.labels.partition.SHARD_FEATURES", 25)
    store = VectorStore(tmp_path, GRID, LABELS)
    summary = partition(paths, BASE_CLASSES, AREA, store)
    with closing(Intake(GRID.crs, BASE_CLASSES, AREA, None)) as intake:
        batches = ((path, *one) for path in paths for one in label_batches(path, BASE_CLASSES))
        taken = join([intake.take(batch, path, layer) for path, layer, batch in batches])
    stored = join([store.read(block) for block in summary.blocks])

    def owned(labels):
        labels = labels[labels.is_owner]
        return sorted(zip(labels.kind, labels.id, labels.geometry.to_wkb()))

    assert owned(stored) == owned(taken)
    assert len({row[:2] for row in owned(stored)}) == len(owned(stored)) > 60
