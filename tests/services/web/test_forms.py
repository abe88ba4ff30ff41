"""The form that starts a run."""

import re

import pytest
from playwright.sync_api import expect

from browserkit import button, link, status
from filekit import CHAIN, add_docs
from kit import work

pytestmark = pytest.mark.services

ORDER = """
inputs:
  note: string
  price: {type: number, maximum: 100}
  count: {type: integer, default: 3}
  home:
    type: object
    optional: true
    properties: {city: {type: string}, floor: {type: integer}}
    required: [city]
"""
STEPS = "steps:\n" + work("a")
START = "start?name=flow__main"


def inputs_of(project, page):
    expect(status(page)).to_have_text("Succeeded")
    return project("runs", page.url.partition("id=")[2], "--json").json["inputs"]


def test_each_error_stands_beside_its_field_and_the_first_has_the_focus(visit, project):
    project.flow(ORDER + STEPS)
    page = visit(START)
    expect(page.locator("form label")).to_have_text(["Note", "Price", "Count (optional)", "City", "Floor (optional)"])
    page.get_by_label("Price").fill("1,5")
    page.get_by_label("Floor").fill("2")
    button(page, "Start").click()
    expect(page.get_by_label("Note")).to_be_focused()
    expect(page.get_by_label("Note")).to_have_accessible_description("Fill in Note.")
    expect(page.get_by_label("Price")).to_have_accessible_description(re.compile("with a point and no commas"))
    expect(page.get_by_label("City")).to_have_accessible_description("Fill in City.")

    page.get_by_label("Price").fill("1.5")
    page.get_by_label("Floor").fill("")
    page.get_by_label("Note").fill("Soon")
    page.get_by_label("Note").press("Enter")
    assert inputs_of(project, page) == {"note": "Soon", "price": 1.5, "count": 3}


def test_a_draft_outlasts_back_a_reload_and_an_edit_of_the_flow_until_it_is_sent(visit, project):
    project.flow(ORDER + STEPS)
    page = visit(START)
    note = page.get_by_label("Note")
    note.fill("One")
    note.press("Shift+Enter")
    note.press_sequentially("Two")
    page.get_by_label("Price").fill("7")
    page.get_by_role("navigation").get_by_role("link", name="Inbox").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Inbox")
    page.go_back()
    expect(note).to_have_value("One\nTwo")
    page.reload()
    expect(note).to_have_value("One\nTwo")
    project.flow(ORDER + "  gift: {type: boolean, default: false}\n" + STEPS)
    page.get_by_label("Gift").select_option(label="Yes")
    button(page, "Start").click()
    assert inputs_of(project, page) == {"note": "One\nTwo", "price": 7, "count": 3, "gift": True}
    page.go_back()
    expect(note).to_have_value("")


def test_run_again_fills_the_form(visit, project):
    inputs = {"note": "Soon", "price": 1.5, "count": 4, "home": {"city": "Oslo"}}
    project("run", project.flow(ORDER + STEPS), "--id", "r", *(f"-i{name}={value}" for name, value in inputs.items()))
    page = visit("run?id=r")
    link(page, "Run again").click()
    expect(page.get_by_label("City")).to_have_value("Oslo")
    expect(page.locator(".notice")).to_have_count(0)
    button(page, "Start").click()
    assert (inputs_of(project, page), project.lines()) == (inputs, ["a", "a"])


def test_a_file_is_uploaded_kept_in_the_draft_previewed_and_downloaded(visit, project):
    add_docs(project)
    project.flow(CHAIN)
    page = visit(START)
    button(page, "Start").click()
    expect(page.get_by_label("Doc")).to_have_accessible_description("Choose Doc.")
    page.get_by_label("Doc").set_input_files({"name": "信 1.txt", "mimeType": "text/plain", "buffer": b"hello"})
    expect(button(page, "Remove 信 1.txt")).to_be_visible()
    page.reload()
    button(page, "Start").click()

    outputs = page.get_by_role("region", name="The run").locator("[data-key=Outputs]")
    outputs.get_by_text("Preview").click()
    expect(outputs.locator(".file pre")).to_have_text("HELLO")
    with page.expect_download() as download:
        link(outputs, "信 1.txt").click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == ("信 1.txt", b"HELLO")
    link(page, "Run again").click()
    expect(button(page, "Remove 信 1.txt")).to_be_visible()
