import json

import shapely

from mapmend.core.status import Status
from mapmend.pipeline.mend.junctions import with_junctions
from mapmend.tiling.grid import Block
from mapmend.tiling.schema import FEATURES
from mapmend.tiling.stores import VectorStore

from support import GRID, features


def test_a_junction_gets_a_height_between_its_neighbours(tmp_path):
    lines = shapely.linestrings([[(10, 50), (110, 50)], [(35, 50), (35, 150)]])
    status = [Status.KEPT.value, Status.ADDED.value]
    frame = features(roads=lines).assign(status=status, width_m=7, heights=["[100, 108]", ""])
    frame = frame.assign(confidence=1.0, predicted_width_m=7.0)
    (store := VectorStore(tmp_path, GRID, FEATURES)).write(Block(0, -1), frame)
    joined = with_junctions(frame, store)
    assert joined.geometry[0].wkt == "LINESTRING (10 50, 35 50, 110 50)"
    assert json.loads(joined.heights[0]) == [100, 102, 108] and not joined.heights[1]
