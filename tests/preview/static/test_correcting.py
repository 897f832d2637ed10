"""Correcting an outline and drawing a missed building, with a real pointer."""

import pytest
import shapely
from changed import exported, written
from playwright.sync_api import expect
from shapely import Point

from mapmend.results.review import Review
from mapmend.results.reviewed import reviewed_features
from mapmend.tiling.grid import WGS84, project

import chromium
from pages import NEEDS_CHROMIUM, lines, plot
from support import GRID

pytestmark = [pytest.mark.slow, NEEDS_CHROMIUM]


def buildings(view):
    """By id, the exported outlines in the grid's CRS."""
    features = written(exported(view))["buildings"]
    shapes = {name: shapely.geometry.shape(one["geometry"]) for name, one in features.items()}
    return {name: project(shape, WGS84, GRID.crs) for name, shape in shapes.items()}


def begin(tab, key):
    tab.look()
    tab.page.keyboard.press(key)
    expect(tab.page.locator("#editing")).to_be_visible()
    chromium.settle(tab.page)


def end(tab):
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator("#editing")).to_be_hidden()
    tab.saved()


def test_corners_are_dragged_added_and_removed_and_the_shape_is_moved_and_squared(reviewing):
    view, _, tab = reviewing
    tab.go("n")
    begin(tab, "c")
    tab.drag(Point(114, 212), Point(118, 216))
    tab.drag(Point(107, 200), Point(107, 196))
    tab.click(Point(100, 212), button="right")
    tab.drag(Point(109, 203), Point(111, 203))
    end(tab)
    wanted = shapely.Polygon([(102, 200), (109, 196), (116, 200), (120, 216)])
    assert buildings(view)["0"].hausdorff_distance(wanted) < 0.7
    [taught] = reviewed_features(Review(view.folder.review, GRID.crs))
    assert shapely.from_wkt(taught.wkt).area == pytest.approx(wanted.area, rel=0.1)

    begin(tab, "c")
    tab.drag(Point(144, 212), Point(147, 213))
    tab.page.keyboard.press("q")
    end(tab)
    squared = buildings(view)["1"]
    assert plot(1).area * 1.05 < squared.area > 0.97 * squared.minimum_rotated_rectangle.area
    tab.decide("u")
    assert buildings(view)["1"].hausdorff_distance(plot(1)) < 0.01


def test_a_refused_outline_comes_back_to_be_mended(reviewing):
    view, _, tab = reviewing
    tab.go("n")
    begin(tab, "c")
    tab.drag(Point(107, 206), Point(60, 206))
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator("#problem")).to_contain_text("over 25 m from the change")
    expect(tab.page.locator("#editing")).to_be_visible()
    chromium.settle(tab.page)
    assert not lines(view)
    tab.drag(Point(60, 206), Point(104, 209))
    end(tab)
    assert buildings(view)["0"].bounds == pytest.approx((97, 203, 111, 215), abs=0.5)


def test_a_missed_building_is_drawn_exported_and_undone(reviewing):
    view, _, tab = reviewing
    before, missed = buildings(view), shapely.box(70, 200, 85, 215)
    tab.go("n")
    chromium.settle(tab.page)
    begin(tab, "d")
    for corner in missed.exterior.coords:
        tab.click(Point(corner))
    expect(tab.page.locator("#advice")).to_contain_text("Drag a corner")
    end(tab)
    [drawn] = (shape for name, shape in buildings(view).items() if name not in before)
    assert drawn.hausdorff_distance(missed) < 0.7
    expect(tab.page.locator("#detail")).to_contain_text("accepted")
    tab.decide("u")
    assert buildings(view).keys() == before.keys()
