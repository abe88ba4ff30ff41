"""The page that answers "may I move this pin?"."""

import os

import pytest
from playwright.sync_api import expect

from browserkit import button, card, link
from kit import build_wheel, distribution, skill_files, wait_for
from webkit import Page

pytestmark = pytest.mark.services

PRICE = "import acme_rates\ndef main(amount, rounded=True): return round(amount * (1 - {} * (amount > 50)), 2)"
INVOICE = """
inputs: {amount: number}
steps:
  price: {uses: billing/price@1.0.0, with: {amount: "${{ inputs.amount }}"}}
outputs: {total: "${{ steps.price.outputs.total }}"}
"""
STUCK = """
import os, pathlib, time
def main():
    pathlib.Path("pid.new").write_text(str(os.getpid()))
    os.rename("pid.new", "pid")
    while not os.path.exists("crash"):
        time.sleep(0.01)
    os._exit(7)
"""
TOKENS = "access:\n  tokens:\n    ada: {token: the-token-of-ada, role: admin}\n    vera: {token: the-token-of-vera, role: viewer}"


def release(env, version, discount, more_inputs=""):
    contract = f"effects: none\ninputs: {{amount: number{more_inputs}}}\noutputs: {{total: number}}"
    files = {
        **skill_files("price", contract, PRICE.format(discount), version),
        **skill_files("book", "effects: writes", f"def main(): print({version!r}, file=open('log', 'a'))", version),
        **skill_files("greet", "effects: none", "def main(): pass", version),
    }
    rates = distribution(env.folder / f"rates-{version}", "acme-rates", version, {})
    env.install(env.release("billing", version, files, ["acme-rates"]), build_wheel(rates, env.wheels))


def is_alive(pid):
    return os.path.exists(f"/proc/{pid}")


def test_a_pin_shows_its_changes_its_libraries_and_a_replay_and_no_file_changes(visit, project, env):
    release(env, "1.0.0", 0.1)
    project.flow(INVOICE, "invoice")
    project.flow("steps:\n  a: {uses: billing/book@1.0.0}", "booking")
    project.flow("steps:\n  a: {uses: billing/greet@1.0.0}", "greeting")
    script = """if True:
        import asyncio, skillpin
        with skillpin.Project() as project:
            project.lock()
            for id, amount in (("small", 20), ("large", 66.02)):
                asyncio.run(project.run("flows/invoice.yaml", {"amount": amount}, id=id))
            for name in ("booking", "greeting"):
                asyncio.run(project.run(f"flows/{name}.yaml", id=name))
    """
    assert project.start_python("-c", script).communicate()[1] == ""
    release(env, "1.1.0", 0.15, ", rounded: {default: true}")
    files = [*(project.root / "flows").iterdir(), project.root / "skillpin.lock", project.root / "log"]
    before = [file.read_bytes() for file in files]

    page = visit("upgrades")
    price, book, greet = (
        page.get_by_role("region", name=f"billing/{name}@1.0.0 to 1.1.0") for name in ("price", "book", "greet")
    )
    expect(price).to_contain_text('minor input "rounded" is new')
    expect(price).to_contain_text("Fits, but is not replayed flows/invoice.yaml:3")
    expect(page.get_by_role("table", name="Libraries").get_by_role("cell")).to_have_text(
        ["acme-rates", "1.0.0", "1.1.0"]
    )

    button(page, "Replay the last 7 days").click()
    expect(price).to_contain_text("Held back by the replay")
    expect(book).to_contain_text("could not judge 1 of 1 runs")
    expect(greet).to_contain_text("May move")
    total = page.get_by_role("table", name="total")
    expect(total.get_by_role("cell")).to_have_text(["59.42", "56.12", "large"])
    expect(link(total, "large")).to_have_attribute("href", "#/run?id=large")
    expect(link(page.get_by_role("list", name="Could not be judged"), "booking")).to_be_visible()
    assert [file.read_bytes() for file in files] == before

    project.flow("steps:\n  b: {uses: billing/greet@1.0.0}", "greeting")
    expect(card(page, "billing")).to_contain_text("this replay is no evidence")
    expect(greet).to_contain_text("Fits, but is not replayed")


def test_a_replay_is_for_admins_one_at_a_time_and_cannot_harm_the_server(visit, project):
    project.write("skillpin.yaml", TOKENS)
    project.skill("it", "effects: none", "def main(): pass", folder="old")
    project.skill("it", "effects: none", STUCK, version="1.1.0", folder="new")
    project.skill("risky", "effects: none", "def main(): pass", pack="other", folder="old")
    project.skill("risky", "effects: none", "def main(): raise ValueError", pack="other", version="2.0.0", folder="new")
    trial = "steps:\n  a: {uses: other/risky@1.0.0, canary: {uses: other/risky@2.0.0, share: 100%, halt: 1}}"
    project("run", project.flow("steps:\n  a: {uses: demo/it@1.0.0}"))
    for run_id in ("tried", "after"):
        project("run", project.flow(trial, "trial"), "--id", run_id)
    server = visit.serve()
    page = visit.new_page()

    def sign_in(name):
        assert page.request.post(f"{server.url}/ui/session", data={"token": f"the-token-of-{name}"}).ok
        page.goto("about:blank")
        visit("upgrades", page)

    sign_in("vera")
    expect(card(page, "demo/it")).to_contain_text("An admin can start a replay.")
    expect(page.locator("main").get_by_role("button")).to_have_count(0)
    stable, canary = page.get_by_role("table", name="Arms of a in trial").locator("tbody tr").all()
    expect(stable.get_by_role("cell")).to_contain_text(["Stable other/risky@1.0.0", "1", "0%"])
    expect(canary.get_by_role("cell")).to_contain_text(["Canary other/risky@2.0.0", "1", "100%"])
    expect(page.get_by_role("region", name="other/risky@1.0.0 to 2.0.0")).to_contain_text("Cannot move")
    visit("health", page)
    expect(link(page.locator(".notice"), "tried")).to_have_attribute("href", "#/run?id=tried")

    sign_in("ada")
    button(page, "Replay the last 7 days").click()
    expect(card(page, "demo/it").get_by_role("status")).to_have_text("0 of 1 runs of this flow")
    pid = wait_for(lambda: project.lines("pid"))[0]
    with Page(server.url) as client:
        client.headers["Authorization"] = "Bearer the-token-of-ada"
        assert client.post("/ui/replay", json={"pack": "other", "since": "7d"}).json()["error"]["code"] == "busy"

    # Another replica knows nothing of it.
    def without_replays(route):
        route.fulfill(json={**route.fetch().json(), "replays": []})

    page.route("**/ui/upgrades?*", without_replays, times=2)
    for _ in range(2):
        page.wait_for_event("response", lambda response: "/ui/upgrades" in response.url)
    assert button(page, "Stop").is_visible()

    button(page, "Stop").click()
    expect(card(page, "demo/it")).to_contain_text("It was stopped.")
    wait_for(lambda: not is_alive(pid))
    project.write("crash", "")
    button(page, "Replay the last 7 days").click()
    expect(card(page, "demo/it")).to_contain_text("Its process exited with code 7.")
