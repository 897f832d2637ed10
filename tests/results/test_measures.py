import numpy as np
import pytest
import shapely

from mapmend.results.features import to_geojson
from mapmend.results.measures import measure
from mapmend.results.table import to_table
from mapmend.results.view import Photo
from mapmend.tiling.stores import RasterStore

from support import GRID, features


def test_export_measures_on_the_ground_with_true_north(tmp_path):
    x, y = 2_020_000, 2_410_000  # Boston, where the grid's north is 15° east of true north
    clockwise = shapely.box(x, y, x + 20, y + 10, ccw=False)
    frame = features([clockwise]).assign(dx=0.0, dy=4.0, confidence=np.nan)
    store = RasterStore(tmp_path, "scene_numbers", GRID, 1, "int32", 8)
    [feature] = to_geojson(measure(to_table(frame), Photo(store, store, [])), GRID.crs)
    detections = feature["properties"]
    assert detections["area_m2"] == 200 and detections["confidence"] is detections["scene"] is None
    assert (detections["dx_m"], detections["dy_m"]) == pytest.approx((1.03, 3.85), abs=0.05)
    assert shapely.geometry.shape(feature["geometry"]).exterior.is_ccw
