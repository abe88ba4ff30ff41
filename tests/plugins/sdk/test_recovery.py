"""`recover: true`: which runs are resumed, where and how often."""

import asyncio
import signal
import sqlite3
from contextlib import ExitStack, closing

import pytest

import skillpin
from eventkit import emit, worker
from kit import add_work, finish, serving, wait_for, work
from mcp_caller import Caller

KILLER = """
import os, signal, time
def main(until=""):
    with open("log", "a") as log:
        print("killer", file=log)
    while until and open("log").read().count(until) < open("log").read().count("killer") < 3:
        time.sleep(0.005)
    if not os.path.exists("mended"):
        os.kill(os.getpid(), signal.SIGKILL)
"""
BLOCKER = """
import time
async def main():
    open("log", "a").write("blocking\\n")
    time.sleep(600)
"""


@pytest.fixture
def opened(project):
    project.write("skillpin.yaml", "recover: true\ndurability: normal\n")
    add_work(project)
    project.skill("killer", "inputs: {until: {default: ''}}\n", KILLER)
    project.flow("steps:\n" + work("a") + work("b", "needs: a", gate="go"))
    with skillpin.Project(project.root) as opened:
        yield opened


def stop_in_the_middle(project, run_id, number, folder="."):
    log = f"{folder}/log"
    before = project.lines(log).count("b")
    process = project.start("run", project.root / "flows/main.yaml", "--id", run_id, cwd=project.root / folder)
    wait_for(lambda: project.lines(log).count("b") > before)
    process.send_signal(number)
    finish(process)


def status(opened, run_id):
    return opened.get_run(run_id, whole=False).status


def test_each_run_is_recovered_once_unless_a_person_has_stopped_it(project, opened):
    stop_in_the_middle(project, "by-hand", signal.SIGINT)
    stop_in_the_middle(project, "shut-down", signal.SIGTERM)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(opened.run("demo/work", {"name": "c", "gate": "go"}, id="given-up"), 0.2))
    assert [(run.id, run.deaths) for run in opened.recovery.pending()] == [("shut-down", 0)]

    with worker(project), worker(project), serving(project) as server:
        wait_for(lambda: status(opened, "shut-down") == "running")
        wait_for(lambda: project.lines().count("b") == 3)
        stop_in_the_middle(project, "killed", signal.SIGKILL)
        project.write("go", "")
        wait_for(lambda: status(opened, "killed") == status(opened, "shut-down") == "succeeded", pause=0.05)
        assert "2 runs are interrupted" in server.log.read_text()
    assert project.lines().count("a") == 3
    assert project.lines().count("b") == 5
    assert status(opened, "by-hand") == status(opened, "given-up") == "interrupted"


def test_without_recover_a_start_only_counts(project, opened):
    stop_in_the_middle(project, "killed", signal.SIGKILL)
    project.write("skillpin.yaml", "")
    project.write("go", "")
    with worker(project):
        wait_for(lambda: "1 run is interrupted" in project.read(".worker"))
        assert status(opened, "killed") == "interrupted"
        project.write("skillpin.yaml", "recover: true")
        wait_for(lambda: status(opened, "killed") == "succeeded", pause=0.05)


def test_a_run_goes_on_in_its_own_folder_or_not_at_all(project, opened):
    for folder in ("kept", "gone"):
        project.write(f"{folder}/log", "")
        stop_in_the_middle(project, folder, signal.SIGKILL, folder)
    (project.root / "gone").rename(project.root / "moved")
    with worker(project) as process:
        wait_for(lambda: "which is gone" in project.read(".worker"))
        wait_for(lambda: project.lines("kept/log") == ["a", "b", "b"], 90)
        process.terminate()
        process.wait(60)
    assert [(run.id, run.deaths) for run in opened.recovery.pending()] == [("kept", 1), ("gone", 1)]
    assert not project.lines()


def test_a_run_that_keeps_killing_its_process_is_set_aside_and_its_neighbour_is_not(project, opened):
    project.write("skillpin.yaml", "durability: normal\n")  # The runs of events need no `recover`.
    project.flow("on: {event: x}\nsteps:\n  k: {uses: demo/killer@1.0.0, with: {until: innocent}}\n", "bad")
    project.flow("on: {event: x}\nsteps:\n" + work("innocent", gate="go"), "good")
    emit(opened, "x")
    for deaths in (1, 2):
        with worker(project) as process:
            assert process.wait(60) == -signal.SIGKILL
        assert [run.deaths for run in opened.recovery.pending()] == [deaths, deaths]

    with worker(project) as process:
        (bad,) = wait_for(lambda: opened.runs(flow="bad", status="failed"), 120, 0.1)
        project.write("go", "")
        wait_for(lambda: opened.runs(flow="good", status="succeeded"), 60, 0.1)
        assert process.poll() is None
    assert project.lines().count("killer") == 1 + 3
    assert bad.error["code"] == "set-aside"
    assert f"`skillpin resume {bad.id}`" in project.read(".worker")
    project.write("mended", "")
    assert project.do("resume", bad.id).status == "succeeded"


def die_in_recovery(project, run_id):
    """Recover a run in a process that does not survive it, or that has nothing left to do."""
    code = f"import asyncio, skillpin; asyncio.run(skillpin.Project().recovery.resume({run_id!r}))"
    return finish(project.start_python("-c", code)).code


def test_an_import_that_kills_is_counted_too(project, opened):
    project.skill("bomb", "", "import os\nif os.path.exists('log'): os._exit(9)\n" + KILLER, pack="other")
    project("run", "other/bomb", "--id", "r")
    assert [die_in_recovery(project, "r") for _ in range(5)] == [9, 9, 9, 0, 0]
    assert opened.get_run("r").error["code"] == "set-aside"


def test_a_finished_step_starts_the_count_anew(project, opened):
    code = "import os\ndef main(n):\n  if not os.path.exists(f'{n}'): open(f'{n}', 'w'); os._exit(9)"
    project.skill("once", "inputs: {n: integer}\n", code)
    steps = [f"  s{n}: {{uses: demo/once@1.0.0, with: {{n: {n}}}, needs: {[f's{n - 1}'][:n]}}}\n" for n in range(5)]
    project("run", project.flow("steps:\n" + "".join(steps)), "--id", "r")
    assert [die_in_recovery(project, "r") for _ in range(5)] == [9, 9, 9, 9, 0]
    assert status(opened, "r") == "succeeded"


def test_a_step_that_may_have_had_its_effect_still_asks_after_its_run_was_set_aside(project, opened):
    steps = work("pay", "at_most_once: true", gate="go") + "  k: {uses: demo/killer@1.0.0, with: {until: pay}}\n"
    project("run", project.flow("steps:\n" + steps), "--id", "r")
    project.write("log", "pay\n" * 10)
    assert [die_in_recovery(project, "r") for _ in range(4)] == [-9, -9, -9, 0]
    project.write("mended", "")
    assert [question["step"] for question in project.do("resume", "r").questions] == ["pay"]
    assert project.lines().count("pay") == 10


@pytest.mark.parametrize(("number", "counts"), [(signal.SIGINT, (0, 1)), (signal.SIGTERM, (1, 0))])
def test_a_signal_is_no_death_even_if_a_skill_blocks_the_loop(project, opened, number, counts):
    project.skill("block", "", BLOCKER)
    process = project.start("run", "demo/block")
    wait_for(project.lines)
    wait_for(lambda: process.send_signal(number) or process.poll(), pause=0.2)
    finish(process)
    assert opened.recovery.count() == counts
    assert not any(run.deaths for run in opened.recovery.pending())


def test_a_run_that_cannot_be_loaded_is_left_as_it_was(project, opened):
    stop_in_the_middle(project, "r", signal.SIGKILL)
    project.write("skillpin.yaml", "disable: [demo/work]")
    with skillpin.Project(project.root) as disabled:
        for _ in range(5):
            with pytest.raises(skillpin.CheckError):
                asyncio.run(disabled.recovery.resume("r"))
        assert [run.deaths for run in opened.recovery.pending()] == [1]


def test_a_caller_that_comes_back_cannot_revive_a_killer_for_ever(project, opened):
    project.write("skillpin.yaml", "")
    with serving(project, "--wait", "100ms") as server:
        Caller(server).ask("tools/call", name="demo__killer", arguments={"until": "go"})
        wait_for(project.lines)
        project.write("log", "go\n" * 10)
        server.wait(60)
    (run,) = opened.recovery.pending()
    assert [die_in_recovery(project, run.id) for _ in range(3)] == [-9] * 3
    with serving(project, "--wait", "30s") as server:
        result = Caller(server).ask("tools/call", name="run_result", arguments={"run_id": run.id})
    assert result["_meta"]["skillpin/error"]["code"] == "set-aside"


def test_a_look_costs_the_same_however_many_runs_have_ended(project, opened, monkeypatch):
    stop_in_the_middle(project, "r", signal.SIGKILL)
    connect, instructions = sqlite3.connect, []

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: instructions.append(1), 1)
        return connection

    def cost():
        with ExitStack() as stack:
            stack.enter_context(monkeypatch.context()).setattr(sqlite3, "connect", counting)
            fresh = stack.enter_context(skillpin.Project(project.root))
            instructions.clear()
            assert [run.id for run in fresh.recovery.pending()] == ["r"]
            return len(instructions)

    before = cost()
    with closing(connect(".skillpin/runs.db")) as journal, journal:
        add = "INSERT INTO runs (id, flow, status, folder, program, started) VALUES (?, 'main', ?, '', '', 0)"
        journal.executemany(add, [(f"e{n}", ("succeeded", "failed", "cancelled")[n % 3]) for n in range(9000)])
    assert 0 < cost() < 1.5 * before
