"""Finding one's way on the map, by pointer, by touch and by link."""

import pytest
from playwright.sync_api import expect

import chromium
from pages import NEEDS_CHROMIUM, Tab, degrees, plot, served, street
from support import MARKUP

pytestmark = [pytest.mark.slow, NEEDS_CHROMIUM]
ZOOM = "maps.after.getZoom()"


def test_a_search_finds_an_id_and_the_link_keeps_it(reviewing):
    _, _, tab = reviewing
    for wanted, where, words in (
        (MARKUP, "#problem", f"no feature with the id {MARKUP}"),
        ("old", ".maplibregl-popup", "statuskept"),
        ("4", "#question", "Is this building gone?"),
    ):
        tab.page.locator("#wanted").click(click_count=3)
        tab.page.keyboard.type(f"{wanted}\n")
        expect(tab.page.locator(where)).to_contain_text(words)
    other = tab.another(tab.page.url.split("#")[0])
    assert other.look() == "4" and other.at(plot(4).centroid) == pytest.approx([660, 350], abs=5)


def test_a_dot_lands_clear_of_the_divider_and_a_lost_view_comes_back(reviewing):
    _, server, tab = reviewing
    page, (lon, lat) = tab.page, degrees(plot(9).centroid)
    whole = page.evaluate(ZOOM)
    for cut_off in f"#17/{lat}/-9", "#17/":
        page.goto("about:blank")
        assert tab.open(server.url + cut_off).page.evaluate(ZOOM) == whole
    page.goto(f"{server.url}#13/{lat}/{lon - 0.005}")
    page.locator("#swipe").check()
    chromium.settle(page)
    tab.click(plot(9).centroid)
    chromium.until(page, f"{ZOOM} === 16")
    assert 60 < tab.at(plot(9).centroid)[0] - page.locator("#divider").bounding_box()["x"] < 300
    page.get_by_label("Show the whole area").click()
    assert page.evaluate(ZOOM) == pytest.approx(whole)


def test_a_pinch_across_the_divider_zooms(tmp_path):
    with served(street(tmp_path)) as server, chromium.tab(360, 640, has_touch=True) as (page, _, _):
        Tab(page).open(server.url).page.locator("#swipe").check()
        before, screen = page.evaluate(ZOOM), page.context.new_cdp_session(page)
        for kind, reach in ("touchStart", 30), *(("touchMove", n) for n in range(40, 130, 10)):
            fingers = [{"x": 180 + side * reach, "y": 100} for side in (-1, 1)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        chromium.settle(page)
        assert page.evaluate("maps.before.getZoom()") == page.evaluate(ZOOM) > before + 1
