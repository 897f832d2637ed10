import numpy as np
import pytest
import shapely
from affine import Affine

from mapmend.core.errors import InputError
from mapmend.sources.imagery.ground import overlaps
from mapmend.sources.imagery.ground.overlaps import hidden, require_order
from mapmend.sources.imagery.scenes import find_scenes

from geodata import NORTH_UP, PHOTO, write_scene


def test_one_stray_scene_is_found_among_many_overlapping_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(overlaps, "MOST_COMPARED", 2)
    for number, (row, column) in enumerate(np.ndindex(3, 3), 1935):  # 1940 reads as a year
        tile = PHOTO[:3, 50 * row :, 50 * column :][:, :150, :150]
        at = NORTH_UP @ Affine.translation(50 * column, 50 * row)
        write_scene(tmp_path / f"tile_{number}.tif", tile, at)
    require_order(find_scenes([str(tmp_path)]), None)
    for number in range(1940, 1944):
        (tmp_path / f"tile_{number}.tif").unlink()
    write_scene(tmp_path / "zoo.tif", PHOTO[1:, :150, :150])
    with pytest.raises(InputError, match=r"zoo\.tif show different pictures"):
        require_order(find_scenes([str(tmp_path)]), None)


def test_a_scene_is_hidden_only_when_those_above_it_cover_it_together():
    spans = (0, 50), (51, 100), (20, 80), (90, 120)
    assert hidden(np.array([shapely.box(west, 0, east, 100) for west, east in spans])) == [2]
