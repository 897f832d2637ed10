"""Reviewing one change at a time, alone and in a team, with real keys and clicks."""

import random

import pytest
from playwright.sync_api import expect

from mapmend.results.review import Review

import chromium
from pages import NEEDS_CHROMIUM, Tab, lines, served, street
from support import GRID, MARKUP

pytestmark = [pytest.mark.slow, NEEDS_CHROMIUM]


def standing(view):
    """By id, the decision that stands and who signed it."""
    entries = Review(view.folder.review, GRID.crs).latest
    return {one.name[2]: (one.decision, one.reviewer) for one in entries if one.decision}


def test_each_tab_keeps_its_typed_name_and_its_controls(reviewing):
    view, server, ana = reviewing
    ana.page.get_by_label("Your name").click()
    ana.page.keyboard.type("Ana R. Sandu")  # its letters are also the page's keys
    ana.page.keyboard.press("Tab")
    expect(ana.page.locator("#undecided")).to_be_focused()
    ben = ana.another(server.url, MARKUP)
    ben.page.locator("#unseen").uncheck()
    ben.page.locator("#threshold").press("ArrowRight")
    ben.page.locator("#order").select_option("place")
    ben.look()
    ben.page.locator("#share").select_option("1/2")
    ana.go("n")
    chromium.settle(ben.page)
    theirs = ben.look()
    for tab in ana, ben:
        tab.reload()
        tab.decide("a")
    assert standing(view) == {"0": ("accepted", "Ana R. Sandu"), theirs: ("accepted", MARKUP)}
    controls = "[unseen.checked, threshold.value, order.value, share.value]"
    assert ana.page.evaluate(controls) == [True, "0", "surest", "0/1"]
    assert ben.page.evaluate(controls) == [False, "0.05", "place", "1/2"]


@pytest.mark.parametrize(("key", "theirs"), [("r", "rejected"), ("a", "accepted")])
def test_undo_takes_back_only_ones_own(reviewing, key, theirs):
    view, server, ana = reviewing
    ben = ana.open(server.url, "Ana").another(server.url, "Ben")
    for tab in ana, ben:
        tab.go("n")
    ana.decide("a")
    expect(ben.page.locator("#detail")).to_contain_text("accepted by Ana")
    ben.decide(key)
    if key == "r":
        expect(ben.page.locator("#problem")).to_contain_text("this was just accepted by Ana")
        expect(ben.page.locator("#detail")).to_contain_text("accepted by Ana")
        ben.decide(key)
    assert standing(view) == {"0": (theirs, "Ben")}
    expect(ana.page.locator("#last")).to_have_text("Undo takes back: accepted · added building 0")
    chromium.lose_next_reply(ana.page, "page/review")
    for _ in range(2):
        ana.decide("u")
    expect(ana.page.locator("#detail")).to_contain_text(f"{theirs} by Ben")
    assert standing(view) == {"0": (theirs, "Ben")} and len(lines(view)) == 3
    for _ in range(2):
        ben.decide("u")
    assert not standing(view) and len(lines(view)) == 4


def test_only_what_is_on_the_screen_is_decided_and_the_buttons_stay_put(reviewing):
    view, server, tab = reviewing
    page, places = tab.page, set()
    tab.go("n")
    tab.look()
    server.saves.clear()
    for _ in range(5):
        page.keyboard.press("a")
        page.wait_for_timeout(300)
    expect(page.locator("#saving")).to_have_text("Saving…")
    server.saves.set()
    assert tab.look() == "1" and [*standing(view)] == ["0"]
    page.locator("#accept").dblclick(delay=200)
    assert tab.look() == "2" and [*standing(view)] == ["0", "1"]
    chromium.hold(page, "a")
    assert tab.look() == "3" and [*standing(view)] == ["0", "1", "2"]
    page.locator("#reject").hover()
    for _ in range(3):  # two deletions and an addition
        places.add(str([page.locator(name).bounding_box() for name in ("#reject", "#undo")]))
        page.mouse.down()
        page.mouse.up()
        tab.look()
    assert [one["decision"] for one in lines(view)[3:]] == ["rejected"] * 3 and len(places) == 1


def test_a_decision_outlasts_a_hung_server_and_a_reload(reviewing):
    view, server, tab = reviewing
    asked = []
    tab.page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    tab.go("n")
    tab.look()
    server.saves.clear()
    tab.go("r")
    expect(tab.page.locator("#saving")).to_contain_text("Not saved yet")
    tab.reload()
    server.saves.set()
    assert tab.look() == "1" and asked == ["beforeunload"]
    assert [one["decision"] for one in lines(view)] == ["rejected"]
    expect(tab.page.locator("#saving")).to_be_hidden()


def test_three_reviewers_lose_nothing_and_sign_only_what_they_saw(tmp_path):
    view, chance = street(tmp_path, count=6), random.Random(1)
    made, undoable, told = [], {name: [] for name in ("Ana", "Ben", "Cy")}, 0
    with served(view) as server, chromium.tab(700, 400, 0.3) as (page, _, _):
        first = Tab(page).open(server.url, "Ana")
        tabs = {"Ana": first} | {name: first.another(server.url, name) for name in ("Ben", "Cy")}
        for tab in tabs.values():
            tab.page.locator("#undecided").uncheck()
            tab.go("n")
        for _ in range(60):
            name, step = chance.choice([*tabs]), chance.choice("aaarrruunlz")
            tab = tabs[name]
            shown = tab.look()
            if step == "l":
                chromium.lose_next_reply(tab.page, "page/review")
            elif step == "z":
                tab.reload()
                assert tab.look() == shown
            elif step == "n":
                tab.go("n")
            elif step == "u":
                tab.decide("u")
                if undoable[name]:
                    undoable[name].pop()["is_undone"] = True
            else:
                tab.decide(step)
                if "Not saved" in tab.page.evaluate("problem.textContent"):
                    told += 1
                    continue
                decision = {"a": "accepted", "r": "rejected"}[step]
                made.append({"id": shown, "decision": decision, "reviewer": name})
                undoable[name].append(made[-1])
    saved = [
        (one["id"], one["decision"], one["reviewer"]) for one in lines(view) if one["decision"]
    ]
    assert saved == [(one["id"], one["decision"], one["reviewer"]) for one in made]
    kept = [one for one in made if "is_undone" not in one]
    assert standing(view) == {one["id"]: (one["decision"], one["reviewer"]) for one in kept}
    assert len(made) > len(kept) > 10 and told < len(made)
