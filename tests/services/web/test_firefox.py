"""The page in conda-forge's Firefox. Playwright drives only its own build, so this speaks WebDriver to geckodriver."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress

import httpx2
import pytest

from kit import add_work, serving, wait_for

pytestmark = [pytest.mark.services, pytest.mark.long]

ENTER = "\ue007"
FLOW = """
inputs: {note: string, price: number}
steps:
  pay: {uses: demo/work@1.0.0, approve: Pay it, with: {name: "# Paid\\nin **full**"}}
"""


class Firefox(httpx2.Client):
    """A session of WebDriver."""

    def call(self, path, **body):
        response = self.post(path, json=body)
        assert response.is_success, response.text
        return response.json()["value"]

    def find(self, xpath):
        """The path of an element, once it is there."""
        (element,) = self.call("element", using="xpath", value=xpath).values()
        return f"element/{element}"

    def click(self, tag, text):
        self.call(self.find(f"//{tag}[normalize-space() = '{text}']") + "/click")

    def fill(self, label, text):
        field = self.find(f"//*[@id = //label[. = '{label}']/@for]")
        self.call(f"{field}/clear")
        self.call(f"{field}/value", text=text)


@pytest.fixture
def firefox(tmp_path):
    assert shutil.which("micromamba"), "This test needs micromamba, to install Firefox."
    folder = tmp_path / "firefox"
    packages = ["firefox", "geckodriver", "gtk3", "alsa-lib"]
    subprocess.run(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "binary": str(folder / "bin/FirefoxApp/firefox"),
        "args": ["-headless"],
        "prefs": {"network.dns.disabled": True, "network.proxy.type": 0},  # So it stays on loopback.
    }
    capabilities = {"moz:firefoxOptions": options, "timeouts": {"implicit": 30_000}}

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    env = {**os.environ, "LD_LIBRARY_PATH": str(folder / "lib")}
    driver = subprocess.Popen([folder / "bin/geckodriver", "--port", str(port)], env=env)
    try:
        wait_for(is_listening, pause=0.1)
        with Firefox(base_url=f"http://127.0.0.1:{port}", timeout=120, verify=False) as browser:
            session = browser.call("session", capabilities={"alwaysMatch": capabilities})["sessionId"]
            browser.base_url = address = f"http://127.0.0.1:{port}/session/{session}"
            try:
                yield browser
            finally:
                browser.delete(address)
    finally:
        driver.terminate()
        driver.wait()


def test_a_person_signs_in_starts_a_run_approves_it_and_reads_its_result(project, firefox):
    add_work(project)
    project.flow(FLOW)
    with serving(project, env={"SKILLPIN_TOKEN": "a-long-random-text"}) as server:
        firefox.call("url", url=f"{server.url}/#/start?name=flow__main")
        firefox.fill("Token", "a-long-random-text" + ENTER)
        firefox.fill("Price", "1,5")
        firefox.fill("Note", "Soon" + ENTER)
        firefox.find("//p[contains(., 'with a point and no commas')]")
        firefox.fill("Price", "1.5" + ENTER)
        firefox.fill("Your name", "Ada")
        firefox.click("button", "Approve")
        firefox.click("a[@class = 'succeeded']/span", "pay")
        firefox.find("//*[@data-key = 'Outputs']//strong[. = 'full']")
    assert project("runs", "--json").json["runs"][0]["answers"][0]["by"] == "web:Ada"
