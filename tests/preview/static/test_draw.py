"""The drawing page, with real keys and clicks, and a server that stops and hangs."""

import io
import json
import shlex
from contextlib import contextmanager
from urllib.parse import urlsplit

import geopandas as gpd
import numpy as np
import pytest
import requests
import shapely
from PIL import Image
from playwright.sync_api import expect

import chromium
from pages import IS_SAVED, NEEDS_CHROMIUM
from support import at, mapmend, read_metrics, serving

pytestmark = [pytest.mark.slow, NEEDS_CHROMIUM]
PANEL_PX = 320
GROUND = (40, 90), (520, 90), (520, 560), (40, 560), (41, 91)
ON_MAP = "places => places.map(place => Object.values(maps.map.project(place)))"


class Sketch:
    """A tab of the drawing page. Its places are pixels of the map."""

    def __init__(self, page, url, out):
        self.page, self.url, self.out = page, url, out
        page.goto(url)
        chromium.settle(page)

    def click(self, *points):
        for x, y in points:
            self.page.mouse.click(PANEL_PX + x, y)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def house(self, x, y):
        """Draw a rectangle of 40 by 30 pixels."""
        self.click((x, y), (x + 40, y), (x + 40, y + 30))

    def saved(self):
        """Wait until nothing is being saved, and return the examples on disk, in pixels."""
        chromium.until(self.page, IS_SAVED)
        shapes = gpd.read_file(self.out / "labels.geojson").geometry.array
        return shapely.transform(shapes, self.on_map) if len(shapes) else []

    def on_map(self, degrees):
        return np.array(self.page.evaluate(ON_MAP, degrees.tolist()))

    def corners(self):
        """The top left corner of each saved example."""
        return sorted((round(one.bounds[0]), round(one.bounds[1])) for one in self.saved())


@pytest.fixture
def houses(town):
    return gpd.read_file(town.truth).to_crs(4326).query("geometry.geom_type == 'Polygon'")


@pytest.fixture
def drawing(town, houses, tmp_path):
    """A function that starts the server, and yields its process and its address at the town."""
    middle, command = shapely.box(*houses.total_bounds).centroid, ("draw", "--imagery", town.photo)

    @contextmanager
    def drawing(port=0):
        with serving(tmp_path / "my <b>village", port, (*command, "--out")) as (process, url):
            yield process, f"{url}#17/{middle.y}/{middle.x}"

    return drawing


@pytest.fixture
def started(drawing, tmp_path):
    """The server's process, and a tab that has drawn the ground. No script may fail."""
    with drawing() as (process, url), chromium.tab(900, 600) as (page, errors, _):
        (sketch := Sketch(page, url, tmp_path / "my <b>village")).click(*GROUND)
        sketch.saved()
        yield process, sketch
        assert all("Failed to load resource" in str(error) for error in errors), errors


def test_every_corner_counts_and_a_held_key_is_one_step(started):
    _, sketch = started
    page, wanted = sketch.page, [(100, 200), (160, 200), (160, 250), (160, 257), (130, 257)]
    wanted += [(100, 240), (100, 207)]  # 7 pixels from the corner before, and from the first
    sketch.press("o")
    for x, y in [*wanted, wanted[0]]:
        page.mouse.move(PANEL_PX + x - 3, y)
        page.mouse.down()
        page.mouse.move(PANEL_PX + x, y)  # the hand slips
        page.mouse.up()
    [outline] = sketch.saved()
    assert sorted(map(tuple, np.round(outline.exterior.coords[:-1]))) == sorted(wanted)

    sketch.click((300, 300), (360, 360), (360, 300), (300, 360), (300, 300))
    expect(page.locator("#problem")).to_contain_text("crosses itself")
    sketch.press("u", "Enter", "r")
    for x in 200, 260:
        sketch.house(x, 400)
    every = [(100, 200), (200, 400), (260, 400), (300, 300)]
    assert sketch.corners() == every
    page.keyboard.down("Control")
    chromium.hold(page, "z")
    page.keyboard.up("Control")
    assert sketch.corners() == [(100, 200), (200, 400), (300, 300)]
    page.reload()
    chromium.settle(page)
    sketch.press("Control+Shift+z")
    assert sketch.corners() == every

    sketch.press("l")
    sketch.click((513, 500), (570, 500), (570, 500))  # 7 pixels of 57 are on the ground
    expect(page.locator("#amounts")).to_contain_text("roads3 m of")
    expect(page.locator("#advice")).to_contain_text("Draw more examples")


def test_only_the_selected_shape_is_deleted_or_edited(started):
    _, sketch = started
    for x in 100, 142, 182, 300:  # the first three snap to each other
        sketch.house(x, 200)
    assert sketch.corners() == [(100, 200), (140, 200), (182, 200), (300, 200)]
    labels = json.loads((path := sketch.out / "labels.geojson").read_text())
    labels["features"][3]["properties"] = labels["features"][2]["properties"]  # as QGIS copies
    path.write_text(json.dumps(labels))
    sketch.page.reload()
    chromium.settle(sketch.page)
    sketch.press("s")
    for x in 120, 160:
        sketch.click((x, 215))
        sketch.press("Delete")
    assert sketch.corners() == [(182, 200), (300, 200)]
    sketch.click((400, 400))
    expect(sketch.page.locator("#delete")).to_be_disabled()
    sketch.press("Delete")
    sketch.click((320, 215))
    sketch.press("Delete")
    assert sketch.corners() == [(182, 200)] and len(gpd.read_file(sketch.out / "ground.geojson"))
    sketch.click((200, 215))
    chromium.settle(sketch.page)
    sketch.page.mouse.move(PANEL_PX + 182, 200)
    sketch.page.mouse.down()
    sketch.page.mouse.move(PANEL_PX + 160, 180, steps=5)
    sketch.page.mouse.up()
    assert sketch.corners() == [(160, 180)]
    sketch.press("u")
    assert sketch.corners() == [(182, 200)]


def test_shapes_wait_in_the_browser_while_the_server_hangs_or_is_down(started, drawing):
    process, sketch = started
    page, asked = sketch.page, []
    chromium.lose_next_reply(page, "page/edit")
    sketch.house(100, 200)
    assert sketch.corners() == [(100, 200)]
    process.suspend()
    try:
        for x in 200, 300:
            sketch.house(x, 200)
        expect(page.locator("#saving")).to_contain_text("Saving")
    finally:
        process.resume()
    assert len(sketch.saved()) == 3
    process.kill()
    for x in 100, 200:
        sketch.house(x, 400)
        expect(page.locator("#saving")).to_contain_text("Not saved yet")
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    page.evaluate("setTimeout(() => location.reload())")
    assert chromium.until(page, lambda: asked) == ["beforeunload"]
    with drawing(urlsplit(sketch.url).port) as (_, url):
        second = Sketch(page.context.new_page(), url, sketch.out)
        assert [one.area for one in sketch.saved()] == pytest.approx([1200] * 5, rel=0.02)
        expect(page.locator("#saving")).to_be_hidden()
        expect(second.page.locator("#amounts")).to_contain_text("buildings5 of")
        (path := sketch.out / "labels.geojson").write_text(path.read_text()[:-20])
        second.page.reload()
        expect(second.page.locator("#problem")).to_contain_text("is not a whole GeoJSON file")


def test_what_is_drawn_trains_a_model(started, houses, finished):
    _, sketch = started
    page, url = sketch.page, sketch.url.split("#")[0]
    assert np.asarray(Image.open(io.BytesIO(page.locator("canvas").screenshot()))).std() > 20
    expect(page.locator("h1")).to_have_text(sketch.out.name)
    for path, origin in ("page/edit", "http://127.0.0.1:9"), ("page/edit?run=other", None):
        assert not requests.post(at(url, path), json={}, headers={"Origin": origin}).ok
    ground = gpd.read_file(sketch.out / "ground.geojson").geometry[0]
    room, drawn = shapely.box(5, 5, 535, 575), 0
    for house in houses.geometry[houses.intersects(ground)]:
        roof = shapely.transform(house, sketch.on_map).minimum_rotated_rectangle
        if room.contains(roof):
            sketch.click(*roof.exterior.coords[:3])
            drawn += 1
    assert len(sketch.saved()) == drawn >= 20
    expect(page.locator("#advice")).to_contain_text("It is enough to learn from the buildings")
    command = shlex.split(page.inner_text("#command"))[1:]
    mapmend(*command, "--init", finished / "model", "--steps", 20, "--rounds", 1)
    mapped = gpd.read_file(sketch.out / "run" / "buildings.geojson")
    beyond = houses[~houses.intersects(ground)]
    assert beyond.intersects(mapped.union_all()).mean() > 0.8
    assert read_metrics(sketch.out / "run")["given"]["building"] == drawn
