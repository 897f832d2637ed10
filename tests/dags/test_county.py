"""A county's yearly job, from its services to its database and the assessor's table."""

import csv
import json

import geopandas as gpd
import pytest
import shapely

from mapmend.dags import InputError, Job, evaluate, run

from postgres import execute, load
from services import SECRET
from support import Reviewer, mapmend, read_metrics, serving


def assert_no_secret(*folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert files and not [path for path in files if SECRET.encode() in path.read_bytes()]


def test_the_year(office, database, finished, tmp_path, cache_folder):
    columns = "gid serial PRIMARY KEY, parcel text, geom geometry(Polygon, 26914)"
    execute(database, f"CREATE TABLE buildings ({columns})")
    load(database, "buildings", given := office.esri.layers["buildings"][["parcel", "geometry"]])
    office.token, first, second = SECRET, tmp_path / "2025", tmp_path / "2026"
    job = "--imagery", f"{office.imagery()['wmts']}?token={SECRET}", "--labels", database
    job += "--area", office.area, "--init", finished / "model", "--steps", 0, "--block-size", 512
    said = mapmend("run", *job, "--out", first).stdout
    assert len(office.requests) == len({*office.requests})
    with serving(first) as (_, url):
        ann = Reviewer(url, "Ann")
        changes = [one for one in ann.queue() if one["class"] == "building"]
        changes.sort(key=lambda one: one["status"], reverse=True)
        accepted, rejected = changes[1::2], changes[::2]
        ann.decide(accepted, "accepted"), ann.decide(rejected, "rejected")
    assert {one["status"] for one in rejected} >= {"added", "unseen"}

    said += mapmend("apply", first, database).stdout
    gained = sum((one["status"] == "added") - (one["status"] == "unseen") for one in accepted)
    assert execute(database, "SELECT count(*) FROM buildings") == [(len(given) + gained,)]
    assert "Made 0 edit(s)" in mapmend("apply", first, database).stdout

    west, south, east, north = office.bounds
    halves = shapely.box([west, middle := (west + east) / 2], south, [middle, east], north)
    gpd.GeoDataFrame({"ward": ["01", "02"]}, geometry=halves, crs=4326).to_file(
        tmp_path / "wards.gpkg"
    )
    by = "--by", tmp_path / "wards.gpkg", "--by-id", "ward", "--units", "ft"
    said += mapmend("export", first, "--format", "csv", *by).stdout
    wards = [*csv.DictReader((first / "exports/summary.csv").read_text().splitlines())]
    assert [row["ward"] for row in wards][:2] == ["01", "02"]
    assert sum(int(row["rejected"]) for row in wards) == len(rejected)

    said += mapmend("run", *job, "--review-from", first, "--out", second).stdout
    assert read_metrics(second)["given"]["building"] == len(given) + gained
    with serving(second) as (_, url):
        asked = Reviewer(url, "Bob").queue(undecided=True)
    decided = [json.loads(line) for line in (first / "review.jsonl").read_text().splitlines()]
    places = shapely.union_all([shapely.geometry.shape(one["geometry"]) for one in decided])
    asked = [one for one in asked if one["class"] == "building"]
    assert not [one for one in asked if places.contains(shapely.Point(one["at"]))]
    count = read_metrics(second)["review"]["carried"]
    assert 0.8 * len(rejected) <= count <= len(rejected)
    assert f"{count} decisions were carried over" in (second / "report.html").read_text()
    size = (second / "review.jsonl").stat().st_size
    mapmend("export", second)
    assert (second / "review.jsonl").stat().st_size == size
    assert_no_secret(first, second, cache_folder)
    assert SECRET not in said


def test_a_planned_job_goes_on_with_its_services_and_gives_the_map_of_its_files(
    office, finished, tmp_path
):
    common = {"area": office.area, "init": finished / "model", "steps": 0, "block_size": 512}
    run(
        Job(imagery=office.photo, labels=office.folder / "county.gpkg", **common),
        tmp_path / "files",
    )
    sources = "--imagery", office.imagery()["wms"], "--labels", office.labels()["wfs"]
    settings = [
        one for name, value in common.items() for one in (f"--{name.replace('_', '-')}", value)
    ]
    mapmend("plan", *sources, *settings, "--out", out := tmp_path / "served")
    mapmend("resume", out)
    assert evaluate(out, tmp_path / "files")["buildings"]["f1"] > 0.95
    mapmend("export", out, "--format", "edits-gpkg", "--unreviewed")
    office.fault = lambda *_: (500, {}, b"")
    assert "Finished" in mapmend("status", out).stdout


def test_a_service_needs_an_area_and_an_earlier_review_a_decision(office, tmp_path):
    job = Job(
        imagery=f"{office.imagery()['xyz']}?key={SECRET}", labels=office.folder / "county.gpkg"
    )
    with pytest.raises(InputError, match=r"png\?\[hidden\]` needs `--area`"):
        run(job, tmp_path / "run")
    with pytest.raises(InputError, match="No change has been reviewed"):
        run(job.replace(review_from=tmp_path), tmp_path / "run")
    assert not office.requests and not (tmp_path / "run").exists()
