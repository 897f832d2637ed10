"""What is said of a photo that is older than the map."""

import os
import shutil
from dataclasses import replace
from datetime import date, datetime

import geopandas as gpd
import pytest
from playwright.sync_api import expect

from mapmend.core.folder import RunFolder
from mapmend.dags import Job
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.reporting.dates import older_photo
from mapmend.dags.reporting.estimate import describe_plan
from mapmend.dags.workflow import Run
from mapmend.sources.labels.downloads import Download

import chromium
from support import mapmend, read_metrics, serving, unpack_version_1

SAVED = datetime(2024, 5, 6, 12).timestamp()
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def plan(town):
    return make_plan(Job(imagery=town.photo, labels=town.damaged, encoder_weights="none"))


@pytest.fixture
def note(plan, tmp_path):
    """A function that returns what a plan says of the dates of some scenes and label files.

    Each file was saved on 2024-05-06, and states the given day unless that is None.
    """

    def note(flown, stated, later=(), downloads=(), **fields):
        labels = {}
        for number, day in enumerate(stated):
            path = tmp_path / f"{number}.osm"
            path.write_text(f'<osm><meta osm_base="{day}T00:00:00Z"/></osm>' if day else "<osm/>")
            os.utime(path, (SAVED, SAVED))
            labels[str(path)] = ""
        scenes, later = (
            [replace(plan.site.scenes[0], date=d) for d in days] for days in (flown, later)
        )
        site = plan.site.replace(photos=[scenes, later] if later else [scenes])
        sources = plan.labels.replace(files=labels, downloads=downloads)
        dated = plan.replace(site=site, labels=sources, **fields)
        lines = describe_plan(run := Run(RunFolder(tmp_path / "run"), dated))
        said = [line.removeprefix("Dates:").strip() for line in lines if line.startswith("Dates:")]
        assert said == ([older.note] if (older := older_photo(run)) else [])
        return "".join(said).partition(":")[0]

    return note


@pytest.mark.parametrize(
    ("flown", "stated", "words"),
    [
        (["2018"], ["2021-03-04"], "The photo (2018) is older than the map (2021-03-04)"),
        (["2021-03-03"], ["2021-03-04"], "The photo (2021-03-03) is older"),
        (["2018"], [None], "may be older than the map (its file was saved on 2024-05-06)"),
        (["2018"], ["2010-01-01", "2021-03-04", None], "is older than the map (2021-03-04)"),
        (["2022"], ["2021-03-04", None], "may be older"),
        (["2022", "2018", "2016", None], ["2021-03-04"], "(2 of 4 scenes, 2016 to 2018) is older"),
    ],
)
def test_a_plan_gives_both_dates_and_how_sure_they_are(note, flown, stated, words):
    assert words in note(flown, stated)


@pytest.mark.parametrize("flown", [None, "2021", "2021-03-04", "2022"])
def test_a_photo_that_is_not_known_to_be_older_gets_no_note(note, flown):
    assert not note([flown], ["2021-03-04"])


def test_of_two_photos_the_later_counts_and_only_mending_needs_the_note(note, plan):
    assert not note(["2018"], ["2021-03-04"], later=["2022"])
    assert note(["2016"], ["2021-03-04"], later=["2018"]).startswith("The later photo (2018) is")
    assert not note(["2018"], ["2021-03-04"], job=plan.job.replace(rounds=0))


@pytest.mark.parametrize(("source", "words"), [("geofabrik", "is older"), ("url", "may be older")])
def test_a_download_is_of_the_day_of_the_plan(note, plan, source, words):
    said = note(["2018"], [], downloads=[Download(source, "http://127.0.0.1:9/a.pbf", "", 0)])
    assert words in said and str(date.fromtimestamp(plan.as_of)) in said


@pytest.mark.slow
@pytest.mark.skipif(not chromium.PATH, reason="Chromium is not installed")
def test_a_run_its_report_and_its_review_say_so(tmp_path):
    model, out = unpack_version_1(tmp_path) / "model", tmp_path / "older"
    photo = shutil.copy(tmp_path / "generated_photo.tif", tmp_path / "flight_2018.tif")
    given = gpd.read_file(tmp_path / "generated_damaged.geojson")
    labels, old = tmp_path / "map.geojson", tmp_path / "old.geojson"  # it hides no newer file
    for path, rows, saved in (labels, given[10:], SAVED), (old, given[:10], 0):
        rows.to_file(path)
        os.utime(path, (saved, saved))
    job = "--imagery", photo, "--labels", labels, "--labels", old, "--init", model, "--steps", 0
    printed = mapmend("run", *job, "--block-size", 512, "--workers", 1, "--out", out).stdout
    older = read_metrics(out)["older_photo"]
    assert (older["photo_dates"], older["map_date"]) == (["2018"], "2024-05-06")
    assert printed.count(older["note"]) == 2 and older["note"] in (out / "report.html").read_text()

    with serving(out) as (_, url), chromium.tab(900, 600) as (page, errors, _):
        page.goto(url)
        chromium.settle(page)
        expect(page.locator("#dates")).to_have_text(older["note"])
        for kind in "unseen", "reshaped", "misplaced":
            page.locator(f"#{kind}").uncheck()
        page.keyboard.press("n")
        expect(page.locator("#question")).to_contain_text("Accept adds it")
        expect(page.locator("#caution")).to_be_hidden()
        page.locator("#unseen").check()
        page.locator("#added").uncheck()
        for key, caution in ("n", "#caution"), ("s", "#cautions"):
            page.keyboard.press(key)
            for words in "2018", "2024-05-06", "accepting removes it":
                expect(page.locator(caution)).to_contain_text(words)
            expect(page.locator(caution)).to_be_in_viewport()
        assert not errors
