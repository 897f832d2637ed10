"""The drawing page in a real browser."""

import io
import shlex

import geopandas as gpd
import numpy as np
import pytest
import requests
import shapely
from PIL import Image
from playwright.sync_api import expect

from mapmend.core.folder import RunFolder
from mapmend.dags.jobs.plan import Plan

import chromium
from support import at, mapmend, serving

pytestmark = pytest.mark.skipif(not chromium.PATH, reason="Chromium is not installed")
expect.set_options(timeout=60_000)


@pytest.mark.slow
def test_what_is_drawn_outlasts_a_restart_and_can_be_planned(town, tmp_path):
    out, draw = tmp_path / "my <b>village", ("draw", "--imagery", town.photo, "--out")
    houses = gpd.read_file(town.truth).to_crs(4326).query("geometry.geom_type == 'Polygon'")
    middle = shapely.box(*houses.total_bounds).centroid
    with serving(out, command=draw) as (_, url), chromium.tab(900, 600) as (page, errors, _):

        def click(*points):
            for x, y in points:
                page.mouse.click(320 + x, y)

        page.goto(f"{url}#17/{middle.y}/{middle.x}")
        chromium.settle(page)
        assert np.asarray(Image.open(io.BytesIO(page.locator("canvas").screenshot()))).std() > 20
        expect(page.locator("h1")).to_have_text(out.name)
        amounts, problem = page.locator("#amounts"), page.locator("#problem")
        click((40, 90), (520, 90), (520, 560), (40, 560), (41, 91))
        click((100, 200), (140, 210), (120, 250))
        click((142, 213), (180, 220), (160, 262))
        expect(amounts).to_contain_text("buildings2 of at least 20")
        one, other = gpd.read_file(out / "labels.geojson").to_crs(5070).geometry
        assert len({*one.exterior.coords} & {*other.exterior.coords}) >= 1
        assert (one & other).area < 2 and one.area > 0.9 * one.minimum_rotated_rectangle.area

        page.keyboard.press("o")
        click((300, 300), (360, 360), (360, 300), (300, 360), (300, 300))
        expect(problem).to_contain_text("crosses itself")
        for key in "u", "Enter":
            page.keyboard.press(key)
        expect(amounts).to_contain_text("buildings3 of")
        page.keyboard.press("l")
        click((100, 500), (400, 500), (400, 500))
        expect(amounts).not_to_contain_text("roads0 m")
        page.keyboard.press("s")
        chromium.settle(page)
        click((345, 315))
        page.keyboard.press("Delete")
        expect(amounts).to_contain_text("buildings2 of")
        page.keyboard.press("Control+z")
        expect(amounts).to_contain_text("buildings3 of")
        page.reload()
        expect(amounts).to_contain_text("buildings3 of")
        assert all("422" in str(error) for error in errors)
        command = page.inner_text("#command")

    with serving(out, command=draw) as (process, url):
        assert process.stdout.readline().decode().strip().endswith(command)
        state = requests.get(at(url, "page/state")).json()
        assert len(state["shapes"]) == 5
        ground = gpd.read_file(out / "ground.geojson").geometry[0]
        inside = houses.geometry[houses.within(ground)]
        edits = [
            {"shape": {"id": str(n), "is_ground": False, "geometry": house.__geo_interface__}}
            for n, house in enumerate(inside)
        ]
        for path, origin in ("page/edit", "http://127.0.0.1:9"), ("page/edit?run=other", None):
            assert not requests.post(at(url, path), json=edits[0], headers={"Origin": origin}).ok
        assert len(gpd.read_file(out / "labels.geojson")) == 4
        for edit in edits:
            requests.post(at(url, "page/edit"), json=edit).raise_for_status()

    assert "Mapped:  buildings on" in mapmend("plan", *shlex.split(command)[2:]).stdout
    plan, drawn = Plan.read(RunFolder(out / "run")), gpd.GeoSeries([ground], crs=4326).to_crs(5070)
    assert plan.training.mapped["building"].area == pytest.approx(drawn.area[0], rel=0.1)
