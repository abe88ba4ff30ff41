"""The page of a run on Temporal, with a model's step, behind a TLS proxy."""

import ssl
import subprocess

import pytest
from playwright.sync_api import expect

from browserkit import Visit, button, link, node, press, status, step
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
            expect(page.locator(".heading")).to_contain_text("tokens: 100 in, 10 out")
            assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
            page.close()
        model.shutdown()
