"""What is particular to Temporal: several workers and machines, its limits, and its history."""

import json
import os
import signal
import ssl
import subprocess
from collections import Counter

import pytest

import skillpin
from collector import Collector
from eventkit import emit, shop, worker
from kit import CHECKOUT, Environment, add_flow_skill, add_work, finish, skill_files, statuses, wait_for, work
from skillpin_plugins.temporal import workflow
from temporal_kit import OnTemporal, replay
from test_docs import BLOCK, shell
from tls_proxy import tls_proxy

pytestmark = pytest.mark.services

TWO = "steps:\n" + work("a") + work("b", "needs: a", gate="go")
WHO = """
import os, time
def main(step: str, folder: str):
    from acme_text.helpers import WHO
    print(step, WHO, os.path.basename(os.getcwd()), file=open(f"{folder}/log", "a"), flush=True)
    while step == "b" and not os.path.exists(f"{folder}/go"):
        time.sleep(0.01)
    return WHO
"""
OFFLINE = {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}


@pytest.fixture
def project(project, temporal):
    folder = OnTemporal(project.root, temporal, "heartbeat: 3s")
    add_work(folder)
    return folder


def machine(project, name, python=None, more="heartbeat: 3s"):
    """Another folder, with a journal and a store of its own, on the same task queue."""
    return OnTemporal(project.root.parent / name, project.address, more, project.queue, python or project.python)


@pytest.fixture
def fleet(project, tmp_path):
    """Two machines, `old` with text 1.0.0 and `new` with 2.0.0, a run `r` of 1.0.0, and the folder of the old wheel."""
    machines = []
    for name, version in (("old", "1.0.0"), ("new", "2.0.0")):
        env = Environment(tmp_path / f"{name}-env")
        contract = "inputs: {step: string, folder: string}\noutputs: {who: string}"
        files = {**skill_files("who", contract, WHO, version), "helpers.py": f"WHO = {version!r}"}
        env.install("--find-links", env.release("text", version, files).parent, "acme-text")
        machines.append(machine(project, name, env.python))
    steps = "".join(
        f"  {name}: {{uses: text/who@1.0.0, needs: [{after}], with: {{step: {name}, folder: '{project.root}'}}}}\n"
        for name, after in zip("abc", ("", "a", "b"), strict=True)
    )
    flow = machines[0].flow(f"steps:\n{steps}outputs: {{who: '${{{{ steps.c.outputs.who }}}}'}}")
    assert machines[0]("run", flow, "--id", "r", "--detach").out == "r\n"
    return *machines, str(tmp_path / "old-env/wheels")


def test_a_killed_workers_run_ends_on_its_original_code_on_a_worker_with_a_newer_pack(project, fleet):
    old, new, wheels = fleet
    with worker(old) as first:
        wait_for(lambda: len(project.lines()) == 2, 60)
        with worker(new, env={**OFFLINE, "PIP_FIND_LINKS": wheels, "UV_FIND_LINKS": wheels}):
            first.kill()
            first.wait()
            project.write("go", "")
            done = new("resume", "r", "--json")
    assert (done.code, done.json["outputs"]) == (0, {"who": "1.0.0"})
    assert project.lines() == ["a 1.0.0 old", "b 1.0.0 old", "b 1.0.0 new", "c 1.0.0 new"]
    replay(project.histories(), project.root)


def test_a_step_that_no_worker_can_take_says_so_and_waits_for_one_that_can(project, fleet):
    old, new, _ = fleet
    project.write("go", "")
    with worker(new, env=OFFLINE), skillpin.Project(new.root) as opened:
        (warning,) = wait_for(lambda: opened.get_run("r").steps["a"].get("warnings"), 60, 0.3)
        assert warning["message"].startswith(
            'it waits, since no worker can run text/who@1.0.0: cannot get the locked code of pack "text" 1.0.0 (acme-text)'
        )
        assert "no worker can run text/who@1.0.0" in new("runs", "r").out
        with worker(old):
            done = new("resume", "r", "--json").json
    assert (done["warnings"], project.lines()) == ([], [f"{name} 1.0.0 old" for name in "abc"])


def test_a_worker_keeps_the_code_of_a_run_through_an_edit(project):
    other = machine(project, "other")
    add_work(other)
    assert project("run", project.flow(TWO + work("c", "needs: b")), "--id", "r", "--detach").code == 0
    with worker(other, "--log-format", "json"):
        wait_for(lambda: "b" in other.lines(), 60)
        for count in (1, 2):
            other.write("skill_packs/demo/work/code.py", f"def main(name='', fails=0, gate=''): return {count} / 0")
            wait_for(lambda count=count: other.read(".worker").count('"event": "reload"') >= count)
        other.write("go", "")
        assert (project("resume", "r").code, other.lines()) == (0, ["a", "b", "c"])


def test_an_at_most_once_step_whose_worker_was_lost_asks_before_it_runs_again(project):
    flow = project.flow("steps:\n" + work("a", "at_most_once: true", gate="go"))
    with worker(project) as first:
        project("run", flow, "--id", "r", "--detach")
        wait_for(project.lines, 60)
        first.kill()
    project.write("go", "")
    with project.worker():
        paused = project.do("resume", "r")
        assert ([each["step"] for each in paused.questions], project.lines()) == (["a"], ["a"])
        assert (project.do("answer", "r", True).status, project.lines()) == ("succeeded", ["a", "a"])


def test_a_step_that_blocks_for_longer_than_the_heartbeat_runs_once(project):
    project.skill("it", "", "import time\nasync def main():\n    print('in', file=open('log', 'a'), flush=True)\n    time.sleep(5)")  # fmt: skip
    with project.worker():
        assert (project.run("demo/it").status, project.lines()) == ("succeeded", ["in"])


def test_a_warm_process_serves_run_after_run_and_ends_with_the_worker(project):
    project.skill("it", "isolation: process\noutputs: {pid: integer}", "import os\ndef main(): return os.getpid()")
    flow = project.flow("steps:\n  a: {uses: demo/it@1.0.0}")
    with project.worker():
        first, second = (project.run(flow).steps["a"]["outputs"]["pid"] for _ in range(2))
    assert first == second
    with pytest.raises(ProcessLookupError):
        os.kill(first, 0)


def test_any_machine_lists_answers_and_cancels_a_run(project):
    other = machine(project, "other")
    add_flow_skill(project, "inner", TWO + work("tidy", "needs: b, always: true"))
    with project.worker():
        project.do("run", project.flow("steps:\n" + work("q", "approve: Sure?"), "asks"), id="asks")
        project.do("run", project.flow("steps: {s: {uses: demo/inner@1.0.0}}"), id="waits", detach=True)
        wait_for(lambda: "b" in project.lines())
        listed = other("runs", "--json").json["runs"]
        assert {run["id"]: run["status"] for run in listed} == {"asks": "paused", "waits": "running"}
        assert other("answer", "asks", "yes", "--json").json["status"] == "succeeded"
        assert other("cancel", "waits", "--json").json["status"] == "cancelled"
    assert project.lines() == ["a", "b", "q", "tidy"]
    assert project("resume", "waits", "--json").codes == ["run-cancelled"]


def test_ctrl_c_leaves_the_run_going_and_says_so(project):
    with project.worker():
        process = project.start("run", project.flow(TWO), "--id", "r")
        wait_for(lambda: "b" in project.lines())
        process.send_signal(signal.SIGINT)
        stopped = finish(process)
        assert (stopped.code, "skillpin resume r" in stopped.err, "skillpin cancel r" in stopped.err) == (
            130,
            True,
            True,
        )
        project.write("go", "")
        assert (project.do("resume", "r").status, project.lines()) == ("succeeded", ["a", "b"])


def test_a_result_of_10_mb_passes_between_steps_through_the_shared_folder(project, tmp_path):
    project = machine(project, "project", more=f"values: '{tmp_path}/shared'")
    project.skill("make", "outputs: {text: string}", "import random\ndef main(): return random.Random(1).randbytes(5_000_000).hex()")  # fmt: skip
    project.skill("size", "inputs: {text: string}\noutputs: {n: integer}", "def main(text): return len(text)")
    flow = project.flow("""
        steps:
          a: {uses: demo/make@1.0.0}
          b: {uses: demo/size@1.0.0, with: {text: '${{ steps.a.outputs.text }}'}}
        outputs: {n: '${{ steps.b.outputs.n }}'}
    """)
    with project.worker():
        run = project.run(flow)
    assert (run.outputs, len(run.steps["a"]["outputs"]["text"])) == ({"n": 10_000_000}, 10_000_000)
    assert len(project.histories()[0].to_json()) < 200_000
    (fault,) = machine(project, "unshared")("runs", run.id, "--json").json["faults"]
    assert (fault["code"], fault["message"]) == (
        "engine-values",
        "cannot read a large value: No such file or directory",
    )


@pytest.mark.parametrize(("items", "events"), [(120, 200), pytest.param(20_000, None, marks=pytest.mark.long)])
def test_a_loop_outlasts_the_limit_on_a_history(project, monkeypatch, items, events):
    project = machine(project, "project", more="")
    if events:
        monkeypatch.setattr(workflow, "_MAX_EVENTS", events)
    flow = project.flow("""
        inputs: {items: 'integer[]'}
        steps:
          a: {uses: demo/work@1.0.0, for_each: '${{ inputs.items }}', with: {name: '${{ item }}'}, at_most_once: true}
        outputs: {names: "${{ steps.a.outputs | map(attribute='name') }}"}
    """)
    with project.worker():
        assert project.run(flow, items=list(range(items))).outputs == {"names": list(range(items))}
    assert Counter(project.lines()) == Counter(map(str, range(items)))
    assert len(project.histories()) > 1
    project.replay()


LEAKS = """
import logging, skillpin
def main(ctx: skillpin.Context, how: str):
    key = ctx.secret("KEY")
    logging.getLogger(__name__).warning("using %s", key)
    if how == "raise":
        raise ValueError(key)
    if how == "data":
        raise skillpin.SkillError(key, data={key: [key]})
    return {"x": key}
"""


def test_a_secret_is_the_workers_and_enters_neither_the_history_nor_a_log(project):
    project.write("skillpin.yaml", "http: {far: {url: 'http://127.0.0.1:1', headers: {K: '${{ env.HEADER }}'}}}")
    project.write("skill_packs/demo/get/skill.yaml", "name: get\nversion: 1.0.0\nhttp: {service: far, path: /}")
    project.skill("it", "inputs: {how: string}\noutputs: {x: {}}", LEAKS)
    flow = project.flow("""
        steps:
          a: {uses: demo/it@1.0.0, for_each: [raise, data, return], with: {how: '${{ item }}'}, min_success: 0}
          b: {uses: demo/get@1.0.0, on_failure: continue}
    """)
    env = {"HEADER": "hunter2-header"}
    with worker(project, "--log-format", "json", env={**env, "KEY": "hunter2-hunter2"}):
        project("run", flow, "--id", "r", env=env)
    items = project("runs", "r", "--json", env=env).json["steps"]["a"]["items"]
    assert [item["error"]["code"] for item in items] == ["exception", "failed", "secret-in-result"]
    assert ([line["message"] for line in items[0]["logs"]], items[0]["error"]["message"]) == (["using ***"], "ValueError: ***")  # fmt: skip
    logged = [line for line in map(json.loads, project.lines(".worker")) if line.get("message") == "using ***"]
    assert sorted((line["run_id"], line["step"]) for line in logged) == [("r", f"a[{n}]") for n in range(3)]

    async def payloads(client):
        history = await client.get_workflow_handle(f"q{project.queue}/r").fetch_history()
        found = []
        for event in history.events:
            attributes = getattr(event, event.WhichOneof("attributes"))
            for name in {"input", "result"}.intersection(attributes.DESCRIPTOR.fields_by_name):
                found += await client.data_converter.decode(getattr(attributes, name).payloads)
        return json.dumps(found) + history.to_json()

    project.write("skillpin.yaml", "")
    history = project.ask(payloads)
    assert ("using ***" in history, "hunter2" in history + project.read(".worker")) == (True, False)


def test_the_manuals_commands(project, env):
    (commands,) = [
        text for language, _, text in BLOCK.findall((CHECKOUT / "docs/temporal.md").read_text()) if language == "sh"
    ]
    project("init")
    with worker(project):
        printed = [shell(command, project, env) for command in commands.splitlines()]
    assert (printed[0], "Hello, Ada!" in printed[1], "succeeded" in printed[2]) == ("first\n", True, True)


def test_an_event_starts_one_run_on_temporal(project):
    shop(project)
    with worker(project), skillpin.Project(project.root) as opened:
        emit(opened, "order.paid", name="a")
        wait_for(lambda: [run.status for run in opened.runs(flow="ship")] == ["succeeded"], 60, 0.3)
    assert project.lines() == ["a"]


def test_a_run_is_one_trace_with_its_workers_spans(project):
    code = "from opentelemetry import trace\ndef main():\n    with trace.get_tracer('mine').start_as_current_span('own'): ..."
    project.skill("it", "", code)
    flow = project.flow("steps: {a: {uses: demo/it@1.0.0}, b: {uses: demo/it@1.0.0, needs: a}}")
    with Collector() as collector:
        with worker(project, env=collector.env):
            assert project("run", flow, env=collector.env).code == 0
        below = ["    attempt demo/it@1.0.0", "      own"]
        assert collector.tree() == ["run main", "  step a", *below, "  step b", *below]


def behind_tls(address, certificate, key):
    """A proxy that wants the same certificate from its clients. Gives its address."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2"])
    context.verify_mode = ssl.CERT_REQUIRED
    return tls_proxy(address, context)


def test_tls_with_a_client_certificate_and_an_api_key(project, tmp_path):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=temporal -addext subjectAltName=DNS:temporal.test"
    request += " -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out cert.pem"
    subprocess.run(request.split(), cwd=project.root, check=True, capture_output=True)
    with behind_tls(project.address, project.root / "cert.pem", project.root / "key.pem") as address:
        tls = "tls: {ca: cert.pem, server_name: temporal.test"
        for wrong in ("", "tls: true", tls + "}"):
            assert OnTemporal(project.root, address, wrong)("run", "demo/work", "--json").codes == ["engine-down"]
        secure = OnTemporal(project.root, address, tls + ", cert: cert.pem, key: key.pem}, api_key: a-long-key")
        with secure.worker():
            assert statuses(secure.run(project.flow("steps:\n" + work("a")))) == {"a": "succeeded"}
