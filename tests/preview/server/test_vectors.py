"""Vector tiles, over real sockets."""

import geopandas as gpd
import pandas as pd

from support import read_map, tile_of


def test_vector_tiles_hold_the_features_of_the_files(url, fetch, decoded, finished, town, middle):
    z, x, y = tile_of(*middle, 14)
    tiles = [(z, x + dx, y + dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)]
    truth = {
        "given": gpd.read_file(town.damaged).to_crs(5070).set_index("id"),
        "map": pd.concat(read_map(finished, layer) for layer in ("buildings", "roads")),
        "changes": read_map(finished, "changes"),
    }
    for layer, expected in truth.items():
        parts = [decoded(data, tile) for tile in tiles if (data := fetch(url, layer, tile))]
        served = pd.concat(parts).to_crs(5070)
        served = served.set_geometry(served.make_valid()).dissolve("id")
        assert set(served.index) == set(expected.index)
        assert served.hausdorff_distance(expected.loc[served.index]).max() < 1
        assert layer == "given" or served.status.to_dict() == expected.status.to_dict()
    overview = decoded(fetch(url, "map", tile := tile_of(*middle, 11)), tile)
    assert {"Point", "LineString"} == {*overview.geom_type} and len(overview) < len(truth["map"])
