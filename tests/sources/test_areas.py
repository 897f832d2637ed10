import geopandas as gpd
import pytest
import shapely

from mapmend.core.errors import InputError
from mapmend.sources.areas import read_area

from geodata import STREET, save

AREA = shapely.box(-96.04, 40, -96, 40.02)


def test_an_area_is_a_box_or_the_polygons_of_a_file(tmp_path):
    assert read_area("-71.2, 42.3,-71,42.4").bounds == (-71.2, 42.3, -71, 42.4)
    halves = [shapely.box(0, 0, 500, 500), shapely.box(500, 0, 1000, 300)]
    assert read_area(str(save(tmp_path / "a.gpkg", halves))).geom_type == "Polygon"
    with pytest.raises(InputError, match="no polygon"):
        read_area(str(save(tmp_path / "b.gpkg", [STREET])))
    with pytest.raises(InputError, match="not a box"):
        read_area("34,-118,35,-117")


@pytest.mark.parametrize("text", ["my area.geojsn", "data/area", "1,2,3", "-96 40 -95 41", ""])
def test_a_mistyped_file_or_box_is_not_looked_up_as_a_place(text):
    with pytest.raises(InputError, match=r"not a (file|box)"):
        read_area(text, pytest.fail)


@pytest.mark.parametrize("text", ["St. Louis", "Washington, D.C.", "91201", "Cañon City, CO"])
def test_other_text_is_a_place(text):
    assert read_area(text, {text: AREA}.get).equals(AREA)


def test_an_area_is_one_layer_of_a_file_or_is_refused(tmp_path):
    def add(layer, shape):
        gpd.GeoSeries([shape], crs=4326).to_file(tmp_path / "a.gpkg", layer=layer)

    add("district", AREA)
    add("roads", AREA.buffer(1).boundary)
    assert read_area(str(tmp_path / "a.gpkg")).bounds == pytest.approx(AREA.bounds)
    add("buildings", shapely.box(-97, 41, -96.999, 41.001))
    with pytest.raises(InputError, match=r"which layer .* district, buildings"):
        read_area(str(tmp_path / "a.gpkg"))
    add("Study_Area", AREA)
    assert read_area(str(tmp_path / "a.gpkg")).bounds == pytest.approx(AREA.bounds)


@pytest.mark.parametrize("source", ["", "*.gdb", "county.gdb"])
def test_an_area_may_be_a_folder_a_glob_or_a_geodatabase(tmp_path, source):
    gpd.GeoSeries([AREA], crs=4326).to_file(tmp_path / "county.gdb", driver="OpenFileGDB")
    assert read_area(str(tmp_path / source)).bounds == pytest.approx(AREA.bounds)
