"""The system's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PATH = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
FLAGS = ["--use-angle=swiftshader-webgl", "--enable-unsafe-swiftshader", "--disable-quic"]
"""As on a machine without a GPU: the page is drawn in software, and only WebGL is emulated."""
IDLE = "window.maps && Object.values(maps).every(map => map.loaded() && !map.isMoving())"


@contextmanager
def tab(width=1100, height=700, scale=0.5):
    """Yield a page, the errors that it has logged, and the URLs that it has requested.

    `scale` is the screen's pixels to one of CSS. Drawing fewer halves the cost of software WebGL.
    """
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=PATH, args=FLAGS)
        page = browser.new_page(
            viewport={"width": width, "height": height}, device_scale_factor=scale
        )
        errors, requested = [], []
        page.set_default_timeout(90_000)
        page.on("console", lambda note: note.type == "error" and errors.append(note.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.context.on("request", lambda request: requested.append(request.url))
        yield page, errors, requested
        browser.close()


def settle(page):
    """Wait until both maps are loaded and still.

    It polls from outside, as the page's policy forbids the `eval` that Playwright would use.
    """
    for _ in range(600):
        page.wait_for_timeout(150)
        if page.evaluate(IDLE):
            return
    raise TimeoutError("The maps did not finish loading.")
