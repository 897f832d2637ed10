"""The tutorials' commands, run as a reader would. Each prints the lines that its page shows."""

import os
import re
import shlex
import shutil
from pathlib import Path

import geopandas as gpd
import nbclient
import nbformat
import pytest

import chromium
from pages import NEEDS_CHROMIUM, Tab
from support import MAPMEND, ROOT, mapmend, serving

pytestmark = pytest.mark.slow
TUTORIALS = ROOT / "docs" / "tutorials"
SAMPLES = "mapmend samples samples"


def steps(page):
    """Each command in a page's consoles, and the lines under it."""
    consoles = re.findall(r"```console\n(.*?)```", (TUTORIALS / page).read_text("utf-8"), re.S)
    for step in re.split(r"^\$ ", "".join(consoles).replace("\\\n", ""), flags=re.M)[1:]:
        command, *lines = step.splitlines()
        yield command, lines


def opening(line):
    """A line's first two words, without what differs from machine to machine."""
    return re.sub(r"\S*[\d/]\S*", "#", line).split()[: 1 if line.startswith("Device") else 2]


def review(folder):
    """Accept the first three changes."""
    with serving(folder) as (_, url), chromium.tab(1000, 700, 0.4) as (page, *_):
        tab = Tab(page).open(url)
        tab.go("n")
        for _ in range(3):
            tab.decide("a")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorials")
    return folder, mapmend(*SAMPLES.split()[1:], cwd=folder).stdout


@pytest.fixture
def follow(samples, tmp_path, monkeypatch):
    shutil.copytree(samples[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(MAPMEND).parent}{os.pathsep}{os.environ['PATH']}")

    def follow(page):
        for command, shown in steps(page):
            program, name, *arguments = shlex.split(command)
            assert program == "mapmend"
            if name == "serve":
                review(*arguments)
                continue
            said = samples[1] if command == SAMPLES else mapmend(name, *arguments).stdout
            printed = [*map(opening, said.splitlines())]
            assert len(printed) <= 30
            assert [line for line in shown if line != "…" and opening(line) not in printed] == []

    return follow


@NEEDS_CHROMIUM
def test_a_towns_footprints_are_brought_up_to_date(follow, samples, tmp_path):
    follow("town.md")
    before, after = (gpd.read_file(at / "samples/buildings.gpkg") for at in (samples[0], tmp_path))
    assert len({*before.geometry.to_wkb()} ^ {*after.geometry.to_wkb()}) >= 3


def test_two_photos_are_compared(follow):
    follow("two-photos.md")
    counts = gpd.read_file("runs/growth/differences.geojson").change.value_counts()
    assert counts["new"] >= 7 and counts["gone"] >= 7


def test_a_drone_photo_is_mapped(follow):
    follow("drone.md")
    assert (gpd.read_file("runs/village/exports/map.gpkg").status == "added").sum() > 150


def test_the_notebook_runs_also_with_workers(follow, tmp_path):
    with (tmp_path / "samples/small.toml").open("a") as settings:
        settings.write("workers = 2\n")
    notebook = nbformat.read(TUTORIALS / "notebook.ipynb", 4)
    nbclient.execute(notebook, str(tmp_path), timeout=400, kernel_name="python3")
    shown = [one.get("data", {}) for cell in notebook.cells for one in cell.get("outputs", ())]
    assert any("image/png" in data for data in shown)
    assert "<th>undecided</th>" in "".join(data.get("text/html", "") for data in shown)


def test_samples_overwrite_nothing(samples):
    assert "exists already" in mapmend("samples", samples[0] / "samples", code=2).stderr
