"""A database's connection string, wherever it is given, is neither sent nor quoted."""

import json
import traceback
from functools import partial

import pytest

from mapmend.core.secrets import redact
from mapmend.dags import InputError, Job, evaluate
from mapmend.sources.services.postgis import is_postgis

from services import SECRET

CONNECTIONS = [
    f"PG:dbname=gis password={SECRET}",
    f"pg: host=db password = 'two {SECRET} words'",
    f"PG:\"host=db password='it\\'s {SECRET}'\"",
    f"host=db password={SECRET}",
    f"postgresql://ann:{SECRET}@db/gis",
    f"postgresql+psycopg://db/gis?password={SECRET}",
    f"MySQL:gis,user=ann,password={SECRET}",
    f"MSSQL:server=db;UID=ann;PWD=two {SECRET};",
    f"Driver={{SQL Server}};Pwd={{a;{SECRET}}}",
    f"ODBC:ann/{SECRET}@gis",
    f"OCI:ann/{SECRET}@gis",
]


@pytest.mark.parametrize("text", [*CONNECTIONS, f"host=db user={SECRET}", f"ann:{SECRET}@db"])
def test_a_connection_string_is_refused_unquoted(server, tmp_path, text):
    names = "imagery", "later", "labels", "area", "train_area", "init", "learn_from"
    calls = [partial(evaluate, "a.gpkg", "b.gpkg", area=text)]
    calls += [partial(evaluate, text, "b.gpkg"), partial(evaluate, "a.gpkg", text)]
    for name in (one for one in names if one != "labels" or not is_postgis(text)):
        settings = {"imagery": "a.tif", name: text}
        (path := tmp_path / f"{name}.toml").write_text(f"{name} = {json.dumps(text)}")
        calls += [partial(Job, **settings), partial(Job.load, path)]
    for declared in text, [text], {"labels": text}:
        calls.append(partial(Job, imagery="a.tif", classes={"pools": declared}))
    calls.append(partial(Job, imagery="a.tif", classes={"PG:password": SECRET}))
    for call in calls:
        with pytest.raises(InputError, match="connection string") as raised:
            call()
        assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert not server.requests


@pytest.mark.parametrize("text", CONNECTIONS)
def test_a_message_that_quotes_a_connection_string_loses_it(text):
    for message in f"No map found at /home/ann/{text}.", f"No map found at {text!r}.":
        assert redact(message).startswith("No map found at") and SECRET not in redact(message)


@pytest.mark.parametrize(
    "text", ["service=water/user=ann/a.parquet", "C:/a@2x.tif", "Hana: Maui", "/a/photo.jpg:1"]
)
def test_paths_and_places_are_no_connection_strings(text):
    assert Job(imagery="a.tif", area=text).area == redact(text) == text


@pytest.mark.parametrize(
    ("address", "kept"),
    [
        (f"wms?LAYERS=ortho&key={SECRET}&bbox=1,2,3,4", "wms?LAYERS=ortho&bbox=1,2,3,4&[hidden]"),
        (f"a.tif?{SECRET}", "a.tif?[hidden]"),
        (f"ows?map=postgresql://ann:{SECRET}@db", "ows?[hidden]"),
        (f"wms/apikey/{SECRET}?layers=a", "wms/apikey/[hidden]?layers=a"),
        ("0a1b2c3d-0000-4000-8000-00000000000a/wmts", "[hidden]/wmts"),
    ],
)
def test_an_address_keeps_only_what_a_service_is_asked_for(address, kept):
    hidden = redact(f"https://maps.example/{address}")
    assert hidden == f"https://maps.example/{kept}" == redact(hidden)
