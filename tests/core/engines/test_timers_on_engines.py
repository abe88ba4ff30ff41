"""An engine keeps the time itself. tests/services/test_temporal_timers.py runs these on Temporal."""

import asyncio

import pytest

import skillpin
from flowkit import add_shop, python_flow
from kit import add_work, ended, wait_for, work


@pytest.fixture(params=["{}", "{checkpoint_after: 1}"])
def opened(project, request):
    add_shop(project)
    add_work(project)
    project.write("skillpin.yaml", f"durability: normal\nengine: {{memory: {request.param}}}")
    return lambda: skillpin.Project(project.root)


def by_itself(engine, flow):
    """The run once it has ended, with nobody to wake it."""
    run_id = ended(engine.run(flow)).id
    wait_for(lambda: engine.get_run(run_id, whole=False).ended_at, pause=0.05)
    return engine.get_run(run_id)


def test_a_short_sleep_does_not_pause_the_run(project, opened):
    flow = python_flow(project, 'await save(what="a")\nawait ctx.sleep("500ms")\nawait save(what="b")')
    with opened() as engine:
        run = asyncio.run(engine.run(flow))
    assert run.status == "succeeded"
    assert run.steps["main"]["seconds"] >= 0.5
    assert project.lines() == ["a", "b"]


def test_long_sleeps_end_by_themselves(project, opened, monkeypatch):
    monkeypatch.setattr("skillpin.limits.SHORT_SLEEP_SECONDS", 0)
    naps = "  nap: {uses: std/sleep@1.0.0, for_each: [0.3, 0.7], with: {duration: '${{ item }}'}}\n"
    flow = project.flow("steps:\n" + naps + work("after", "needs: nap"))
    with opened() as engine:
        run = by_itself(engine, flow)
    assert run.status == "succeeded"
    assert run.steps["nap"]["seconds"] >= 0.7
    assert project.lines() == ["after"]


def test_a_sleeping_run_stays_asleep_until_it_is_cancelled(project, opened):
    flow = python_flow(project, 'await nap(duration="3d")', above='nap = use("std/sleep@1.0.0")')
    with opened() as engine:
        run = asyncio.run(engine.run(flow))
        assert run.status == "paused"
        assert run.wakes_at > run.started_at
        asyncio.run(engine.resume(run.id))
        assert wait_for(lambda: engine.get_run(run.id).wakes_at) == run.wakes_at
        asyncio.run(engine.cancel(run.id))
        wait_for(lambda: engine.get_run(run.id).status == "cancelled")


def test_questions_and_approvals_expire_by_themselves(project, opened):
    body = """
        for outcome in await asyncio.gather(ctx.ask("Go?", expires=0.3), pay(what="paid"), return_exceptions=True):
            await save(what=outcome.code)
    """
    function = python_flow(project, body, above='pay = use("shop/save@1.0.0", approve="Pay?", expires=0.5)')
    steps = project.flow("steps:\n" + work("pay", "approve: 'Go?', expires: 300ms"), "steps")
    with opened() as engine:
        assert by_itself(engine, function).status == "succeeded"
        run = by_itself(engine, steps)
        with pytest.raises(skillpin.CheckError, match="expired"):
            asyncio.run(engine.answer(run.id, True, question="q1"))
    assert run.error["code"] == "expired"
    assert project.lines() == ["expired", "expired"]


def test_an_answer_in_time_is_taken(project, opened):
    flow = project.flow("steps:\n" + work("pay", "approve: 'Go?', expires: 2d"))
    with opened() as engine:
        run = asyncio.run(engine.run(flow))
        asyncio.run(engine.answer(run.id, True))
        wait_for(lambda: engine.get_run(run.id).status == "succeeded")
