"""Durable sleep in this process. test_timers_on_engines.py has it on an engine."""

import asyncio
import time

import pytest

import skillpin
from flowkit import add_shop, python_flow
from kit import add_work, ended, finish, statuses, wait_for, work
from timekit import DAY, pass_time, seconds


@pytest.fixture(autouse=True)
def skills(project):
    add_shop(project)
    add_work(project, "effects: writes\n")


def nap(duration, more="needs: before"):
    return f"  nap: {{uses: std/sleep@1.0.0, with: {{duration: {duration}}}, {more}}}\n"


def around(project, duration, **after):
    return project.flow("steps:\n" + work("before") + nap(duration) + work("after", "needs: nap", **after))


def wake(project, run):
    with skillpin.Project(project.root) as opened:
        return ended(opened.wake(run.id))


def test_a_short_sleep_waits_in_place(project):
    run = project.run(around(project, "100ms"))
    assert run.status == "succeeded"
    assert run.steps["nap"]["seconds"] >= 0.1
    assert run.wakes_at is None


def test_a_long_sleep_pauses_once_the_other_branches_are_done_and_says_until_when(project):
    flow = project.flow("steps:\n" + nap("3d", "") + work("beside") + work("after", "needs: nap"))
    started = time.time()
    run = project.run(flow)
    assert statuses(run) == {"nap": "paused", "beside": "succeeded", "after": "pending"}
    assert run.questions == []
    assert started - 0.001 <= seconds(run.wakes_at) - 3 * DAY <= time.time()
    assert "paused until" in project("runs").out
    resumed = project("resume", run.id)
    assert resumed.code == 3
    assert "it sleeps until" in resumed.err
    assert project("runs", run.id, "--json").json["wakes_at"] == run.wakes_at


def test_it_is_woken_only_when_due_and_only_once_even_if_it_then_fails(project):
    run = project.run(around(project, "3d", fails=1))
    pass_time(project, 2 * DAY)
    with skillpin.Project(project.root) as opened:
        assert opened.due_runs() == []
    assert wake(project, run) is None

    pass_time(project, DAY)
    with skillpin.Project(project.root) as first, skillpin.Project(project.root) as second:
        assert first.due_runs() == [run.id]

        async def both():
            return await asyncio.gather(first.wake(run.id), second.wake(run.id), return_exceptions=True)

        assert {type(outcome) for outcome in asyncio.run(both())} == {skillpin.RunError, type(None)}
    assert wake(project, run) is None
    assert project.lines() == ["before", "after"]


def test_a_crash_does_not_start_a_sleep_anew(project):
    process = project.start("run", around(project, "59s"), "--id", "r")
    with skillpin.Project(project.root) as opened:
        wait_for(lambda: opened.runs() and opened.get_run("r").steps["nap"].get("steps"))
    process.kill()
    finish(process)
    pass_time(project, 59)
    assert asyncio.run(asyncio.wait_for(asyncio.to_thread(project.do, "resume", "r"), 55)).status == "succeeded"


def test_cancel_ends_it_and_runs_what_is_always_run(project):
    run = project.run(project.flow("steps:\n" + nap("3d", "") + work("tidy", "needs: nap, always: true")))
    run = project.do("cancel", run.id)
    assert run.status == "cancelled"
    assert run.wakes_at is None
    assert project.lines() == ["tidy"]


def test_it_ends_while_another_branch_still_runs(project, monkeypatch):
    monkeypatch.setattr("skillpin.limits.SHORT_SLEEP_SECONDS", 0)
    steps = nap("50ms", "") + work("after", "needs: nap") + work("slow", gate="done")
    write = "  open: {uses: std/write_text@1.0.0, with: {path: done, text: x}, needs: after}\n"
    assert project.run(project.flow("steps:\n" + steps + write)).status == "succeeded"


@pytest.mark.parametrize("more", ["", "isolation: process\n"])
def test_a_function_is_not_run_again_before_its_time_nor_its_sleep_drawn_anew(project, more):
    code = """
        import random, skillpin
        async def main(ctx: skillpin.Context):
            print("pass", file=open("log", "a"))
            await ctx.sleep(86400 + random.random())
            await ctx.sleep("1d")
    """
    project.skill("dozer", more, code)
    run = project.run("demo/dozer@1.0.0")
    assert project.do("resume", run.id).wakes_at == run.wakes_at
    assert project.lines() == ["pass"]
    pass_time(project, DAY + 1)
    assert wake(project, run).status == "paused"
    pass_time(project, DAY)
    assert wake(project, run).status == "succeeded"
    assert project.lines() == ["pass"] * 3


def test_each_branch_of_a_python_flow_has_its_own_time(project):
    body = """
        async def after(days):
            await ctx.sleep(f"{days}d")
            await save(what=f"day {days}")
        await asyncio.gather(after(2), after(1), save(what="now", seconds=0.02))
    """
    run = project.run(python_flow(project, body))
    for expected in (["now"], ["now", "day 1"]):
        assert project.lines() == expected
        pass_time(project, DAY)
        run = wake(project, run)
    assert run.status == "succeeded"
    assert run.warnings == []
    assert project.lines() == ["now", "day 1", "day 2"]


def test_a_sleep_that_its_function_gives_up_wakes_nothing(project):
    body = """
        limit = asyncio.create_task(ctx.sleep("1d"))
        await save(what="quick", seconds=0.05)
        limit.cancel()
        await ctx.ask("More?")
    """
    run = project.run(python_flow(project, body))
    assert len(run.questions) == 1
    assert run.wakes_at is None


def test_a_trial_and_a_replay_do_not_wait(project):
    flow = around(project, "3d")
    run = project.run(flow)
    pass_time(project, 3 * DAY)
    assert wake(project, run).status == "succeeded"
    assert "1 same" in project("replay", flow).out
    with skillpin.Project(project.root) as opened:
        assert asyncio.run(opened.trial(flow)).status == "succeeded"


@pytest.mark.parametrize("style", ["yaml", "python"])
def test_a_rerun_sleeps_again_only_if_what_came_before_runs_again(project, style):
    body = 'await save(what="before")\nawait ctx.sleep("3d")\nawait price(sku="a")'
    run = project.run(around(project, "3d") if style == "yaml" else python_flow(project, body))
    pass_time(project, 3 * DAY)
    wake(project, run)
    first, last = ("before", "after") if style == "yaml" else ("save", "price")
    assert project.do("rerun", run.id, from_step=last).status == "succeeded"
    assert project.do("rerun", run.id, from_step=first).status == "paused"


def test_a_rerun_with_other_inputs_does_not_take_the_wait_for_done(project):
    before = "  before: {uses: demo/work@1.0.0, with: {name: '${{ inputs.who }}'}}\n"
    run = project.run(project.flow("inputs: {who: string}\nsteps:\n" + before + nap("3d")), who="Ann")
    pass_time(project, 3 * DAY)
    wake(project, run)
    assert project.do("rerun", run.id, {"who": "Bob"}).status == "paused"


def test_the_cache_never_skips_a_sleep(project):
    flow = project.flow("steps:\n" + nap("1ms", "cache: 1d"))
    project.run(flow)
    assert "reused_from" not in project.run(flow).steps["nap"]


def test_check_finds_a_length_that_is_written_wrongly(project):
    around(project, "3 days")
    assert [(fault.code, fault.line) for fault in project.check()] == [("type-mismatch", 3)]


@pytest.mark.parametrize(("duration", "cause"), [("1.2.3s", "not a length of time"), ("999999w", "ten years")])
def test_a_wrong_length_fails_the_step(project, duration, cause):
    error = project.run("std/sleep@1.0.0", duration=duration).error
    assert error["code"] == "bad-input"
    assert cause in error["message"]
