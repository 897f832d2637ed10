import pytest
from changed import exported, view_of

from mapmend.core.errors import InputError
from mapmend.results.writers.formats import FORMATS, ExportOptions, Format

from support import features


@pytest.fixture
def unmended(tmp_path):
    return exported(view_of(tmp_path, features()), mends=False)


def test_a_filter_alone_asks_for_geojson_of_the_layers_that_the_job_has(unmended, tmp_path):
    assert ExportOptions().write(unmended, tmp_path) == []
    paths = ExportOptions(min_confidence=0).write(unmended, tmp_path)
    assert [path.name for path in paths] == ["buildings.geojson", "roads.geojson"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (ExportOptions(["pmtiles"], "EPSG:26911"), "Use `--crs` with gpkg, parquet or qgis."),
        (ExportOptions(["editor"]), "this job mended none"),
        (ExportOptions(["gpkg"], annotate=True), "is for `--format` mended-gpkg, "),
        (ExportOptions(["gpkg"], columns=["a"]), "is for `--format` pmtiles."),
        (ExportOptions(["gpkg"], credit="A"), "is for `--format` pmtiles, osm, "),
        (ExportOptions(["gpkg"], "nonsense"), "not the CRS of a map"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        options.check(mends=False)


def test_a_format_is_one_writer_and_one_row(unmended, tmp_path, monkeypatch):
    def writer(finished, folder, crs):
        return [folder / f"{finished.min_confidence} {crs}"]

    monkeypatch.setitem(FORMATS, "new", Format(writer, ("crs",)))
    options = ExportOptions(["new", "new"], "EPSG:26911", min_confidence=0.5)
    options.check(mends=False)
    assert options.write(unmended, tmp_path) == [tmp_path / "0.5 EPSG:26911"]
