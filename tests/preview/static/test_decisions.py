"""Deciding and undoing with real keys and clicks, on a map with a change of every kind."""

import pytest
from changed import changed_view, exported, house, written
from playwright.sync_api import expect
from shapely import Point

import chromium
from pages import NEEDS_CHROMIUM, Tab, degrees, served

pytestmark = [pytest.mark.slow, NEEDS_CHROMIUM]
LEGEND = "kept", "added", "unseen", "reshaped", "misplaced", "candidate", "dropped"
DRAWN_AT = """([place, legend]) => maps.after
    .queryRenderedFeatures(maps.after.project(place), {layers: legend.map(name => `${name}-fill`)})
    .map(({layer}) => layer.id.replace("-fill", "")).sort()"""
PLACES = {
    "added": house(6).centroid,
    "unseen": house(5).centroid,
    "wing": Point(215, 205),
    "own move": Point(328, 205),
    "routine move": Point(318, 205),
    "candidate": house(7).centroid,
}


def test_the_page_redraws_each_decision_and_a_click_finds_it_again(tmp_path):
    view = changed_view(tmp_path)
    before, (lon, lat) = written(exported(view)), degrees(Point(310, 205))
    with served(view) as server, chromium.tab(900, 400) as (page, errors, _):
        tab = Tab(page)

        def wait_until_drawn(expected):
            for _ in range(300):
                drawn = {
                    place: " ".join(page.evaluate(DRAWN_AT, [degrees(PLACES[place]), LEGEND]))
                    for place in expected
                }
                if drawn == expected:
                    return
                page.wait_for_timeout(200)
            assert drawn == expected

        def decide(place, question, key, verdict):
            tab.click(PLACES[place])
            expect(page.locator("#question")).to_contain_text(question)
            page.locator(".maplibregl-popup-close-button").click()
            tab.decide(key)
            expect(page.locator("#detail")).to_contain_text(verdict)

        page.goto(f"{server.url}#17/{lat}/{lon}")
        chromium.settle(page)
        page.locator("#candidate").check()
        undecided = {"added": "added", "unseen": "unseen", "candidate": "candidate"}
        undecided |= {"wing": "reshaped", "own move": "misplaced", "routine move": ""}
        wait_until_drawn(undecided)
        steps = [
            ("added", "Is there a building here?", "r", "rejected"),
            ("unseen", "Is this building gone?", "a", "accepted"),
            ("wing", "the building's outline", "a", "accepted"),
            ("own move", "belong here", "r", "rejected"),
            ("candidate", "here after all", "a", "accepted"),
        ]
        for step in steps:
            decide(*step)
        decided = {"added": "dropped", "unseen": "dropped", "candidate": "added"}
        decided |= {"wing": "kept reshaped", "own move": "dropped", "routine move": "kept"}
        wait_until_drawn(decided)
        buildings = written(exported(view))["buildings"]
        assert {*buildings} ^ {*before["buildings"]} == {"new", "gone", "shed"}

        page.goto("about:blank")
        page.goto(f"{server.url}#17/{lat}/{lon}")
        chromium.settle(page)
        wait_until_drawn(decided)
        for place, words in ("candidate", "statusadded"), ("wing", "area_m2200"):
            tab.click(PLACES[place])
            expect(page.locator(".maplibregl-popup")).to_contain_text(words)
            page.locator(".maplibregl-popup-close-button").click()
        decide("own move", "belong here", "u", "undecided")
        wait_until_drawn({"own move": "misplaced", "routine move": ""})
        decide("candidate", "here after all", "r", "rejected")
        decide("added", "Is there a building here?", "a", "accepted")
        wait_until_drawn({"candidate": "dropped", "added": "added"})
        assert not errors
