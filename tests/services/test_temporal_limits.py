"""Runs that come up against Temporal's limits: on a message, on a history, and on a worker's cache."""

import asyncio
import logging
import os
import random
import time

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

import skillpin
from kit import add_work, wait_for, work
from skillpin_plugins.temporal import values, worker, workflow
from temporal_kit import OnTemporal, Seen

pytestmark = pytest.mark.services

TWO = "steps:\n" + work("a") + work("b", "needs: a", gate="go")


@pytest.fixture
def project(project, temporal):
    folder = OnTemporal(project.root, temporal)
    add_work(folder)
    return folder


def handle(project, client, run_id="r"):
    return client.get_workflow_handle(f"q{project.queue}/{run_id}")


def first_batch(project):
    """The bytes of the requests that the first task of the only workflow has made."""
    (history,) = project.histories()
    scheduled = [event.activity_task_scheduled_event_attributes for event in history.events]
    return sum(each.ByteSize() for each in scheduled if each.workflow_task_completed_event_id == 4)


@pytest.mark.parametrize("items", [20, pytest.param(400, marks=pytest.mark.long)])
def test_many_items_of_cyrillic_text_run_all_at_once(project, items):
    project.skill("size", "inputs: {text: string}\noutputs: {n: integer}", "async def main(text): return len(text)")
    flow = project.flow("""
        inputs: {texts: 'string[]'}
        steps:
          a: {uses: demo/size@1.0.0, for_each: '${{ inputs.texts }}', with: {text: '${{ item }}'}, concurrency: 400}
        outputs: {sizes: "${{ steps.a.outputs | map(attribute='n') }}"}
    """)
    letters = random.Random(1)
    texts = ["".join(chr(letters.randrange(0x430, 0x450)) for _ in range(2300)) for _ in range(items)]
    with project.worker():
        assert project.run(flow, texts=texts).outputs == {"sizes": [2300] * items}
    assert 0 < first_batch(project) / items * 400 < 4_000_000
    project.replay()


def test_what_a_request_has_beside_its_inputs_counts_towards_a_batch(project, monkeypatch):
    monkeypatch.setattr("skillpin.engines.gate._MAX_BYTES", 50_000)
    flow = project.flow("steps:\n" + work("a", f"for_each: {list(range(12))}, concurrency: 12"))
    with project.worker():
        assert project.do("run", flow, caller={"note": "x" * 12_000}).status == "succeeded"
    assert 0 < first_batch(project) < 75_000


def test_a_terminated_workflow_is_a_failed_run_with_the_reason_and_can_be_resumed(project):
    with project.worker(), skillpin.Project(project.root) as opened:
        project.do("run", project.flow(TWO), id="r", detach=True)
        wait_for(lambda: "b" in project.lines())
        project.ask(lambda client: handle(project, client).terminate(reason="it is too large"))
        run = opened.get_run("r")
        assert (run.status, run.error["code"]) == ("failed", "terminated")
        assert "its workflow is terminated (it is too large)" in run.error["message"]
        assert run.ended_at
        project.write("go", "")
        assert project.do("resume", "r").status == "succeeded"
    assert project.lines() == ["a", "b", "b"]


def test_whoever_waits_for_a_workflow_that_no_worker_has_seen_learns_that_it_was_terminated(project):
    waiting = project.start("run", project.flow(TWO), "--id", "r")
    wait_for(lambda: project.histories(), 60, 0.2)
    project.ask(lambda client: handle(project, client).terminate(reason="not today"))
    _, errors = waiting.communicate(timeout=60)
    assert waiting.returncode == 1
    assert "not today" in errors


def test_a_terminated_run_is_not_resumed_from_a_stale_copy(project):
    with project.worker():
        project.do("run", project.flow(TWO), id="r", detach=True)
        wait_for(lambda: "b" in project.lines())
    project.ask(lambda client: handle(project, client).terminate())
    with pytest.raises(skillpin.CheckError, match="only a worker can read which of its steps had finished"):
        project.do("resume", "r")


BESIDE = "steps:\n" + work("slow", "at_most_once: true", gate="go")
BESIDE += "  loop: {uses: demo/work@1.0.0, for_each: '${{ inputs.items }}', with: {name: '${{ item }}'}}\n"
BESIDE += "inputs: {items: 'integer[]'}"


def start_beside_a_loop(project, items):
    """Start a step that waits for the file `go`. Return once a loop beside it has ended, in a later workflow."""
    project.do("run", project.flow(BESIDE), {"items": list(range(items))}, id="r", detach=True)
    with skillpin.Project(project.root) as opened:
        wait_for(lambda: str(items - 1) in project.lines(), 900, 0.05)
        wait_for(lambda: opened.get_run("r", whole=False).steps["loop"]["status"] == "succeeded", 60, 0.2)
    wait_for(lambda: len(project.histories()) > 1, 60, 0.2)


@pytest.mark.parametrize(("items", "events"), [(40, 50), pytest.param(4000, None, marks=pytest.mark.long)])
def test_a_loop_goes_on_past_the_limit_on_a_history_beside_a_long_step(project, monkeypatch, items, events):
    if events:
        monkeypatch.setattr(workflow, "_MAX_EVENTS", events)
    seen = Seen()
    with project.worker(seen):
        start_beside_a_loop(project, items)
        project.write("go", "")
        run = project.do("resume", "r")
    assert (run.status, run.warnings) == ("succeeded", [])
    assert sorted(project.lines()) == sorted(["slow", *map(str, range(items))])
    assert seen.statuses(None) == seen.statuses("slow") == seen.statuses("loop") == ["running", "succeeded"]
    project.replay()


STOPS = """
import asyncio
async def main():
    try:
        await asyncio.Event().wait()
    finally:
        open("stopped", "w").close()
"""


def test_a_cancel_reaches_an_attempt_that_has_outlived_its_workflow(project, monkeypatch):
    monkeypatch.setattr(workflow, "_MAX_EVENTS", 40)
    project.skill("stops", "", STOPS)
    flow = project.flow("steps:\n  slow: {uses: demo/stops@1.0.0}\n" + work("a", f"for_each: {list(range(12))}"))
    with project.worker():
        project.do("run", flow, id="r", detach=True)
        wait_for(lambda: len(project.histories()) > 1, 60, 0.3)
        assert not (project.root / "stopped").exists()
        assert project.do("cancel", "r").status == "cancelled"
        wait_for((project.root / "stopped").exists, 60)


def test_an_at_most_once_attempt_that_has_outlived_its_workflow_asks_if_its_worker_is_lost(project, monkeypatch):
    project = OnTemporal(project.root, project.address, "heartbeat: 3s")
    monkeypatch.setattr(workflow, "_MAX_EVENTS", 40)
    with project.worker():
        start_beside_a_loop(project, 24)
    with project.worker():
        assert [question["step"] for question in project.do("resume", "r").questions] == ["slow"]
    assert project.lines().count("slow") == 1


CALLS = """
import random, skillpin
async def main(ctx: skillpin.Context, calls: int):
    for number in range(calls):
        text = random.Random(number).randbytes(120_000).hex()
        await ctx.call("demo/echo@1.0.0", {"text": text})
    return calls
"""


@pytest.mark.parametrize(("calls", "allowance"), [(12, 300_000), pytest.param(330, None, marks=pytest.mark.long)])
def test_one_attempt_makes_many_large_calls(project, monkeypatch, calls, allowance):
    if allowance:
        monkeypatch.setattr(values, "_ALLOWANCE", allowance)
    project.skill("echo", "inputs: {text: string}\noutputs: {n: integer}", "async def main(text): return len(text)")
    project.skill("it", "inputs: {calls: integer}\noutputs: {n: integer}\nrequires: [demo/echo@1.0.0]", CALLS)
    with project.worker():
        assert project.run("demo/it", calls=calls).outputs == {"n": calls}
    (history,) = project.histories()
    assert sum(event.ByteSize() for event in history.events) < 2 * values._ALLOWANCE


def test_a_worker_has_more_runs_than_its_cache_holds(project, monkeypatch, caplog):
    monkeypatch.setattr(worker, "_CACHED_WORKFLOWS", 3)
    flow = project.flow(TWO + work("c", "needs: b, approve: Sure?"))
    seen = Seen()
    with project.worker(seen):
        for number in range(8):
            project.do("run", flow, id=number, detach=True)
        wait_for(lambda: project.lines().count("b") == 8, 60)
        project.write("go", "")
        with skillpin.Project(project.root) as opened:
            for number in map(str, range(8)):
                assert asyncio.run(opened.follow(number)).status == "paused"
                assert asyncio.run(opened.answer(number, True)).status == "succeeded"
    assert sorted(project.lines()) == [*"a" * 8, *"b" * 8, *"c" * 8]
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
    for number in range(8):  # Each was replayed several times.
        assert seen.statuses(None, str(number)) == ["running", "paused", "running", "succeeded"]
        assert seen.statuses("b", str(number)) == ["running", "succeeded"]


LARGE = "import random\ndef main(): return random.Random(1).randbytes(400_000).hex()"
LARGE_FLOW = "steps:\n  a: {uses: demo/large@1.0.0}\n" + work("b", "needs: a, approve: Sure?")


def stored(folder):
    return list(folder.glob("v1/content/*/*"))


def gc_much_later(project, store):
    for hold in (store / "v1/holds").rglob("*"):
        os.utime(hold, (time.time() - 10**6,) * 2)
    with skillpin.Project(project.root) as opened:
        opened.gc()


def test_gc_drops_a_value_whose_workflow_temporal_does_not_have_unless_it_may_be_starting(project):
    store = project.root / ".skillpin/files"
    with skillpin.Project(project.root) as opened:
        opened.files.add_value(skillpin.File.from_bytes(b"x", name="value"), f"q{project.queue}/r")
        assert opened.gc().data["files"]["kept"] == 1
    gc_much_later(project, store)
    assert stored(store) == []


@pytest.mark.parametrize("deletes", [False, pytest.param(True, marks=pytest.mark.long)])  # A deletion takes its time.
def test_large_values_stay_in_the_file_store_for_as_long_as_temporal_has_their_workflow(project, tmp_path, deletes):
    store = tmp_path / "store"
    other = OnTemporal(tmp_path / "other", project.address, queue=project.queue)
    for machine in (project, other):
        machine.write("skillpin.yaml", f"files: {{url: '{store}'}}\nretention: 0s")
    project.skill("large", "outputs: {text: string}", LARGE)
    with project.worker():
        project.do("run", project.flow(LARGE_FLOW), id="r")
    with_replies = len(stored(store))
    gc_much_later(other, store)
    assert 0 < len(stored(store)) < with_replies
    with project.worker():  # It has to replay the history.
        assert other.do("answer", "r", True).status == "succeeded"
    gc_much_later(other, store)
    with skillpin.Project(other.root) as opened:
        assert len(opened.get_run("r").steps["a"]["outputs"]["text"]) == 800_000
    assert not (project.root / ".skillpin/values").exists()

    if deletes:
        execution = WorkflowExecution(workflow_id=f"q{project.queue}/r")
        deletion = DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
        project.ask(lambda client: client.workflow_service.delete_workflow_execution(deletion))
        wait_for(lambda: gc_much_later(other, store) or not stored(store), 180, 2)


def test_a_value_in_the_folder_of_the_first_release_opens_after_the_move_to_a_file_store(project, tmp_path):
    (project.root / ".skillpin/values").mkdir(parents=True)
    project.skill("large", "outputs: {text: string}", LARGE)
    with project.worker():
        project.do("run", project.flow(LARGE_FLOW), id="r")
    assert list((project.root / ".skillpin/values").iterdir())
    assert stored(project.root / ".skillpin/files") == []
    project.write("skillpin.yaml", f"files: {{url: '{tmp_path}/store'}}")
    with project.worker():
        assert project.do("answer", "r", True).status == "succeeded"
    assert stored(tmp_path / "store")
