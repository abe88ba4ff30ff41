"""The page in other places: on Temporal behind a TLS proxy, and in Firefox."""

import ssl
import subprocess

import pytest
from playwright.sync_api import expect

import debian
from browserkit import WIDTHS, Visit, button, link, node, press, status, step, watched_page
from kit import add_work
from scripted import ScriptedModel
from temporal_kit import OnTemporal
from tls_proxy import tls_proxy

pytestmark = pytest.mark.services

FLOW = (
    "inputs: {note: string}\nsteps:\n"
    + '  pay: {uses: demo/work@1.0.0, approve: Pay it, with: {name: "# Paid\\nin **full**"}}\n'
)
TOKEN = "a-long-random-text"


def start_and_approve(page):
    page.get_by_label("Token").fill(TOKEN)
    button(page, "Sign in").click()
    link(page, "Start a run").click()
    page.get_by_label("Flow or skill").select_option(label="main")
    page.get_by_label("Note").fill("Soon")
    page.get_by_label("Note").press("Enter")
    press(page, "Approve")
    expect(status(page)).to_have_text("Succeeded")
    node(page, "pay: Succeeded").click()
    expect(step(page).locator("[data-key=Outputs] .markdown strong")).to_have_text("full")


def test_a_run_with_a_model_on_temporal_behind_a_tls_proxy(project, temporal, new_page):
    project = OnTemporal(project.root, temporal)
    add_work(project)
    project.write(
        "skill_packs/demo/guess/skill.yaml", "name: guess\nversion: 1.0.0\nprompt: p.md\noutputs: {n: integer}"
    )
    project.write("skill_packs/demo/guess/p.md", "Guess.")
    project.flow(FLOW + "  guess: {uses: demo/guess@1.0.0}\n")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(request.split(), check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain("cert.pem", "key.pem")

    with ScriptedModel() as model, Visit(project, new_page) as visit:
        model.script = lambda request: {"n": 1}
        project.write("skillpin.yaml", model.settings())
        server = visit.serve("--worker", env={"SKILLPIN_TOKEN": TOKEN})
        with tls_proxy(server.url.removeprefix("http://"), context) as address:
            page = new_page()
            page.goto(f"https://{address}")
            start_and_approve(page)
            expect(page.locator(".heading")).to_contain_text("tokens: 100 in, 10 out")
            assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
            page.close()
        model.shutdown()


def test_in_firefox(project, playwright, tmp_path_factory):
    add_work(project)
    project.flow(FLOW)
    program, env = debian.firefox(tmp_path_factory)
    loopback_only = {"network.dns.disabled": True, "network.proxy.type": 0}
    options = {"channel": "moz-firefox", "executable_path": program, "env": env, "firefox_user_prefs": loopback_only}
    troubles = []
    with playwright.firefox.launch(**options) as browser:
        context = browser.new_context(viewport=WIDTHS["desktop"])
        with Visit(project, lambda: watched_page(context, troubles)) as visit:
            visit.serve(env={"SKILLPIN_TOKEN": TOKEN})
            start_and_approve(visit())
    assert troubles == []
