from types import SimpleNamespace

import numpy as np
import pytest
import shapely

from mapmend.core.classes import BUILDING
from mapmend.pipeline.mend.groups import with_whole_groups
from mapmend.pipeline.mend.moving import move
from mapmend.tiling.schema import LABELS
from mapmend.tiling.stores import VectorStore, join, shapes

from support import GRID, features

FIELD = SimpleNamespace(classes=[BUILDING], at=lambda xy: np.sin(xy[:, :1] / 400) * [3, 1] + 1)


@pytest.mark.parametrize(("length_m", "moves"), [(1800, True), (4200, False)])
def test_every_block_moves_a_long_row_of_houses_alike(tmp_path, length_m, moves):
    west = np.arange(0, length_m, 12)
    labels = features(shapely.box(west, 100, west + 12, 110))
    store, blocks = VectorStore(tmp_path, GRID, LABELS), GRID.blocks(labels.union_all())
    for block in blocks:
        copies = labels[labels.intersects(GRID.polygon(GRID.box(block)))]
        store.write(block, copies.assign(is_owner=(GRID.owners(shapes(copies)) == block).all(1)))
    moved = join([move(with_whole_groups(store, block, 256), FIELD) for block in blocks])
    moved = moved[moved.is_owner]
    assert sorted(moved.id) == sorted(labels.id)
    assert np.ptp(moved[["dx", "dy"]].to_numpy(), axis=0).max() < 1e-9
    assert (moved.max_offset_m > 1).all() if moves else (moved.max_offset_m == 0).all()
