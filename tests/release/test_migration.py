"""What users stored with earlier releases opens whole. `make_COMMIT.py` made each archive.

The tests use only the commands and the documented files. Each works on a copy of a folder, whose
recorded sources are gone until a test gives its job again.
"""

import ctypes
import json
import os
import shutil
import sys
import tarfile
import tomllib
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import geopandas as gpd
import numpy as np
import pytest
import shapely
import uvicorn
from PIL import Image

from mapmend import InputError, Job, evaluate, predict, run, status
from mapmend.cli.options import FORMATS
from mapmend.dags import commands
from mapmend.preview.serve import serve
from mapmend.results.writers.formats import ExportOptions

from support import Reviewer, read_metrics, serving, tile_of

pytestmark = pytest.mark.slow

RUNS = "25aeef1/run", "d2578c0/run"
COMPARED, STREAMED, DRAWN = "d2578c0/compared", "d2578c0/streamed", "d2578c0/drawing/run"
PREDICTED, STOPPED = "d2578c0/predicted", "d2578c0/stopped"
TRAINED = *RUNS, COMPARED, STREAMED, DRAWN
FINISHED = *TRAINED, PREDICTED
KEPT = "model/model.safetensors", "review.jsonl"
LAYERS = "buildings", "roads", "candidates", "reshapes", "differences"
CHANGES = "added,unseen,candidate,reshaped,misplaced,new,gone"
CAPABILITY_VERSION, CAP_DAC_OVERRIDE = 0x20080522, 1
"""From `linux/capability.h`."""


class Stored(NamedTuple):
    """A stored folder.

    Attributes:
        archives: The unpacked archives, which no command opens.
        sources: A second copy of them for jobs to read. Opening a bundle may migrate its run.
        name: The folder's path in either.
        folder: The test's own copy of it.
    """

    archives: Path
    sources: Path
    name: str
    folder: Path

    @property
    def original(self):
        return self.archives / self.name

    @property
    def exported(self):
        """The folder with the files that the release exported, after all of the review."""
        return self.archives / f"{STREAMED}_export" if self.name == STREAMED else self.original

    def job(self, **changes):
        """Its job, with the sources where they are now."""
        if self.name == DRAWN:  # `draw` wrote the photo's whole path
            changes["imagery"] = self.sources / "d2578c0/generated_2018.tif"
        path = (self.sources / self.name).with_suffix(".toml")
        return Job.load(path if path.exists() else path.with_name("job.toml"), workers=1, **changes)

    def copy(self, folder):
        return self._replace(folder=shutil.copytree(self.original, folder))


class Titles(set):
    """Takes a command's progress, and holds the titles of the stages that had anything to do."""

    def __call__(self, title, done, total):
        self.add(title)

    @property
    def trained(self):
        return [title for title in self if title.lower().endswith("train")]


class Interrupted(BaseException):
    """Stands for Ctrl-C, which would end pytest."""


def unpack(folder):
    for commit in "25aeef1", "d2578c0":
        with tarfile.open(Path(__file__).with_name(f"{commit}.tar.xz")) as archive:
            archive.extractall(folder / commit, filter="data")
    return folder


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("sources"))


@pytest.fixture
def stored(archives, sources, name, tmp_path):
    return Stored(archives, sources, name, None).copy(tmp_path / "moved here")


def each(*names):
    return pytest.mark.parametrize("name", names)


@contextmanager
def page_of(folder, initializer=None):
    """Serve a folder on a thread, which first calls `initializer`. Yield a reviewer of it."""
    urls, listening = [], Future()

    class Server(uvicorn.Server):
        def run(self, sockets):
            listening.set_result(self)
            super().run(sockets)

    with mock.patch("uvicorn.Server", Server), ThreadPoolExecutor(1, "", initializer) as thread:
        served = thread.submit(serve, folder, "127.0.0.1", 0, urls.append)
        server = next(as_completed([listening, served])).result()  # or raises why it did not start
        try:
            yield Reviewer(urls[0], "a test")
        finally:
            server.should_exit = True


def obey_permissions():
    """Make file modes bind this thread and those that it starts, even under root."""
    libc, sets = ctypes.CDLL(None), (ctypes.c_uint32 * 6)()
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0)
    assert libc.capget(header, sets) == 0
    for index in 0, 1:  # the effective set, and the permitted one, which `os.access` asks
        sets[index] &= ~(1 << CAP_DAC_OVERRIDE)
    assert libc.capset(header, sets) == 0


@contextmanager
def before_each_rename(action):
    """Call `action` before a file or a folder gets a name, by renaming or linking."""

    def watched(call):
        def after_action(*paths, **options):
            action()
            return call(*paths, **options)

        return after_action

    calls = {name: watched(getattr(os, name)) for name in ("replace", "rename", "link")}
    with mock.patch.multiple(os, **calls):
        yield


def interrupt_migration(stored, rename, killed):
    """Raise before a migration's nth rename. First copy what a kill would leave to `killed`."""
    renames = count(1)

    def interrupt():
        if next(renames) == rename:
            shutil.copytree(stored.folder, killed, symlinks=True)
            raise Interrupted

    with before_each_rename(interrupt), pytest.raises(Interrupted):
        status(stored.folder)


def names(folder):
    return {path.relative_to(folder) for path in folder.rglob("[!.]*")}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def features(folder, layer):
    return json.loads((folder / f"{layer}.geojson").read_text())["features"]


def changes(folder):
    """The class, id and status of each addition, unseen feature and move that is not routine."""
    listed = (feature["properties"] for feature in features(folder, "changes"))
    return {
        (one["class"], one["id"], one["status"])
        for one in listed
        if one["status"] in ("added", "unseen")
        or (one["status"] == "moved" and one.get("routine") is False)
    }


def decisions(folder):
    """The decisions that stand in a review, by class and id."""
    path = folder / "review.jsonl"
    lines = map(json.loads, path.read_text().splitlines() if path.exists() else ())
    latest = {(line["class"], line["id"]): line["decision"] for line in lines if "id" in line}
    return {name: decision for name, decision in latest.items() if decision}


def like(now, then):
    """JSON values as they are now, less the keys that they lacked then. A release may add some."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: like(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [*map(like, now, then)]
    return now


def agreement(folder, stored_folder):
    """The F1 of a run's buildings against those in a stored folder, which is not opened."""
    return evaluate(folder, stored_folder / "buildings.geojson")["buildings"]["f1"]


def assert_finished(state):
    assert state["finished"] and state["stages"]
    assert not [row for row in state["stages"] if row["done"] != row["total"]]


def assert_migrated(folder):
    assert json.loads((folder / "mapmend.json").read_text()) == {"format": 2}


def assert_kept(stored):
    for name in KEPT:
        if (path := stored.original / name).exists():
            assert (stored.folder / name).read_bytes() == path.read_bytes(), name


def assert_same_export(stored):
    """The folder's files are those of the release: features, changes and figures."""
    for layer in LAYERS:
        if (stored.exported / f"{layer}.geojson").exists():
            then = features(stored.exported, layer)
            assert like(features(stored.folder, layer), then) == then, layer
    if stored.name != PREDICTED:
        assert changes(stored.folder) == changes(stored.exported)
    figures = "rounds", "given", "map", "review", "stopped", "common_shift", "comparison"
    then = {key: value for key, value in read_metrics(stored.exported).items() if key in figures}
    assert like(read_metrics(stored.folder), then) == then
    assert_kept(stored)


def assert_shows_decisions(page, stored):
    """An addition is known by its place, as mending anew or on another CPU gives it another id."""
    path = stored.original / "review.jsonl"
    lines = map(json.loads, path.read_text().splitlines() if path.exists() else ())
    found = [one for one in lines if one.get("status") in ("added", "candidate")]
    known = decisions(stored.original)

    def name(change):
        place = shapely.Point(change["at"]).buffer(2e-5)
        kin = (one for one in found if one["class"] == change["class"])
        same = (one["id"] for one in kin if shapely.geometry.shape(one["geometry"]) & place)
        return change["id"] if (change["class"], change["id"]) in known else next(same, None)

    listed = page.queue(changes=CHANGES)
    shown = {(one["class"], name(one)): one["review"] for one in listed if one["review"]}
    assert shown == decisions(stored.original)


def assert_shows_pixels(page, layer, point):
    tile = page.get("tiles/{}/{}/{}/{}".format(layer, *tile_of(point.x, point.y, 17))).content
    colours = np.asarray(Image.open(BytesIO(tile)).convert("RGBA")).reshape(-1, 4)
    assert len(np.unique(colours.view(np.uint32))) > 20, layer


def a_building(stored):
    """The id of the most central building, and a point on it. It is a label, if there are any."""
    buildings = features(stored.original, "buildings")
    given = [one for one in buildings if one["properties"]["status"] != "added"] or buildings
    points = shapely.point_on_surface([shapely.geometry.shape(one["geometry"]) for one in given])
    nearest = shapely.distance(points, shapely.multipoints(points).centroid).argmin()
    return given[nearest]["properties"]["id"], points[nearest]


def assert_shows_all(page, stored):
    """The page has the counts, the photos, the confidence, the labels, the map and the review."""
    state = page.get("page/state").json()
    assert state["finished"] and state["counts"] == read_metrics(stored.original)["map"]
    name, point = a_building(stored)
    if stored.name != STREAMED:  # which reads its photo from the source
        for layer in {*state["photos"].values()}:
            assert_shows_pixels(page, layer, point)
    assert_shows_pixels(page, "confidence", point)
    for layer in ["map"] if stored.name == PREDICTED else ["map", "given"]:
        place = {"kind": "building", "id": name, "lon": point.x, "lat": point.y}
        assert page.get(f"page/feature/{layer}", **place).json()["properties"]["id"] == name
        tile = page.get("tiles/{}/{}/{}/{}".format(layer, *tile_of(point.x, point.y, 17)))
        assert name.encode() in tile.content, layer
    if stored.name != PREDICTED:
        listed = {(one["class"], one["id"]): one for one in page.queue(changes=CHANGES)}
        assert listed.keys() >= {change[:2] for change in changes(stored.original)}
        added = next(one for one in listed.values() if one["status"] == "added")
        tile = page.get("tiles/changes/{}/{}/{}".format(*tile_of(*added["at"], 17)))
        assert added["id"].encode() in tile.content
        assert_shows_decisions(page, stored)


@each(*FINISHED)
def test_it_is_finished(stored):
    assert_finished(state := status(stored.folder))
    assert state["state"] == ("reviewed" if stored.name == STREAMED else "finished")
    assert state["stopped"] == read_metrics(stored.original)["stopped"]


@each(*FINISHED)
def test_it_serves_its_map_and_its_review(stored):
    with page_of(stored.folder) as page:
        assert_shows_all(page, stored)


@each(*FINISHED)
def test_it_exports_the_same_map_without_its_sources(stored):
    status(stored.folder)
    for path in stored.folder.glob("*.geojson"):
        path.unlink()
    standalone = [name for name in FORMATS.split() if not name.startswith(("mended", "edits"))]
    formats = standalone if stored.name in RUNS else ["gpkg"]
    commands.export(stored.folder, options=ExportOptions(formats), workers=1)
    assert_same_export(stored)
    copy = gpd.read_file(stored.folder / "exports/map.gpkg", layer="buildings")
    assert [*copy.id] == [one["properties"]["id"] for one in features(stored.exported, "buildings")]


@each(*RUNS)
def test_an_export_that_needs_the_sources_says_so(stored):
    with pytest.raises(InputError, match=r"`mapmend run` again|has changed or gone"):
        commands.export(stored.folder, options=ExportOptions(["edits-gpkg"]), workers=1)


@each(*RUNS, STREAMED)
def test_its_review_goes_on(stored):
    with page_of(stored.folder) as page:
        [rejected] = [one for one in page.queue(changes="added") if one["review"] == "rejected"]
        assert page.decide([rejected], "accepted")["saved"]
    commands.export(stored.folder, workers=1)
    addition = rejected["class"], rejected["id"], "added"
    assert changes(stored.folder) - changes(stored.exported) == {addition}


@each(COMPARED)
def test_the_moves_that_its_review_left_can_be_taken(stored):
    with page_of(stored.folder) as page:
        assert not page.get("page/state").json()["moves"]
        page.post(moves=True)
    commands.export(stored.folder, workers=1)
    now, then = (
        gpd.read_file(folder / "roads.geojson").to_crs(5070)
        for folder in (stored.folder, stored.original)
    )
    assert read_metrics(stored.folder)["moves_applied"]
    assert now.hausdorff_distance(then).between(1, 4).all()  # the labels were displaced by 2.2 m


@each(*RUNS)
def test_its_accepted_edits_are_applied(stored, tmp_path):
    labels = gpd.read_file(stored.job().labels[0]).query("building == 'yes'")
    labels.to_file(target := tmp_path / "own.gpkg", layer="buildings")
    commands.apply(stored.folder, target, workers=1)
    lines = map(json.loads, (stored.original / "review.jsonl").read_text().splitlines())
    accepted = [(one["status"], one["id"]) for one in lines if one["decision"] == "accepted"]
    edited = gpd.read_file(target)
    assert {*labels.id} - {*edited.id} == {name for kind, name in accepted if kind == "unseen"}
    additions = [name for kind, name in accepted if kind in ("added", "candidate")]
    assert (~edited.id.isin(labels.id)).sum() == len(additions)


@each(*TRAINED)
def test_its_job_runs_again_without_training(stored, monkeypatch):
    monkeypatch.setattr("mapmend.dags.planning.schedule.MENDING_EPOCHS", 1e6)  # another recipe
    run(stored.job(), stored.folder, progress=(titles := Titles()))
    assert not titles.trained
    assert_kept(stored)
    assert_finished(status(stored.folder))
    assert read_metrics(stored.folder)["review"] == read_metrics(stored.exported)["review"]
    assert agreement(stored.folder, stored.exported) > 0.95
    with page_of(stored.folder) as page:
        assert_shows_decisions(page, stored)
        assert_shows_pixels(page, "imagery", a_building(stored)[1])


@each(STOPPED)
def test_a_stopped_job_goes_on_with_the_models_that_it_has(stored):
    state = status(stored.folder)
    assert not state["finished"] and state["state"] == "stopped"
    commands.plan(stored.job(), stored.folder)
    commands.resume(stored.folder, titles := Titles())
    assert titles and not titles.trained
    assert_finished(status(stored.folder))
    unbroken, weights = stored.archives / "d2578c0/run", "model/model.safetensors"
    assert (stored.folder / weights).read_bytes() == (unbroken / weights).read_bytes()
    then = [one["training"] for one in read_metrics(unbroken)["rounds"]]
    assert like([one["training"] for one in read_metrics(stored.folder)["rounds"]], then) == then
    assert agreement(stored.folder, unbroken) > 0.95


@each(COMPARED)
@pytest.mark.parametrize("command", ["resume", "tile", "train", "mend", "export"])
def test_a_command_that_goes_on_leaves_it_finished(stored, command):
    getattr(commands, command)(stored.folder, titles := Titles())
    assert not titles.trained
    assert_finished(status(stored.folder))
    assert_same_export(stored)


@each(*TRAINED, STOPPED)
def test_a_changed_job_is_refused(stored):
    with pytest.raises(InputError, match=r"`seed`.*--replace"):
        run(stored.job(seed=1), stored.folder)
    assert_kept(stored)


@each(*RUNS)
def test_changed_labels_are_refused(stored, tmp_path):
    gpd.read_file(stored.job().labels[0]).iloc[1:].to_file(labels := tmp_path / "fewer.geojson")
    with pytest.raises(InputError, match=r"`labels`.*--replace"):
        run(stored.job(labels=labels), stored.folder)
    assert_kept(stored)


@pytest.mark.parametrize(
    ("commit", "photo"), [("25aeef1", "generated_photo.tif"), ("d2578c0", "generated_2018.tif")]
)
def test_its_bundle_predicts_what_it_did(sources, commit, photo, tmp_path):
    archive = sources / commit
    predict(archive / "run/model", tmp_path / "now", imagery=archive / photo, workers=1)
    scores = evaluate(tmp_path / "now", archive / "predicted")
    assert scores["buildings"]["f1"] > 0.95 and scores["roads"]["f1"] > 0.95


@each(PREDICTED)
def test_a_prediction_runs_again_in_its_folder(stored):
    archive = stored.sources / "d2578c0"
    settings = tomllib.loads((archive / "predicted.toml").read_text())
    settings["imagery"] = archive / settings["imagery"]
    predict(archive / "run/model", stored.folder, **settings, workers=1)
    assert_finished(status(stored.folder))
    assert agreement(stored.folder, stored.original) > 0.95


@each("d2578c0/drawing")
def test_a_drawing_goes_on(stored):
    command = "draw", "--imagery", stored.original.with_name("generated_2018.tif"), "--out"
    with serving(stored.folder, command=command) as (_, url):
        shapes = Reviewer(url, "a test").get("page/state").json()["shapes"]
    drawn = features(stored.original, "ground") + features(stored.original, "labels")
    assert [shape["geometry"] for shape in shapes] == [one["geometry"] for one in drawn]


@each(*FINISHED, STOPPED)
def test_its_status_migrates_it_once(stored):
    status(stored.folder)
    assert_migrated(stored.folder)
    assert_kept(stored)
    migrated = contents(stored.folder)
    status(stored.folder)
    assert contents(stored.folder) == migrated


@each(DRAWN)
@pytest.mark.parametrize("command", ["resume", "tile", "train", "mend", "export"])
def test_a_command_that_goes_on_migrates_it(stored, command):
    getattr(commands, command)(stored.folder)
    assert_migrated(stored.folder)


@each(DRAWN)
def test_planning_its_job_migrates_it(stored):
    commands.plan(stored.job(), stored.folder)
    assert_migrated(stored.folder)


@each(DRAWN)
def test_serving_it_migrates_it(stored):
    with page_of(stored.folder):
        assert_migrated(stored.folder)


@each(*RUNS)
def test_an_interrupted_migration_leaves_a_folder_that_opens_whole(stored, tmp_path):
    with before_each_rename(rename := mock.Mock()):
        status(stored.folder)
    assert_migrated(stored.folder)
    total = rename.call_count
    assert total
    for n in {1, 2, total // 2, total - 1, total} & {*range(1, total + 1)}:
        stopped = stored.copy(tmp_path / f"stopped at {n}")
        killed = stored._replace(folder=tmp_path / f"killed at {n}")
        interrupt_migration(stopped, n, killed.folder)
        for one in stopped, killed:
            assert_finished(status(one.folder))
            assert_migrated(one.folder)
            assert_kept(one)
            assert names(one.folder) >= names(stored.folder), one.folder
        if n == max(total // 2, 1):
            commands.export(killed.folder, workers=1)
            assert_same_export(killed)


@pytest.mark.skipif(sys.platform != "linux", reason="it drops a capability of Linux")
@each(*RUNS, STREAMED)
def test_a_read_only_folder_is_served_as_it_is(stored):
    for path in stored.folder, *stored.folder.rglob("*"):
        path.chmod(path.stat().st_mode & ~0o222)
    before = contents(stored.folder)
    with ThreadPoolExecutor(1, initializer=obey_permissions) as reader:
        assert isinstance(reader.submit((stored.folder / "new").touch).exception(), PermissionError)
        assert_finished(reader.submit(status, stored.folder).result())
    with page_of(stored.folder, obey_permissions) as page:
        assert_shows_all(page, stored)
    assert contents(stored.folder) == before


@each(DRAWN)
def test_a_folder_of_a_newer_format_is_refused(stored):
    (stored.folder / "mapmend.json").write_text(json.dumps({"format": 99}))
    before = contents(stored.folder)
    for command in status, commands.export, commands.resume, partial(run, stored.job()):
        with pytest.raises(InputError, match="A newer mapmend"):
            command(stored.folder)
    with pytest.raises(InputError, match="A newer mapmend"), page_of(stored.folder):
        pass
    assert contents(stored.folder) == before
