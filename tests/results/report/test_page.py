"""The report in a real browser."""

import re

import geopandas as gpd
import pytest
from playwright.sync_api import expect

import chromium
from support import MARKUP, read_metrics

pytestmark = pytest.mark.skipif(not chromium.PATH, reason="Chromium is not installed")
BROKEN = """[...document.querySelectorAll("td, b")].filter(cell => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    const isBroken = range.getClientRects().length > 1 + cell.children.length;
    return isBroken && /^[\\d,.]+$/.test(cell.textContent);
}).map(cell => cell.textContent)"""
"""The numbers that are broken over two lines."""


def test_the_report_is_one_file_in_which_markup_stays_text(hostile):
    with chromium.tab(390, 800) as (page, errors, requested):
        page.goto((hostile / "report.html").as_uri())
        text, counts = page.inner_text("body"), read_metrics(hostile)["map"]
        assert MARKUP in text and "<b>run" in text and page.evaluate("window.ran") is None
        assert f"{counts['buildings']['added']} buildings" in text and "least sure" in text
        assert "accura" not in text.lower() and page.locator("image").count() >= 16
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert not re.search(r"`|\(s\)|\b1 (buildings|roads)", text) and not page.evaluate(BROKEN)
        for least in page.locator("h3:has-text('least sure') + div figcaption").all_inner_texts():
            assert text.count(least) == 1
        assert not errors and len([a for a in requested if not a.startswith("data:")]) == 1


def test_the_first_screen_says_what_was_checked_what_changed_and_how_far_to_trust_it(finished):
    changes = gpd.read_file(finished / "changes.geojson")
    added = changes[(changes.status == "added") & (changes.geom_type != "LineString")]
    with chromium.tab(1100, 700) as (page, _, _):
        page.goto((finished / "report.html").as_uri())
        for part in "#checked", ".totals >> nth=0", "#reviewed", "#trust":
            expect(page.locator(part)).to_be_in_viewport(ratio=1)
        expect(page.locator("#checked")).to_contain_text("0.41 km² were checked.")
        count, area = re.findall(r"\d[\d,]*", page.locator(".total.added").first.inner_text())[:2]
        assert int(count) == len(added)
        assert int(area.replace(",", "")) == pytest.approx(added.area_m2.sum(), abs=1)
