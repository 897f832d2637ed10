"""The contact sheet, with real keys and clicks."""

import pytest
from playwright.sync_api import expect

import chromium
from pages import NEEDS_CHROMIUM, lines
from support import Reviewer

pytestmark = [pytest.mark.slow, NEEDS_CHROMIUM]


def test_marks_last_and_a_deletion_is_accepted_only_by_its_own(reviewing):
    view, _, tab = reviewing
    page = tab.page
    page.keyboard.press("s")
    assert tab.cards() == ["accepted"] * 3 + ["skipped"] * 2 + ["accepted"] * 7
    page.locator(".pictures").nth(1).click()
    page.get_by_label("Not sure").nth(2).click()
    page.get_by_label("Accept", exact=True).nth(3).click()
    marked = ["accepted", "rejected", "skipped", "accepted", "skipped"] + ["accepted"] * 7
    assert tab.cards() == marked
    tab.go("Escape")
    tab.go("s")
    assert tab.cards() == marked
    tab.reload()
    assert tab.cards() == marked
    page.locator("#submit").dblclick(delay=250)  # the second click must not accept the next page
    expect(page.locator("#done")).to_have_text("10 of 30 decided")
    saved = {str(n): mark for n, mark in enumerate(marked) if mark != "skipped"}
    assert {one["id"]: one["decision"] for one in lines(view)} == saved
    tab.cards()
    page.keyboard.press("u")
    expect(page.locator("#done")).to_have_text("0 of 30 decided")
    assert tab.cards() == [*saved.values()]
    chromium.hold(page, "Enter")
    tab.saved()
    assert [one["decision"] for one in lines(view)[10:]] == [None] * 10 + [*saved.values()]


def test_a_sheet_overrules_a_colleague_only_by_a_mark(reviewing):
    view, server, ana = reviewing
    ana.open(server.url, "Ana").page.keyboard.press("s")
    ana.submit()
    ben = Reviewer(server.url, "Ben")
    for name in "01":
        ben.post(kind="building", id=name, decision="rejected")
    ana.cards()
    ana.page.keyboard.press("u")
    expect(ana.page.locator(".taken b")).to_have_text(["rejected by Ben"] * 2)
    ana.page.get_by_label("Accept", exact=True).nth(1).click()
    ana.submit()
    last = {one["id"]: one["reviewer"] for one in lines(view) if one["decision"]}
    assert (last["0"], last["1"]) == ("Ben", "Ana")


def test_on_a_phone_the_way_out_is_in_sight_and_no_unseen_card_is_accepted(reviewing):
    view, _, tab = reviewing
    tab.page.set_viewport_size({"width": 360, "height": 640})
    tab.page.locator("#contact").click()
    assert tab.cards()[5:] == ["skipped"] * 7
    tab.page.locator(".pictures").nth(6).scroll_into_view_if_needed()
    for part in "#close", "#submit", "#sheet .bar p":
        expect(tab.page.locator(part)).to_be_in_viewport(ratio=1)
    expect(tab.page.locator("figure").nth(6)).to_contain_class("accepted")
    tab.submit()
    assert {"0", "6"} <= {one["id"] for one in lines(view)} <= {*"0125678"}
