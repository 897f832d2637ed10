"""What the formats that are made to be published leave out."""

import gzip
import re
import struct

import geopandas as gpd
import pytest
from shapely import box

from mapmend.core.classes import BUILDING
from mapmend.core.errors import InputError
from mapmend.results.table import table_path, write_table

from geodata import save
from mended import BLOCK, Mended

SCENE = "client_acme_flight"


@pytest.fixture
def mended(tmp_path):
    """A map with an unseen house and an addition, on a scene with a telling name."""
    houses = [box(20, 20, 30, 30), box(50, 20, 60, 30)]
    path = save(tmp_path / "a.gpkg", houses, Owner=["Ann Smith", "Bo Smith"], floors=[1, 2])
    mended = Mended(tmp_path, [path], gone=["1"], added={BUILDING: [box(90, 20, 99, 30)]})
    [table], path = mended.finished.written(), table_path(mended.finished.view.tables, BLOCK)
    write_table(path, table.assign(scene=SCENE, imagery_date="2022"))
    return mended.accept_all()


def published(mended, name, **options):
    """Return all that a format says, as text."""
    path = mended.export(name, **options)
    if name != "pmtiles":
        return path.read_text()
    start, length = struct.unpack_from("<QQ", data := path.read_bytes(), 24)
    return gzip.decompress(data[start : start + length]).decode() + gpd.read_file(path).to_json()


@pytest.mark.parametrize("name", ["osm", "editor", "maproulette", "pmtiles"])
def test_only_a_catalogues_scene_or_a_credit_is_named_and_no_column(mended, name, tmp_path):
    text = published(mended, name)
    assert "2022" in text and not re.search(f"{SCENE}|Smith|Owner|{tmp_path.name}", text)
    text = published(mended, name, credit="County Ortho")
    assert "County Ortho" in text and SCENE not in text
    mended.replace_view(public_scenes={SCENE})
    assert SCENE in published(mended, name)


def test_pmtiles_have_the_columns_that_are_named(mended):
    text = published(mended, "pmtiles", columns=["owner"])
    assert "Bo Smith" in text and "floors" not in text
    with pytest.raises(InputError, match="has a column owners"):
        mended.export("pmtiles", columns=["owners"])
