"""Runs through the client, the driver and the worker, on the engine `memory`."""

import asyncio
import json

import pytest

import skillpin
from kit import add_flow_skill, add_work, ended, statuses, wait_for, work

CALLER = """
import skillpin
async def main(ctx: skillpin.Context):
    await ctx.call("demo/work", {"name": "called"})
    return {"n": await ctx.ask("How many?", "integer")}
"""


@pytest.fixture(autouse=True)
def settings(project):
    add_work(project)
    project.write("skillpin.yaml", "durability: normal\nengine: {memory: {}}")


@pytest.fixture
def drivers(monkeypatch):
    """The bundle of each driver that is started."""
    bundles, create = [], skillpin.WorkflowDriver.__init__

    def spy(self, bundle, *arguments, **options):
        bundles.append(bundle)
        create(self, bundle, *arguments, **options)

    monkeypatch.setattr(skillpin.WorkflowDriver, "__init__", spy)
    return bundles


def test_a_run_succeeds_with_large_values_and_tells_of_its_steps(project, drivers):
    large = "x" * 5000
    step = f"{{uses: demo/work@1.0.0, with: {{name: {large}}}}}"
    flow = project.flow(f"steps: {{a: {step}}}\n" + "outputs: {name: '${{ steps.a.outputs.name }}'}")
    events = []
    with skillpin.Project() as opened, opened.following(events.append):
        run = ended(opened.run(flow, id="r"))
        assert opened.get_step("r", "a")["inputs"]["name"] == large
        assert [listed.id for listed in opened.runs()] == ["r"]
    assert run.outputs == {"name": large}
    assert len(drivers) == 1
    assert [(event.step, event.data["status"]) for event in events] == [
        (None, "running"),
        ("a", "running"),
        ("a", "succeeded"),
        (None, "succeeded"),
    ]


def test_a_failed_attempt_is_retried(project):
    run = project.run(project.flow("steps:\n" + work("a", "retry: {attempts: 2, backoff: 1ms}", fails=1)))
    assert [attempt["status"] for attempt in run.steps["a"]["timeline"]] == ["failed", "succeeded"]
    assert run.steps["a"]["outputs"]["feedback"] == "a is down"


@pytest.mark.parametrize("is_reopened", [False, True])
def test_a_question_is_answered_and_the_call_before_it_is_not_repeated(project, is_reopened):
    project.skill("caller", "requires: [demo/work@1.0.0]\noutputs: {n: integer}", CALLER)
    with skillpin.Project() as opened:
        paused = ended(opened.run("demo/caller", id="r"))
        assert [question["question"] for question in paused.questions] == ["How many?"]
        if not is_reopened:
            run = ended(opened.answer("r", 3))
    if is_reopened:  # The engine has lost the run, and starts a driver from the journal's copy.
        run = project.do("answer", "r", 3)
    assert run.outputs == {"n": 3}
    assert project.lines() == ["called"]


def test_a_cancel_stops_the_attempt_and_runs_the_always_steps(project):
    flow = project.flow("steps:\n" + work("a", gate="never") + work("b", "needs: a") + work("c", "needs: b, always: true"))  # fmt: skip
    with skillpin.Project() as opened:
        assert ended(opened.run(flow, id="r", detach=True)).status == "running"
        wait_for(project.lines)
        run = ended(opened.cancel("r"))
    assert run.status == "cancelled"
    assert statuses(run) == {"a": "cancelled", "b": "pending", "c": "succeeded"}
    assert project.lines() == ["a", "c"]


def test_a_failed_run_is_resumed_in_a_new_driver(project, drivers):
    flow = project.flow("steps:\n" + work("a") + work("b", "needs: a", fails=1))
    with skillpin.Project() as opened:
        assert ended(opened.run(flow, id="r")).error["code"] == "DOWN"
        assert ended(opened.resume("r")).status == "succeeded"
    assert project.lines() == ["a", "b", "b"]
    assert len(drivers) == 2


def test_a_failed_run_moves_to_the_latest_flow(project):
    flow = project.flow("steps:\n" + work("a") + work("b", "needs: a", fails=9))
    project.do("run", flow, id="r")
    project.flow("steps:\n" + work("a") + work("b", "needs: a"))
    run = project.do("resume", "r", latest=True)
    assert run.status == "succeeded"
    assert [warning["code"] for warning in run.warnings] == ["moved-to-latest"]
    assert project.lines() == ["a", "b", "b"]


def test_a_run_continues_from_checkpoints_and_repeats_nothing(project, drivers):
    project.write("skillpin.yaml", "durability: normal\nengine: {memory: {checkpoint_after: 2}}")
    inner = "steps: {w: {uses: demo/work@1.0.0, with: {name: '${{ inputs.name }}'}}}"
    add_flow_skill(project, "inner", inner, "inputs: {name: string}")
    loop = "{uses: demo/inner@1.0.0, for_each: [a, b, c, d, e], concurrency: 1, with: {name: '${{ item }}'}}"
    run = project.run(project.flow(f"steps: {{each: {loop}}}"))
    assert run.status == "succeeded"
    assert run.warnings == []
    assert project.lines() == list("abcde")
    assert len(drivers) == 3


def test_rows_keep_their_released_order_on_the_wire(project, drivers):
    flow = project.flow("steps:\n" + work("a") + work("b", "needs: a, approve: Sure?"))
    project.do("run", flow, id="r")
    project.do("answer", "r", True)
    path, status, uses, _digest, attempts, *_, inputs, outputs = drivers[1]["steps"][0]
    assert [path, status, uses, attempts] == ["a", "succeeded", "demo/work@1.0.0", 1]
    assert json.loads(inputs)["name"] == json.loads(outputs)["name"] == "a"
    run_id, _key, question_id, step, *_ = drivers[1]["questions"][0]
    assert [run_id, question_id, step] == ["r", "q1", "b"]


def test_a_driver_refuses_a_newer_format(project, drivers):
    project.run("demo/work")
    with pytest.raises(skillpin.CheckError, match="newer-format"):
        skillpin.WorkflowDriver({**drivers[0], "format": 2}, float, float, None)


class Released(skillpin.Engine):
    """An engine as the first release had it written, with `tell`."""

    start = read = recent = None

    async def tell(self, run_id, message):
        return message["is_heard"]


def test_an_engine_may_implement_tell_in_place_of_signal():
    assert asyncio.run(Released().signal("r", {"is_heard": True})) is True


def test_a_rerun_on_the_latest_code_asks_the_engine_once_and_is_refused_while_an_edit_is_held(project, monkeypatch):
    from skillpin.engines.client import EngineClient

    refreshed, refresh = [], EngineClient.refresh

    def spy(self, run_id):
        refreshed.append(run_id)
        return refresh(self, run_id)

    flow = project.flow("steps:\n" + work("a", fails=9))
    with skillpin.Project(watch=True) as opened:
        assert ended(opened.run(flow, id="r")).status == "failed"
        project.write("skill_packs/demo/work/code.py", "def main(:")
        wait_for(opened.faults)
        monkeypatch.setattr(EngineClient, "refresh", spy)
        for move in (opened.rerun, opened.resume):
            refreshed.clear()
            with pytest.raises(skillpin.CheckError) as refusal:
                asyncio.run(move("r", latest=True))
            assert refusal.value.faults[0].code == "not-live"
            assert refreshed == ["r"]
