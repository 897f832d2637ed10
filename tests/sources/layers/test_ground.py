import json

import geopandas as gpd
import numpy as np
import pytest
import shapely

from mapmend.sources.layers.ground import tiles_the_ground

FACTORY = shapely.box(-600, 0, -100, 400)


def labels(polygons, **tags):
    columns = {"kind": "building", "visible": True, "tags": json.dumps(tags)}
    return gpd.GeoDataFrame(geometry=polygons).assign(**columns)


def blocks(width, depth, across, deep, street):
    """Sixteen blocks of so many touching plots, with streets between."""
    a, b, i, j = np.mgrid[:4, :4, :across, :deep].reshape(4, -1)
    x, y = a * (across * width + street) + i * width, b * (deep * depth + street) + j * depth
    return shapely.box(x, y, x + width, y + depth)


@pytest.mark.parametrize(
    ("polygons", "tags", "expected"),
    [
        pytest.param([shapely.box(0, 0, 400, 400)], {}, True, id="a boundary"),
        pytest.param(blocks(80, 80, 1, 1, 0), {"building": "yes"}, True, id="gapless parcels"),
        pytest.param(blocks(15, 35, 12, 2, 18), {"BUILDING": 1}, True, id="parcels and streets"),
        pytest.param(blocks(90, 90, 1, 1, 15), {}, True, id="census blocks"),
        pytest.param(blocks(15, 35, 12, 2, 18), {"building": "yes"}, False, id="downtown"),
        pytest.param(blocks(5, 14, 25, 1, 8), {}, False, id="terraces"),
        pytest.param(blocks(100, 200, 1, 1, 70), {}, False, id="warehouses"),
        pytest.param([FACTORY, *blocks(12, 12, 1, 1, 20)], {}, False, id="houses by a factory"),
        pytest.param([FACTORY], {"building": "yes"}, False, id="a factory that is tagged"),
        pytest.param([], {}, False, id="nothing"),
    ],
)
def test_ground_is_told_from_buildings(polygons, tags, expected):
    assert tiles_the_ground(labels(polygons, **tags)) == expected


def test_the_attached_houses_of_banepa_are_buildings_even_without_tags(data):
    houses = gpd.read_file(data / "banepa/osm_buildings.gpkg").to_crs(32645).make_valid()
    assert not tiles_the_ground(labels(houses.to_numpy()))
