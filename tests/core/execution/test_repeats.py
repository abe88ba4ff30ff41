"""Every way in which a finished side effect could run again: each recalls it, asks, or warns."""

import pytest

from kit import add_flow_skill, add_work, work
from scripted import calls

RETRY = "retry: {attempts: 3, backoff: 0}"
AGENT = f"""
name: agent
version: 1.0.0
prompt: prompt.md
outputs: {{text: string}}
tools: [demo/refund@1.0.0, demo/work@1.0.0]
checks: [{{that: outputs.text == 'Good.', message: Say it well.}}]
{RETRY}
"""
CHARGES = """
import asyncio, skillpin, uuid
async def main(ctx: skillpin.Context):
    await ctx.call("demo/%s", {"name": uuid.uuid4().hex})
    %s
"""


@pytest.fixture(autouse=True)
def skills(project):
    add_work(project)
    add_work(project, "at_most_once: true", name="refund")


def codes(run):
    return [warning["code"] for warning in run.warnings]


def add_agent(project):
    project.write("skill_packs/demo/agent/skill.yaml", AGENT)
    project.write("skill_packs/demo/agent/prompt.md", "Refund it.")


def add_caller(project, code, more=""):
    project.skill("caller", f"requires: [demo/work@1.0.0, demo/refund@1.0.0]\n{more}", code)


def test_a_rejected_agent_goes_on_with_the_checks_message(project, model):
    add_agent(project)
    model.replies = [calls(("demo__refund", {"name": "paid"})), "Bad.", "", "Good."]
    run = project.run("demo/agent")
    assert run.outputs == {"text": "Good."}
    assert project.lines() == ["paid"]
    assert len(model.requests) == 4
    roles = [message["role"] for message in model.requests[2]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert "Say it well." in model.requests[2]["messages"][-1]["content"]


def test_an_agent_that_calls_its_tool_again_after_each_rejection_pays_once(project, model):
    add_agent(project)
    refund = calls(("demo__refund", {"name": "paid"}))
    model.script = lambda request: "Bad." if request["messages"][-1]["role"] == "tool" else refund
    failed = project.run("demo/agent")
    assert failed.error["code"] == "check-failed"
    assert project.do("resume", failed.id).status == "failed"
    assert project.lines() == ["paid"]


@pytest.mark.parametrize(("answer", "lines"), [(True, ["a", "b"]), (False, ["a"])])
def test_a_rejected_agent_asks_before_it_calls_an_at_most_once_tool_with_other_arguments(project, model, answer, lines):
    add_agent(project)
    model.replies = [calls(("demo__refund", {"name": "a"})), "Bad.", calls(("demo__refund", {"name": "b"})), "Good."]
    paused = project.run("demo/agent")
    assert paused.status == "paused"
    assert project.do("answer", paused.id, answer).status == "succeeded"
    assert project.lines() == lines


def test_a_rejected_agent_that_calls_another_tool_again_gets_a_warning(project, model):
    add_agent(project)
    model.replies = [calls(("demo__work", {"name": "a"})), "Bad.", calls(("demo__work", {"name": "b"})), "Good."]
    assert codes(project.run("demo/agent")) == ["ran-again"]


def run_rejected_flow(project, steps):
    """Run a `flow:` skill whose result is rejected until its step `draft` has run for the second time."""
    outputs = "outputs: {key: '${{ steps.draft.outputs.key }}'}"
    add_flow_skill(project, "inner", f"steps:\n{work('draft')}{steps}{outputs}", "outputs: {key: string}")
    check = "checks: [{that: \"'.2/' in outputs.key\"}]"
    return project.run(project.flow(f"steps:\n  a: {{uses: demo/inner@1.0.0, {RETRY}, {check}}}"))


@pytest.mark.parametrize(
    ("step", "paid"),
    [
        ("uses: demo/work@1.0.0, at_most_once: true, with: {name: paid}", 1),
        ("uses: demo/refund@1.0.0, with: {name: paid}", 1),
        ("uses: demo/refund@1.0.0, for_each: [1, 2], with: {name: paid}", 2),
        ("uses: demo/deeper@1.0.0", 1),
    ],
)
def test_a_rejected_flow_keeps_its_at_most_once_steps_and_warns_of_the_others(project, step, paid):
    add_flow_skill(project, "deeper", "steps: {pay: {uses: demo/refund@1.0.0, with: {name: paid}}}")
    run = run_rejected_flow(project, f"  pay: {{needs: draft, {step}}}\n")
    assert run.status == "succeeded"
    assert sorted(project.lines()) == ["draft", "draft", *["paid"] * paid]
    assert codes(run) == ["ran-again"]
    assert "started anew: draft" in run.warnings[0]["message"]


@pytest.mark.parametrize(("answer", "status", "paid"), [(True, "succeeded", 2), (False, "failed", 1)])
@pytest.mark.parametrize("step", ["demo/refund@1.0.0, with: {name: '${{ steps.draft.outputs.key }}'}", "demo/caller@1.0.0"])  # fmt: skip
def test_a_rejected_flow_asks_before_it_pays_otherwise(project, step, answer, status, paid):
    add_caller(project, CHARGES % ("refund", "return"))
    paused = run_rejected_flow(project, f"  pay: {{needs: draft, uses: {step}}}\n")
    assert [question["step"] for question in paused.questions] == ["a.2/pay"]
    assert project.do("answer", paused.id, answer).status == status
    assert len(project.lines()) == 2 + paid


def test_a_rejected_function_keeps_its_at_most_once_calls(project):
    code = "import skillpin\nasync def main(ctx: skillpin.Context):\n    await ctx.call('demo/refund', {'name': 'paid'})\n    return ctx.attempt"
    add_caller(project, code, f"outputs: {{n: integer}}\nchecks: [{{that: outputs.n == 3}}]\n{RETRY}")
    run = project.run("demo/caller")
    assert run.outputs == {"n": 3}
    assert project.lines() == ["paid"]
    assert codes(run) == []


def test_each_round_of_repeat_is_new_work(project):
    add_flow_skill(project, "inner", "steps: {pay: {uses: demo/refund@1.0.0, with: {name: paid}}}")
    run = project.run(project.flow("steps: {a: {uses: demo/inner@1.0.0, repeat: {until: false, max: 3}}}"))
    assert project.lines() == ["paid"] * 3
    assert codes(run) == ["repeat-limit"]


@pytest.mark.parametrize("contract", ["outputs: {n: string}", "outputs: {n: {}}\nchecks: [{that: outputs.n == 0}]"])
def test_an_at_most_once_step_whose_result_was_not_accepted_asks_before_it_runs_again(project, contract):
    code = "def main():\n    print('paid', file=open('log', 'a'), flush=True)\n    return {'n': 1}"
    project.skill("it", f"at_most_once: true\n{RETRY}\n{contract}", code)
    paused = project.run("demo/it")
    assert "has had its effect" in paused.questions[0]["question"]
    assert project.do("answer", paused.id, False).error["code"] == "rejected"
    assert project.lines() == ["paid"]


@pytest.mark.parametrize("isolation", ["", "isolation: process"])
def test_a_call_whose_inputs_differ_after_an_answer_is_stopped(project, isolation):
    add_caller(project, CHARGES % ("work", "await ctx.ask('Go on?')"), f"{RETRY}\n{isolation}")
    failed = project.do("answer", project.run("demo/caller").id, "yes")
    assert failed.error["code"] == "replay-diverged"
    assert "ctx.idempotency_key" in failed.error["message"]
    assert project.do("resume", failed.id).status == "paused"
    assert len(project.lines()) == 1
    done = project.do("answer", failed.id, True)
    assert done.status == "succeeded"
    assert codes(done) == ["replay-diverged"]
    assert len(project.lines()) == 2


def test_a_skill_cannot_catch_the_stop_and_call_on(project):
    code = "import skillpin, uuid\nasync def main(ctx: skillpin.Context):\n    for _ in range(3):\n        try:\n            await ctx.call('demo/work', {'name': uuid.uuid4().hex})\n            break\n        except skillpin.SkillError:\n            pass\n    await ctx.ask('Go on?')"
    add_caller(project, code)
    assert project.do("answer", project.run("demo/caller").id, "yes").error["code"] == "replay-diverged"
    assert len(project.lines()) == 1


def test_a_call_whose_inputs_differ_in_a_retry_gets_a_warning(project):
    add_caller(project, CHARGES % ("work", "assert ctx.attempt > 1"), RETRY)
    run = project.run("demo/caller")
    assert run.status == "succeeded"
    assert codes(run) == ["replay-diverged"]


def test_an_at_most_once_call_whose_inputs_differ_in_a_retry_asks(project):
    add_caller(project, CHARGES % ("refund", "assert ctx.attempt > 1"), RETRY)
    paused = project.run("demo/caller")
    assert paused.status == "paused"
    assert project.do("answer", paused.id, False).error["code"] == "rejected"
    assert len(project.lines()) == 1


def test_calls_in_another_order_are_no_divergence(project):
    code = """
        import asyncio, os, skillpin
        async def main(ctx: skillpin.Context):
            names = ["a", "b", "c"] if not os.path.exists("log") else ["c", "new", "b", "a"]
            await asyncio.gather(*(ctx.call("demo/refund", {"name": name}) for name in names))
            await ctx.ask("Go on?")
            await ctx.call("demo/refund", {"name": "last"})
    """
    add_caller(project, code)
    done = project.do("answer", project.run("demo/caller").id, "yes")
    assert done.status == "succeeded"
    assert codes(done) == []
    assert sorted(project.lines()) == ["a", "b", "c", "last", "new"]


def test_an_at_most_once_function_that_runs_again_for_an_answer_gets_a_warning(project):
    project.skill("it", "at_most_once: true", "import skillpin\nasync def main(ctx: skillpin.Context): await ctx.ask('Go on?')")  # fmt: skip
    assert codes(project.do("answer", project.run("demo/it").id, "yes")) == ["ran-again"]


def test_a_finished_step_that_comes_back_under_another_id_gets_a_warning(project):
    last = "  last: {uses: std/fail@1.0.0, needs: %s, with: {message: no}}\n"
    failed = project.run(project.flow("steps:\n" + work("pay") + last % "pay"))
    project.flow("steps:\n" + work("charge"))
    assert codes(project.do("resume", failed.id, latest=True)) == ["moved-to-latest", "ran-again"]


def test_a_run_that_is_moved_again_has_each_warning_once(project):
    failed = project.run(project.flow("steps:\n" + work("pay") + work("last", "needs: pay", fails=9)))
    project.flow("steps:\n" + work("charge", fails=1))
    assert project.do("resume", failed.id, latest=True).status == "failed"
    done = project.do("resume", failed.id, latest=True)
    assert done.status == "succeeded"
    assert codes(done) == ["moved-to-latest", "ran-again"]
