"""The turns of an agent: approvals of its tools, calls that run together, and progress."""

import asyncio

import pytest

import skillpin
from kit import add_flow_skill, add_work
from promptkit import add_prompt, inner, told
from scripted import calls
from timekit import DAY, pass_time

TEXT = "outputs: {text: string}\n"
GUARDED = TEXT + "tools: [{uses: demo/work@1.0.0, approve: 'Work on ${{ inputs.name }}?'}]\n"
ENGINES = pytest.mark.parametrize("engine", ["", "engine: {memory: {}}"], ids=["local", "engine"])
# It says when it starts and ends, and lets the others run between the two: until `until` have started, if it can.
OVERLAP = """
import asyncio
async def main(name, until):
    print("start", name, file=open("log", "a"), flush=True)
    await asyncio.sleep(0.01)
    while open("log").read().count("start") < until:
        await asyncio.sleep(0.005)
    print("end", name, file=open("log", "a"), flush=True)
    return name
"""


def add_overlap(project, name, effects):
    contract = "inputs: {name: string, until: {default: 0}}\noutputs: {name: string}\n"
    project.skill(name, contract + effects, OVERLAP)


def replay(target):
    with skillpin.Project() as opened:
        return asyncio.run(opened.replay(target)).data


@ENGINES
@pytest.mark.parametrize("on_skill", [False, True], ids=["tool", "skill"])
def test_a_call_runs_after_a_yes_and_a_no_goes_back_to_the_model(project, model, engine, on_skill):
    project.write("skillpin.yaml", model.settings() + engine)
    add_work(project, "approve: Work on ${{ inputs.name }}?" if on_skill else "")
    add_prompt(project, TEXT + "tools: [demo/work@1.0.0]" if on_skill else GUARDED)
    model.replies = [calls(("demo__work", {"name": "a"}), ("demo__work", {"name": "b"})), "Done."]
    run = project.run("demo/it")
    (question,) = run.questions
    assert question["question"] == "Work on a?"
    assert question["inputs"] == {"name": "a", "fails": 0, "gate": ""}
    run = project.do("answer", run.id, False)
    assert [question["question"] for question in run.questions] == ["Work on b?"]
    assert project.do("answer", run.id, True).outputs == {"text": "Done."}
    assert project.lines() == ["b"]
    assert told(model)[0].startswith("It failed: [rejected] it was not approved: Work on a?")
    assert len(model.requests) == 2


@ENGINES
def test_a_tool_can_need_another_approver_whose_reason_goes_to_the_model(project, model, engine):
    project.write("skillpin.yaml", model.settings() + engine)
    add_work(project)
    add_prompt(project, GUARDED.replace("}]", ", approver: other}]"))
    model.replies = [calls(("demo__work", {"name": "a"})), "Done."]
    run = project.do("run", "demo/it", caller={"user": "ann"})
    with pytest.raises(skillpin.CheckError, match="other-approver"):
        project.do("answer", run.id, True, by="ann", verified=True)
    assert project.do("answer", run.id, False, reason="Try b.").outputs == {"text": "Done."}
    assert told(model)[0] == "It failed: [rejected] it was not approved: Work on a?\nReason: Try b."


def test_neither_a_yes_nor_a_no_is_asked_again_when_the_agent_is_retried(project, model):
    add_work(project, "approve: Really?")
    add_prompt(project, GUARDED + "retry: {attempts: 3, backoff: 0s}\nchecks: [{that: outputs.text == 'Good.'}]")
    model.replies = [calls(("demo__work", {"name": "a"}), ("demo__work", {"name": "b"})), 503, "Bad.", "Good."]
    run = project.do("answer", project.run("demo/it").id, False)
    run = project.do("answer", run.id, True)
    assert run.outputs == {"text": "Good."}
    assert [answer["question"] for answer in run.answers] == ["Work on a?\nReally?", "Work on b?\nReally?"]
    assert project.lines() == ["b"]


def test_an_approval_that_expires_goes_back_to_the_model(project, model):
    add_work(project)
    add_prompt(project, GUARDED.replace("}]", ", expires: 2d}]"))
    model.replies = [calls(("demo__work", {"name": "a"})), "Done."]
    run = project.run("demo/it")
    pass_time(project, 2 * DAY)
    assert project.do("wake", run.id).outputs == {"text": "Done."}
    assert told(model)[0].startswith("It failed: [expired]")
    assert project.lines() == []


def test_the_same_call_made_twice_is_asked_twice(project, model):
    add_work(project)
    add_prompt(project, GUARDED)
    model.replies = [calls(("demo__work", {"name": "a"}))] * 2
    assert project.do("answer", project.run("demo/it").id, True).status == "paused"
    assert project.lines() == ["a"]


@pytest.mark.parametrize("answer", [True, False])
def test_a_replay_of_an_edited_agent_takes_the_recorded_answer_for_its_tool(project, model, answer):
    add_work(project)
    add_prompt(project, GUARDED)
    model.replies = [calls(("demo__work", {"name": "a"})), "Done."] * 2
    flow = project.flow("steps: {it: {uses: demo/it@1.0.0}}")
    project.do("answer", project.run(flow).id, answer)
    add_prompt(project, GUARDED, "Do it well.")
    assert [(case["status"], case["reason"]) for case in replay(flow)["cases"] if case["status"] != "same"] == []
    assert len(model.requests) == 4
    assert project.lines() == ["a"] * answer


@pytest.mark.parametrize(
    ("tool", "code"),
    [
        ("{uses: demo/work@1.0.0, approve: '${{ inputs.nam }}'}", "unknown-input"),
        ("{uses: demo/work@1.0.0, aprove: Sure}", "unknown-key"),
        ("{uses: demo/work@1.0.0, approve: true}", "bad-value"),
        ("{approve: Sure}", "missing-key"),
        ("{uses: demo/work@2.0.0, approve: Sure}", "unknown-version"),
    ],
)
def test_check_finds_a_fault_in_a_tools_entry(project, tool, code):
    add_work(project)
    add_prompt(project, f"tools: [{tool}]")
    assert [fault.code for fault in project.check()] == [code]


@ENGINES
def test_calls_that_change_nothing_run_together_and_their_results_keep_their_order(project, model, engine):
    project.write("skillpin.yaml", model.settings() + "effects: {demo/look: reads}\n" + engine)
    add_overlap(project, "look", "")
    add_overlap(project, "count", "effects: none")
    add_prompt(project, TEXT + "tools: [demo/look@1.0.0, demo/count@1.0.0]")
    wanted = [("demo__look", {"name": "a", "until": 3})] * 2 + [("demo__count", {"name": "b"})]
    model.replies = [calls(*wanted), 500, "Done."]
    run = project.run("demo/it")
    assert project.do("resume", run.id).outputs == {"text": "Done."}
    assert [line.split()[0] for line in project.lines()].count("start") == 3
    assert told(model) == ['{"name": "a"}', '{"name": "a"}', '{"name": "b"}']


@pytest.mark.parametrize("other", ["writes", "undeclared", "wraps"])
def test_a_turn_with_a_call_that_may_write_runs_in_order(project, model, other):
    add_overlap(project, "look", "effects: reads")
    add_overlap(project, "writes", "effects: writes")
    add_overlap(project, "undeclared", "")
    flow = "steps: {it: {uses: demo/writes@1.0.0, with: {name: '${{ inputs.name }}'}}}"
    add_flow_skill(project, "wraps", flow, "inputs: {name: string}\neffects: none")
    add_prompt(project, TEXT + f"tools: [demo/look@1.0.0, demo/{other}@1.0.0]")
    model.replies = [
        calls(("demo__look", {"name": "a"}), ("demo__look", {"name": "b"}), (f"demo__{other}", {"name": "c"}))
    ]
    project.run("demo/it")
    assert project.lines() == ["start a", "end a", "start b", "end b", "start c", "end c"]


def test_a_call_that_pauses_lets_the_others_of_its_turn_end_and_none_runs_twice(project, model):
    add_overlap(project, "look", "effects: reads")
    add_overlap(project, "pry", "effects: reads\napprove: Pry?")
    add_prompt(project, TEXT + "tools: [demo/look@1.0.0, demo/pry@1.0.0]")
    wanted = [("demo__pry", {"name": "a"}), ("demo__look", {"name": "b"}), ("demo__pry", {"name": "c"})]
    model.replies = [calls(*wanted), "Done."]
    flow = project.flow("steps: {it: {uses: demo/it@1.0.0}}")
    paused = project.run(flow)
    assert project.lines() == ["start b", "end b"]
    for question in reversed(paused.questions):
        run = project.do("answer", paused.id, True, question=question["id"])
    assert project.lines()[::2] == ["start b", "start c", "start a"]
    assert told(model) == ['{"name": "a"}', '{"name": "b"}', '{"name": "c"}']
    assert run.warnings == []
    assert {step["attempts"] for step in inner(run)} == {1}
    assert replay(flow)["same"] == 1


def test_each_turn_is_reported_once_as_progress(project, model):
    add_work(project)
    add_prompt(project, GUARDED)
    model.replies = [calls(("demo__work", {"name": "a"})), "Done."]
    events = []

    class Observer:
        @skillpin.hookimpl
        def skillpin_observe(self, event):
            events.append(event)

    with skillpin.Project(plugins=[Observer()]) as opened:
        paused = asyncio.run(opened.run("demo/it"))
        asyncio.run(opened.answer(paused.id, True))
    assert [
        (event.step, event.data["done"], event.data["message"]) for event in events if event.type == "progress"
    ] == [
        ("it", 1, "turn 1: calls demo__work"),
        ("it", 2, "turn 2: answers"),
    ]


@ENGINES
def test_a_failure_that_the_model_has_gone_on_from_is_not_tried_again_after_an_outage(project, model, engine):
    project.write("skillpin.yaml", model.settings() + engine)
    add_work(project)
    add_prompt(project, TEXT + "tools: [demo/work@1.0.0]\nretry: {attempts: 2, backoff: 0s}")
    first, instead = ("demo__work", {"name": "card", "fails": 1}), ("demo__work", {"name": "bank"})
    model.replies = [calls(first), calls(instead), 503, 503, "Done."]
    assert project.do("resume", project.run("demo/it").id).outputs == {"text": "Done."}
    assert project.lines() == ["card", "bank"]
