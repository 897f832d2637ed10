"""Whole jobs from a place name, against the loopback services."""

import json
import shutil
from collections import Counter

import geopandas as gpd
import pytest
import rasterio.shutil
import shapely

from mapmend.cli.progress import reporting
from mapmend.dags import InputError, Job, commands, evaluate, run, status
from mapmend.sources.imagery.scenes import describe
from mapmend.sources.labels import overpass

from services import SECRET, elements, item
from support import mapmend, read_metrics

pytestmark = pytest.mark.slow

SMALL = {"encoder_weights": "none", "widths": (16, 16), "block_size": 512, "workers": 1}


@pytest.fixture
def served(server, town, tmp_path):
    return offer(server, town, tmp_path)


def offer(server, town, tmp_path):
    """Have the services know a town's photo, its name and its damaged map."""
    rasterio.shutil.copy(town.photo, tmp_path / "ne_scene.tif", driver="COG", blocksize=256)
    server.add_scene(tmp_path / "ne_scene.tif")
    server.add_place("Elm, KS", describe(town.photo).footprint)
    server.elements = elements(gpd.read_file(town.damaged))
    return server


def holds_a_secret(folder):
    return any(SECRET.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_place_name_gives_the_map_of_the_local_files_whatever_fails(
    server, hamlet, finished, tmp_path, cache_folder
):
    served = offer(server, hamlet, tmp_path)
    out, bundle = tmp_path / "remote", ("--init", finished / "model", "--steps", 0)
    command = "run", "--area", "Elm, KS", "--imagery", "naip", "--labels", "osm", *bundle
    served.failing, served.faults, served.token_uses = 0.2, (500, 504, "drop", "cut"), 4
    printed = mapmend(*command, "--out", out, "--verbose").stdout
    assert "Elm, KS, United States (relation/1" in printed and "ne_scene" in printed
    local = Job(
        imagery=hamlet.photo, labels=hamlet.damaged, init=finished / "model", steps=0, workers=1
    )
    run(local, tmp_path / "local")
    assert all(scores["f1"] > 0.98 for scores in evaluate(out, tmp_path / "local").values())
    buildings = json.loads((out / "buildings.geojson").read_text())
    given = [f["properties"] for f in buildings["features"] if f["properties"]["tags"]]
    assert given and all(p["id"].startswith("way/") and p["scene"] == "ne_scene" for p in given)
    assert "OpenStreetMap" in buildings["attribution"]
    assert read_metrics(tmp_path / "local")["attribution"] is None
    assert len(served.tokens) > 2 and not holds_a_secret(out) and not holds_a_secret(cache_folder)

    served.requests.clear()
    run(Job(imagery="naip", labels="osm", area="Elm, KS", init=local.init, steps=0), out)
    shutil.rmtree(cache_folder)
    commands.export(out)
    assert not served.requests and status(out)["finished"]


def test_plan_fetches_nothing_large_and_tile_counts_the_labels(served, town, tmp_path, capsys):
    footprint, out = describe(town.photo).footprint, tmp_path / "out"
    roads = gpd.read_file(town.damaged).dropna(subset="highway")
    (tmp_path / "a.json").write_text(json.dumps({"elements": elements(roads)}))
    overpass.to_pbf(tmp_path / "a.json", tmp_path / "a.pbf")
    served.add_extract("kansas", (tmp_path / "a.pbf").read_bytes(), footprint.buffer(1))
    west, south, east, north = footprint.bounds
    job = Job(imagery="naip", labels="osm", area=(west, south, east + 0.005, north), **SMALL)
    with reporting():
        commands.plan(job.replace(overpass_km2=0), out)
    printed = capsys.readouterr().out
    assert (
        "1 of 2022" in printed and "0.28 km² has no scene" in printed and "extracts: 1" in printed
    )
    assert not served.asked("/signed") and not status(out)["finished"]
    with pytest.raises(InputError, match="mapmend tile"):
        commands.train(out)
    commands.tile(out)
    assert json.loads((out / "plan.json").read_text())["recipe"]["bundle"]["classes"] == ["road"]

    served.elements = []
    with pytest.raises(InputError, match="Too few labels"):
        run(job, tmp_path / "empty")
    assert not list((tmp_path / "empty").glob("work/imagery*"))


def test_a_country_is_planned_from_its_outline_and_refused_by_the_disk(server, tmp_path, capsys):
    server.add_extract("kansas", b"x", shapely.box(-102, 37, -94, 40))
    job = Job(imagery="naip", labels="osm", area="-124,25,-67,49", resolution=0.1, **SMALL)
    with pytest.raises(InputError, match="more on the disk"):
        run(job, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with reporting():
        commands.plan(job, tmp_path / "out")
    printed = capsys.readouterr().out
    assert "from the outline alone" in printed and "Warning: The job needs" in printed
    with pytest.raises(InputError, match="more on the disk"):
        commands.tile(tmp_path / "out")
    assert not server.asked("/stac") and not status(tmp_path / "out")["finished"]


def test_a_plan_from_the_outline_gets_its_scenes_when_it_is_tiled(served, tmp_path, monkeypatch):
    monkeypatch.setattr("mapmend.dags.planning.planner.OUTLINE_KM2", 0)
    commands.plan(
        Job(imagery="naip", labels="osm", area="Elm, KS", **SMALL), out := tmp_path / "out"
    )
    assert not served.asked("/stac")
    commands.tile(out)
    assert json.loads((out / "plan.json").read_text())["recipe"]["bundle"]["bands"] == 3
    assert list(out.glob("work/imagery*/*.image.npy"))


def test_a_streamed_job_from_the_outline_can_be_given_again(served, tmp_path, monkeypatch):
    monkeypatch.setattr("mapmend.dags.planning.planner.OUTLINE_KM2", 0)
    job = Job(imagery="naip", labels="osm", area="Elm, KS", sample_blocks=1, **SMALL)
    commands.plan(job, out := tmp_path / "out")
    too_few = pytest.raises(InputError, match=r"Too few labels .* a sample of 1 block")
    with monkeypatch.context() as patch, too_few:  # however the grid cuts the town
        patch.setattr("mapmend.dags.driver.survey", lambda *_: Counter())
        commands.tile(out)
    commands.plan(job := job.replace(sample_blocks=3), out)
    commands.tile(out)
    tiled = json.loads((out / "plan.json").read_text())
    commands.plan(job, out)
    assert tiled["streaming"]["sample"] and json.loads((out / "plan.json").read_text()) == tiled


def test_addresses_of_the_user_work_and_their_tokens_are_not_kept(
    server, village, finished, tmp_path
):
    server.files = {
        "/a.tif": village.photo.read_bytes(),
        "/b.geojson": village.damaged.read_bytes(),
    }
    imagery, labels = (f"{server.url}{name}?sig={SECRET}" for name in server.files)
    job = Job(imagery=imagery, labels=labels, init=finished / "model", steps=0, **SMALL)
    commands.plan(job, tmp_path)
    with pytest.raises(InputError, match="does not keep the token"):
        commands.tile(tmp_path)
    assert run(job, tmp_path)["given"]["building"] > 50 and not holds_a_secret(tmp_path)


def test_near_infrared_is_used_only_when_every_scene_has_it(server, town, tmp_path):
    west, south, east, north = describe(town.photo).footprint.bounds
    halves = (west, south, (west + east) / 2, north), ((west + east) / 2, south, east, north)
    for bands in 4, 3:
        server.items = [item(str(h), shapely.box(*h), bands=b) for h, b in zip(halves, (4, bands))]
        job = Job(imagery="naip", labels=town.damaged, area=(west, south, east, north))
        commands.plan(job.replace(cache=tmp_path / str(bands)), tmp_path / "out")
        assert (
            json.loads((tmp_path / "out" / "plan.json").read_text())["recipe"]["bundle"]["bands"]
            == bands
        )
