"""The exports in the programs that they are for. Every address is on loopback."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from copy import deepcopy
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from PIL import Image

from mapmend.cli.options import FORMATS
from mapmend.core.classes import BUILDING, ROAD
from mapmend.results.review import record
from mapmend.results.writers.qgis.styles import LOOKS

from county import county, read
from mended import Mended, on_imagery
from overpass_town import LANE, reply
from support import mapmend, read_map

pytestmark = [pytest.mark.programs, pytest.mark.slow]
HERE, SYSTEM_PYTHON = Path(__file__).parent, "/usr/bin/python3"
NOWHERE = {"Host": "127.0.0.1", "Port": 9}
OFFLINE = dict.fromkeys(["http_proxy", "https_proxy"], "http://127.0.0.1:9")
UNCONNECTED = re.compile("near other|Crossing|Duplicate|duplicate|Overlapping")
"""In JOSM's warnings of ways that should share a node, or should not share ground."""


def program(*arguments, home, **environment):
    environment |= OFFLINE | {"PATH": os.defpath, "HOME": str(home), "LANG": "C.UTF-8"}
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def require(module):
    check = [SYSTEM_PYTHON, "-Ic", f"import {module}"]
    if not shutil.which(SYSTEM_PYTHON) or subprocess.run(check, capture_output=True).returncode:
        pytest.skip(f"{SYSTEM_PYTHON} has no module {module}")


@pytest.fixture(scope="module")
def exports(finished, tmp_path_factory):
    """Every format of the generated town, after a review that takes out some features."""
    folder = shutil.copytree(finished, tmp_path_factory.mktemp("programs") / "run")
    changes = json.loads((folder / "changes.geojson").read_text())["features"]
    for status, decision in ("added", "rejected"), ("unseen", "accepted"):
        feature = next(f for f in changes if f["properties"]["status"] == status)
        name = {key: feature["properties"][key] for key in ("class", "status", "id")}
        entry = name | {"decision": decision, "geometry": feature["geometry"]}
        record(folder / "review.jsonl", entry)
    formats = (f"--format={name}" for name in FORMATS.split())
    mapmend("export", folder, "--unreviewed", "--routine", *formats)
    return folder / "exports"


def test_qgis_opens_every_file_and_draws_the_project_by_status_over_the_imagery(exports, tmp_path):
    require("qgis")
    moved = shutil.copytree(exports, tmp_path / "moved hére")
    files = [path for path in moved.iterdir() if path.suffix in (".gpkg", ".gdb", ".geojson")]
    files = [path for path in files if path.stem != "maproulette"]  # is not one collection
    arguments = HERE / "in_qgis.py", moved / "qgis/map.qgs", tmp_path / "map.png", *files
    said = program(SYSTEM_PYTHON, *arguments, home=tmp_path, QT_QPA_PLATFORM="offscreen")
    found = json.loads(said.splitlines()[-1])
    for path in files:
        layers = found[str(path)]
        names = {*pyogrio.list_layers(path)[:, 0]} - {"layer_styles"}
        expected = {name: pyogrio.read_info(path, name)["features"] for name in names}
        assert {name: layers[name]["features"] for name in expected} == expected, path
        assert all(layers[name]["valid"] for name in expected), path
    assert [*found["project"]] == ["buildings", "roads", "imagery"]
    for layer in "buildings", "roads":
        assert found["project"][layer] == found[str(moved / "map.gpkg")][layer]
        assert found["project"][layer]["crs"] == "EPSG:4326"
        assert found["project"][layer]["styled"] == ["status", "kept", "moved", "added", "unseen"]
        assert found["project"][layer]["features"] == len(read_map(exports.parent, layer))
    picture = np.asarray(Image.open(tmp_path / "map.png").convert("RGB"), int)
    grass = abs(picture - [108, 126, 84]).max(2) < 30
    assert grass.mean() > 0.3
    for status in "moved", "added":
        colour = [*map(int, LOOKS[status][0].split(","))]
        assert (abs(picture - colour).max(2) < 40).sum() > 500


def with_given_map(additions, labels):
    """Return an OSM document with the labels that it has no copy of, sharing nodes by place."""
    root, ids = ElementTree.parse(additions).getroot(), count(-(10**6), -1)
    places = {(node.get("lon"), node.get("lat")): node.get("id") for node in root.iter("node")}
    copied = {tag.get("v") for tag in root.iterfind(".//tag[@k='mapmend:copy_of']")}
    for label in labels[~labels.id.isin(copied)].itertuples():
        way = ElementTree.SubElement(root, "way", id=str(next(ids)))
        for lon, lat in shapely.get_coordinates(label.geometry):
            if (place := (f"{lon:.7f}", f"{lat:.7f}")) not in places:
                places[place] = str(next(ids))
                node = ElementTree.Element("node", id=places[place], lon=place[0], lat=place[1])
                root.insert(0, node)
            ElementTree.SubElement(way, "nd", ref=places[place])
        kind = ("building", "yes") if label.geometry.area else ("highway", "residential")
        ElementTree.SubElement(way, "tag", k=kind[0], v=kind[1])
    return root


def unjoined(root):
    """Give each added way its own end nodes, a little way off."""
    nodes, ids = {node.get("id"): node for node in root.iter("node")}, count(-(10**7), -1)
    for way in root.iterfind("way/tag[@k='source']/../tag[@k='highway']/.."):
        for end in way.findall("nd")[0], way.findall("nd")[-1]:
            old, new = nodes[end.get("ref")], str(next(ids))
            lat = f"{float(old.get('lat')) + 1e-5:.7f}"
            root.insert(0, ElementTree.Element("node", id=new, lon=old.get("lon"), lat=lat))
            end.set("ref", new)
    return root


def validate(documents, folder):
    """Return for each OSM document what JOSM finds: how often each severity and message occurs."""
    arguments = []
    for number, root in enumerate(documents):
        ElementTree.ElementTree(root).write(folder / f"{number}.osm", "utf-8")
        arguments += ["--input", folder / f"{number}.osm", "--output", folder / f"{number}.json"]
    options = [f"-D{s}.proxy{k}={v}" for s in ("http", "https") for k, v in NOWHERE.items()]
    options += ["-Djava.net.useSystemProxies=false", "-Djava.awt.headless=true"]
    options += [f"-Djosm.home={folder}", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    program(shutil.which("josm"), "validate", *arguments, home=folder, JAVA_OPTS=" ".join(options))
    findings = []
    for number in range(len(documents)):
        lines = (folder / f"{number}.json").read_text().split("\x1e")[1:]
        found = (json.loads(line)["features"][0]["properties"] for line in lines)
        findings.append(Counter((one["severity"], one["message"]) for one in found))
    return findings


def test_josm_finds_no_error_and_no_unconnected_end_in_the_additions(exports, town, tmp_path):
    if not shutil.which("josm"):
        pytest.skip("JOSM is not on the path")
    additions, labels = exports / "additions.osm", gpd.read_file(town.damaged)
    lane = Mended(tmp_path, [reply(tmp_path)], added={ROAD: [on_imagery(LANE)]}).export_all("osm")
    documents = [with_given_map(additions, labels), ElementTree.parse(lane).getroot()]
    *findings, control = validate([*documents, unjoined(deepcopy(documents[0]))], tmp_path)
    for found in findings:  # the second has real ids and versions
        assert not [one for one in found if one[0] == "Errors" or UNCONNECTED.search(one[1])]
        assert found["Warnings", "Unspecific highway type"]
    assert any("near other" in message for _, message in control)


@pytest.mark.parametrize("suffix", [".gpkg", ".gdb"])
def test_edits_that_gdal_makes_in_a_database_give_the_mended_one(tmp_path, suffix):
    require("osgeo")
    path, mended = county(tmp_path, suffix)
    out, edits = (mended.export_all(f"{name}-{suffix[1:]}") for name in ("mended", "edits"))
    program(SYSTEM_PYTHON, HERE / "apply_edits.py", path, edits, "FID", home=tmp_path)
    assert all(read(path, layer) == read(out, layer) for layer in ("Footprints", "Streets"))


def test_a_column_of_codes_keeps_its_codes_and_a_geodatabases_measures_follow(tmp_path):
    require("osgeo")
    program(SYSTEM_PYTHON, HERE / "make_geodatabase.py", path := tmp_path / "a.gdb", home=tmp_path)
    mended = Mended(tmp_path, [path], added={BUILDING: [shapely.box(100, 20, 120, 30)]})
    rows = [
        (row["use"], round(row["Shape_Area"])) for row in read(mended.export_all("mended-gpkg"))
    ]
    assert rows == [(5, 100), (None, 200)]


def test_gdal_finds_by_the_spatial_index_what_apply_wrote(tmp_path):
    if not shutil.which("ogr2ogr", path=os.defpath):
        pytest.skip("GDAL's tools are not installed")
    path, mended = county(tmp_path)
    mended.apply(path, unreviewed=True, routine=True)
    new = read(path, "Footprints")[-1]
    around = map(str, shapely.from_wkb(new["wkb"]).bounds)
    program(
        "ogr2ogr", found := tmp_path / "a.gpkg", path, "Footprints", "-spat", *around, home=tmp_path
    )
    assert [row["wkb"] for row in read(found)] == [new["wkb"]]


def test_the_towns_edits_made_by_its_key_give_the_reviewed_map(exports, town, tmp_path):
    require("osgeo")
    path = shutil.copy(town.damaged, tmp_path)
    program(
        SYSTEM_PYTHON, HERE / "apply_edits.py", path, exports / "edits.gpkg", "id", home=tmp_path
    )
    edited, mended = (
        gpd.read_file(one).set_index("id").sort_index() for one in (path, exports / "mended.gpkg")
    )
    assert edited.drop(columns="geometry").equals(mended.drop(columns="geometry"))
    assert edited.geom_equals_exact(mended, 1e-12).all()
    reviewed = pd.concat(read_map(exports.parent, layer) for layer in ("buildings", "roads"))
    assert sorted(reviewed.index) == [*edited.index]
    apart = reviewed.hausdorff_distance(edited.to_crs(5070).loc[reviewed.index])
    assert apart[(reviewed.status != "kept") & (reviewed.area > 0)].max() < 0.01
    assert apart.max() < 1.01  # a kept row stays as it was, and so does a vertex on one
