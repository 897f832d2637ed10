import gzip
import json
import shutil

import geopandas as gpd
import pyarrow as pa
import pyogrio
import pytest

from mapmend.core.classes import BASE_CLASSES
from mapmend.core.errors import InputError
from mapmend.core.files import built
from mapmend.sources.labels.files import find_labels
from mapmend.sources.labels.reader import read_labels
from mapmend.tiling.stores import join

from geodata import HOUSE, STREET, save
from support import GRID

IN_DEGREES = gpd.GeoSeries([HOUSE], crs=5070).to_crs(4326)[0]
FEATURE = {"type": "Feature", "properties": {}, "geometry": IN_DEGREES.__geo_interface__}


def read(source):
    paths = find_labels(str(source))
    return join([frame for path in paths for frame in read_labels(path, GRID.crs, BASE_CLASSES)])


def write_wkt(path, *texts):
    """A GeoPackage of geometries that Shapely cannot make."""
    (csv := path.with_suffix(".csv")).write_text("n,WKT\n" + "".join(f'1,"{t}"\n' for t in texts))
    table = pa.table({"shape": pyogrio.read_arrow(csv)[1].columns[-1]})
    pyogrio.write_arrow(table, path, geometry_name="shape", geometry_type="Unknown", crs=GRID.crs)
    return path


@pytest.mark.filterwarnings("ignore:Registering")
def test_curves_surfaces_and_measures_become_plain_geometry(tmp_path):
    roof = "((0 0 5,9 0 5,9 9 5,0 0 5)),((0 0 5,9 9 5,0 9 5,0 0 5))"
    wall = "((0 0 0,9 0 0,9 0 5,0 0 0))"
    path = write_wkt(
        tmp_path / "a.gpkg",
        "CURVEPOLYGON Z (CIRCULARSTRING Z (0 0 3,20 0 3,0 0 3))",
        f"TIN Z ({roof},{wall})",
        f"GEOMETRYCOLLECTION Z (POLYHEDRALSURFACE Z ({wall}),TIN Z ({roof}))",
        "COMPOUNDCURVE (CIRCULARSTRING (0 0,10 10,20 0),(20 0,30 0))",
        "LINESTRING ZM (0 0 1 7,9 0 2 8)",
        "LINESTRING M (0 0 7,9 0 8)",
    )
    labels = read(path)
    assert [*labels.area] == pytest.approx([314, 81, 81, 0, 0, 0], abs=0.5)
    assert labels.length[3] == pytest.approx(41.4, abs=0.1) and not labels.has_z.any()
    assert {*json.loads(labels.heights[0])} == {3} and [*labels.heights[4:]] == ["[1.0, 2.0]", ""]


@pytest.mark.parametrize("packing", ["alone", "in a folder", "zipped", "zipped bare"])
def test_a_geodatabase_is_read_with_its_key(tmp_path, packing):
    (folder := tmp_path / "delivery").mkdir()
    for layer, shape in ("Buildings", HOUSE), ("Streets", STREET):
        frame = gpd.GeoDataFrame(geometry=[shape], crs=5070)
        frame.to_file(source := folder / "county.gdb", layer=layer, driver="OpenFileGDB")
    if packing.startswith("zipped"):
        root = source if packing.endswith("bare") else folder
        source = shutil.make_archive(tmp_path / "county.gdb", "zip", root)
    labels = read(folder if packing == "in a folder" else source)
    assert [*labels.kind] == ["building", "road"] and [*labels.id] == ["1", "1"]
    assert json.loads(labels.tags[0]) == {"OBJECTID": 1}


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("header", ["zip,WKT", "zip;geometry", "zip\tthe_geom"])
def test_csv_has_wkt_and_keeps_its_text(tmp_path, name, header):
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "wt") as file:
        file.write(f'{header}\n02134{header[3]}"{IN_DEGREES.wkt}"\n')
    [row] = read(tmp_path / name).itertuples()
    assert json.loads(row.tags) == {"zip": "02134"} and row.geometry.area == pytest.approx(200)


def test_projected_csv_needs_a_prj(tmp_path):
    (path := tmp_path / "a.csv").write_text(f'n,WKT\n1,"{HOUSE.wkt}"\n')
    with pytest.raises(InputError, match=r"\.prj"):
        read(path)
    save(tmp_path / "a.shp", [HOUSE], 5070)
    assert read(path).area[0] == pytest.approx(200)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv", "a.geojsonl.gz", "a.geojsonl"])
def test_lines_of_geojson_are_read_whole_or_refused(tmp_path, name):
    lines = "\n".join(json.dumps(FEATURE | {"properties": {"n": n}}) for n in range(99)).encode()
    (path := tmp_path / name).write_bytes(gzip.compress(lines) if name.endswith("gz") else lines)
    assert len(read(path)) == 99
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read(path)


def test_a_feature_that_gdal_would_drop_in_silence_is_refused(tmp_path):
    collection = {"type": "FeatureCollection", "features": [FEATURE, FEATURE | {"type": "feature"}]}
    (path := tmp_path / "a.geojson").write_text(json.dumps(collection))
    with pytest.raises(InputError, match="1 of its 2 features"):
        read(path)


def test_geojson_keeps_its_objects_and_its_text_that_looks_like_a_date(tmp_path):
    values = {"day": "2020/01/02", "zip": "007", "big": 2**62 + 1, "names": {"en": ["Elm"]}}
    (path := tmp_path / "a.geojson").write_text(json.dumps(FEATURE | {"properties": values}))
    assert json.loads(read(path).tags[0]) == values


def test_an_undeclared_encoding_is_refused_until_it_is_stated(tmp_path):
    frame = gpd.GeoDataFrame({"name": ["Café"]}, geometry=[HOUSE], crs=5070)
    frame.to_file(path := tmp_path / "a.shp", encoding="cp1252")
    path.with_suffix(".cpg").unlink()
    with pytest.raises(InputError, match=r"a\.shp is not UTF-8.*\.cpg"):
        read(path)
    path.with_suffix(".cpg").write_text("1252")
    assert json.loads(read(path).tags[0]) == {"name": "Café"}


@pytest.mark.parametrize("name", ["!a.gpkg", "b!a.shp", "a.gpkg;2.gpkg", "new!/a.gpkg", "!a.gdb"])
def test_a_sign_of_urls_in_a_path_does_not_name_another_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new!").mkdir()
    path = tmp_path / name
    driver = "OpenFileGDB" if path.suffix == ".gdb" else None
    for stem, count in ("a", 1), ("wanted", 2):
        frame = gpd.GeoDataFrame(geometry=[HOUSE] * count, crs=5070)
        frame.to_file(stem + path.suffix, driver=driver)
    for file in tmp_path.glob("wanted.*"):
        file.rename(path.with_suffix(file.suffix))
    assert len(read(path)) == 2


def test_a_collection_in_a_collection_gives_its_polygon(tmp_path):
    nested = f"GEOMETRYCOLLECTION (GEOMETRYCOLLECTION ({HOUSE.wkt}, {STREET.wkt}))"
    assert [*read(write_wkt(tmp_path / "a.gpkg", nested)).geom_type] == ["Polygon"]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("above", ["sep=;\n", "Buildings, 2024\n\n# in degrees; by the county\n"])
def test_lines_above_the_header_of_a_csv_are_passed_over(tmp_path, name, above):
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "wt") as file:
        file.write(f'{above}zip;WKT\n02134;"{IN_DEGREES.wkt}"\n')
    assert [*map(json.loads, read(tmp_path / name).tags)] == [{"zip": "02134"}]


def test_a_csv_with_a_title_keeps_its_prj(tmp_path):
    (path := tmp_path / "a.csv").write_text(f'Buildings\nn,WKT\n1,"{HOUSE.wkt}"\n')
    save(tmp_path / "a.shp", [HOUSE], 5070)
    assert read(path).area[0] == pytest.approx(200)


@pytest.mark.parametrize(("text", "cause"), [("Elm\0", "line 3 .* NUL"), ('"Elm', "quot")])
def test_a_csv_of_which_gdal_would_lose_a_row_is_refused(tmp_path, text, cause):
    rows = [f'"{IN_DEGREES.wkt}",{name}\n' for name in ("Ash", text, "Oak", text, "Yew")]
    (path := tmp_path / "a.csv").write_text("".join(["WKT,name\n", *rows]))
    with pytest.raises(InputError, match=cause):
        read(path)


@pytest.mark.parametrize(
    ("paging", "is_cut"),
    [
        ({"exceededTransferLimit": True}, True),
        ({"properties": {"exceededTransferLimit": True}}, True),
        ({"layers": [{"exceededTransferLimit": True}, {"exceededTransferLimit": False}]}, True),
        ({"links": [{"rel": "self"}, {"rel": "next"}]}, True),
        ({"numberMatched": 3, "numberReturned": 2}, True),
        ({"height": float("nan"), "numberMatched": 3.0}, True),
        ({"totalFeatures": 3, "numberMatched": "unknown"}, True),
        ({"exceededTransferLimit": False, "totalFeatures": "unknown"}, False),
        ({"numberMatched": 2, "links": [{"rel": "next"}]}, False),
    ],
)
@pytest.mark.parametrize("name", ["a.geojson", "items"])
def test_a_page_that_says_it_is_cut_short_is_refused(tmp_path, name, paging, is_cut):
    columns = {"totalFeatures": 9, "exceededTransferLimit": True, "rel": "next"}
    features = [FEATURE | {"properties": columns}] * 2
    page = {"type": "FeatureCollection", "features": features, **paging}
    (path := tmp_path / name).write_text(json.dumps(page))
    if is_cut:
        with pytest.raises(InputError, match="only one page"):
            read(path)
    else:
        assert len(read(path)) == 2


def test_a_page_of_gml_is_refused(tmp_path):
    root = '<wfs:FeatureCollection numberMatched="162" numberReturned="100">'
    (path := tmp_path / "a.gml").write_text(f"{root}</wfs:FeatureCollection>")
    with pytest.raises(InputError, match="100 of 162"):
        read(path)


@pytest.mark.parametrize("name", ["a.gpkg", "a.gdb"])
def test_a_file_is_built_in_a_folder_whose_name_has_a_sign_of_urls(tmp_path, name):
    with built(path := tmp_path / "new!" / name) as draft:
        driver = "OpenFileGDB" if name == "a.gdb" else None
        gpd.GeoSeries([HOUSE], crs=5070).to_file(draft, driver=driver)
    assert len(read(path)) == 1 and [*path.parent.iterdir()] == [path]
