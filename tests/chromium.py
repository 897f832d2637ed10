"""The system's Chromium, driven by Playwright."""

import shutil
import time
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

PATH = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
FLAGS = ["--use-angle=swiftshader-webgl", "--enable-unsafe-swiftshader", "--disable-quic"]
"""As on a machine without a GPU: the page is drawn in software, and only WebGL is emulated."""
IDLE = "window.maps && Object.values(maps).every(map => map.loaded() && !map.isMoving())"
PATIENCE_S = 60
expect.set_options(timeout=1000 * PATIENCE_S)


@contextmanager
def tab(width=1100, height=700, scale=0.5, **options):
    """Yield a page, the errors that it has logged, and the URLs that it has requested.

    `scale` is the screen's pixels to one of CSS. Drawing fewer halves the cost of software WebGL.
    """
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=PATH, args=FLAGS)
        viewport = {"width": width, "height": height}
        context = browser.new_context(viewport=viewport, device_scale_factor=scale, **options)
        page = context.new_page()
        errors, requested = [], []
        context.set_default_timeout(90_000)
        context.on("console", lambda note: note.type == "error" and errors.append(note.text))
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: requested.append(request.url))
        yield page, errors, requested
        browser.close()


def until(page, condition):
    """Wait until a script's value, or a function's, is true, and return it.

    It polls from outside, as the page's policy forbids the `eval` that Playwright would use.
    """
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        page.wait_for_timeout(50)
        if value := condition() if callable(condition) else page.evaluate(condition):
            return value
    raise TimeoutError(f"It never came true: {condition}")


def settle(page):
    """Wait until the maps are loaded and still."""
    page.wait_for_timeout(100)
    until(page, IDLE)


def hold(page, key, repeats=8):
    """Hold a key down, so that it repeats."""
    for _ in range(repeats):
        page.keyboard.down(key)
        page.wait_for_timeout(100)
    page.keyboard.up(key)


def lose_next_reply(page, path):
    """Let the server answer the next request for a path, and drop the answer on its way."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(f"**/{path}?*", lose, times=1)
