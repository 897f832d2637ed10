"""The secret of `serve` and `draw`, over real sockets and in a real browser."""

import re
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

import pytest
import requests
from playwright.sync_api import expect

from mapmend.preview.drawing.routes import DrawingRoutes
from mapmend.preview.server.access import REFUSAL
from mapmend.preview.server.routes import Routes

import chromium
from pages import Tab
from support import at, serving, unpack_version_1

pytestmark = pytest.mark.slow
needs_chromium = pytest.mark.skipif(not chromium.PATH, reason="Chromium is not installed")
expect.set_options(timeout=60_000)
SECRET = "a&b #c/+é</script>"
EXAMPLES = {"{layer}": "imagery", "{address:path}": "0/0/0", "{start:int}": "0"}
READ = "url => fetch(url).then(reply => reply.text(), () => null)"
DECIDE = "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{\"moves\": false}'})"


@pytest.fixture
def run(tmp_path):
    return unpack_version_1(tmp_path)


@pytest.fixture
def elsewhere(tmp_path):
    """The address of a page on another port of this machine."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize("command", ["serve", "draw"])
def test_every_route_needs_the_secret_in_its_query(command, run, town, tmp_path, monkeypatch):
    monkeypatch.setenv("MAPMEND_TOKEN", SECRET)
    folder, words, routes = {
        "serve": (run, ["serve"], Routes(None, None)),
        "draw": (
            tmp_path / "drawing",
            ["draw", "--imagery", town.photo, "--out"],
            DrawingRoutes(None, None, ""),
        ),
    }[command]
    with serving(folder, command=words) as (_, url):
        root = url.split("/?")[0]
        for route in routes.table():
            path = re.sub("{.*?}", lambda name: EXAMPLES[name[0]], route.path)
            path += "/dom.js" if path == "/page" else ""
            method = "POST" if "POST" in getattr(route, "methods", ()) else "GET"
            for token in None, "", SECRET[:-1]:
                reply = requests.request(method, root + path, params={"token": token})
                assert reply.status_code == 403 and REFUSAL in reply.text, path
                assert "Access-Control-Allow-Origin" not in reply.headers
            reply = requests.request(method, root + path, params={"token": SECRET})
            assert reply.status_code in (200, 400, 404) and not reply.cookies, path
            assert reply.headers["Referrer-Policy"] == "no-referrer"
        [tiles] = requests.get(at(url, "tiles/imagery.json")).json()["tiles"]
        assert requests.get(url).ok and requests.get(tiles.format(z=0, x=0, y=0)).ok
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        assert not any(one.encode() in path.read_bytes() for one in (SECRET, urlsplit(url).query))


@needs_chromium
def test_a_page_works_whole_and_a_page_of_another_port_gets_nothing(run, monkeypatch, elsewhere):
    # The archive has no report. Like a real one, this keeps the browser from asking for an icon.
    (run / "report.html").write_text('<link rel="icon" href="data:,"><h1>run</h1>')
    monkeypatch.setenv("MAPMEND_TOKEN", SECRET)
    with serving(run) as (_, url), chromium.tab(900, 600) as (page, errors, _):
        referers = []
        page.context.on("request", lambda request: referers.append(request.headers.get("referer")))
        page.goto(url)
        chromium.settle(page)
        assert page.evaluate("maps.after.queryRenderedFeatures({layers: ['kept-line']}).length")
        page.keyboard.press("n")
        expect(page.locator("#focus img")).to_have_count(2)
        Tab(page).decide("a")
        expect(page.locator("#undo")).to_be_enabled()
        chromium.settle(page)
        with page.expect_popup() as opened:
            page.locator("#report").click()
        expect(opened.value.locator("h1")).to_have_text("run")
        assert not errors and not any(referers) and not page.context.cookies()

        review = (run / "review.jsonl").read_bytes()
        page.goto(elsewhere)
        root = url.split("?")[0]
        assert page.evaluate(READ, f"{root}tiles/map.json") is None
        assert page.evaluate(READ, at(url, "page/state")) is None
        assert "tilejson" in page.evaluate(READ, at(url, "tiles/map.json"))  # as iD would
        for address in f"{root}page/review", at(url, "page/review"):
            page.evaluate(DECIDE, address)
        assert (run / "review.jsonl").read_bytes() == review


@needs_chromium
def test_a_tab_that_outlasts_its_server_says_what_to_do_and_saves_nothing(run, monkeypatch):
    other = shutil.copytree(run, run.with_name("other"))
    review = (run / "review.jsonl").read_bytes()
    monkeypatch.delenv("MAPMEND_TOKEN", raising=False)
    with chromium.tab(900, 600) as (page, _, _):
        with serving(run) as (_, url):
            page.goto(url)
            chromium.settle(page)
        port, secret = urlsplit(url).port, url.split("=")[1]
        for folder, token, words in (run, "", REFUSAL), (other, secret, "shows another run"):
            monkeypatch.setenv("MAPMEND_TOKEN", token)
            with serving(folder, port):
                expect(page.locator("#progress")).to_contain_text(words)
                page.locator("#moves").click()
                expect(page.locator("#saving")).to_contain_text(words)
            assert (folder / "review.jsonl").read_bytes() == review
