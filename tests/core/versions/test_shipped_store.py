"""`SKILLPIN_STORE`: the locked code, shipped with the project's files."""

import json
import shutil

import pytest

from kit import add_work, skill_files, work
from mcp_caller import HELLO, message
from sealed import sealed

WHO = "  who: {uses: text/who@1.0.0%s}\n"
OUTPUTS = "outputs: {who: '${{ steps.who.outputs.who }}'}\n"
PYTHON_FLOW = """
import skillpin
who = skillpin.use("text/who@1.0.0")
@skillpin.flow
async def script() -> str:
    return (await who())["who"]
"""


def release(env, version):
    files = skill_files("who", "outputs: {who: string}", f"def main(): return {version!r}", version)
    env.install("--find-links", env.release("text", version, files).parent, "acme-text")


def digests(store):
    return {entry.name for entry in store.iterdir()}


@pytest.fixture
def store(project, env, tmp_path):
    """What `sync` has stored for flows that are locked on 1.0.0. Then 2.0.0 was installed, and all else removed."""
    release(env, "1.0.0")
    project.flow("steps:\n" + WHO % "" + "  std: {uses: std/template@1.0.0, with: {template: x}}\n" + OUTPUTS)
    project.flow("steps:\n" + WHO % ", approve: 'Go?'" + OUTPUTS, "asks")
    project.write("flows/script.py", PYTHON_FLOW)
    assert project("lock").code == 0
    assert project("sync", env={"SKILLPIN_STORE": str(tmp_path / "store")}).code == 0
    release(env, "2.0.0")
    shutil.rmtree(env.wheels)
    shutil.rmtree(project.root / ".skillpin")
    return tmp_path / "store"


def test_a_locked_project_runs_from_read_only_files_with_no_wheels_and_no_network(project, store, tmp_path):
    places = {"home": tmp_path / "home", "store": store}
    for target in ("flows/main.yaml", "flows/script.py"):
        ran = sealed(project, "run", target, "--locked", **places)
        assert ran.out == "1.0.0\n", ran.err
    assert sealed(project, "run", "text/who", **places).out == "2.0.0\n"

    call = message("tools/call", 1, name="flow__main", arguments={})
    lines = [message("initialize", 0, **HELLO), message("notifications/initialized"), call]
    served = sealed(project, "serve", "--locked", stdin="".join(json.dumps(line) + "\n" for line in lines), **places)
    assert json.loads(served.out.splitlines()[-1])["result"]["structuredContent"] == {"who": "1.0.0"}
    assert sealed(project, "sync", **places).out == "text  1.0.0  already in the store\n"

    (tmp_path / "empty").mkdir()
    refused = sealed(project, "sync", "--json", home=places["home"], store=tmp_path / "empty")
    assert refused.codes == ["unwritable"]
    assert "SKILLPIN_STORE" in refused.json["faults"][0]["message"]


def test_an_unfinished_run_keeps_its_code_when_the_next_release_replaces_the_store(project, store, tmp_path):
    variables = {"SKILLPIN_STORE": str(store), "SKILLPIN_HOME": str(tmp_path / "home")}
    assert project("run", "flows/asks.yaml", "--id", "r", "--locked", env=variables).code == 3
    shutil.rmtree(store)
    assert project("upgrade", env=variables).code == 0
    assert project("gc", env=variables).code == 0
    assert project("answer", "r", "yes", env=variables).out == "1.0.0\n"


def test_a_store_that_is_missing_or_changed_is_named_and_sync_repairs_it(project, store, tmp_path):
    (missing,) = project("run", "flows/main.yaml", "--json", env={"SKILLPIN_STORE": "typo"}).json["faults"]
    assert missing["code"] == "not-synced"
    assert str(project.root / "typo") in missing["message"]

    variables = {"SKILLPIN_STORE": str(store)}
    assert project("run", "flows/main.yaml", env=variables).out == "1.0.0\n"
    next(store.glob("*/who/code.py")).write_text("def main(): return 'changed'")
    assert project("run", "flows/main.yaml", "--json", env=variables).codes == ["store-changed"]
    assert project("sync", env=variables).code == 0
    assert project("run", "flows/main.yaml", env=variables).out == "1.0.0\n"


def test_only_what_is_locked_goes_there_and_gc_removes_nothing(project, tmp_path):
    store = tmp_path / "a" / "store"
    variables = {"SKILLPIN_STORE": str(store)}
    add_work(project)
    project.flow("steps:\n" + work("a"))
    assert project("lock", env=variables).code == 0
    first = set(json.loads(project.read("skillpin.lock"))["snapshots"])
    assert digests(store) == first

    (store / "notes.txt").touch()
    add_work(project, "description: Edited.")
    assert project("run", "flows/main.yaml", env=variables).code == 0
    assert digests(store) == first | {"notes.txt"}
    assert project("lock", env=variables).code == 0
    assert set(project("gc", "--json", env=variables).json["snapshots"]) >= first
    assert len(digests(store) - first - {"notes.txt"}) == 1
    assert digests(store) > first | {"notes.txt"}
