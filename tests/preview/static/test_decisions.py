"""Deciding and undoing with real keys and clicks, on a map with a change of every kind."""

import socket
from threading import Thread

import pytest
import uvicorn
from changed import changed_view, exported, house, written
from playwright.sync_api import expect
from shapely import Point
from starlette.applications import Starlette

from mapmend.dags.reporting.progress import JobProgress
from mapmend.preview.server.routes import Routes
from mapmend.tiling.grid import WGS84, project

import chromium
from support import GRID

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not chromium.PATH, reason="Chromium is not installed"),
]
expect.set_options(timeout=60_000)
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


@pytest.fixture
def served(tmp_path):
    """The view of that map, and the address of its page."""
    view = changed_view(tmp_path)
    progress = JobProgress(finished=True, stopped="", stages=[], state="finished", command=None)
    app = Starlette(routes=Routes(lambda: view, lambda: progress).table())
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := Thread(target=server.run, args=([listener],))).start()
        yield view, f"http://127.0.0.1:{listener.getsockname()[1]}/?token=any"
        server.should_exit = True
        thread.join()


def degrees(point):
    return [*project(point, GRID.crs, WGS84).coords[0]]


def test_the_page_redraws_each_decision_and_a_click_finds_it_again(served):
    view, url = served
    before, (lon, lat) = written(exported(view)), degrees(Point(310, 205))
    with chromium.tab(900, 400) as (page, errors, _):

        def click(place):
            x, y = page.evaluate(
                "at => Object.values(maps.after.project(at))", degrees(PLACES[place])
            )
            page.locator("#after").click(position={"x": x, "y": y})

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
            click(place)
            expect(page.locator("#question")).to_contain_text(question)
            page.locator(".maplibregl-popup-close-button").click()
            page.keyboard.press(key)
            expect(page.locator("#detail")).to_contain_text(verdict)

        page.goto(f"{url}#17/{lat}/{lon}")
        chromium.settle(page)
        page.locator("#swipe").uncheck()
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

        page.reload()  # which forgets what `U` would undo
        chromium.settle(page)
        page.locator("#swipe").uncheck()
        decide("own move", "belong here", "u", "undecided")
        wait_until_drawn({"own move": "misplaced", "routine move": ""})
        decide("candidate", "here after all", "r", "rejected")
        decide("added", "Is there a building here?", "a", "accepted")
        wait_until_drawn({"candidate": "dropped", "added": "added"})
        assert not errors
