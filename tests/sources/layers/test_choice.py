import geopandas as gpd
import numpy as np
import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.core.errors import InputError
from mapmend.sources.labels.files import find_labels
from mapmend.sources.layers import samples
from mapmend.sources.layers.choice import Chooser

from geodata import STREET, save
from support import GRID, houses

HOUSES = houses(step=200)
X, Y = np.mgrid[:1000:200, :1000:200].reshape(2, -1)
PARCELS = shapely.box(X, Y, X + 200, Y + 200)
STREAM = shapely.LineString([(0, 0), (900, 900)])


def database(path, **layers):
    for name, shapes in layers.items():
        save(path, shapes, layer=name)
    return path


def chosen(source, *named, id_column=None):
    sources = {str(source): find_labels(str(source))}
    choices = Chooser(GRID.crs, BASE_CLASSES, named).choose(sources, id_column, is_all=True)
    return {one.name: one.total or one.counts for one in choices if not one.passed_over}


def test_a_countys_other_layers_are_passed_over(tmp_path):
    layers = {"Bldgs": HOUSES, "Centerlines": [STREET], "Hydrography": [STREAM], "TM": PARCELS}
    path = database(tmp_path / "a.gpkg", **layers, Hydrants=[shapely.Point(1, 1)], Roads=HOUSES)
    assert chosen(path) == {"Bldgs": {"building": 25}, "Centerlines": {"road": 1}}
    assert chosen(path, "HYDROGRAPHY") == {"Hydrography": {"road": 1}}
    with pytest.raises(InputError, match=r"the layer TM of .* tile the ground"):
        chosen(path, "TM")
    with pytest.raises(InputError, match=r"no layer Bldg. They have Bldgs, Centerlines"):
        chosen(path, "Bldg")
    with pytest.raises(InputError, match=r"has a column PIN. They have fid"):
        chosen(path, id_column="PIN")


@pytest.mark.parametrize(
    "layers",
    [
        {"L1": HOUSES, "L2": [STREET], "L3": [STREAM]},
        {"Buildings": HOUSES, "Parcels": PARCELS, "HYD_L": [STREAM]},
        {"Buildings_2010": HOUSES, "Buildings_2020": HOUSES},
    ],
)
def test_layers_that_leave_it_open_are_listed(tmp_path, layers):
    path, first = database(tmp_path / "a.gpkg", **layers), next(iter(layers))
    with pytest.raises(InputError, match=f"It has {', '.join(layers)}. .*`--layer`"):
        chosen(path)
    assert chosen(path, first) == {first: {"building": 25}}


@pytest.mark.parametrize(
    "layers", [{"a": HOUSES, "b": [STREET]}, {"west": HOUSES[:10], "east": HOUSES[10:]}]
)
def test_unnamed_layers_that_do_not_compete_are_all_read(tmp_path, layers):
    assert [*chosen(database(tmp_path / "a.gpkg", **layers))] == [*layers]


def test_a_folders_numbered_parts_are_read_and_its_table_is_not(tmp_path):
    for number in range(5):
        save(tmp_path / f"part-{number}.parquet", HOUSES[number::5])
    (tmp_path / "fields.csv").write_text("name,meaning\nPIN,a key\n")
    assert [*chosen(tmp_path).values()] == [{"building": 5}] * 3 + [5, 5]


@pytest.mark.parametrize(
    ("name", "shapes", "cause"),
    [("buildings", PARCELS, "tile the ground"), ("streams", [STREAM], "by name.*`--layer`")],
)
def test_a_single_file_of_something_else_is_refused(tmp_path, name, shapes, cause):
    with pytest.raises(InputError, match=cause):
        chosen(save(tmp_path / f"{name}.geojson", shapes))


def test_a_large_layer_is_sampled_and_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "SAMPLE", 10)
    assert chosen(save(tmp_path / "Oak_Park.shp", HOUSES)) == {"Oak_Park": 25}


def test_closed_lines_are_buildings_or_roads_if_a_name_says_so_and_are_else_refused(tmp_path):
    def lines(name, shapes, **columns):
        gpd.GeoDataFrame(geometry=shapes, crs=5070).assign(**columns).to_file(tmp_path / name)
        return [*chosen(tmp_path / name).values()]

    rings = [*shapely.boundary(HOUSES)]
    assert lines("plan.gpkg", rings, Layer="C-BLDG") == [{"building": 25}]
    assert lines("buildings.gpkg", [*rings, STREET]) == [{"building": 25}]
    assert lines("streets.gpkg", rings) == [{"road": 25}]
    assert lines("a.gpkg", rings, highway="residential") == [{"road": 25}]
    assert lines("b.gpkg", [*rings[:2], STREET, STREAM, STREET]) == [{"road": 5}]
    with pytest.raises(InputError, match="closed lines"):
        lines("c.gpkg", rings, Layer="0")
    with pytest.raises(InputError, match="closed lines"):
        lines("d.gpkg", [rings[0], STREET, STREAM], Layer=["BLDG", "ROAD", "ROAD"])


def test_a_small_area_among_the_layers_is_no_building(tmp_path):
    path = database(tmp_path / "a.gpkg", Buildings=HOUSES, Study_Area=PARCELS[:1])
    assert chosen(path) == {"Buildings": {"building": 25}}
