"""The encoder of vector tiles, against GDAL's reader."""

import io

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mapmend.preview.tiles import mvt

corner = st.tuples(st.integers(-60, 4000), st.integers(-60, 4000))


@given(st.lists(st.tuples(corner, st.integers(0, 4), st.none() | st.text("a<é")), min_size=1))
def test_gdal_reads_back_what_is_encoded(drawn):
    def shape(x, y, kind):
        house = shapely.box(x, y, x + 40, y + 30)
        line = shapely.LineString([(x, y), (x, y), (x + 200, y - 7), (x, y + 1)])
        speck = shapely.box(x, y, x + 0.1, y + 0.1)
        return [
            house,
            house - shapely.box(x + 5, y + 5, x + 9, y + 9),
            line,
            house.centroid,
            speck,
        ][kind]

    shapes = np.array([shape(*xy, kind) for xy, kind, _ in [((0, 0), 0, 0), *drawn]])
    names = ["first", *(name for *_, name in drawn)]
    data = mvt.encode("a", shapes, pd.DataFrame({"n": np.arange(len(shapes)) / 1, "name": names}))
    decoded = gpd.read_file(io.BytesIO(data), CLIP="NO").set_index("n").sort_index()
    kept = [0, *(n for n, (_, kind, _) in enumerate(drawn, 1) if kind < 4)]
    assert [*decoded.index] == kept
    assert [name if isinstance(name, str) else None for name in decoded.name] == [
        names[n] for n in kept
    ]
    upright = shapely.transform(shapes[kept], lambda xy: xy * [1, -1] + [0, mvt.EXTENT])
    assert shapely.equals(decoded.geometry.to_numpy(), upright).all()
