"""The review's main paths in Firefox. Its WebGL needs a display, which Xvfb gives."""

import shutil
import subprocess
import time

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from shapely import Point

import chromium
from pages import IS_SAVED, ON_SCREEN, degrees, lines, served, street

PATH = shutil.which("firefox-esr") or shutil.which("firefox")
OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0}
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (PATH and shutil.which("Xvfb")), reason="Firefox or Xvfb is missing"),
]


@pytest.fixture
def firefox(monkeypatch, tmp_path):
    with subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, text=True) as screen:
        try:
            monkeypatch.setenv("DISPLAY", f":{screen.stdout.readline().strip()}")
            prefs, log = OFFLINE | {"webgl.force-enabled": True}, str(tmp_path / "firefox.log")
            browser = Marionette(bin=PATH, port=0, prefs=prefs, gecko_log=log, startup_timeout=120)
            try:
                browser.start_session()
                browser.set_window_rect(width=1100, height=850)
                yield browser
            finally:
                browser.cleanup()
        finally:
            screen.terminate()


def test_a_reviewer_signs_decides_undoes_corrects_draws_and_saves_a_sheet(firefox, tmp_path):
    def value(script):
        return firefox.execute_script(f"return {script}", sandbox=None)

    def until(script):
        Wait(firefox, chromium.PATIENCE_S).until(lambda _: value(script))

    def press(keys, then="!accept.disabled"):
        time.sleep(1)  # a reviewer's look, without which the page takes no decision
        firefox.actions.sequence("key", "keyboard").send_keys(keys).perform()
        for script in IS_SAVED, then, chromium.IDLE:
            until(script)

    def at(x, y):
        return map(round, value(f"({ON_SCREEN})({degrees(Point(x, y))})"))

    def mouse():
        return firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})

    view, editing = street(tmp_path), "!editing.hidden"
    with served(view) as server:
        firefox.navigate(server.url)
        until(chromium.IDLE)
        firefox.find_element(By.ID, "signature").click()
        press(f"Ana{Keys.ENTER}n")
        for key in "aru":
            press(key)
        firefox.refresh()
        until(f"!accept.disabled && {chromium.IDLE}")
        assert value("maps.after.queryRenderedFeatures({layers: ['added-line']}).length")
        press("c", editing)
        dragging = mouse().pointer_move(*at(144, 212)).pointer_down()
        for x in 146, 148, 150:
            dragging.pointer_move(*at(x, 212), duration=50)
        dragging.pointer_up().perform()
        press(Keys.ENTER)
        press("d", editing)
        for corner in (150, 170), (165, 170), (165, 185), (150, 170):
            mouse().pointer_move(*at(*corner)).click().perform()
        press(Keys.ENTER)
        press("s", "tally.textContent.startsWith('Accept')")
        press(Keys.ENTER, "tally.textContent.startsWith('Accept')")
    first, second, undo, corrected, drawn, *sheet = lines(view)
    assert [one["decision"] for one in (first, second, undo)] == ["accepted", "rejected", None]
    assert corrected["id"] == "1" and drawn["drawn"] and len(sheet) == 10
    east = max(x for x, _ in corrected["outline"]["coordinates"][0])
    assert east == pytest.approx(degrees(Point(150, 212))[0], abs=1e-5)
    assert {one["reviewer"] for one in lines(view)} == {"Ana"}
