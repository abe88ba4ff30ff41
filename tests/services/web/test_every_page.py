"""Every page, in both themes and at both widths: it fits, and axe-core finds no serious fault in it.

With SKILLPIN_TEST_SCREENSHOTS, a picture of each is saved in that folder.
"""

import os
import subprocess
import tarfile

import pytest
from playwright.sync_api import expect

from browserkit import WIDTHS, button
from filekit import add_docs
from kit import add_flow_skill, work
from once import once

pytestmark = pytest.mark.services

AXE = "axe-core@4.14.1"
FAULTS = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"] });
  const serious = violations.filter((each) => ["serious", "critical"].includes(each.impact));
  return serious.map((each) => `${each.id}: ${each.nodes.map((node) => node.html.slice(0, 150))}`);
}"""
ORDER = """
description: Refunds an order.
inputs:
  customer: {type: string, description: Who gets the money.}
  amount: {type: number, default: 40}
  receipt: {type: file, optional: true}
  home: {type: object, optional: true, properties: {city: {type: string}}, required: [city]}
steps:
  look_up_the_order_in_the_old_archive: {uses: demo/work@1.0.0, with: {name: "${{ inputs.customer }}"}}
  pay: {uses: demo/work@1.0.0, needs: look_up_the_order_in_the_old_archive, approve: "Refund 40 EUR?", with: {name: Bank}}
  chart: {uses: docs/make@0.1.0, needs: pay, with: {name: chart.svg, text: '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40"><rect width="60" height="40" fill="teal"/></svg>'}}
outputs:
  report: "# Refund\\n\\n| Item | Sum |\\n|---|--:|\\n| **Lamp** | 40 |\\n\\nSee [the terms](https://example.org)."
  chart: ${{ steps.chart.outputs.result }}
"""
LOOP = "steps:\n  each: {uses: demo/work@1.0.0, for_each: '${{ [0, 9, 0] }}', with: {name: Mail, fails: '${{ item }}'}}"
PRICE = """
description: Adds up the lines of an order.
effects: none
inputs: {lines: {type: array, minItems: 1, items: {type: object, properties: {amount: {type: number, minimum: 0}}}}}
outputs: {total: number}
checks: [{that: outputs.total >= 0, message: A total is never negative.}]
retry: {attempts: 2, backoff: 1s}
"""
QUOTE = """
steps:
  price: {uses: shop/price@1.0.0, canary: {uses: shop/price@1.1.0, share: 0%}, with: {lines: [{amount: 66.02}]}}
outputs: {total: "${{ steps.price.outputs.total }}"}
"""
# By name, the address of a page and a text that it has once it is loaded.
PAGES = {
    "runs": ("runs", "Waits for 1 answer"),
    "succeeded": ("run?id=paid&step=pay", "Stood still"),
    "paused": ("run?id=open", "rejected before"),
    "failed": ("run?id=broken", "Failed at"),
    "loop": ("run?id=broken&step=each", "Item 1"),
    "start": ("start?name=flow__order", "Fill in Customer."),
    "inbox": ("inbox", "The run's inputs"),
    "skills": ("skills?skill=demo/work", "Pinned by"),
    "versions": ("skills?skill=shop/price&q=shop", "Compare versions"),
    "upgrades": ("upgrades", "differs in 1 run"),
    "health": ("health", "Skill version"),
    "filtered": ("runs?skill=demo/work@1.0.0&error=DOWN", "mailing"),
    "schedules": ("schedules", "Sleeping runs"),
    "unknown": ("run?id=none", "Nothing to show"),
}


@pytest.fixture
def axe(tmp_path_factory):
    def fetch(folder):
        subprocess.run(["npm", "pack", "--silent", AXE], cwd=folder, check=True, capture_output=True)

    with tarfile.open(next(once(tmp_path_factory, "axe", fetch).glob("*.tgz"))) as package:
        return package.extractfile("package/axe.min.js").read().decode()


def fill_journal(project):
    add_docs(project)
    add_flow_skill(project, "inner", "steps:\n" + work("a"))
    project.flow("on: {schedule: '0 3 * * *'}\nsteps:\n  nap: {uses: std/sleep@1.0.0, with: {duration: 3d}}", "nightly")
    project("run", "flows/nightly.yaml")
    project("run", project.flow(LOOP, "mailing"), "--id", "broken")
    for run_id in ("paid", "open"):
        project("run", project.flow(ORDER, "order"), "--id", run_id, "-i", "customer=Bo Li")
    project("answer", "paid", "yes")
    project("answer", "open", "no", "--reason", "The receipt is missing.")
    project("resume", "open")
    for version, discount in (("1.0.0", 0.1), ("1.1.0", 0.15)):
        code = f"def main(lines): return round(sum(line['amount'] for line in lines) * (1 - {discount}), 2)"
        project.skill("price", PRICE, code, pack="shop", version=version, folder=f"v{version[2]}")
    project("run", project.flow(QUOTE, "quote"))
    project.write("skillpin.yaml", "durability: normal\nalerts: {failure_rate: 5%}")


@pytest.mark.parametrize(
    ("width", "theme"),
    [
        ("desktop", "light"),
        ("phone", "dark"),
        pytest.param("desktop", "dark", marks=pytest.mark.long),
        pytest.param("phone", "light", marks=pytest.mark.long),
    ],
)
def test_every_page_fits_and_is_accessible(visit, project, axe, width, theme):
    fill_journal(project)
    visit.serve(env={"SKILLPIN_TOKEN": "a-long-random-text"})
    page = visit.new_page()
    page.emulate_media(color_scheme=theme, reduced_motion="reduce")
    visit("", page)
    page.evaluate(axe)
    found = {}

    def examine(name):
        found[name] = page.evaluate(FAULTS)
        if page.evaluate("document.documentElement.scrollWidth") > WIDTHS[width]["width"]:
            found[name].append("It is too wide.")
        if folder := os.environ.get("SKILLPIN_TEST_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}-{theme}.png", full_page=True)

    page.get_by_label("Token").fill("a-long-random-text")
    examine("sign-in")
    button(page, "Sign in").click()
    expect(button(page, "Sign out")).to_be_visible()
    for name, (address, text) in PAGES.items():
        visit(address, page)
        if name == "start":
            button(page, "Start").click()
        if name == "upgrades":
            button(page, "Replay the last 7 days").click()
        expect(page.locator("main")).to_contain_text(text)
        examine(name)
    assert not any(found.values()), "\n".join(f"{name}: {faults}" for name, faults in found.items())
