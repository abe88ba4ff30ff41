"""`serve` as a process: its streams, its end, and what goes wrong around it."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import skillpin
from kit import Folder, add_work, serving, wait_for
from mcp_caller import HELLO, Caller, message

ECHO = "inputs: {v: {default: 0}}\noutputs: {v: {}}"
ODD = """
import os, skillpin, subprocess, warnings
print("on import")
def main(ctx: skillpin.Context, v=0):
    os.write(2, b"not UTF-8: \\xff\\n")
    subprocess.run(["echo", "from a child"])
    warnings.warn("a warning")
    ctx.progress(float("inf"))
    ctx.progress(1, float("nan"), "half \\udc80")
    return {"v": v}
"""
SLOW = """
import os, time
open("log", "a").write("importing {0}\\n")
while not os.path.exists("{0}"):
    time.sleep(0.005)
def main(v=0): return {{"v": "{0}"}}
"""
CENSUS = """
import asyncio, gc
async def main(v=0):
    gc.collect()
    return {"v": [len(asyncio.all_tasks()), len(gc.get_objects())]}
"""


def first_reply(stream):
    return next(line for line in stream.iter_lines() if '"result"' in line)


def add_hold(project):
    code = "import skillpin\nasync def main(ctx: skillpin.Context, name, gate):\n  ctx.progress(1)\n  await ctx.call('demo/work', dict(name=name, gate=gate))"
    project.skill("hold", "inputs: {name: {}, gate: {}}\nrequires: [demo/work@1.0.0]", code)
    add_work(project)


def statuses(project):
    with skillpin.Project(project.root) as opened:
        return [run.status for run in opened.runs(flow="demo/hold@1.0.0")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("served"))
    add_hold(project)
    project.skill("census", ECHO, CENSUS)
    for pack in ("edited", "other", "unused"):
        project.skill("echo", ECHO, "def main(v=0): return {'v': v}", pack=pack)
    project.skill("echo", ECHO, "import no_such_library", pack="broken")
    project.skill("echo", ECHO, SLOW.format("first"), pack="slow")
    with serving(project) as process:
        process.project = project
        yield process


def test_piped_requests_are_all_answered_whatever_is_among_them_and_the_log_is_json(project):
    project.skill("odd", ECHO, ODD)
    values = ["7", "NaN", "1e999", "1" + "0" * 30, '"\\ud800"', "[" * 150 + "]" * 150, "[" * 300 + "]" * 300]
    call = json.dumps(message("tools/call", "N", name="demo__odd", arguments={"v": "V"}, _meta={"progressToken": 1}))
    lines = ["\ufeff" + json.dumps(message("initialize", "hello", **HELLO)), "", "nonsense", "[]", "[" * 100_000]
    lines += [call.replace('"N"', str(n)).replace('"V"', value) for n, value in enumerate(values)]
    outcome = project("serve", "--log-format", "json", stdin="\r\n".join(lines))
    sent = [json.loads(line) for line in outcome.out.splitlines()]
    replies = {each.get("id"): each.get("result") or each.get("error") for each in sent}
    assert [replies[n].get("code") or replies[n]["content"][0]["text"][:16] for n in range(len(values))] == [
        '{"v": 7}',
        "error[bad-input]",
        "error[bad-input]",
        '{"v": 1000000000',
        -32700,
        '{"v": [[[[[[[[[[',
        -32700,
    ]
    progress = [each["params"] for each in sent if "method" in each]
    assert progress == [{"progressToken": 1, "progress": 1, "message": "half ?"}] * 3
    log = [json.loads(line).get("message", "") for line in outcome.err.splitlines()]
    assert {"on import", "not UTF-8: \ufffd", "from a child"} <= set(log)
    assert (outcome.code, sum("not a JSON-RPC message" in line for line in log)) == (0, 3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly_with_clients_connected(project, number):
    add_hold(project)
    with serving(project) as server:
        old, new = Caller(server, is_modern=False), Caller(server)
        streams = [
            old.http.send(old.http.build_request("GET", "/mcp"), stream=True),
            new.open("subscriptions/listen", notifications={"toolsListChanged": True}),
            old.begin(project, "old", "never"),
            new.begin(project, "new", "never"),
        ]
        assert [stream.status_code for stream in streams] == [200] * 4
        server.send_signal(number)
        assert server.wait(60) == 128 + number
        assert all("error[interrupted]" in first_reply(stream) for stream in streams[2:])
    # Had it taken the last resort, it would have said how to resume.
    assert (server.log.read_text().splitlines()[1:], statuses(project)) == ([], ["interrupted"] * 2)


def test_a_port_in_use_is_a_fault(server, project):
    port = server.url.rpartition(":")[2]
    outcome = project("serve", "--http", port)
    assert (outcome.code, outcome.err.splitlines()[0]) == (
        2,
        f"error[cannot-listen] cannot listen on 127.0.0.1 port {port}: Address already in use",
    )


@pytest.mark.parametrize(("is_modern", "status"), [(True, "cancelled"), (False, "succeeded")])
def test_a_dropped_connection_cancels_its_run_in_the_new_generation_only(server, is_modern, status):
    Caller(server, is_modern).begin(server.project, status, status).close()
    assert Caller(server).call("other__echo", v=1) == 1
    if not is_modern:
        server.project.write(status, "")
    wait_for(lambda: statuses(server.project)[0] == status)
    assert "Traceback" not in server.log.read_text()


def test_a_broken_edit_leaves_the_last_good_code_and_a_broken_pack_can_be_mended(server):
    caller, project = Caller(server), server.project
    assert (caller.call("edited__echo", v=1), caller.call("broken__echo")) == (1, "import-failed")
    project.skill("echo", ECHO, "def main(:", pack="edited")
    wait_for(lambda: "skill_packs/edited/echo/code.py:1" in server.log.read_text())
    project.skill("echo", ECHO, "def main(v=0): return {'v': 'mended'}", pack="broken")
    wait_for(lambda: caller.call("broken__echo") == "mended")
    assert caller.call("edited__echo", v=2) == 2


def test_a_pack_that_is_slow_to_import_holds_up_no_other(server):
    project = server.project
    with ThreadPoolExecutor() as pool:
        for gate, other in (("first", "other__echo"), ("second", "unused__echo")):
            if gate == "second":
                project.skill("echo", ECHO, SLOW.format(gate), pack="slow")
                wait_for(lambda: "importing second" in project.lines())
            waiting = pool.submit(Caller(server).call, "slow__echo")
            try:
                wait_for(lambda gate=gate: f"importing {gate}" in project.lines())
                assert Caller(server).call(other, v=1) == 1
            finally:
                project.write(gate, "")
            assert waiting.result() == gate


def test_ended_sessions_leave_no_task_or_object_behind(server):
    def census_after(sessions):
        for _ in range(sessions):
            caller = Caller(server, is_modern=False)
            assert caller.call("other__echo", v=1) == 1
            caller.http.delete("/mcp")
            caller.http.close()
        return Caller(server).call("demo__census")

    (tasks, objects), (more_tasks, more_objects) = census_after(10), census_after(200)
    assert more_tasks - tasks < 10
    assert more_objects - objects < 2000  # asyncio drops cancelled timers in batches, of up to 1,000 objects.


def test_a_locked_server_keeps_to_the_locked_code(project):
    project.skill("echo", ECHO, "def main(v=0): return {'v': 'locked'}")
    project.skill("spare", ECHO, "def main(v=0): return {'v': v}")
    project.flow("steps: {s: {uses: demo/echo@1.0.0}}")
    with skillpin.Project(".") as opened:
        opened.lock()
    with serving(project, "--locked") as server:
        project.skill("echo", ECHO, "def main(v=0): return {'v': 'edited'}")
        assert [Caller(server).call(name) for name in ("demo__echo", "demo__spare")] == ["locked", "unknown-tool"]
