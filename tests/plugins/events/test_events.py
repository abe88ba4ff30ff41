"""Events through the journal, with no broker."""

import asyncio
import itertools
import json
import signal
from contextlib import suppress

import pytest

import skillpin
from eventkit import SHIP, check_a_ring_stops, check_foreign_events, emit, listening, paid, shop, statuses, worker
from kit import add_work, wait_for
from skillpin_plugins.events.dead_letters import list_dead_letters
from skillpin_plugins.events.envelope import InvalidEventError, read_event

TOPIC = "events/order.paid"
TILL = "steps: {tell: {uses: std/emit@1.0.0, with: {type: order.paid, payload: {name: a}}, %s}}"


def sent(project):
    with skillpin.Project(project.root) as opened:
        return [each["content"] for each in opened.topics.read(TOPIC)]


def test_emit_publishes_the_envelope(project):
    run = project.run(project.flow(TILL % "", "till"))
    facts = {"event_type": "order.paid", "payload": {"name": "a"}, "source_workflow": "till", "version": "1.0"}
    assert sent(project) == [{"id": run.steps["tell"]["outputs"]["id"], **facts, "chain": ["till"]}]


def test_a_step_that_runs_again_emits_the_same_event_and_any_other_a_new_one(project):
    again = project.run(project.flow(TILL % "checks: [{that: false}], retry: {attempts: 2, backoff: 0}"))
    assert (again.steps["tell"]["attempts"], len(sent(project))) == (2, 1)
    project.run(project.flow(TILL % "for_each: [1, 2], repeat: {until: false, max: 2}"))
    assert len(sent(project)) == 5


def test_a_trial_publishes_nothing_even_with_a_broker(project):
    flow = project.flow(TILL % "")
    for settings in ("", "events: {url: 'nats://127.0.0.1:0'}"):
        project.write("skillpin.yaml", settings)
        with skillpin.Project() as opened:
            assert asyncio.run(opened.trial(flow)).status == "succeeded"
    assert sent(project) == []


def test_events_of_other_producers_run_once_or_are_set_aside(project):
    shop(project)
    keys = map(str, itertools.count())
    with skillpin.Project() as opened:
        check_foreign_events(project, lambda body: opened.topics.append(TOPIC, next(keys), json.loads(body)))


def test_a_ring_is_stopped(project):
    check_a_ring_stops(project)


@pytest.mark.parametrize("body", [b"", b"\xff", b"{", b"[" * 100_000, b'{"event_type": "a", "payload": NaN}', b'{"event_type": "a", "payload": 1, "id": true}', b'{"event_type": "a", "payload": "\\ud800"}'], ids=range(7))  # fmt: skip
def test_what_is_no_event_is_malformed(body):
    with pytest.raises(InvalidEventError) as refused:
        read_event(body, "here", "a")
    assert refused.value.code == "malformed"


def test_what_a_producer_leaves_out_is_filled_in():
    body = '\ufeff{"event_type": "a",\r\n"payload": "é", "source_workflow": "till", "id": null}\r\n'.encode()
    facts = {"event_type": "a", "payload": "é", "source_workflow": "till", "version": None}
    assert read_event(body, "here", "a") == {"id": "here", **facts, "chain": ["till"]}


def test_a_broken_flow_keeps_its_events_and_holds_up_no_other(project, caplog):
    shop(project)
    project.flow(SHIP.replace("demo/work", "demo/wrap"), "wrap")
    with listening(project) as opened:
        emit(opened, "order.paid", name="a")
        wait_for(lambda: statuses(opened) == ["succeeded"])
        assert "A flow cannot run. Any events for it wait until it can.\nflows/wrap.yaml:4" in caplog.text
        add_work(project, name="wrap")
        wait_for(lambda: statuses(opened, "wrap") == ["succeeded"])
        project.flow(SHIP, "late")
        wait_for(lambda: statuses(opened, "late") == ["succeeded"])
        assert list_dead_letters(opened) == []


def test_an_event_waits_while_its_flow_is_refused(project, caplog):
    shop(project)
    project.write("skill_packs/demo/ask/skill.yaml", "name: ask\nversion: 1.0.0\nprompt: p.md\noutputs: {text: string}")
    project.write("skill_packs/demo/ask/p.md", "Hello.")
    project.flow("on: {event: order.paid}\nsteps: {a: {uses: demo/ask@1.0.0}}", "ship")
    with listening(project) as opened:
        emit(opened, "order.paid", name="a")
        wait_for(lambda: "ship cannot take events from the journal, and keeps trying" in caplog.text)
        project.flow(SHIP, "ship")
        wait_for(lambda: statuses(opened) == ["succeeded"])


def test_runs_under_way_are_bounded_for_each_flow(project):
    shop(project, "events: {concurrency: 2}")
    project.flow("on: {event: order.paid}\nsteps: {a: {uses: std/chunk@1.0.0, with: {text: a, size: 1}}}", "quick")
    with listening(project) as opened:
        for name in "abcde":
            emit(opened, "order.paid", name=name, gate="open")
        wait_for(lambda: statuses(opened, "quick") == ["succeeded"] * 5 and len(project.lines()) >= 2)
        assert statuses(opened) == ["running"] * 2
        project.write("open", "")
        wait_for(lambda: statuses(opened) == ["succeeded"] * 5)


def test_workers_share_the_events_and_finish_the_runs_of_one_that_stops(project):
    shop(project, "events: {concurrency: 2}")
    with skillpin.Project() as opened:
        for name in "abcde":
            emit(opened, "order.paid", name=name, gate="open")
        with worker(project) as killed, worker(project, "--log-format", "json", cwd=project.root / "flows") as stopped:
            wait_for(lambda: sorted(project.lines()) == list("abcd"), 90)
            stopped.send_signal(signal.SIGTERM)
            killed.kill()
            assert (stopped.wait(), killed.wait()) == (143, -9)
        assert statuses(opened) == ["interrupted"] * 4
    project.write("open", "")
    with listening(project) as opened:
        wait_for(lambda: statuses(opened) == ["succeeded"] * 5)
    assert sorted(project.lines()) == list("aabbccdde")
    assert "Traceback" not in project.read(".worker")


def test_what_was_set_aside_is_listed_and_runs_once_its_flow_is_corrected(project):
    shop(project)
    project.flow(SHIP.replace("order.paid", "order.paid, with: {name: '${{ event.payload.nmae }}'}"), "ship")
    with listening(project) as opened:
        opened.topics.append(TOPIC, "1", paid("a"))
        opened.topics.append(TOPIC, "2", [])
        wait_for(lambda: len(list_dead_letters(opened)) == 2)
    assert 'ship  order.paid  bad-input  input "name": in `event.payload.nmae`' in project("events").out
    project.flow(SHIP, "ship")
    retried = project("events", "--retry", "--json").json
    assert ([run["status"] for run in retried["runs"]], [each["body"] for each in retried["set_aside"]]) == (["succeeded"], ["[]"])  # fmt: skip


def test_two_flows_of_one_name_do_not_take_each_others_events(project, caplog):
    shop(project)
    project.flow("name: ship" + SHIP, "twin")
    with listening(project):
        wait_for(lambda: "flows/twin.yaml: error[duplicate-flow]" in caplog.text)


@pytest.mark.parametrize("url", ["amqp://me:hunter2@host", "nats:/me:hunter2@host", "nats://me:hunter2@host:port"])
def test_a_bad_url_is_refused_without_being_shown(project, url):
    project.write("skillpin.yaml", f"events: {{url: '{url}'}}")
    (fault,) = project.check()
    assert (fault.code, "hunter2" in str(fault)) == ("bad-value", False)


def test_a_worker_stops_although_its_client_swallows_the_cancel(project, monkeypatch):
    """As `asyncio.wait_for` does on Python 3.11, if what it waits for ends at that moment."""
    pulls = []

    async def receive():
        pulls.append(None)
        assert len(pulls) == 1, "It has gone on reading."
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    async def subscribe(*arguments):
        return receive

    monkeypatch.setattr("skillpin_plugins.events.bus.JournalBus.subscribe", subscribe)
    shop(project)
    with listening(project):
        wait_for(lambda: pulls)
    assert len(pulls) == 1
