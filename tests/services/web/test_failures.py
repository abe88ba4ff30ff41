"""Runs that fail or are cut off, and what is done about them."""

import re

import pytest
from playwright.sync_api import expect

import skillpin
from browserkit import button, link, next_poll, node, status, step
from kit import add_flow_skill, finish, wait_for, work

pytestmark = pytest.mark.services

LOOP = """
steps:
  each: {uses: demo/inner@1.0.0, for_each: "${{ [0, 1, 0] }}", with: {fails: "${{ item }}"}}
"""
INNER = "steps:\n  deep: {uses: demo/work@1.0.0, with: {name: Mail, fails: '${{ inputs.fails }}'}}\n"


def test_resume_on_the_latest_code_is_refused_while_that_has_a_fault(visit, project):
    project.skill("calc", "outputs: {n: integer}", "def main():\n    return 1 // 0")
    project("run", project.flow("steps:\n  calc: {uses: demo/calc@1.0.0}"), "--id", "r")
    page = visit("run?id=r")
    button(page, "Resume").click()  # So the server has the code that it will call the last good one.
    wait_for(lambda: project("runs", "r", "--json").json["steps"]["calc"]["attempts"] == 2, pause=0.2)
    project.write("skill_packs/demo/calc/code.py", "def main(:\n    return 1")
    wait_for(lambda: "keeps serving" in visit.server.log.read_text())
    button(page, "Resume on the latest code").click()
    expect(page.locator(".heading").get_by_role("alert")).to_contain_text(
        re.compile(r"latest code has faults.*calc/code.py:1", re.S)
    )
    run = project("runs", "r", "--json").json
    assert (run["steps"]["calc"]["attempts"], run["warnings"]) == (2, [])

    project.write("skill_packs/demo/calc/code.py", "def main():\n    return 1")
    button(page, "Resume on the latest code").click()
    expect(status(page)).to_have_text("Succeeded")


def test_a_step_whose_process_is_killed_is_interrupted_and_the_wait_is_a_gap(visit, project):
    process = project.start("run", project.flow("steps:\n" + work("a") + work("b", "needs: a", gate="go")), "--id", "r")
    try:
        wait_for(lambda: "b" in project.lines())
        page = visit("run?id=r&step=b")
        expect(node(page, "b: Running")).to_be_visible()
    finally:
        process.kill()
        finish(process)
    timeline = page.get_by_role("group", name="Timeline")
    expect(node(page, "b: Interrupted")).to_be_visible()
    expect(timeline.locator(".took").last).to_have_text("interrupted")
    expect(page.locator("main .icon.running")).to_have_count(0)

    next_poll(page, "run")
    project.write("go", "")
    button(page, "Resume").click()
    expect(status(page)).to_have_text("Succeeded")
    with skillpin.Project() as opened:
        run = opened.get_run("r")
    (gap,) = run.gaps
    assert run.steps["b"]["seconds"] >= gap["seconds"] > 1
    expect(timeline).to_contain_text(re.compile(r"Stood still\d+\.\d s"))
    took = re.search(
        r"took at least ([\d.]+) (m?s), and stood still for at most", page.locator(".heading").inner_text()
    )
    assert float(took[1]) / (1000 if took[2] == "ms" else 1) == pytest.approx(run.seconds, abs=0.06)


def test_a_failed_loop_opens_on_its_deepest_cause_and_its_filter_tells_the_truth(visit, project):
    add_flow_skill(project, "inner", INNER, "inputs: {fails: integer}")
    project("run", project.flow(LOOP), "--id", "r")
    page = visit("run?id=r")
    expect(step(page).get_by_role("heading", level=2)).to_have_text("each[1].deep")
    expect(page.locator("main > .notice")).to_contain_text("Failed at each[1].deepMail is down")
    link(page.locator("main > .notice"), "each").click()
    step(page).get_by_role("combobox").select_option(label="Failed (1)")
    expect(step(page).get_by_role("table", name="Items").get_by_role("link")).to_have_text(["Item 1"])

    button(page, "Resume").click()
    expect(step(page)).to_contain_text("No item has the status failed now.")
    link(page, "Show all items").click()
    expect(step(page).get_by_role("table", name="Items").get_by_role("link")).to_have_count(3)
    for path in ("nope", "each[3]", "each[0].nope"):
        visit(f"run?id=r&step={path}", page)
        expect(step(page)).to_have_text(re.compile(rf"^{re.escape(path)}(Up)?This run has no such step"))


def test_long_names_of_steps_can_be_told_apart(visit, project):
    names = [f"download_the_monthly_{what}_report_from_the_archive" for what in ("sales", "costs")]
    names += [f"send_the_finished_letter_to_customer_{number}" for number in (1, 2)]
    project("run", project.flow("steps:\n" + "".join(map(work, names))), "--id", "r")
    page = visit("run?id=r")
    expect(page.locator(".node .name")).to_have_text([re.compile(part) for part in ("sales", "costs", "_1$", "_2$")])
    assert page.locator(".timeline .name").evaluate_all(
        "all => all.every((each) => each.scrollWidth <= each.clientWidth)"
    )


def test_rerun_from_here_says_first_what_writes_again(visit, project):
    project("run", project.flow("steps:\n" + work("a") + work("b", "needs: a")), "--id", "r")
    page = visit("run?id=r&step=b")
    with page.expect_event("dialog") as asked:
        button(page, "Rerun from here").click(no_wait_after=True)
    assert "b: demo/work@1.0.0" in asked.value.message
    asked.value.dismiss()
    next_poll(page, "summary")
    assert project.lines() == ["a", "b"]

    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Rerun from here").click()
    expect(page).not_to_have_url(re.compile("id=r&"))
    expect(node(page, "b: Succeeded")).to_be_visible()
    node(page, "a: Succeeded").click()
    expect(step(page).locator(".facts")).to_contain_text("Reused fromr")
    assert project.lines() == ["a", "b", "b"]
