"""The life of `serve` and `worker`: probes, the drain, and restarts under steady calls."""

import json
import random
import resource
import signal
import socket
import sqlite3
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
import pytest

import skillpin
from eventkit import emit, shop, worker
from kit import add_work, finish, serving, wait_for, work
from mcp_caller import HELLO, Caller, message

SLOW_START = """
import asyncio, os, skillpin
from contextlib import asynccontextmanager
@skillpin.hookimpl(optionalhook=True)
@asynccontextmanager
async def skillpin_routes(server):
    from starlette.responses import JSONResponse
    from starlette.routing import Route
    async def call(request):
        return JSONResponse((await server.call(request, "demo__work", await request.json())).status)
    while not os.path.exists("open"):
        await asyncio.sleep(0.01)
    yield [Route("/call", call, methods=["POST"])]
@skillpin.hookimpl(optionalhook=True)
def skillpin_worker_tasks():
    async def fail(project):
        while not os.path.exists("fail"):
            await asyncio.sleep(0.01)
        raise skillpin.CheckError(skillpin.Fault("task-failed", "the task has failed"))
    return [fail]
"""


def runs(project, **filters):
    with skillpin.Project(project.root) as opened:
        return opened.runs(100_000, **filters)


def status_of(url, **options):
    with suppress(httpx2.TransportError):
        return httpx2.get(url, verify=False, **options).status_code


def call(caller, name, gate=""):
    return caller.ask("tools/call", name="demo__work", arguments={"name": name, "gate": gate})


def begin_drain(server):
    server.terminate()
    wait_for(lambda: status_of(f"{server.url}/readyz") == 503)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def test_probes_need_no_token_and_no_name_and_tell_of_a_journal_that_cannot_be_written(project):
    add_work(project)
    with serving(project, env={"SKILLPIN_TOKEN": "t" * 32}) as server:
        ready = f"{server.url}/readyz"
        wait_for(lambda: status_of(ready) == 200)
        for path in ("/healthz", "/readyz"):
            for host in ("10.1.2.3:8000", "pod.example.org"):
                reply = httpx2.get(server.url + path, headers={"Host": host}, verify=False)
                assert (reply.status_code, reply.text) == (200, "ok\n")
            assert httpx2.head(server.url + path, verify=False).status_code == 200
            assert status_of(f"{server.url}{path}/more") == 401

        with closing(sqlite3.connect(project.root / ".skillpin/runs.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            wait_for(lambda: status_of(ready) == 503)
            assert status_of(f"{server.url}/healthz") == 200
        wait_for(lambda: status_of(ready) == 200)

        # To this process the disk is now full: no write gets past a file's first 4 kB.
        limits = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
        wait_for(lambda: "the journal cannot be written" in server.log.read_text() or not status_of(ready), pause=0.05)
        assert httpx2.get(ready, verify=False).text == "not ready\n"
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, limits)
        wait_for(lambda: status_of(ready) == 200, pause=0.05)


def test_a_server_that_is_starting_is_alive_and_not_ready_and_a_failed_task_ends_it(project, env):
    env.install_plugin("slow", SLOW_START)
    add_work(project)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    process = project.start("serve", "--http", port, "--worker")
    with ThreadPoolExecutor() as threads:
        try:
            wait_for(lambda: status_of(f"{url}/healthz") == 200, 90, 0.05)
            assert status_of(f"{url}/readyz") == 503
            early = threads.submit(httpx2.post, f"{url}/call", json={"name": "early"}, timeout=60, verify=False)
            project.write("open", "")
            assert early.result().json() == "succeeded"
            wait_for(lambda: status_of(f"{url}/readyz") == 200)
            threads.submit(call, Caller(type("Server", (), {"url": url})), "cut", "never")
            wait_for(lambda: "cut" in project.lines())
        finally:
            project.write("fail", "")
            outcome = finish(process)
    assert outcome.code == 2
    assert "the task has failed" in outcome.err
    assert [run.status for run in runs(project)] == ["interrupted", "succeeded"]


@pytest.mark.parametrize("is_modern", [True, False])
def test_a_drain_refuses_every_new_run_and_lets_the_others_reply(project, is_modern):
    shop(project)
    with ThreadPoolExecutor() as threads, serving(project, "--drain", "5m", "--worker") as server:
        caller = Caller(server, is_modern)
        if is_modern:
            listening = caller.open("subscriptions/listen", notifications={"toolsListChanged": True})
        else:
            listening = caller.http.send(caller.http.build_request("GET", "/mcp"), stream=True)
        assert listening.headers["content-type"].startswith("text/event-stream")
        with skillpin.Project(project.root) as opened:
            emit(opened, "order.paid", name="event", gate="go")
            under_way = threads.submit(call, caller, "call", "go")
            wait_for(lambda: sorted(project.lines()) == ["call", "event"])
            begin_drain(server)
            emit(opened, "order.paid", name="late")

        assert call(Caller(server), "late")["_meta"]["skillpin/error"]["code"] == "busy"
        parts = [{"data": {"name": "late"}}]
        sent = {"messageId": "m", "role": "ROLE_USER", "parts": parts, "metadata": {"skill": "demo__work"}}
        a2a = caller.http.post("/a2a", json=message("SendMessage", 1, message=sent), headers={"A2A-Version": "1.0"})
        assert "the server is stopping" in a2a.text
        web = caller.http.post("/ui/start", json={"name": "demo__work", "filled": {}})
        assert (web.status_code, web.json()["error"]["code"]) == (503, "busy")
        assert status_of(f"{server.url}/healthz") == 200

        project.write("go", "")
        assert under_way.result()["structuredContent"]["name"] == "call"
        assert server.wait(60) == 143
    assert {run.status for run in runs(project)} == {"succeeded"}
    assert sorted(project.lines()) == ["call", "event"]
    with worker(project):
        wait_for(lambda: "late" in project.lines())


@pytest.mark.parametrize(("drain", "signals"), [("200ms", 1), ("5m", 2)], ids=["time is up", "second signal"])
def test_the_end_of_a_drain_leaves_the_rest_interrupted(project, drain, signals):
    shop(project)
    with worker(project, "--drain", drain) as process, skillpin.Project(project.root) as opened:
        emit(opened, "order.paid", name="a", gate="never")
        wait_for(project.lines)
        for _ in range(signals):
            process.terminate()
            wait_for(lambda: "Draining: waiting up to" in project.read(".worker"))
        assert process.wait(60) == 143
        (left,) = opened.recovery.pending()
    assert left.deaths == 0


def test_a_drain_on_stdio_replies(project):
    add_work(project)
    process = project.start("serve", "--drain", "5m", stdin=subprocess.PIPE)
    slow = message("tools/call", 1, name="demo__work", arguments={"name": "a", "gate": "go"})
    for each in (message("initialize", 0, **HELLO), message("notifications/initialized"), slow):
        print(json.dumps(each), file=process.stdin, flush=True)
    try:
        wait_for(project.lines)
        process.terminate()
        wait_for(lambda: "Draining" in process.stderr.readline())
        project.write("go", "")
        assert process.wait(60) == 143
    finally:
        process.kill()
    assert json.loads(process.stdout.readlines()[-1])["result"]["structuredContent"]["name"] == "a"
    finish(process)


def test_a_drain_must_be_a_time(project):
    outcome = project("worker", "--drain", "soon")
    assert outcome.code == 2
    assert '--drain "soon" is not a length of time' in outcome.err


STEP = """
import asyncio, skillpin
async def main(ctx: skillpin.Context, name):
    with open("log", "a") as log:
        print(ctx.idempotency_key.partition("/")[0], name, file=log)
    await asyncio.sleep(0.05)
"""


@pytest.mark.parametrize("restarts", [4, pytest.param(50, marks=pytest.mark.long)])
def test_restarts_under_steady_calls_lose_no_run_and_repeat_no_finished_step(project, restarts):
    project.write("skillpin.yaml", "recover: true\n")
    project.skill("work", "inputs: {name: string}\n", STEP)
    project.flow("steps:\n" + work("a") + work("b", "needs: a") + work("c", "needs: b") + work("d", "needs: c"))
    chance = random.Random(restarts)
    accepted, allowed = [], {}  # The ids that callers were given; how often each finished step had begun by then.
    stopped = threading.Event()
    url = ""

    def keep_calling():
        with httpx2.Client(verify=False, timeout=60) as client:
            while not stopped.wait(0.03):
                with suppress(httpx2.TransportError):
                    reply = client.post(f"{url}/ui/start", json={"name": "flow__main", "filled": {}})
                    if reply.is_success:
                        accepted.append(reply.json()["id"])

    def note_finished_steps():
        begun = Counter(project.lines())
        with closing(sqlite3.connect(project.root / ".skillpin/runs.db")) as journal:
            for (step,) in journal.execute("SELECT run || ' ' || path FROM steps WHERE status = 'succeeded'"):
                allowed.setdefault(step, begun[step])

    cut_off = 0
    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(keep_calling) for _ in range(2)]
        try:
            for restart in range(restarts):
                with serving(project, "--drain", chance.choice(["20ms", "1m"])) as server:
                    url = server.url
                    enough = len(accepted) + chance.randint(2, 12)
                    wait_for(lambda enough=enough: len(accepted) >= enough, 60)
                    server.send_signal(signal.SIGKILL if restart % 2 else signal.SIGTERM)
                    server.wait(90)
                cut_off += len(runs(project, status="interrupted"))
                note_finished_steps()
        finally:
            stopped.set()
        for caller in callers:
            caller.result()

    with serving(project):
        wait_for(lambda: all(run.ended_at and run.status != "interrupted" for run in runs(project)), 120, 0.2)
    assert [(run.id, run.error) for run in runs(project) if run.status != "succeeded"] == []
    begun = Counter(project.lines())
    assert cut_off
    assert set(accepted) <= {run.id for run in runs(project)}
    assert all(begun[f"{run_id} {step}"] for run_id in accepted for step in "abcd")
    assert {step: begun[step] for step in allowed} == allowed
    print(f"{len(accepted)} runs accepted, {cut_off} cut off, {begun.total() - len(begun)} unfinished steps run again")
