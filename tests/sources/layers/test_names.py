import pytest

from mapmend.core.classes import BUILDING, ROAD
from mapmend.sources.layers.names import meaning

NAMES = {
    (BUILDING, False): "BUILDINGS Building_Footprints GIS.BldgPoly2020 lake_county_footprints",
    (ROAD, False): "StreetCenterlines gis_osm_roads_free_1 CENTERLINE tl_2023_06037_roads",
    (None, True): "TaxParcels Stream_Centerlines Railroads gis_osm_water_a_free_1 building_part",
    (None, False): "Oak_Park Elm_Street Road_Easements layer1 part-0 Fall_River labels",
}


@pytest.mark.parametrize(("expected", "names"), NAMES.items())
def test_a_name_says_a_class_something_else_or_nothing(expected, names):
    assert {name: meaning(name) for name in names.split()} == dict.fromkeys(names.split(), expected)
