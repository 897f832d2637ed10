"""The review page of a map that is written by hand, and a reviewer's tab on it."""

import json
import socket
from contextlib import contextmanager
from threading import Event, Thread
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import anyio
import pytest
import shapely
import uvicorn
from changed import label, row, view_of
from starlette.applications import Starlette

from mapmend.dags.reporting.progress import JobProgress
from mapmend.preview.server.routes import Routes
from mapmend.tiling.grid import WGS84, project
from mapmend.tiling.stores import join

import chromium
from support import GRID

NEEDS_CHROMIUM = pytest.mark.skipif(not chromium.PATH, reason="Chromium is not installed")
IS_MEANT = "import('./page/review/%s.js').then(one => one.isMeant({timeStamp: performance.now()}))"
IS_SAVED = "Object.entries(sessionStorage).every(([k, v]) => !k.endsWith('outbox') || v === '[]')"
ON_SCREEN = """at => {
    const {x, y} = maps.after.project(at);
    const {left, top} = maps.after.getCanvas().getBoundingClientRect();
    return [x + left, y + top];
}"""


def plot(number):
    """The footprint on a plot of the street."""
    x, y = 100 + 30 * (number % 10), 200 + 30 * (number // 10)
    return shapely.box(x, y, x + 14, y + 12)


def street(folder, count=30, gone=(3, 4)):
    """The view of a map whose changes have the ids 0, 1 and so on, with the surest first."""
    changes = [
        label(str(n), plot(n), status="unseen") if n in gone else row(str(n), plot(n))
        for n in range(count)
    ]
    changes = join(changes).assign(chance=[0.95 - n / 100 for n in range(count)])
    return view_of(folder, join([changes, label("old", plot(-5))]))


def degrees(point):
    return [*project(point, GRID.crs, WGS84).coords[0]]


def lines(view):
    """The lines of a view's review file."""
    path = view.folder.review
    return [*map(json.loads, path.read_text().splitlines())] if path.exists() else []


@contextmanager
def served(view):
    """Yield the `url` of a view's page, and the event `saves`. While that is clear, posts hang."""
    progress = JobProgress(finished=True, stopped="", stages=[], state="finished", command=None)
    routes, saves = Starlette(routes=Routes(lambda: view, lambda: progress).table()), Event()

    async def app(scope, receive, send):
        while scope["method"] == "POST" and not saves.is_set():
            await anyio.sleep(0.05)
        await routes(scope, receive, send)

    saves.set()
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := Thread(target=server.run, args=([listener],))).start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/?token=any"
            yield SimpleNamespace(url=url, saves=saves)
        finally:
            saves.set()
            server.should_exit = True
            thread.join()


class Tab:
    """A reviewer who looks before each press. Only keys and clicks act on the page."""

    def __init__(self, page):
        self.page = page

    def open(self, url, name=None):
        self.page.goto(url)
        chromium.until(self.page, "!!window.maps")
        if name:
            self.page.get_by_label("Your name").click()
            self.page.keyboard.press("Control+a")
            self.page.keyboard.type(f"{name}\n")
        return self

    def another(self, url, name=None):
        """Open a second tab of the same browser."""
        return Tab(self.page.context.new_page()).open(url, name)

    def reload(self):
        self.page.reload()
        chromium.until(self.page, "!!window.maps")

    @property
    def shown(self):
        """The id of the feature that the page's address names, or None."""
        return parse_qs(urlsplit(self.page.evaluate("location.href")).query).get("id", [None])[0]

    def look(self):
        """Wait until the change on the screen can be decided, and return its id."""
        chromium.until(self.page, IS_MEANT % "single")
        return self.shown

    def saved(self):
        chromium.until(self.page, IS_SAVED)

    def go(self, key):
        """Press a key that leads away from the change on the screen, and wait until it has."""
        before = self.shown
        self.page.keyboard.press(key)
        chromium.until(self.page, lambda: self.shown != before)

    def decide(self, key):
        self.look()
        self.page.keyboard.press(key)
        self.saved()

    def cards(self):
        """Wait until the sheet can be saved, and return what becomes of each card."""
        chromium.until(self.page, IS_MEANT % "sheet")
        return self.page.evaluate("[...cards.children].map(card => card.classList[0])")

    def submit(self):
        self.cards()
        self.page.keyboard.press("Enter")
        self.saved()

    def at(self, point):
        """The place on the screen of a point of the grid."""
        return self.page.evaluate(ON_SCREEN, degrees(point))

    def click(self, point, **options):
        self.page.mouse.click(*self.at(point), **options)

    def drag(self, start, end):
        self.page.mouse.move(*self.at(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.at(end), steps=2)
        self.page.mouse.up()
