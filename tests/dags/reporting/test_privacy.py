"""The files that are passed on name no folder, host or service."""

import json
import shlex
import zipfile

import pytest

from mapmend.cli.options import FORMATS
from mapmend.dags import Job, run
from mapmend.dags.commands import export
from mapmend.dags.reporting.privacy import public_settings, short_name, with_numbered_hosts
from mapmend.dags.stages.detection.predict import Predict
from mapmend.models.training.summary import TrainingSummary
from mapmend.results.writers.formats import ExportOptions

from support import read_metrics, unpack_version_1

PRIVATE = "plan.json", "run.log", "work", "models"


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("/home/ana/flights/*.tif", "*.tif"),
        ("https://ana:pw@gis.example/flights/a.tif?sig=x/y", "a.tif"),
        ("https://gis.example", "[hidden]"),
        ("/vsis3/bucket/a.tif", "a.tif"),
        ("/vsicurl/https://gis.example/a.tif", "a.tif"),
        *((word, word) for word in ("naip:2018", "osm", "Elm, KS", "-71.1,42.3,-71.0,42.4")),
    ],
)
def test_a_source_keeps_only_its_name(source, name):
    assert short_name(source) == name


def test_no_setting_keeps_a_folder_or_an_address():
    paths = "imagery later labels area train_area init learn_from encoder_weights"
    settings = {key: f"/home/ana/{key}" for key in paths.split()} | {"cache": "/scratch/ana"}
    settings |= {key: "http://ana.example/x" for key in Job.model_fields if key.endswith("_url")}
    pools = {"labels": "/home/ana/pools.gpkg", "tag": "a=b/c"}
    public = public_settings(Job(**settings, classes={"pools": pools}, scheduler="tcp://ana:8786"))
    assert "ana" not in json.dumps(public) and public.keys() == Job.model_fields.keys()
    assert public["classes"]["pools"] == {"labels": ["pools.gpkg"], "tag": "a=b/c", "width_m": None}


def test_hosts_are_numbered():
    figures = dict.fromkeys(["rank", "steps", "exchanges", "bytes", "waiting_seconds"], 0)
    ranks = [figures | {"host": host, "distance": 0} for host in ("n7", "n3", "n7")]
    numbered = with_numbered_hosts(TrainingSummary(steps=1, ranks=ranks)).to_json()["ranks"]
    assert [rank["host"] for rank in numbered] == ["host 1", "host 2", "host 1"]


@pytest.mark.slow
def test_no_published_file_holds_a_path_but_the_printed_command_does(tmp_path, monkeypatch):
    home = tmp_path / "ana's secretive home"
    model, out, photo = unpack_version_1(home) / "model", home / "out", home / "generated_photo.tif"
    labels = json.loads((home / "generated_damaged.geojson").read_text())
    labels["features"].append({"type": "Feature", "properties": {}, "geometry": None})
    (home / "map.geojson").write_text(json.dumps(labels))
    monkeypatch.setattr(Predict, "unfamiliar", lambda _: ["building"])
    sources = {"imagery": photo, "labels": home / "map.geojson", "init": model, "cache": home}
    job = Job(
        **sources, steps=0, block_size=512, workers=1, stac_url="http://127.0.0.1:9/secretive"
    )
    [warning] = run(job, out)["warnings"]
    assert {str(photo), str(model)} <= {*shlex.split(warning.partition(": mapmend ")[2])}
    export(out, options=ExportOptions(FORMATS.split()))

    metrics = read_metrics(out)
    assert metrics["skipped"] and "--imagery generated_photo.tif" in metrics["warnings"][0]
    files = {path for path in out.rglob("*") if path.relative_to(out).parts[0] not in PRIVATE}
    assert {out / "report.html", out / "model/model.json", out / "changes.geojson"} < files
    for path in (path for path in files if path.is_file()):
        contents = [path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents = [*map(archive.read, archive.namelist())]
        for word in b"secretive", tmp_path.name.encode(), b"127.0.0.1:9":
            assert not any(word in content for content in contents), path
