"""Whatever a skill does at import or in a call, other packs and runs go on."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

import skillpin
from kit import ENVIRONMENT, finish, serving, wait_for
from mcp_caller import Caller

HEAD = """
import asyncio, os, sys, threading, time
def end(): {}
async def child(): end()
"""
PLACES = {
    "itself": "end()",
    "task": "await asyncio.create_task(child())",
    "forgotten task": "task = asyncio.create_task(child()); await asyncio.sleep(60)",
    "gather": "await asyncio.gather(child(), child(), asyncio.sleep(60))",
    "group": "async with asyncio.TaskGroup() as group: group.create_task(child()); group.create_task(child())",
    "wait_for": "await asyncio.wait_for(child(), 60)",
    "callback": "asyncio.get_running_loop().call_later(0.01, end); await asyncio.Event().wait()",
    "thread": "await asyncio.to_thread(end)",
}
EXITS = {"SystemExit": "sys.exit(3)", "KeyboardInterrupt": "raise KeyboardInterrupt"}


def add(project, name, body, ending="pass", contract="", kind="async def", pack="demo"):
    project.skill(name, contract, f"{HEAD.format(ending)}{kind} main():\n    {body}\n", pack=pack)


def in_host(scenario):
    """Await `scenario(run)` in a loop of the test's own. `run` gives a run, whether it succeeded or not."""

    async def host():
        async def run(target):
            try:
                return await opened.run(target)
            except skillpin.RunError as error:
                return error.run

        with skillpin.Project(".") as opened:
            return await scenario(run)

    try:
        return asyncio.run(host())
    except KeyboardInterrupt:  # It would end the whole session.
        pytest.fail("the host was interrupted")


def warnings_of(run):
    return [(each["step"], each["code"]) for each in run.warnings]


@pytest.mark.parametrize("name", EXITS)
@pytest.mark.parametrize("place", PLACES)
def test_an_exit_fails_that_step_and_the_hosts_loop_goes_on(project, place, name):
    add(project, "bad", PLACES[place], EXITS[name])
    add(project, "good", "await asyncio.sleep(0.05)")

    async def scenario(run):
        beside = asyncio.create_task(run("demo/good"))
        return await run("demo/bad"), await beside, await run("demo/good")

    bad, beside, later = in_host(scenario)
    assert (bad.error["code"], bad.error["data"]["type"]) == ("exception", name)
    assert (beside.status, later.status) == ("succeeded", "succeeded")


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("raised", "name"),
    [
        ("BaseException('odd')", "BaseException"),
        ("GeneratorExit", "GeneratorExit"),
        ("type('Mute', (Exception,), {'__str__': None})", "Mute"),
    ],
)
def test_any_other_exception_fails_that_step(project, kind, raised, name):
    add(project, "bad", f"raise {raised}", kind=kind)
    assert in_host(lambda run: asyncio.wait_for(run("demo/bad"), 20)).error["data"]["type"] == name


def test_a_skill_cannot_stop_the_loop(project):
    add(project, "bad", "asyncio.get_running_loop().stop(); await asyncio.sleep(0.01)")
    assert "may not stop the event loop" in in_host(lambda run: run("demo/bad")).error["message"]


def test_an_exit_in_work_that_is_left_behind_is_only_logged(project, caplog):
    add(project, "bad", "asyncio.get_running_loop().call_later(0.05, end)", "sys.exit(3)")

    async def scenario(run):
        ended = await run("demo/bad")
        await asyncio.sleep(0.2)
        return ended

    assert in_host(scenario).status == "succeeded"
    assert "demo/bad@1.0.0 left behind raised SystemExit(3)" in caplog.text


def test_the_hosts_own_task_factory_and_exit_still_work(project):
    add(project, "good", "await asyncio.create_task(child(), name='child')")
    made = []

    def factory(loop, coroutine, **options):
        made.append(asyncio.Task(coroutine, loop=loop, **options))
        return made[-1]

    async def scenario(run):
        asyncio.get_running_loop().set_task_factory(factory)
        await run("demo/good")
        asyncio.get_running_loop().call_soon(sys.exit, 7)
        await asyncio.sleep(20)

    with pytest.raises(SystemExit, match="7"):
        in_host(scenario)
    assert "child" in [task.get_name() for task in made]


@pytest.mark.parametrize("name", EXITS)
def test_serve_and_run_outlast_an_exit(project, name):
    add(project, "bad", PLACES["gather"], EXITS[name])
    add(project, "good", "return 1", contract="outputs: {v: integer}")
    outcome = project("run", "demo/bad", "--json")
    assert (outcome.code, outcome.json["error"]["data"]["type"]) == (1, name)
    with serving(project) as server:
        assert [Caller(server).call(tool) for tool in ("demo__bad", "demo__good")] == ["exception", 1]


HOST = """
import asyncio, signal, sys, skillpin
signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
try:
    {}(skillpin.Project(".").run("demo/stuck"))
except KeyboardInterrupt:
    sys.exit(8)
"""


@pytest.mark.parametrize("body", ["end()", PLACES["task"], PLACES["callback"]], ids=["itself", "task", "callback"])
@pytest.mark.parametrize(
    ("runner", "number", "code"),
    [
        ("asyncio.new_event_loop().run_until_complete", signal.SIGINT, 8),
        ("asyncio.run", signal.SIGINT, 8),
        ("asyncio.run", signal.SIGTERM, 9),
    ],
)
def test_a_real_signal_inside_a_skill_stops_the_host(project, body, runner, number, code):
    # Twice, since asyncio.run takes the first Ctrl-C for a cancel.
    add(project, "stuck", body, f"[(os.kill(os.getpid(), {number.value}), time.sleep(0.2)) for _ in range(2)]")
    done = subprocess.run([sys.executable, "-c", HOST.format(runner)], env=ENVIRONMENT, capture_output=True, timeout=60)
    assert done.returncode == code, done.stderr


@pytest.mark.parametrize("raised", ["KeyboardInterrupt", "BaseException", "GeneratorExit"])
def test_any_exception_at_import_is_a_fault(project, raised):
    project.skill("bad", "", f"raise {raised}")
    assert project("check", "--json").codes == ["import-failed"]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("def", "end()"),
        ("async def", "end(); await asyncio.sleep(0.01); assert os.getcwd().endswith('away')"),
        ("async def", PLACES["task"]),
        ("async def", PLACES["thread"]),
        ("async def", "asyncio.get_running_loop().call_soon(end); await asyncio.sleep(0.01)"),
        ("def", "thread = threading.Thread(target=end); thread.start(); thread.join()"),
        ("def", "os.fchdir(os.open('away', os.O_RDONLY))"),
    ],
)
def test_a_change_of_folder_ends_with_the_call_and_is_warned_of(project, kind, body):
    project.write("away/marker", "")
    add(project, "bad", body, "os.chdir('away')", kind=kind)
    add(project, "where", "return os.getcwd()", contract="outputs: {v: string}", kind="def")

    async def scenario(run):
        return await run("demo/bad"), await run("demo/where")

    bad, later = in_host(scenario)
    assert later.outputs == {"v": str(project.root)}
    assert (bad.status, warnings_of(bad)) == ("succeeded", [("bad", "changed-folder")])
    assert warnings_of(later) == []


def can_unshare():
    code = "import ctypes, sys; sys.exit(ctypes.CDLL(None).unshare(0x200))"
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(("kind", "pause"), [("def", "time.sleep(0.01)"), ("async def", "await asyncio.sleep(0.01)")])
def test_a_run_beside_a_change_of_folder_keeps_its_own(project, kind, pause):
    if kind == "def" and not can_unshare():
        pytest.skip("this system gives a thread no folder of its own")
    project.write("away/marker", "")
    body = f"os.chdir('away'); open('began', 'w').close()\n    while not os.path.exists('gate'): {pause}"
    add(project, "bad", body, kind=kind)
    add(project, "where", "return os.getcwd()", contract="outputs: {v: string}", kind="def")

    async def scenario(run):
        bad = asyncio.create_task(run("demo/bad"))
        await asyncio.to_thread(wait_for, (project.root / "away/began").exists)
        beside = await run("demo/where")
        project.write("away/gate", "")
        await bad
        os.chdir(project.root / "skill_packs")  # The host may.
        return beside, await run("demo/where")

    beside, later = in_host(scenario)
    assert (beside.outputs["v"], warnings_of(beside)) == (str(project.root), [])
    assert later.outputs["v"] == str(project.root / "skill_packs")


def test_a_change_of_folder_at_import_is_undone_and_warned_of(project):
    project.skill("bad", "outputs: {v: string}", "import os\nos.chdir('skill_packs')\ndef main(): return os.getcwd()")
    outcome = project("run", "demo/bad", "--json")
    assert outcome.json["outputs"] == {"v": str(project.root)}
    assert outcome.codes == ["changed-folder"]


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_closed_stream_is_opened_again(project, stream):
    add(project, "bad", f"sys.{stream}.close()")
    add(project, "good", f"print('hello', file=sys.{stream})")
    outcome = project("run", project.flow("steps: {a: {uses: demo/bad@1.0.0}, b: {uses: demo/good@1.0.0, needs: a}}"))
    assert outcome.code == 0
    assert "hello" in outcome.err


@pytest.mark.parametrize(
    "body",
    [
        "threading.Thread(target=time.sleep, args=[600], daemon=False).start(); time.sleep(600)",
        "import concurrent.futures as f; f.ThreadPoolExecutor().submit(time.sleep, 600).result()",
        "import concurrent.futures as f; f.ProcessPoolExecutor(1).submit(time.sleep, 100).result()",
    ],
    ids=["thread", "thread pool", "process pool"],
)
def test_run_exits_although_a_timed_out_skill_leaves_work_behind(project, body):
    body = f"import atexit; atexit.register(print, 'tidied', end=''); {body}"
    add(project, "bad", body, contract="timeout: 1s", kind="def")
    outcome = finish(project.start("run", "demo/bad", "--json"), seconds=40)
    assert (outcome.code, outcome.json["error"]["code"]) == (1, "timeout")
    assert "left a thread or a process running" in outcome.err
    assert "tidied" in outcome.err


def test_blocking_the_loop_past_a_timeout_is_warned_of_on_the_culprit_alone(project):
    add(project, "bad", "await asyncio.sleep(0.01); print('once', file=open('log', 'a'), flush=True); time.sleep(2)")
    add(project, "good", "await asyncio.sleep(0.1)")
    flow = project.flow("""
        steps:
          before: {uses: demo/good@1.0.0, timeout: 1s}
          culprit: {uses: demo/bad@1.0.0, timeout: 1s, retry: 3}
          after: {uses: demo/good@1.0.0, timeout: 1s}
    """)
    run = in_host(lambda run: run(flow))
    assert warnings_of(run) == [("culprit", "blocked-loop")]
    assert run.status == "succeeded"
    assert project.lines() == ["once"]


def test_a_task_that_blocks_the_loop_is_put_down_to_its_skill(project):
    add(project, "bad", PLACES["task"], "time.sleep(0.6)", contract="timeout: 300ms")
    assert warnings_of(in_host(lambda run: run("demo/bad"))) == [("bad", "blocked-loop")]


def test_a_forked_child_that_is_busy_outside_python_can_be_terminated(project):
    code = """
        import multiprocessing
        def spin(started):
            started.set()
            sum(range(10**13))
        def main():
            forking = multiprocessing.get_context("fork")
            child = forking.Process(target=spin, args=[started := forking.Event()])
            child.start()
            started.wait()
            child.terminate()
            child.join(30)
            child.kill()
            return child.exitcode
    """
    project.skill("it", "outputs: {code: integer}", code)
    assert project("run", "demo/it", "--json").json["outputs"] == {"code": -15}
