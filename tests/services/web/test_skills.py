"""The page of the skills: faults, reloads, who pins what, contracts, search and versions."""

import json
import re

import pytest
from playwright.sync_api import expect

from browserkit import card, link
from kit import CHECKOUT, add_flow_skill, work
from promptkit import add_prompt

pytestmark = pytest.mark.services

ORDER = """
description: Ships a parcel.
effects: writes
inputs:
  to:
    type: object
    required: [city]
    properties: {city: {type: string, minLength: 2}, zip: {type: string, pattern: "^[0-9]+$"}}
  lines: {type: array, maxItems: 5, items: {type: object, properties: {count: {type: integer, minimum: 1, default: 1}}}}
outputs: {cost: number}
checks: [{that: outputs.cost > 0, message: Nothing is free., severity: warn}]
timeout: 30s
retry: {attempts: 4, backoff: 2s}
"""
USER = """
import skillpin
helper = skillpin.use("demo/work@1.0.0")
async def main():
    await helper()
"""


def test_a_fault_from_before_the_start_is_shown_and_each_change_has_its_own_state(visit, project):
    project.skill("late", "outputs: {}", "import no_such_library\ndef main(): pass", pack="other")
    project.skill("typo", "descriptoin: Slips.", "def main(): pass", pack="third")
    project.flow("steps:\n" + work("a"))
    page = visit("skills")
    faults = page.locator("main .faults .notice")
    expect(faults.filter(has_text="no_such_library")).to_contain_text("skill_packs/other/late/")
    expect(faults.filter(has_text="descriptoin")).to_contain_text("skill_packs/third/typo/skill.yaml:4")
    expect(page.get_by_role("navigation").get_by_label("2 faults")).to_be_visible()

    changes = page.get_by_role("table", name="Reloads").locator("tbody tr")
    project.write("skill_packs/other/late/code.py", "def main(): pass")
    expect(faults).to_have_count(1)
    project.write("skill_packs/other/late/code.py", "def main(:")
    expect(changes.first).to_contain_text(re.compile("Held back.*other/late/code.py"))
    project.flow("steps:\n" + work("b"))
    expect(changes.first.locator("td")).to_contain_text(["Live", "Changed flows/main.yaml"])
    expect(changes.first).not_to_contain_text("other")
    expect(changes.nth(1)).to_contain_text("Held back")


def test_a_skill_shows_who_pins_it_and_its_whole_contract_and_is_found_and_compared(visit, project):
    project.write("skillpin.yaml", f"packs: {json.dumps([str(CHECKOUT / 'skill_packs/logs'), 'skill_packs'])}")
    project.skill("ship", ORDER, "def main(to, lines): return 1")
    project.skill("caller", "outputs: {}", USER)
    project.skill("checked", "checks: [{uses: demo/work@1.0.0}]", "def main(): pass")
    add_prompt(project, "tools: [demo/work@1.0.0]", name="agent")
    add_flow_skill(project, "safe", "steps:\n  a: {uses: demo/checked@1.0.0, fallback: {uses: demo/work@1.0.0}}")
    project.flow("steps:\n  a: {uses: demo/safe@1.0.0}")
    for minor, inputs in enumerate(("{}", "{a: {default: 0}}", "{a: {default: 0}, b: {default: 0}}")):
        code = "def main(a=0, b=0): pass"
        project.skill("add", f"inputs: {inputs}", code, pack="sums", version=f"1.{minor}.0", folder=f"v{minor}")

    page = visit("skills?skill=logs/count")
    expect(page).to_have_title(re.compile("^logs/count · Skills"))
    link(card(page, "Pinned by"), "logs/report@1.0.0").click()
    expect(page).to_have_title(re.compile("^logs/report"))
    visit("skills?skill=demo/work", page)
    expect(card(page, "Pinned by").get_by_role("listitem")).to_have_text(
        [
            "demo/agent@1.0.0 as a tool",
            "demo/caller@1.0.0 by use at helper",
            "demo/checked@1.0.0 as a check",
            "demo/safe@1.0.0 as a fallback at a",
            "main indirectly flows/main.yaml",
        ]
    )

    page.get_by_label("Search").press_sequentially("PARC zip")
    expect(page.get_by_role("navigation", name="Skills").get_by_role("link")).to_have_text(["demo/ship1.0.0"])
    expect(page.get_by_label("Search")).to_have_value("PARC zip")
    expect(page.get_by_role("table", name="Inputs").locator("tbody tr")).to_have_text(
        [
            "toan object",
            "to.citya string, length at least 2",
            "to.zipa string, optional, matches ^[0-9]+$",
            "linesa list of objects, length at most 5",
            "lines[]an object",
            "lines[].countan integer, default 1, at least 1",
        ]
    )
    for text in ("EffectsWrites", "warns outputs.cost > 0Nothing is free.", "timeout30s", "attempts: 4, backoff: 2s"):
        expect(card(page, "demo/ship")).to_contain_text(text)

    visit("skills?skill=sums/add", page)
    comparison = page.get_by_role("region", name="Compare versions")
    expect(comparison.get_by_role("listitem")).to_have_text(['minor input "b" is new'])
    comparison.get_by_label("From").select_option(label="1.0.0")
    expect(comparison.get_by_role("listitem")).to_have_text(['minor input "a" is new', 'minor input "b" is new'])
