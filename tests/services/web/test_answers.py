"""Questions and approvals: what a card says, and what becomes of an answer."""

import re

import pytest
from playwright.sync_api import expect

from browserkit import button, card, link, next_poll, press
from kit import work

pytestmark = pytest.mark.services

PAY = "inputs: {customer: string}\nsteps:\n" + work("pay", "approve: 'Refund it?'")
MANY = """
inputs: {names: "string[]"}
steps:
  ask: {uses: std/ask@1.0.0, for_each: "${{ inputs.names }}", with: {question: "Who is ${{ item }}?"}}
"""


@pytest.mark.parametrize("where", ["inbox", "run?id=r"])
def test_a_rejection_that_comes_second_is_told_who_has_approved(visit, project, where):
    project("run", project.flow(PAY), "--id", "r", "-i", "customer=Bo")
    first, second = visit(where), visit(where)
    second.get_by_label("Your name").fill("Grace")
    stale = re.compile(r"/ui/(inbox|run|question)\b")
    second.route(stale, lambda route: route.abort())  # The second tab has yet to hear of the first.
    press(first, "Approve")
    expect(card(first, "Refund it?").get_by_role("status").first).to_have_text("Approved by Ada (web view)")
    with second.expect_response("**/ui/answer"):
        button(second, "Reject").click()
    second.unroute(stale)

    notice = card(second, "Refund it?").get_by_role("alert")
    expect(notice).to_contain_text("Your rejection was not takenAda (web view) had approved this")
    next_poll(second, "summary")
    expect(notice).to_be_visible()
    assert project.lines() == ["pay"]


def test_rejected_and_cancelled_do_not_look_approved(visit, project):
    for name in ("yes", "no", "gone"):
        project("run", project.flow(PAY), "--id", name, "-i", f"customer=for-{name}")
    page = visit("inbox")
    expect(page.get_by_role("article")).to_have_count(3)
    project("answer", "yes", "yes")
    project("answer", "no", "no")
    project("cancel", "gone")
    expect(page.locator("article .badge")).to_have_text(
        [re.compile("^Approved by"), re.compile("^Rejected by"), "Its run was cancelled"]
    )
    expect(page.locator("article .badge")).to_contain_class(["succeeded", "failed", "cancelled"])
    expect(page.locator("article form")).to_have_count(0)


def test_a_rejection_has_a_reason_which_the_next_reviewer_sees(visit, project):
    project("run", project.flow(PAY), "--id", "r", "-i", "customer=Bo")
    page = visit("inbox")
    expect(page.get_by_role("article").locator('[data-key="The run\'s inputs"] dl')).to_have_text("CustomerBo")
    page.get_by_label("Reason").fill("Too much.")
    press(page, "Approve")
    expect(page.get_by_label("Reason")).to_have_accessible_description(re.compile("Remove it to approve"))
    press(page, "Reject")
    expect(page.get_by_role("article")).to_contain_text("Reason: Too much.")
    expect(link(page, "Main")).to_be_visible()

    visit("run?id=r", page)
    button(page, "Resume").click()
    expect(card(page, "Needs approval")).to_contain_text(re.compile(r"rejected beforeAda \(web view\), .*: Too much."))
    assert project.lines() == []


def test_a_draft_on_the_second_page_outlasts_an_answer_on_the_first(visit, project):
    run = project("run", project.flow(MANY), "--json", "-i", f"names={[f'n{n}' for n in range(54)]}").json
    page = visit("inbox?offset=50")
    first = page.get_by_role("article").first
    expect(first).to_contain_text(re.compile(r"step ask, item \d+"))
    asked = first.get_by_role("heading", level=2).inner_text()
    first.get_by_label("Your answer").fill("A friend")
    project("answer", run["id"], "Nobody", "--question", "q1")
    expect(page.get_by_text("53 questions to answer")).to_be_visible()

    mine = card(page, asked)
    expect(mine.get_by_role("status").first).to_have_text("Needs an answer")
    expect(mine.get_by_label("Your answer")).to_have_value("A friend")
    press(mine, "Send the answer")
    expect(mine.get_by_role("status").first).to_have_text("Answered by Ada (web view)")
    expect(mine.locator('[data-key="The answer"] .value')).to_have_text("A friend")


def test_an_answer_that_is_left_empty_gets_its_default(visit, project):
    three = "{type: integer, default: 3}"
    schemas = {"bare": three, "field": f"{{type: object, properties: {{n: {three}}}}}"}
    steps = [
        f"  {name}: {{uses: std/ask@1.0.0, with: {{question: A {name}, schema: {schema}}}}}\n"
        for name, schema in schemas.items()
    ]
    project("run", project.flow("steps:\n" + "".join(steps)), "--id", "r")
    page = visit("inbox")
    for name in schemas:
        expect(card(page, f"A {name}")).to_contain_text("If left empty: 3")
        press(card(page, f"A {name}"), "Send the answer")
        expect(card(page, f"A {name}")).to_contain_text("Answered by")
    assert sorted(repr(each["answer"]) for each in project("runs", "r", "--json").json["answers"]) == ["3", "{'n': 3}"]
