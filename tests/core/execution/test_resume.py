"""Crashes, resumes, ids and cancels."""

import asyncio
import json
import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing

import pytest

import skillpin
from kit import add_flow_skill, add_work, finish, skill_files, statuses, wait_for, work

TWO = "steps:\n" + work("a") + work("b", "needs: a", gate="go")


@pytest.fixture(autouse=True)
def skills(project):
    add_work(project)


def kill_at(project, line, *arguments, number=signal.SIGKILL):
    """Start the run `r`, and kill it once a step has logged that line."""
    process = project.start("run", *arguments, "--id", "r")
    wait_for(lambda: line in project.lines())
    process.send_signal(number)
    return finish(process)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_finished_step_never_runs_again_and_one_that_was_cut_off_does(project, is_nested):
    add_flow_skill(project, "inner", TWO)
    kill_at(project, "b", project.flow("steps: {s: {uses: demo/inner@1.0.0}}" if is_nested else TWO))
    project.write("go", "")
    resumed = project("resume", "r")
    assert (resumed.code, resumed.err, project.lines()) == (
        0,
        "Resuming run r on its original flow and code.\n",
        ["a", "b", "b"],
    )
    assert (project("resume", "r").code, project.lines()) == (0, ["a", "b", "b"])


def test_only_the_unfinished_items_of_a_loop_run_again_in_order_and_with_the_same_key(project):
    flow = project.flow(f"""
        steps:
          a:
            uses: demo/work@1.0.0
            for_each: {list(range(10))}
            concurrency: 1
            with: {{name: "${{{{ item }}}}", fails: "${{{{ 1 if item == 6 else 0 }}}}"}}
        outputs: {{keys: "${{{{ steps.a.outputs | map(attribute='key') }}}}"}}
    """)
    failed = project.run(flow)
    assert project.do("resume", failed.id).outputs == {"keys": [f"{failed.id}/a[{n}]" for n in range(10)]}
    assert "".join(project.lines()) == "01234566789"


def test_a_tolerated_failure_stays_and_a_value_is_the_same_when_resumed(project):
    project.skill(
        "odd",
        "outputs: {v: {}}",
        "import datetime\ndef main(): return {'v': (datetime.date(2026, 12, 25), 1.0, {1: 2 ** 70})}",
    )
    project.skill("see", "inputs: {v: {}}", "import skillpin\ndef main(v, ctx: skillpin.Context):\n    print(repr(v), file=open('seen', 'a'), flush=True)\n    assert ctx.attempt > 1")  # fmt: skip
    steps = "  odd: {uses: demo/odd@1.0.0}\n  see: {uses: demo/see@1.0.0, needs: t, with: {v: '${{ steps.odd.outputs.v }}'}}"
    failed = project.run(project.flow("steps:\n" + work("t", "on_failure: continue", fails=1) + steps))
    assert statuses(project.do("resume", failed.id)) == {"t": "failed", "odd": "succeeded", "see": "succeeded"}
    assert project.lines("seen") == [repr(["2026-12-25", 1.0, {"1": 2**70}])] * 2


def test_a_run_ends_on_its_original_flow_and_code_after_an_upgrade_with_no_lock(project, env):
    def release(version):
        files = skill_files(
            "who", "outputs: {who: string}", "def main():\n    from ..lazy import WHO\n    return WHO", version
        )
        return env.release("text", version, {**files, "lazy.py": f"WHO = '{version}'"})

    env.install(release("1.0.0"))
    env.install_plugin("library", "")
    text = (
        TWO
        + "  c: {uses: text/who@1.0.0, needs: b}\noutputs: {who: '${{ steps.c.outputs.who }} ${{ steps.b.outputs.name }}'}"
    )
    assert kill_at(project, "b", project.flow(text), number=signal.SIGINT).code == 130
    env.install(release("2.0.0"))
    env.uninstall("acme-library")
    project.flow("not a flow any more")
    project.write("skill_packs/demo/work/code.py", "def main(:")
    project.skill("it", "", "def main(): ...", pack="unrelated")
    project("gc")
    (project.root / "elsewhere").mkdir()
    project.write("skillpin.yaml", "")
    project.write("go", "")
    resumed = project("resume", "r", "--json", cwd=project.root / "elsewhere").json
    assert resumed["outputs"] == {"who": "1.0.0 b"}
    assert [warning["message"] for warning in resumed["warnings"]] == [
        "the run went on with its original flow and code, although they have changed since",
        "libraries have changed since the run began: acme_library 1.0.0 -> none",
    ]


def test_latest_moves_the_unfinished_steps_to_todays_code_and_records_that(project):
    project.skill("bug", "outputs: {n: number}", "def main(): return 1 / 0")
    failed = project.run(project.flow("steps:\n" + work("a") + "  b: {uses: demo/bug@1.0.0, needs: a}"))
    project.write("skill_packs/demo/bug/code.py", "def main(): return 1")
    assert project.do("resume", failed.id).status == "failed"
    done = project.do("resume", failed.id, latest=True)
    old, new = done.steps["a"]["digest"], done.steps["b"]["digest"]
    assert (done.status, project.lines(), [each["code"] for each in done.warnings]) == (
        "succeeded",
        ["a"],
        ["moved-to-latest"],
    )
    assert [each["digest"] for each in done.steps["b"]["timeline"]] == [old, old, new] != [old] * 3


def test_latest_refuses_a_loop_whose_finished_items_have_moved(project):
    def loop(items):
        given = "{name: '${{ item }}', fails: '${{ 9 if item == \"bad\" else 0 }}'}"
        return project.flow(
            f"steps: {{a: {{uses: demo/work@1.0.0, concurrency: 1, for_each: {items}, with: {given}}}}}"
        )

    failed = project.run(loop("[a, bad, c]"))
    loop("[d, a, c]")
    assert project.do("resume", failed.id, latest=True).error["code"] == "items-changed"
    loop("[a, c]")
    assert [each["name"] for each in project.do("resume", failed.id, latest=True).steps["a"]["outputs"]] == ["a", "c"]


def test_an_at_most_once_step_whose_process_crashed_is_not_retried_unasked(project):
    code = "import os\ndef main():\n    print('in', file=open('log', 'a'), flush=True)\n    os._exit(1)"
    project.skill("it", "isolation: process\nat_most_once: true\nretry: {attempts: 2, backoff: 0}", code)
    paused = project.run("demo/it")
    assert (paused.status, project.lines()) == ("paused", ["in"])
    assert (project.do("answer", paused.id, True).error["code"], project.do("resume", paused.id).status) == (
        "crashed",
        "paused",
    )
    assert project.lines() == ["in", "in"]


def test_a_resume_waits_for_the_thread_that_an_interruption_left_behind(project):
    code = "import time\ndef main():\n    print('in', file=open('log', 'a'), flush=True)\n    time.sleep(0.3)\n    print('out', file=open('log', 'a'), flush=True)"
    project.skill("it", "", code)

    async def interrupt_and_resume():
        async with skillpin.Project(".") as opened:
            task = asyncio.create_task(opened.run("demo/it", id="r"))
            while not project.lines():
                await asyncio.sleep(0.001)
            task.cancel()
            await asyncio.wait([task])
            return await opened.resume("r")

    assert (asyncio.run(interrupt_and_resume()).status, project.lines()) == ("succeeded", ["in", "out", "in", "out"])


def test_an_always_step_that_saw_the_failure_is_flagged_after_a_resume(project):
    failed = project.run(project.flow("steps:\n" + work("a", fails=1) + work("z", "needs: a, always: true")))
    assert ([each["code"] for each in project.do("resume", failed.id).warnings], project.lines()) == (
        ["always-stale"],
        ["a", "z", "a"],
    )


def test_a_known_id_continues_or_returns_its_run_and_refuses_other_inputs(project):
    arguments = "run", "demo/work", "--id", "daily-2026-12-25", "-i", "name=a", "--json"
    assert [project(*arguments, "-i", "fails=1").json["status"] for _ in range(3)] == [
        "failed",
        "succeeded",
        "succeeded",
    ]
    assert (project(*arguments).codes, project("run", "std/glob", *arguments[2:]).codes) == (["id-taken"], ["id-taken"])
    assert (project("run", "demo/work", "--id", "a b", "--json").codes, project.lines()) == (["bad-id"], ["a", "a"])


@pytest.mark.parametrize("is_new", [False, True])
def test_of_two_processes_that_want_one_run_one_gets_it(project, is_new):
    flow = project.flow(TWO)
    if not is_new:
        kill_at(project, "b", flow)
    both = [project.start(*(["run", flow, "--id"] if is_new else ["resume"]), "r", "--json") for _ in range(2)]
    wait_for(lambda: any(each.poll() is not None for each in both))
    project.write("go", "")
    assert sorted((each.code, each.codes) for each in map(finish, both)) == [(0, []), (2, ["run-busy"])]
    assert project.lines() == ["a", "b", *([] if is_new else ["b"])]


@pytest.mark.parametrize(("answer", "code", "lines"), [("yes", 0, ["a", "a"]), ("no", 1, ["a"])])
def test_an_at_most_once_step_that_was_cut_off_asks_before_it_runs_again(project, answer, code, lines):
    kill_at(project, "a", project.flow("steps:\n" + work("a", "at_most_once: true, retry: 3", gate="go")))
    project.write("go", "")
    for _ in range(2):
        paused = project("resume", "r", "--json")
        assert (paused.code, [each["step"] for each in paused.json["questions"]], project.lines()) == (3, ["a"], ["a"])
    assert (project("answer", "r", answer).code, project.lines()) == (code, lines)


@pytest.mark.parametrize("state", ["running", "interrupted", "paused"])
def test_a_cancel_ends_a_run_for_good_and_runs_its_always_steps_at_every_depth(project, state):
    add_flow_skill(
        project,
        "inner",
        TWO.replace("needs: a", "needs: a, approve: Sure?" if state == "paused" else "needs: a")
        + work("tidy", "needs: b, always: true"),
    )
    flow = project.flow(
        "steps:\n  s: {uses: demo/inner@1.0.0}\n" + work("c", "needs: s") + work("end", "needs: c, always: true")
    )
    process = project.start("run", flow, "--id", "r", "--json")
    wait_for(lambda: "b" in project.lines() or process.poll())
    if state == "interrupted":
        process.terminate()
    if state != "running":
        assert (finish(process).json["status"], "tidy" in project.lines()) == (state, False)
    cancelled = project("cancel", "r", "--json")
    assert (cancelled.code, cancelled.json["status"], cancelled.json["questions"], project.lines()[-2:]) == (
        0,
        "cancelled",
        [],
        ["tidy", "end"],
    )
    assert {name: step["status"] for name, step in cancelled.json["steps"].items()} == {
        "s": "cancelled",
        "c": "pending",
        "end": "succeeded",
    }
    assert state != "running" or finish(process).code == 1
    assert project("resume", "r", "--json").codes == ["run-cancelled"]


def test_a_signal_stops_even_a_skill_that_blocks_the_loop(project):
    project.skill(
        "it",
        "",
        "import time\nasync def main():\n    print('in', file=open('log', 'a'), flush=True)\n    time.sleep(600)",
    )
    stopped = kill_at(project, "in", "demo/it", "--json", number=signal.SIGTERM)
    assert stopped.json["status"] == "interrupted"
    assert (stopped.code, stopped.err) == (143, "Run r is interrupted. Go on with: skillpin resume r\n")


EFFECT = """
import asyncio, os, skillpin
async def main(n, ctx: skillpin.Context, fails=0, asks=False):
    os.write(log := os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT), f"{ctx.idempotency_key}\\n".encode())
    os.close(log)
    await asyncio.sleep(0.002)
    if ctx.attempt <= fails:
        raise skillpin.SkillError("down")
    return {"n": n * 3 % 1009 + (await ctx.ask("More?", "integer") if asks else 1)}
"""
MIXED = """
steps:
  a: {uses: demo/effect@1.0.0, with: {n: 1}}
  b: {uses: demo/effect@1.0.0, with: {n: "${{ steps.a.outputs.n }}", fails: 2}, retry: {attempts: 3, backoff: 5ms}}
  each: {uses: demo/pair@1.0.0, for_each: [1, 2, 3, 4, 5, 6], concurrency: 2, with: {n: "${{ item + steps.b.outputs.n }}"}}
  asks: {uses: demo/effect@1.0.0, with: {n: "${{ steps.b.outputs.n }}", asks: true}}
  lost: {uses: demo/effect@1.0.0, with: {n: 1, fails: 1}, on_failure: continue}
  some: {uses: demo/effect@1.0.0, for_each: [0, 1, 0], with: {n: "${{ index }}", fails: "${{ item }}"}, min_success: 0.5}
  spare: {uses: demo/effect@1.0.0, with: {n: 1, fails: 9}, retry: {attempts: 2, backoff: 5ms}, fallback: {outputs: {n: 7}}}
  again: {uses: demo/pair@1.0.0, with: {n: "${{ previous.n | default(steps.asks.outputs.n) }}"}, repeat: {until: false}}
  last: {uses: demo/effect@1.0.0, approve: Sure?, with: {n: "${{ steps.each.outputs | sum(attribute='n') + steps.again.outputs.n }}"}}
outputs:
  all: ["${{ steps.last.outputs }}", "${{ steps.each.outputs }}", "${{ steps.lost.outputs }}", "${{ steps.some.outputs }}", "${{ steps.spare.outputs }}"]
"""
PAIR = """
steps:
  x: {uses: demo/effect@1.0.0, with: {n: "${{ inputs.n }}"}}
  y: {uses: demo/effect@1.0.0, with: {n: "${{ steps.x.outputs.n }}", fails: 1}, retry: {attempts: 2, backoff: 2ms}}
outputs: {n: "${{ steps.y.outputs.n }}"}
"""
DRIVER = """
import asyncio, json, sys, skillpin
async def main():
    async with skillpin.Project(".") as project:
        flow = project.flow("flows/main.yaml")
        print(flush=True)
        run = await project.run(flow, id=sys.argv[1])
        while run.questions:
            asked = run.questions[0]
            run = await project.answer(run.id, asked["schema"]["type"] == "boolean" or 5, question=asked["id"])
        print(json.dumps([run.status, run.outputs]), flush=True)
asyncio.run(main())
"""


@pytest.mark.disk  # So that kills also land while the journal is being synced.
@pytest.mark.parametrize("kills", [9, pytest.param(200, marks=pytest.mark.long)])
def test_runs_that_are_killed_at_random_moments_end_as_an_undisturbed_one_does(project, kills):
    def drive(run_id, lifetime=None):
        process = project.start_python("-c", DRIVER, run_id)
        process.stdout.readline()
        started = time.monotonic()
        if lifetime:
            time.sleep(lifetime)
            process.kill()
        ended = process.stdout.readline(), time.monotonic() - started
        finish(process)
        return ended

    def finished(run_id):
        with closing(sqlite3.connect(project.root / ".skillpin/runs.db")) as journal:
            rows = journal.execute(
                "SELECT path FROM steps WHERE run = ? AND status IN ('succeeded', 'degraded', 'failed')", (run_id,)
            )
            return [f"{run_id}/{path}" for (path,) in rows]

    project.skill(
        "effect", "inputs: {n: integer, fails: {default: 0}, asks: {default: false}}\noutputs: {n: integer}", EFFECT
    )
    add_flow_skill(project, "pair", PAIR, "inputs: {n: integer}\noutputs: {n: integer}")
    project.flow(MIXED)
    expected, length = drive("undisturbed")
    assert json.loads(expected)[0] == "succeeded"
    moments, killed, number = random.Random(5), 0, 0
    while killed < kills:
        run_id, settled, number = f"r{number}", {}, number + 1
        for _ in range(3):
            killed += not drive(run_id, moments.uniform(0.001, length * 0.8))[0]
            counts = Counter(project.lines())
            settled = {key: counts[key] for key in finished(run_id)} | settled
        assert drive(run_id)[0] == expected
        counts = Counter(project.lines())
        assert {key: counts[key] for key in settled} == settled


def test_a_worker_does_not_outlive_a_killed_run(project):
    project.skill("it", "isolation: process", "import os, time\ndef main():\n    open('pid', 'w').write(str(os.getpid()))\n    print('in', file=open('log', 'a'), flush=True)\n    time.sleep(600)")  # fmt: skip
    assert kill_at(project, "in", "demo/it").code == -9  # It shares stderr, so this waits for it too.
    assert project("runs", "--status", "interrupted", "--json").json["runs"][0]["id"] == "r"
