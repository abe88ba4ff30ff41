"""A plugin that pip installs can do all that a built-in one does, with public imports alone."""

import ast
from pathlib import Path

import httpx2
import pytest

from kit import finish, serving, wait_for
from promises.public_members import read_api

pytestmark = pytest.mark.cold

SOURCE = Path(__file__).with_name("acme_audit.py").read_text(encoding="utf-8")
LABELS = "import skillpin\n@skillpin.hookimpl\ndef acme_label(team): return team.upper()"


def test_it_uses_only_public_names():
    api = read_api()
    used = set()
    for node in ast.walk(ast.parse(SOURCE)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("skillpin"):
            used |= {(node.module, alias.name) for alias in node.names}
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "skillpin":
            used.add(("skillpin", node.attr))
    assert len(used) > 5
    assert [(module, name) for module, name in used if name not in api.get(module, ())] == []


@pytest.fixture
def audited(project, env):
    env.install_plugin("audit", SOURCE)
    env.install_plugin("labels", LABELS)
    project.skill("double", "inputs: {n: integer}\noutputs: {n: integer}", "def main(n: int): return n * 2")
    project.flow("ticket: T-1\nsteps:\n  a: {uses: demo/double@1.0.0, with: {n: 2}, team: billing}")
    return project


def test_it_adds_keys_a_check_middleware_a_hook_an_engine_and_a_command(audited):
    assert audited("run", "flows/main.yaml").code == 0
    audited.write("skillpin.yaml", "engine: {inline: true}")
    assert audited("run", "flows/main.yaml", "--json").json["status"] == "succeeded"
    audit = "demo/double@1.0.0 BILLING {'n': 4}"
    assert audited.lines("audit.log") == [audit, "engine", audit]

    assert audited("audit", "--json").json == {"runs": 2, "faults": []}
    audited.flow("steps:\n  a: {uses: demo/double@1.0.0, with: {n: 2}}")
    assert audited("check", "--json").codes == ["no-ticket"]


def test_it_adds_a_guarded_route_and_a_worker_task(audited):
    worker = audited.start("worker")
    try:
        with serving(audited, env={"SKILLPIN_TOKEN": "a-long-enough-token"}) as server:
            url = f"{server.url}/audited/demo__double"
            assert httpx2.post(url, json={"n": 3}, verify=False).status_code == 401
            headers = {"Authorization": "Bearer a-long-enough-token"}
            assert httpx2.post(url, json={"n": 3}, headers=headers, verify=False, timeout=60).json() == {"n": 6}
        wait_for(lambda: "patrolling 1" in audited.lines("audit.log"))
    finally:
        worker.terminate()
        finish(worker)
