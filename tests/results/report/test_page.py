"""The report in a real browser."""

import pytest

import chromium
from support import MARKUP, read_metrics

pytestmark = pytest.mark.skipif(not chromium.PATH, reason="Chromium is not installed")


def test_the_report_is_one_file_in_which_markup_stays_text(hostile):
    with chromium.tab(390, 800) as (page, errors, requested):
        page.goto((hostile / "report.html").as_uri())
        text, counts = page.inner_text("body"), read_metrics(hostile)["map"]
        assert MARKUP in text and "<b>run" in text and page.evaluate("window.ran") is None
        assert f"{counts['buildings']['added']} buildings" in text and "least sure" in text
        assert "accura" not in text.lower() and page.locator("image").count() >= 16
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert not errors and len([a for a in requested if not a.startswith("data:")]) == 1
