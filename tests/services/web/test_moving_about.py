"""What all pages share: titles, Back, and signing in and out. And the page of schedules."""

import re

import pytest
from playwright.sync_api import expect

from browserkit import button, link
from kit import work
from timekit import DAY, pass_time

pytestmark = pytest.mark.services


def test_each_page_has_its_own_title_and_back_keeps_the_place(visit, project):
    flow = project.flow("steps:\n" + "".join(work(f"step_{n}", f"needs: step_{n - 1}" * bool(n)) for n in range(3)))
    for number in range(20):
        project("run", flow, "--id", f"r{number}")
    page = visit("runs")
    expect(page).to_have_title("Runs · project · skillpin")
    oldest = page.get_by_role("link", name="main r0")
    oldest.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    assert place > 200
    oldest.click()
    expect(page).to_have_title("main r0 · Run · project · skillpin")
    assert page.evaluate("scrollY") == 0
    page.go_back()
    expect(oldest).to_be_in_viewport()
    assert page.evaluate("scrollY") == place


def test_signing_in_and_out_cope_with_a_server_that_is_down(visit):
    visit.serve(env={"SKILLPIN_TOKEN": "a-long-random-text"})
    page = visit("inbox")
    page.get_by_label("Token").fill("a-long-random-text")
    page.context.set_offline(True)
    button(page, "Sign in").click()
    expect(page.locator("form").get_by_role("alert")).to_have_text("The server cannot be reached.")
    page.context.set_offline(False)
    button(page, "Sign in").click()
    expect(button(page, "Sign out")).to_be_visible()

    page.context.set_offline(True)
    button(page, "Sign out").click()
    expect(page.locator("header").get_by_role("alert")).to_contain_text("You are still signed in.")
    page.context.set_offline(False)
    button(page, "Sign out").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    expect(page.locator("header").get_by_role("alert")).to_have_count(0)


def test_schedules_have_their_next_ticks_and_sleeping_runs_their_time(visit, project):
    project.flow("on: {schedule: '30 3 * * *', timezone: Asia/Tokyo}\nsteps:\n" + work("a"), "nightly")
    project("run", project.flow("steps:\n  nap: {uses: std/sleep@1.0.0, with: {duration: 3d}}", "trial"), "--id", "r")
    page = visit("schedules")
    expect(page.get_by_role("table", name="Flows").locator("time")).to_have_text([re.compile(" 03:30:00$")] * 3)
    expect(link(page.get_by_role("table", name="Sleeping runs"), "trial r")).to_be_visible()
    expect(page.locator(".notice")).to_have_count(0)
    pass_time(project, 4 * DAY)
    expect(page.locator(".notice")).to_contain_text("Overdue: trial")
