"""The page in a real browser."""

import io
import json
import shutil

import geopandas as gpd
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import chromium
from chromium import settle
from support import MARKUP, serving

pytestmark = pytest.mark.skipif(not chromium.PATH, reason="Chromium is not installed")
expect.set_options(timeout=60_000)
LABELS, ADDED = (255, 138, 209), (86, 180, 233)
CENTRE = "maps.after.getCenter().toArray()"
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
    with serving(folder) as (_, url), chromium.tab() as (page, errors, requested):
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
        assert not any(feature["routine"] for feature in page.evaluate(DRAWN, "moved-line"))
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
            for status in ("added", "unseen", "reshaped")
            for feature in page.evaluate(DRAWN, f"{status}-line")
        ]
        assert "rejected" in [feature.get("review") for feature in shown]
        page.keyboard.press("n")
        page.keyboard.press("p")
        expect(page.locator("#detail")).to_contain_text("rejected")  # the decided were skipped
        assert not errors and page.evaluate("window.ran") is None
        assert len(requested) > 20 and all(a.startswith((url, "data:", "blob:")) for a in requested)
