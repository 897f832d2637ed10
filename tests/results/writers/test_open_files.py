"""Exporting over a GeoPackage that a GIS has open."""

import sqlite3
from contextlib import closing

import pytest

from mapmend.core.errors import InputError

from county import county


@pytest.mark.parametrize("name", ["gpkg", "mended-gpkg"])
def test_a_geopackage_with_edits_in_its_log_is_not_replaced_until_it_is_closed(tmp_path, name):
    _, mended = county(tmp_path)
    path = mended.export(name)
    with closing(sqlite3.connect(path, isolation_level=None)) as gis:
        gis.execute("PRAGMA journal_mode = WAL")
        gis.execute("CREATE TABLE notes (text)")
        before = path.read_bytes()
        with pytest.raises(InputError, match=r"has edited .* and not closed it"):
            mended.export(name)
        assert path.read_bytes() == before
    assert mended.export(name).read_bytes() != before
