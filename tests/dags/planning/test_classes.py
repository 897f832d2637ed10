"""Classes of the user's own."""

import json
import shutil
from collections import Counter
from xml.etree.ElementTree import parse

import geopandas as gpd
import pytest
import shapely

from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job, evaluate
from mapmend.dags.jobs.plan import Plan
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.workflow import Run
from mapmend.results.writers.formats import FORMATS

from support import Reviewer, mapmend, read_map, read_metrics, serving


@pytest.fixture(scope="module")
def county(town, tmp_path_factory):
    """A GeoPackage of the generated town, with its houses also as a class `roofs`."""
    path, truth = tmp_path_factory.mktemp("county") / "county.gpkg", gpd.read_file(town.truth)
    is_house = truth.geom_type == "Polygon"
    truth[is_house].to_file(path, layer="buildings")
    truth[is_house].to_file(path, layer="Roofs")
    truth[~is_house].assign(highway="footway").to_file(path, layer="lanes")
    return path


def test_classes_share_a_file_with_the_buildings_and_a_network_with_them(town, county, tmp_path):
    classes = {"roofs": county, "lanes": {"labels": county, "width_m": 5}}
    plan = make_plan(Job(imagery=town.photo, labels=county, classes=classes))
    assert [(one.name, one.own_class) for one in plan.labels.layers] == [
        *(("buildings", ""), ("Roofs", "roofs"), ("lanes", "lanes"))
    ]
    building, roofs, lanes = plan.recipe.bundle.trained_classes
    assert (building.name, roofs.squared, lanes.width_m) == ("building", True, 5)
    assert len(plan.recipe.bundle.outputs) == 6
    plan.write(folder := RunFolder(tmp_path))
    stored = Plan.model_validate_json(folder.plan.read_text())
    assert Run(folder, stored).round(1).targets == Run(folder, plan).round(1).targets


def test_crops_of_a_small_area_are_mirrored_unless_buildings_are_learnt(town, county):
    job = Job(imagery=town.photo, classes={"roofs": county}, rounds=0)
    assert make_plan(job).recipe.augmentation.is_dihedral
    assert not make_plan(job.replace(labels=county)).recipe.augmentation.is_dihedral


def test_a_job_file_s_classes_start_from_its_folder(town, county):
    text = f"imagery = '{town.photo}'\n[classes.roofs]\nlabels = 'county.gpkg'\ntag = 'roof=any'"
    (path := county.with_name("job.toml")).write_text(text)
    [roofs] = make_plan(Job.load(path)).recipe.bundle.feature_classes
    assert roofs.tag == ("roof", "any")
    stored = make_plan(Job(imagery=town.photo, classes={"roofs": county}))
    plan = make_plan(Job.load(path), stored)
    assert plan.classes[0].tag == ("roof", "any") and plan.recipe.bundle == stored.recipe.bundle


def test_every_file_of_a_class_is_read_and_a_network_has_only_so_many_outputs(
    town, county, tmp_path
):
    roofs = gpd.read_file(county, layer="Roofs")
    for number, name in enumerate("abcde"):
        roofs[number::5].to_file(tmp_path / f"{name}.geojson")
    roofs.set_geometry(roofs.translate(1, 0)).to_file(tmp_path / "elsewhere.geojson")
    assert len(make_plan(Job(imagery=town.photo, classes={"a": tmp_path})).labels.layers) == 6
    classes = {name: tmp_path / f"{name}.geojson" for name in "abcde"}
    with pytest.raises(InputError, match="at most 8 outputs"):
        make_plan(Job(imagery=town.photo, classes=classes))


@pytest.mark.parametrize(
    ("classes", "settings", "cause"),
    [
        ({"parking": ...}, {}, "which layer of .* holds the parking"),
        ({"parking": ...}, {"layer": "buildings"}, "which layer of .* holds the parking"),
        ({"a": ..., "b": ...}, {"layer": "lanes"}, "Both `a` and `b` would read"),
        ({"buildings": ...}, {}, "given as `--labels`"),
        ({"../roofs": ...}, {"layer": "lanes"}, "cannot be called"),
        ({"roofs": ..., "Roofs": ...}, {}, "letter case"),
        ({"roofs": "osm"}, {}, "must be files"),
        ({"roofs": {"label": "x"}}, {}, "of the class `roofs`"),
        ({"roofs": ...}, {"model": "cyclegan"}, "only buildings and roads"),
    ],
)
def test_a_class_that_cannot_be_mapped_is_refused(town, county, classes, settings, cause):
    classes = {name: county if source is ... else source for name, source in classes.items()}
    with pytest.raises(InputError, match=cause):
        make_plan(Job(imagery=town.photo, classes=classes, **settings))


@pytest.fixture(scope="module")
def half(town, county, tmp_path_factory):
    """A folder with a `run` that had roofs and lanes only in the west, and the area `east.gpkg`."""
    folder, roofs = tmp_path_factory.mktemp("half"), gpd.read_file(county, layer="Roofs")
    west, south, east, north = roofs.to_crs(5070).total_bounds
    middle = (west + east) / 2
    for name in "Roofs", "lanes":
        truth = gpd.read_file(county, layer=name).to_crs(5070)
        truth[truth.centroid.x < middle].to_file(folder / "west.gpkg", layer=name)
    gpd.GeoSeries([shapely.box(middle, south, east, north)], crs=5070).to_file(folder / "east.gpkg")
    job = "encoder = 'test_resnet'\nencoder_weights = 'none'\nwidths = [16, 16]\nblock_size = 512"
    (folder / "job.toml").write_text(job)
    run = "run", "--config", folder / "job.toml", "--imagery", town.photo, "--out", folder / "run"
    classes = (f"--class={name}={folder / 'west.gpkg'}" for name in ("roofs", "lanes"))
    mapmend(*run, *classes, "--steps", 100, "--rounds", 1, "--workers", 1)
    return folder


@pytest.mark.slow
def test_classes_labelled_on_a_part_are_learnt_there_and_mapped_everywhere(half, county):
    out, metrics = half / "run", read_metrics(half / "run")
    assert "Mapped:  roofs on" in (out / "run.log").read_text()
    assert list(metrics["map"]) == ["roofs", "lanes"] and not (out / "roads.geojson").exists()
    assert 0.3 < metrics["mapped_ground"]["roofs"]["share"] < 0.6
    assert evaluate(out, county, area=half / "east.gpkg", own="roofs")["roofs"]["f1"] > 0.8
    assert set(read_map(out, "changes")["class"]) == {"roofs", "lanes"}
    report = (out / "report.html").read_text()
    assert "The surest additions: lanes" in report and report.count('"line mapped"') == 2


@pytest.mark.slow
def test_they_are_reviewed_and_reach_every_format(half, tmp_path):
    out = shutil.copytree(half / "run", tmp_path / "run")
    with serving(out) as (_, url):
        reviewer = Reviewer(url, "Ana")
        added = reviewer.queue(changes="added")
        wrong = {change["class"]: change for change in added}
        for kind, change in wrong.items():
            place = dict(zip(("lon", "lat"), change["at"]))
            assert reviewer.get("page/chip/map", kind=kind, id=change["id"], **place).json()
        assert reviewer.decide(wrong.values(), "rejected")["saved"]
    mapmend(
        "export", out, "--unreviewed", *(f"--format={name}" for name in FORMATS), "--workers", 1
    )

    exports, counts = out / "exports", Counter(change["class"] for change in added)
    editor, osm = gpd.read_file(exports / "additions.geojson"), parse(exports / "additions.osm")
    for name, grid in {"roofs": "missing.geojson", "lanes": "missing-lanes.geojson"}.items():
        whole, new = len(read_map(out, name)), counts[name] - 1
        assert new > 0 and wrong[name]["id"] not in read_map(out, name).index
        for file in f"{name}.geojson", "map.gpkg", "qgis/map.gpkg":
            assert len(gpd.read_file(exports / file, layer=name)) == whole
        assert len(gpd.read_parquet(exports / f"{name}.parquet")) == whole
        assert name in {*gpd.read_file(exports / "map.pmtiles")["class"]}
        assert f"layername={name}" in (exports / "qgis/map.qgs").read_text()
        assert (editor[name] == "yes").sum() == gpd.read_file(exports / grid).missing.sum() == new
        assert len(osm.findall(f"way/tag[@k='{name}']")) >= 0.9 * new
        given = len(gpd.read_file(half / "west.gpkg", layer=name))
        for suffix in "gpkg", "gdb":
            edits = gpd.read_file(exports / f"edits.{suffix}", layer=name).mapmend_edit
            mended = gpd.read_file(exports / f"mended.{suffix}", layer=name)
            assert len(mended) - given == (edits == "insert").sum() >= 0.9 * new


@pytest.mark.slow
def test_their_model_predicts_them_by_name(half, town, county, tmp_path):
    place = "--imagery", town.photo, "--out", tmp_path
    mapmend("predict", half / "run/model", *place, "--workers", 1)
    scores = mapmend("evaluate", tmp_path, county, "--class", "roofs", "--json").stdout
    assert json.loads(scores)["roofs"]["f1"] > 0.8
