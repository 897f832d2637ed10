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
from support import MARKUP, read_metrics, serving, start

pytestmark = pytest.mark.skipif(not chromium.PATH, reason="Chromium is not installed")
expect.set_options(timeout=60_000)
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
        assert columns_with(page, LABELS).max() < 390 < columns_with(page, ADDED).min()
        page.locator("#divider b").hover()
        page.mouse.down()
        page.mouse.move(320 + 200, 300)
        page.mouse.up()
        assert columns_with(page, LABELS).max() < 200 < columns_with(page, ADDED).min() < 390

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

        for key in "narau":
            page.keyboard.press(key)
        page.locator("#moves").uncheck()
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
        page.keyboard.press("n")
        page.keyboard.press("p")
        expect(page.locator("#detail")).to_contain_text("rejected")  # the decided were skipped
        assert not errors and page.evaluate("window.ran") is None
        local = url.split("?")[0], "data:", "blob:"
        assert len(requested) > 20 and all(address.startswith(local) for address in requested)


def test_a_popup_at_the_divider_is_whole_also_on_a_phone(url, finished):
    buildings = gpd.read_file(finished / "buildings.geojson")
    spot = buildings[buildings.status == "moved"].representative_point().iloc[0]
    with chromium.tab() as (page, errors, _):
        page.goto(f"{url}#18/{spot.y}/{spot.x}")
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


def test_two_tabs_hear_of_each_other_and_a_sheet_accepts_all_but_the_clicked(copy):
    with serving(copy) as (_, url), chromium.tab(900, 600) as (ana, errors, _):
        ben = ana.context.browser.new_page(viewport={"width": 360, "height": 640})
        for page, name in (ana, "Ana"), (ben, MARKUP):
            page.goto(url)
            settle(page)
            page.locator("#signature").press_sequentially(name[:3])  # its keys decide nothing
            page.locator("#signature").fill(name)
            page.locator("#next").click()
            expect(page.locator("#focus img")).to_have_count(2)
        ana.keyboard.press("a")
        expect(ben.locator("#detail")).to_contain_text("accepted by Ana")
        ben.keyboard.press("r")
        expect(ben.locator("#problem")).to_contain_text("Not saved: this was just accepted by Ana")
        assert decisions(copy) == ["accepted"]
        ben.keyboard.press("r")
        expect(ben.locator("#problem")).to_be_hidden()
        ana.keyboard.press("p")
        expect(ana.locator("#detail")).to_contain_text(f"rejected by {MARKUP}")
        expect(ana.locator("#done")).to_contain_text("1 of ")
        ben.close()

        ana.keyboard.press("s")
        expect(ana.locator("#tally")).to_have_text("Accept 12, reject 0")
        ana.locator(".pictures").nth(1).click()
        ana.get_by_label("Not sure").nth(2).click()
        expect(ana.locator("#submit")).to_be_enabled()
        ana.locator("#submit").dblclick()  # the second click must not accept the next page
        expect(ana.locator("#done")).to_contain_text("12 of ")
        assert decisions(copy)[2:] == ["accepted", "rejected", *["accepted"] * 9]
        ana.keyboard.press("u")
        expect(ana.locator("#done")).to_contain_text("1 of ")
        assert decisions(copy)[13:] == [None] * 11 and not errors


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


def test_a_comparison_swipes_between_its_photos_and_asks_about_losses(compared, tmp_path):
    gone = read_metrics(compared)["comparison"]["changes"]["buildings"]["gone"]["features"]
    with serving(shutil.copytree(compared, tmp_path / "run")) as (_, url), chromium.tab() as tab:
        page, errors, requested = tab
        page.goto(url)
        chromium.settle(page)
        assert all(any(f"/{one}/1" in url for url in requested) for one in ("earlier", "imagery"))
        expect(page.locator("label:has(#gone) .counts")).to_have_text(f"{gone} · 0")
        assert page.evaluate("maps.after.queryRenderedFeatures({layers: ['gone-fill']}).length")
        page.locator("#added").uncheck()
        page.keyboard.press("s")
        expect(page.locator("#cards strong").first).to_have_text("Gone")
        assert not errors
