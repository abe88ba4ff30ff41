"""The systemd unit and the Dockerfile of docs/deploying.md, as far as they can be tried without systemd or Docker."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from kit import CHECKOUT, serving

PAGE = (CHECKOUT / "docs/deploying.md").read_text()
UNIT = re.search(r'```ini title="skillpin.service"\n(.*?)```', PAGE, re.DOTALL)[1]
COMMANDS = {
    "unit": shlex.split(re.search("^ExecStart=(.*)", PAGE, re.MULTILINE)[1]),
    "image": json.loads(re.search("^CMD (.*)", PAGE, re.MULTILINE)[1]),
}
HEALTH_CHECK = json.loads(re.search("^HEALTHCHECK CMD (.*)", PAGE, re.MULTILINE)[1])


@pytest.mark.services
def test_systemd_finds_no_fault_in_the_unit(project):
    unit = project.write("skillpin.service", UNIT.replace(COMMANDS["unit"][0], sys.executable))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, timeout=60)
    assert verified.returncode == 0
    assert "skillpin.service" not in verified.stderr  # An unknown key or a bad value is only a warning.


@pytest.mark.parametrize("name", COMMANDS)
def test_the_command_serves_and_stops_as_its_supervisor_expects(project, name):
    _, command, option, port, *flags = COMMANDS[name]
    assert [command, option] == ["serve", "--http"]
    project.flow("steps:\n  a: {uses: std/template@1.0.0, with: {template: x}}")
    assert project("lock").code == 0
    on_loopback = [flag.replace("0.0.0.0", "127.0.0.1") for flag in flags]
    with serving(project, *on_loopback, env={"SKILLPIN_TOKEN": "t" * 32}) as server:
        probe = HEALTH_CHECK[-1].replace(f"http://127.0.0.1:{port}", server.url)
        assert server.url in probe
        subprocess.run([sys.executable, "-c", probe], check=True, timeout=60)
        server.terminate()
        assert f"SuccessExitStatus={server.wait(60)}\n" in UNIT
