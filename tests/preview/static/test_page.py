"""The page in a real browser."""

import io
import json
import shlex
import shutil

import geopandas as gpd
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from mapmend.core.folder import RunFolder

import chromium
from chromium import settle
from pages import NEEDS_CHROMIUM, Tab
from support import MARKUP, mapmend, read_metrics, serving, start

pytestmark = NEEDS_CHROMIUM
LABELS, ADDED = (255, 138, 209), (86, 180, 233)
CENTRE = "maps.after.getCenter().toArray()"
PUT_BESIDE_THE_DIVIDER = (
    "([center, x]) => { maps.after.easeTo({center, offset: [x, 0], duration: 0}) }"
)
IS_WHOLE = """popup => {
    const {left, right, top, bottom} = popup.getBoundingClientRect();
    const isOnTop = (x, y) => popup.contains(document.elementFromPoint(x, y));
    const xs = Array.from({length: right - left - 8}, (_, step) => left + 4 + step);
    return xs.every(x => isOnTop(x, top + 4) && isOnTop(x, bottom - 4));
}"""
DRAWN = "id => maps.after.queryRenderedFeatures({layers: [id]}).map(f => f.properties)"


def columns_with(page, colour):
    pixels = np.asarray(Image.open(io.BytesIO(page.locator("main").screenshot())).convert("RGB"))
    return np.flatnonzero((abs(pixels - np.array(colour)).max(2) < 30).any(0))


def decisions(folder):
    entries = map(json.loads, (folder / "review.jsonl").read_text().splitlines())
    return [entry.get("decision", entry.get("moves")) for entry in entries]


def test_load_swipe_click_review_and_reload(hostile, tmp_path):
    folder = shutil.copytree(hostile, tmp_path / hostile.name)
    buildings = gpd.read_file(folder / "buildings.geojson")
    spots = buildings[buildings.status == "moved"].representative_point()
    spot = min(spots, key=spots.union_all().centroid.distance)
    with serving(folder) as (_, url), chromium.tab(scale=1) as (page, errors, requested):
        page.goto(f"{url}#17/{spot.y}/{spot.x}")
        settle(page)
        expect(page.locator("h1")).to_have_text("<b>run")
        expect(page.locator("#credits")).to_contain_text("OpenStreetMap")
        page.locator("#swipe").check()
        settle(page)
        assert columns_with(page, LABELS).max() < 390 < columns_with(page, ADDED).min()
        page.locator("#divider b").hover()
        page.mouse.down()
        page.mouse.move(320 + 200, 300)
        page.mouse.up()
        assert columns_with(page, LABELS).max() < 200 < columns_with(page, ADDED).min() < 390

        page.locator("#swipe").uncheck()
        page.locator("#after").click()
        expect(page.locator(".maplibregl-popup")).to_contain_text(f"name{MARKUP}")
        expect(page.locator(".maplibregl-popup")).to_contain_text("statusmoved")
        expect(page.locator("#accept")).to_be_disabled()

        before = [feature["confidence"] for feature in page.evaluate(DRAWN, "added-line")]
        page.locator("#threshold").fill(f"{(least := np.ceil(min(before) * 20 + 0.1) / 20):g}")
        settle(page)
        assert all(f["confidence"] >= least for f in page.evaluate(DRAWN, "added-line"))
        page.locator("#threshold").fill("0")
        settle(page)
        assert not page.evaluate(DRAWN, "routine-line") + page.evaluate(DRAWN, "candidate-line")
        assert not any(feature["routine"] for feature in page.evaluate(DRAWN, "misplaced-line"))
        page.locator("#routine").check()
        settle(page)
        assert page.evaluate(DRAWN, "routine-line")

        (tab := Tab(page)).go("n")
        for key in "arau":
            tab.decide(key)
        page.locator("#moves").uncheck()
        tab.saved()
        page.keyboard.press("p")
        expect(page.locator("#detail")).to_contain_text("rejected")
        assert decisions(folder) == ["accepted", "rejected", "accepted", None, False]
        settle(page)
        place = pytest.approx(page.evaluate(CENTRE), abs=1e-5)
        page.wait_for_url(lambda url: [*map(float, url.split("/")[:-3:-1])] == place)
        page.reload()
        settle(page)
        assert page.evaluate(CENTRE) == place != [spot.x, spot.y]
        expect(page.locator("#moves")).not_to_be_checked()
        shown = [
            feature
            for status in ("added", "unseen", "reshaped", "misplaced", "dropped")
            for feature in page.evaluate(DRAWN, f"{status}-line")
        ]
        assert "rejected" in [feature.get("review") for feature in shown]
        expect(page.locator("#detail")).to_contain_text("rejected")  # the tab is where it was
        assert not errors and page.evaluate("window.ran") is None
        local = url.split("?")[0], "data:", "blob:"
        assert len(requested) > 20 and all(address.startswith(local) for address in requested)


def test_a_popup_at_the_divider_is_whole_also_on_a_phone(url, finished):
    buildings = gpd.read_file(finished / "buildings.geojson")
    spot = buildings[buildings.status == "moved"].representative_point().iloc[0]
    with chromium.tab() as (page, errors, _):
        page.goto(f"{url}#18/{spot.y}/{spot.x}")
        settle(page)
        page.locator("#swipe").check()
        for width, height in (1100, 700), (360, 640):
            page.set_viewport_size({"width": width, "height": height})
            for beside in -30, 30:  # on the map before, and on the map after
                settle(page)
                page.evaluate(PUT_BESIDE_THE_DIVIDER, [[spot.x, spot.y], beside])
                settle(page)
                room = page.locator("main").bounding_box()
                page.mouse.click(room["x"] + room["width"] / 2 + beside, room["height"] / 2)
                popup = page.locator(".maplibregl-popup-content")
                expect(popup).to_contain_text("classbuilding")
                assert popup.evaluate(IS_WHOLE)
                page.locator(".maplibregl-popup-close-button").click()
        assert not errors


def test_the_page_says_whether_a_job_runs_and_what_goes_on(copy):
    with serving(copy) as (_, url), chromium.tab(360, 640) as (page, errors, _):
        page.goto(url)
        job, command = page.locator("#progress"), page.locator("#command")
        expect(job).to_have_text("The job is finished.")
        with RunFolder(copy).claim():  # as a second run does, while the first one's files stand
            expect(job).to_contain_text("Running")
        made = "work/2-mended-*/*.json", "work/2-tally-*/*.json", "models/*/outcome-2.json"
        for path in copy / "metrics.json", *(path for one in made for path in copy.glob(one)):
            path.unlink()  # as an interruption leaves it
        expect(job).to_contain_text("Stopped at Round 2: mend, 0 of")
        [_, *arguments] = shlex.split(command.inner_text())
        assert arguments == ["resume", str(copy)]
        process = start([*arguments, "--workers", 1], until="Device")
        process.suspend()  # or it might end between two looks
        try:
            expect(job).to_contain_text("Running: Round 2: mend")
        finally:
            process.resume()
        process.communicate()
        expect(job).to_have_text("The job is finished.")
        page.locator("#moves").uncheck()
        expect(command).to_have_text(shlex.join(["mapmend", "export", str(copy)]))
        expect(job).to_contain_text("The job is finished. To bring the decisions")
        assert not errors


def test_in_a_comparison_each_control_does_what_it_names(compared, tmp_path):
    gone = read_metrics(compared)["comparison"]["changes"]["buildings"]["gone"]["features"]
    with serving(shutil.copytree(compared, tmp_path / "run")) as (_, url), chromium.tab() as tab:
        page, errors, requested = tab

        def drawn():
            settle(page)
            features = page.evaluate("maps.after.queryRenderedFeatures().map(f => f.properties)")
            return {one["id"]: one["confidence"] for one in features if one.get("change") == "gone"}

        page.goto(url)
        settle(page)
        page.locator("#confidence").check()
        expect(page.locator("label:has(#gone) .counts")).to_have_text(f"{gone} · 0")
        listed = page.locator("#totals span").all_inner_texts()
        assert f"{gone} gone" in listed and len(before := drawn()) == gone
        assert sum(int(one.split()[0]) for one in listed) == int(
            page.inner_text("#done").split()[2]
        )
        for layer in "earlier", "imagery", "earlier-confidence", "confidence":
            assert any(f"/tiles/{layer}/1" in url for url in requested)
        page.locator("#threshold").press("End")
        assert drawn() == {name: one for name, one in before.items() if one >= 1} != before
        page.locator("#threshold").press("Home")
        page.locator("#gone").uncheck()
        assert not drawn()
        for name in "gone", "new", "added", "unseen", "reshaped", "misplaced":
            page.locator(f"#{name}").set_checked(name == "gone")
        page.keyboard.press("s")
        expect(page.locator("#cards strong").first).to_contain_text("Gone")
        assert not errors


def test_the_page_opens_with_the_changes_the_warnings_and_what_is_missed(tested, tmp_path):
    folder = shutil.copytree(tested, tmp_path / "run")
    metrics = read_metrics(folder) | {"warnings": [f"Raise `--steps`. {MARKUP}"]}
    (folder / "metrics.json").write_text(json.dumps(metrics))
    with serving(folder) as (_, url), chromium.tab() as (page, errors, _):
        page.goto(f"{url}#3")  # as a chat program cuts a link off
        settle(page)
        expect(page.locator("#trust")).to_be_in_viewport()
        expect(page.locator("#trust .caution")).to_have_text(f"Raise --steps. {MARKUP}")
        expect(page.locator("#trust")).to_contain_text("the list misses about")
        expect(page.locator("#progress")).to_contain_text("has a warning")
        assert page.evaluate(DRAWN, "kept-line") and not page.evaluate(DRAWN, "kept-circle")
        assert not errors


def test_a_sample_outlasts_leaving_the_moves_and_the_report_is_never_stale(copy):
    roads = gpd.read_file(copy / "roads.geojson").query("status == 'added'").id
    with serving(copy) as (_, url), chromium.tab() as (page, errors, _):

        def report():
            with page.expect_popup() as opened:
                page.locator("#report").click()
            words = opened.value.inner_text("body")
            opened.value.close()
            return words

        tab = Tab(page).open(url)
        assert "Nobody has reviewed" in report()
        page.locator("#order").select_option("sample")
        tab.look()
        tab.go("s")
        while page.locator("#precision").is_hidden() and tab.cards():
            for accept in page.get_by_label("Accept", exact=True).all():
                accept.click()
            tab.submit()
        expect(page.locator("#precision")).to_contain_text("%")
        page.locator("#moves").uncheck()
        tab.saved()
        mapmend("export", copy)
        after = gpd.read_file(copy / "roads.geojson").query("status == 'added'")
        assert len(roads) and sorted(after.id) == sorted(roads) and any(after.review == "accepted")
        assert read_metrics(copy)["precision"] and "are decided" in report()
        assert not errors
