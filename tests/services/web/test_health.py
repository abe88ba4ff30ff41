"""The figures are those of `stats`, and lead to the runs that they count."""

import re

import pytest
from playwright.sync_api import expect

from browserkit import link
from kit import work

pytestmark = pytest.mark.services


def test_figures_read_as_in_stats_and_lead_to_their_runs(visit, project):
    project.write("skillpin.yaml", "durability: normal\nalerts: {retry_rate: 5%}")
    project.skill("other", "outputs: {}", "import skillpin\ndef main(): raise skillpin.SkillError('No.', 'DOWN')")
    flows = {
        "failed": work("a", fails=9),
        "tolerated": work("a", "on_failure: continue", fails=9),
        "retried": work("a", "retry: {attempts: 2, backoff: 1ms}", fails=1),
        "elsewhere": "  a: {uses: demo/other@1.0.0}",
    }
    for name, steps in flows.items():
        project("run", project.flow(f"steps:\n{steps}", name), "--id", f"run-{name}")

    page = visit("health?of=demo/work@1.0.0")
    printed = [re.split(" {2,}", line.strip()) for line in project("stats").out.splitlines()]
    skills = page.get_by_role("table", name="Skill version")
    row = skills.get_by_role("row").filter(has_text="demo/work")
    expect(row.get_by_role("cell")).to_have_text(next(cells for cells in printed if cells[0] == "demo/work@1.0.0"))
    titles = next(cells for cells in printed if cells[0] == "SKILL")
    assert [title.upper() for title in skills.locator("th").all_inner_texts()][1:] == titles[1:]

    listed = page.get_by_role("table", name="Runs").locator("code")
    link(page.locator(".notice p").filter(has_text="skill demo/work@1.0.0"), "Show the runs").click()
    expect(listed).to_have_text(["run-retried"])
    page.go_back()
    link(page.get_by_role("table", name="Error"), "DOWN").click()
    expect(listed).to_have_text(["run-tolerated", "run-failed"])
    expect(page.get_by_label("Version")).to_have_value("1.0.0")
    expect(page.get_by_label("Error code")).to_have_value("DOWN")
    page.get_by_label("Skill", exact=True).select_option("demo/other")
    expect(listed).to_have_text(["run-elsewhere"])
    page.get_by_label("Error code").fill("exception")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("No such runs")
