"""What the core offers for events: `on:`, the journal's topics, and runs that must be new."""

import asyncio

import pytest

import skillpin
from kit import add_flow_skill, add_work, work

STEPS = "steps: {a: {uses: std/chunk@1.0.0, with: {text: a, size: 1}}}\n"
INPUTS = "inputs: {order: string, count: {type: integer, default: 1}}\n"


@pytest.mark.parametrize(
    ("on", "code", "message"),
    [
        ("{event: a, with: {count: 2}}", "missing-input", 'the flow needs the input "order"'),
        ("{event: a, with: {order: x, cuont: 2}}", "unknown-input", 'the flow has no input "cuont"'),
        ("{event: a, with: {order: '${{ event.type }}'}}", "unknown-field", 'event has no field "type"'),
        ("{event: a, with: {order: '${{ payload.order }}'}}", "unknown-name", 'unknown name "payload"'),
        ("{event: a, with: {order: x, count: '${{ event.id }}'}}", "type-mismatch", 'input "count" of the flow must be an integer, but event.id is a string'),
    ],
)  # fmt: skip
def test_the_wiring_of_on_is_checked(project, on, code, message):
    project.flow(f"on: {on}\n{INPUTS}{STEPS}")
    assert project.faults() == [(code, message)]


@pytest.mark.parametrize("on", ["order.paid", "{event: order.*}", "{event: 'a b'}", "{event: 7}", "{with: {}}", "[a]"])
def test_an_on_that_names_no_type_is_one_fault_on_its_line(project, on):
    project.flow(f"{STEPS}on: {on}\n")
    assert [(fault.severity, fault.line) for fault in project.check()] == [("error", 2)]


def test_a_skills_flow_may_not_have_on(project):
    add_work(project)
    add_flow_skill(project, "inner", "on: {event: a}\n" + STEPS)
    assert project.faults() == [("unknown-key", "an event cannot start a skill's flow")]


@pytest.mark.parametrize(
    "wiring", ["", ", with: {order: '${{ event.payload.order }}', count: '${{ event.payload.count }}'}"]
)
def test_an_event_gives_the_inputs_and_may_omit_those_with_a_default(project, wiring):
    with skillpin.Project() as opened:
        on = opened.flow(project.flow(f"on: {{event: order.paid{wiring}}}\n{INPUTS}{STEPS}")).on
    assert on.event == "order.paid"
    assert on.inputs({"payload": {"order": "${{ 1 }}", "more": 0}}) == {"order": "${{ 1 }}"}
    assert on.inputs({"payload": {"order": "a", "count": 0}}) == {"order": "a", "count": 0}


def test_a_topic_takes_a_key_once_and_keeps_each_readers_place_until_retention(project):
    project.write("skillpin.yaml", "retention: 0")
    with skillpin.Project() as opened:
        topics = opened.topics
        for topic, key, content in [("t", "a", 1), ("t", "a", 2), ("u", "a", 3), ("t", "b", 4)]:
            topics.append(topic, key, content)
        first, second = topics.read("t")
        topics.acknowledge("t", "me", first["position"])
        assert (first["content"], topics.read("t", "me"), topics.read("t", "you", 1)) == (1, [second], [first])
        topics.acknowledge("t", "me", second["position"])
        topics.acknowledge("t", "me", first["position"])
        assert topics.read("t", "me") == []
        opened.gc()
        assert topics.read("t") == []
        topics.append("t", "c", 5)
        assert [each["content"] for each in topics.read("t", "me")] == [5]


def test_only_new_does_not_go_on_with_a_failed_run(project):
    add_work(project)
    flow = project.flow("steps:\n" + work("a", fails=1))
    assert project.do("run", flow, id="r", only_new=True).status == "failed"
    with pytest.raises(skillpin.CheckError, match="id-taken"):
        project.do("run", flow, id="r", only_new=True)
    assert project.lines() == ["a"]


def test_a_run_that_was_stopped_in_good_order_is_listed_as_interrupted(project):
    add_work(project)
    flow = project.flow("steps:\n" + work("a", gate="never"))
    with skillpin.Project() as opened:
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(opened.run(flow, id="r"), 0.05))
        assert [run.id for run in opened.runs(status="interrupted")] == ["r"]
        assert opened.runs(status="running") == []
