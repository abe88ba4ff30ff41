"""The main things that a person does on each page."""

import json
import re

import pytest
from playwright.sync_api import expect

from browserkit import MARKUP, button, link, node, status, step
from kit import Folder, add_flow_skill, add_work, finish, serving, work
from oidckit import identity_provider
from scripted import ScriptedModel
from webkit import Page

pytestmark = pytest.mark.services

TOKEN = "a-long-random-text"
SHIP = """
inputs:
  note: string
  count: {type: integer, default: 1}
  speed: {enum: [slow, fast], default: slow}
  labels: {type: array, items: {type: string}, default: []}
steps:
  pack: {uses: demo/work@1.0.0, with: {name: "${{ inputs.note }}", gate: packed}}
  send: {uses: demo/work@1.0.0, approve: Send it?, with: {name: "${{ steps.pack.outputs.name }}"}}
  bill: {uses: demo/work@1.0.0, needs: send, retry: {attempts: 2, backoff: 1ms}, with: {name: Billing, fails: 2}}
"""
ASK = """
import skillpin
async def main(ctx: skillpin.Context):
    ctx.log.info("Asking the <b>desk</b>")
    fields = {"amount": {"type": "integer", "maximum": 9, "multipleOf": 2}, "urgent": {"type": "boolean"}}
    answer = await ctx.ask("How much?", {"type": "object", "properties": fields, "required": ["amount"]})
    return answer["amount"]
"""
LOOP = """
inputs: {items: "integer[]"}
steps:
  each: {uses: demo/pick@1.0.0, for_each: "${{ inputs.items }}", with: {n: "${{ item }}"}, min_success: 0.5}
"""
PICK = "async def main(n):\n    assert n != 7777, 'not that one'\n    return n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each test has flows of its own in it."""
    project = Folder(tmp_path_factory.mktemp("web"))
    add_work(project)
    project.skill("ask", "outputs: {amount: integer}", ASK)
    project.skill("pick", "inputs: {n: integer}\noutputs: {n: integer}", PICK)
    project.write(
        "skill_packs/demo/guess/skill.yaml", "name: guess\nversion: 1.0.0\nprompt: p.md\noutputs: {n: integer}"
    )
    project.write("skill_packs/demo/guess/p.md", "Guess.")
    checked = work("y", "retry: {attempts: 2, backoff: 1ms}, checks: [{that: outputs.attempt > 1}]")
    add_flow_skill(project, "inner", "steps:\n  x: {uses: demo/guess@1.0.0}\n" + checked)
    project.skill("add", "inputs: {a: integer}", "def main(a): pass", pack="sums", folder="old")
    project.skill(
        "add", "inputs: {a: integer, b: {default: 0}}", "def main(a, b=0): pass", pack="sums", version="1.1.0"
    )
    project.flow("steps:\n  total: {uses: sums/add@1.0.0, with: {a: 1}}", "adding")
    project.flow(SHIP, "ship")
    project.flow(LOOP, "loop")
    project.flow("steps:\n  nest: {uses: demo/inner@1.0.0}", "nested")
    project.flow("steps:\n" + work("a") + work("b", "needs: a", gate="never"), "stuck")
    project.flow("steps:\n  ask: {uses: demo/ask@1.0.0}\n" + work("pay", "approve: 'Pay it?'"), "review")
    project.flow("steps:\n" + work("a", fails=9), "broken")
    project.flow("steps:\n" + work("a", "approve: 'Go on?'"), "keys")
    wide = "".join(work(f"a_step_with_a_long_name_{n}") for n in range(5))
    project.flow("steps:\n" + wide + work("ask", "approve: 'Fine?'", gate="x" * 300), "wide")
    with ScriptedModel() as model:
        model.script = lambda request: {"n": 1}
        project.write("skillpin.yaml", model.settings() + "alerts: {failure_rate: 5%}\ndurability: normal\n")
        with serving(project, env={"SKILLPIN_TOKEN": TOKEN}) as process:
            process.project = project
            yield process
        model.shutdown()


@pytest.fixture
def blank(new_page):
    return new_page()


@pytest.fixture
def page(blank, server):
    assert blank.request.post(f"{server.url}/ui/session", data={"token": TOKEN}).ok
    blank.goto(server.url)
    return blank


@pytest.fixture
def start(server):
    """Starts a flow, and gives the address of the run once that has a status."""

    def start(flow, status, **filled):
        run_id = routes.act("start", name=f"flow__{flow}", filled=filled)["id"]
        return f"{server.url}/#/run?id={routes.until(run_id, status)['id']}"

    with Page(server.url) as routes:
        routes.act("session", token=TOKEN)
        yield start


def test_a_run_is_started_watched_approved_read_and_resumed(page, server):
    link(page, "Start a run").click()
    page.get_by_label("Flow or skill").select_option(label="ship")
    page.get_by_label("Note").fill(MARKUP)
    page.get_by_label("Count").fill("1.5")
    page.get_by_label("Speed").select_option(label="fast")
    page.get_by_label("Labels").fill("red\nfragile")
    button(page, "Start").click()
    expect(page.get_by_label("Count")).to_have_accessible_description(re.compile("Count must be a whole number"))
    page.get_by_label("Count").fill("3")
    button(page, "Start").click()

    expect(node(page, "pack: Running")).to_be_visible()
    expect(node(page, "send: Pending")).to_be_visible()
    expect(page.get_by_role("region", name="The run").locator("dd")).to_contain_text(["3"])
    expect(page.get_by_role("region", name="The run").locator("li")).to_have_text(["red", "fragile"])
    server.project.write("packed", "")
    expect(node(page, "pack: Succeeded")).to_be_visible()
    expect(page.get_by_role("article")).to_contain_text(MARKUP)
    page.get_by_label("Your name").fill("Ada")
    button(page, "Approve").click()

    expect(status(page)).to_have_text("Failed")
    expect(page.locator("main > .notice")).to_have_text(
        re.compile(r"Failed at billBilling is downDOWNdemo/work@1\.0\.0digest \S+2 attempts")
    )
    expect(step(page).get_by_role("table", name="Attempts").locator("tbody tr")).to_have_count(2)
    expect(page.get_by_role("region", name="The run")).to_contain_text("Approved by Ada (web view)")
    node(page, "send: Succeeded").click()
    expect(step(page).locator("[data-key=Outputs]")).to_contain_text(MARKUP)
    expect(page.locator("main script, main img")).to_have_count(0)
    assert page.title().startswith("send · ship ")

    button(page, "Resume").click()
    expect(status(page)).to_have_text("Succeeded")


def test_the_token_is_asked_for_once(blank, server):
    blank.goto(f"{server.url}/#/skills")
    blank.get_by_label("Token").fill("another")
    blank.keyboard.press("Enter")
    expect(blank.get_by_text("That is not this server's token.")).to_be_visible()
    blank.get_by_label("Token").fill(TOKEN)
    blank.keyboard.press("Enter")
    expect(blank.get_by_role("heading", level=1)).to_have_text("Skills")
    blank.reload()
    expect(blank.get_by_role("heading", level=1)).to_have_text("Skills")
    assert blank.evaluate("document.cookie") == ""
    button(blank, "Sign out").click()
    expect(blank.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_people_sign_in_at_the_provider_and_are_offered_what_their_roles_allow(blank, project):
    add_work(project)
    project.flow("steps:\n" + work("pay", "approve: 'Pay it?', approver: other"), "wire")

    def sign_in(name, role):
        provider.visitor = {"sub": name, "roles": [role]}
        button(blank, "Continue with 127.0.0.1").click()

    with identity_provider() as provider:
        provider.login_url = f"http://localhost:{provider.port}"  # Another site, so that SameSite has its effect.
        project.write("skillpin.yaml", json.dumps({"access": {"oidc": provider.settings()}}))
        with serving(project) as server:
            blank.goto(server.url)
            sign_in("carl", "caller")
            expect(blank.get_by_role("alert").filter(has_text="no role that opens the web view")).to_be_visible()

            sign_in("ada", "admin")
            link(blank, "Start a run").click()
            blank.get_by_label("Flow or skill").select_option("flow__wire")
            button(blank, "Start").click()
            expect(blank.get_by_text("Another signed-in person than ada must approve it.")).to_be_visible()
            expect(button(blank, "Approve")).to_have_count(0)
            expect(blank.locator("header")).to_contain_text("ada (admin)")
            button(blank, "Sign out").click()

            sign_in("vera", "viewer")  # She comes back to the run's page.
            expect(blank.get_by_text("A reviewer can answer this.")).to_be_visible()
            expect(blank.locator("main form button, main a.button")).to_have_count(0)
            button(blank, "Sign out").click()

            sign_in("rita", "reviewer")
            expect(blank.get_by_text("As rita")).to_be_visible()
            expect(button(blank, "Cancel the run")).to_have_count(0)
            button(blank, "Approve").click()
            expect(status(blank)).to_have_text("Succeeded")
            expect(blank.get_by_role("region", name="The run")).to_contain_text("Approved by rita")
            expect(blank.get_by_text("from the web view by ada")).to_be_visible()
            assert blank.evaluate("document.cookie") == ""


def test_a_run_of_another_process_shows_and_can_be_cancelled(page, server):
    page.get_by_label("Status").select_option(label="Running")
    process = server.project.start("run", "flows/stuck.yaml")
    try:
        page.get_by_role("link", name="stuck").click()
        expect(node(page, "b: Running")).to_be_visible()
        page.once("dialog", lambda dialog: dialog.accept())
        button(page, "Cancel the run").click()
        expect(status(page)).to_have_text("Cancelled")
        assert finish(process).code == 1
    finally:
        process.kill()
    link(page, "Runs").click()
    page.get_by_label("Flow").select_option(label="stuck")
    expect(page.locator("tbody .badge")).to_have_text(["Cancelled"])
    page.get_by_label("Status").select_option(label="Failed")
    expect(page.get_by_text("No such runs")).to_be_visible()


def test_the_inbox_takes_answers_and_keeps_what_is_typed(page, start):
    address = start("review", "paused")
    page.get_by_role("link", name="Inbox").click()
    asking, paying = (page.get_by_role("article").filter(has_text=text) for text in ("How much?", "Pay it?"))
    asking.get_by_label("Amount").fill("3")
    asking.get_by_label("Your name").fill("Grace")
    button(asking, "Send the answer").click()
    expect(asking).to_contain_text("Amount must be a multiple of 2.")
    asking.get_by_label("Amount").fill("4")
    with page.expect_response("**/ui/inbox"):
        pass
    button(asking, "Send the answer").click()
    expect(asking.get_by_role("status").first).to_have_text("Answered by Grace (web view)")
    button(paying, "Reject").click()
    expect(paying.get_by_role("status").first).to_have_text("Rejected by Grace (web view)")
    page.goto(address)
    expect(page.get_by_text("Rejected by Grace (web view)")).to_be_visible()
    node(page, "ask: Succeeded").click()
    expect(step(page).locator("[data-key=Outputs] dd")).to_have_text("4")
    expect(step(page).locator("[data-key=Logs]")).to_contain_text("Asking the <b>desk</b>")


def test_a_nested_flow_opens_to_its_tokens_checks_and_feedback(page, start):
    page.goto(start("nested", "succeeded"))
    node(page, "nest: Succeeded").click()
    expect(step(page).locator(".facts")).to_contain_text("100 in, 10 out")
    link(page, "Open its flow").click()
    node(page, "y: Succeeded · 2 attempts").click()
    expect(step(page)).to_contain_text("outputs.attempt > 1 did not hold in attempt 1")
    page.get_by_text("Give feedback").click()
    page.get_by_label("Tag").fill("Wrong name")
    page.get_by_label("What it should have given").fill('{"name": "z"}')
    page.get_by_label("Your name").fill("Ada")
    button(page, "Record").click()
    expect(step(page).locator(".tag")).to_have_text("wrong-name")
    link(page, "nested").click()
    expect(node(page, "nest: Succeeded")).to_be_visible()


def test_skills_show_their_changes_their_users_and_an_edit_as_it_happens(page, server):
    page.get_by_role("link", name="Skills").click()
    page.get_by_role("link", name="sums/add").click()
    expect(page.get_by_role("article").get_by_role("heading", level=2)).to_have_text(
        ["sums/add@1.1.0", "sums/add@1.0.0"]
    )
    new, old = page.get_by_role("article").all()
    expect(page.get_by_role("region", name="Compare versions")).to_contain_text('minor input "b" is new')
    expect(new.get_by_role("table", name="Inputs").locator("code")).to_have_text(["a", "b"])
    expect(old).to_contain_text("adding at total")
    contract = server.project.read(file := "skill_packs/sums/add/skill.yaml")
    server.project.write(file, contract + "\ndescriptoin: Adds.")
    expect(page.locator("main .faults")).to_contain_text("descriptoin")
    expect(page.get_by_role("table", name="Reloads").locator(".badge").first).to_have_text("Held back")
    server.project.write(file, contract + "\ndescription: Adds two numbers.")
    expect(new).to_contain_text("Adds two numbers.")
    expect(page.locator("main .faults")).to_be_hidden()
    expect(page.get_by_role("table", name="Reloads").locator(".badge").first).to_have_text("Live")


def test_health_has_charts_and_the_alerts_that_are_breached(page, start):
    start("broken", "failed")
    page.get_by_role("link", name="Health").click()
    breach = page.locator(".notice p").filter(has_text="broken")
    expect(breach).to_contain_text("flow broken: failure_rate is 100%, over 5%")
    link(page.get_by_role("table", name="Flow"), "broken").click()
    expect(page.locator(".tiles dd")).to_contain_text(["1", "100%"])
    expect(page.get_by_role("figure").get_by_role("heading")).to_have_text(["Calls", "Rates", "Time"])
    expect(page.get_by_role("figure").get_by_label(re.compile(r"Succeeded: 0\sFailed: 1"))).to_have_count(1)
    expect(page.get_by_role("table", name="Error")).to_contain_text("DOWN")
    expect(page.get_by_role("navigation").get_by_label("alert")).to_be_visible()


def test_a_run_can_be_opened_and_approved_by_keyboard(page, start, server):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(60):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}")

    start("keys", "paused")
    page.goto(f"{server.url}/#/runs?flow=keys")
    tab_to(page.get_by_role("link", name="keys"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("Your name"))
    page.keyboard.type("Ada")
    tab_to(button(page, "Approve"))
    page.keyboard.press("Enter")
    tab_to(node(page, "a: Succeeded"))
    page.keyboard.press("Enter")
    expect(step(page).get_by_role("heading", name="Outputs")).to_be_visible()
    expect(node(page, "a: Succeeded")).to_be_focused()


@pytest.mark.parametrize("width", ["desktop"])
def test_steps_that_would_not_fit_side_by_side_stand_one_below_another(page, start):
    page.goto(start("wide", "paused"))
    expect(page.locator(".node")).to_have_count(6)
    assert page.locator(".graph").evaluate("graph => graph.scrollWidth - graph.clientWidth") == 0


def test_it_is_as_dark_as_the_system_until_it_is_told_otherwise(page):
    light, dark = "rgb(245, 246, 248)", "rgb(15, 18, 24)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    button(page, "Light or dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_it_says_so_while_the_server_cannot_be_reached(page):
    expect(page.get_by_role("heading", level=1)).to_have_text("Runs")
    page.route("**/ui/runs", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")
    page.unroute("**/ui/runs")
    expect(page.get_by_role("alert")).to_have_text("")


def test_a_loop_of_ten_thousand_items_is_one_node_and_comes_a_page_at_a_time(page, start):
    address = start("loop", "succeeded", items="\n".join(map(str, range(10_000))))
    with page.expect_response("**/ui/run?*") as loaded:
        page.goto(address)
    assert len(loaded.value.body()) < 30_000
    expect(page.locator(".node")).to_have_count(1)
    node(page, "each: Degraded · 1 of 10,000 failed").click()
    items = step(page).get_by_role("table", name="Items").get_by_role("link")
    expect(items).to_have_count(50)
    link(page, "Next").click()
    expect(items.first).to_have_text("Item 50")
    step(page).get_by_role("combobox").select_option(label="Failed (1)")
    expect(items).to_have_text(["Item 7777"])
    items.click()
    expect(step(page).locator(".notice")).to_contain_text("not that one")
