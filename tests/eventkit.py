"""A project whose flows wait for events, and what must hold of them whatever carries the events."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress

import skillpin
from kit import add_work, finish, wait_for
from skillpin_plugins.events.consumer import consume
from skillpin_plugins.events.dead_letters import list_dead_letters

SHIP = """
on: {event: order.paid}
inputs: {name: string, fails: {type: integer, default: 0}, gate: {type: string, default: ''}}
steps:
  a: {uses: demo/work@1.0.0, with: {name: '${{ inputs.name }}', fails: '${{ inputs.fails }}', gate: '${{ inputs.gate }}'}}
"""


def shop(project, settings=""):
    project.write("skillpin.yaml", "durability: normal\n" + settings)
    add_work(project)
    project.flow(SHIP, "ship")


def paid(name, fails=0, gate="", **envelope):
    return {"event_type": "order.paid", "payload": {"name": name, "fails": fails, "gate": gate}, **envelope}


def emit(opened, event_type, **payload):
    return asyncio.run(opened.run("std/emit@1.0.0", {"type": event_type, "payload": payload}))


def statuses(opened, flow="ship"):
    return sorted(run.status for run in opened.runs(5000, flow=flow))


@contextmanager
def listening(project):
    """A worker on a thread of this process. Gives its open project."""
    with skillpin.Project(project.root, watch=True) as opened, asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(consume(opened))

        def work():
            with suppress(asyncio.CancelledError):
                loop.run_until_complete(task)

        thread = threading.Thread(target=work)
        thread.start()
        try:
            yield opened
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.join()


@contextmanager
def worker(project, *arguments, **options):
    """`skillpin worker`, which says what it has to in the file `.worker`."""
    with (project.root / ".worker").open("a") as file:
        process = project.start("worker", *arguments, stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.terminate()
        finish(process)


def check_foreign_events(project, publish):
    """`publish(body)` is another producer of `order.paid`."""
    bodies = [b"[]", b'{"payload": {}}', paid("x", event_type="other"), paid("x", chain="a"), paid(7)]
    bodies += [paid("once", id="e1"), paid("once", id="e1"), paid("twin"), paid("twin")]
    bodies += [paid("down", 1, id=2), paid("down", 1, id=2), paid("last", source_workflow="till", version=3, more=1)]
    for body in bodies:
        publish(body if isinstance(body, bytes) else json.dumps(body).encode())
    with listening(project) as opened:
        wait_for(
            lambda: statuses(opened) == ["failed"] + ["succeeded"] * 4 and len(list_dead_letters(opened)) == 5, 60, 0.05
        )
        assert sorted((each["code"], each["reason"]) for each in list_dead_letters(opened)) == [
            ("bad-input", 'input "name": expected a string, got an integer: 7'),
            ("malformed", "it is not an object with `event_type` and `payload`"),
            ("malformed", "it is not an object with `event_type` and `payload`"),
            ("malformed", "it was published as order.paid, but its `event_type` is another"),
            ("malformed", "its `chain` is not a list of names"),
        ]
    assert sorted(project.lines()) == ["down", "last", "once", "twin", "twin"]


def check_a_ring_stops(project):
    for name, hears, says in [("ping", "b", "a"), ("pong", "a", "b")]:
        project.flow(f"on: {{event: {hears}}}\nsteps: {{say: {{uses: std/emit@1.0.0, with: {{type: {says}}}}}}}", name)
    project.run("flows/ping.yaml")
    with listening(project) as opened:
        (entry,) = wait_for(lambda: list_dead_letters(opened), 60, 0.05)
        assert (entry["code"], entry["reason"]) == ("ring", "flows start each other in a ring: ping -> pong -> ping")
        wait_for(lambda: statuses(opened, "pong") == ["succeeded"])
        assert statuses(opened, "ping") == ["succeeded"]
