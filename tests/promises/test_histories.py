"""A run that a released version began on Temporal goes on under today's workers.

Never record a history again. Add new ones with `python -m promises.histories`.
"""

import asyncio

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter

import skillpin
from promises.histories import FIXTURES, SHORT_HISTORY
from skillpin_plugins.temporal.values import Converter, Values
from temporal_kit import replay

HISTORIES = sorted(FIXTURES.glob("*.json"))


def decoded(history, attributes, field, folder):
    """The first value of one field, for each event of one sort."""
    converter = DataConverter(Converter, Values(folder))
    events = [getattr(event, attributes) for event in history.events if event.HasField(attributes)]
    return [asyncio.run(converter.decode(getattr(event, field).payloads))[0] for event in events]


def attempts(requests):
    return [(each["record"]["path"], each["record"]["attempts"], each["record"]["given"]) for each in requests]


def steps(bundle):
    """Each step's path, status, pin, digest, attempts, times, inputs and outputs."""
    return sorted(row[:7] + row[-2:] for row in map(list, bundle["steps"]))


def test_there_are_histories():
    assert len(HISTORIES) >= 15


@pytest.mark.parametrize("file", HISTORIES, ids=lambda path: path.stem)
def test_a_released_history_replays_with_the_same_attempts_and_the_same_end(file, tmp_path, monkeypatch):
    """Temporal itself compares only the kinds of the commands, so two attempts could change places unnoticed."""
    history = WorkflowHistory.from_json("q1/r", file.read_text())
    requests, results = [], []
    execute_activity, run = workflow.execute_activity, skillpin.Conductor.run

    def spy_on_attempt(name, request, **options):
        requests.extend(attempts([request]))
        return execute_activity(name, request, **options)

    async def spy_on_run(self):
        result = await run(self)
        results.append(result or self.checkpoint())
        return result

    monkeypatch.setattr(workflow, "execute_activity", spy_on_attempt)
    monkeypatch.setattr(skillpin.Conductor, "run", spy_on_run)
    if "-continued-" in file.name:
        monkeypatch.setattr("skillpin_plugins.temporal.workflow._MAX_EVENTS", SHORT_HISTORY)
    replay([history], tmp_path)
    ends = decoded(history, "workflow_execution_completed_event_attributes", "result", tmp_path)
    ends += decoded(history, "workflow_execution_continued_as_new_event_attributes", "input", tmp_path)
    (recorded,) = ends
    assert requests == attempts(decoded(history, "activity_task_scheduled_event_attributes", "input", tmp_path))
    assert results[0]["run"]["status"] == recorded["run"]["status"]
    assert steps(results[0]) == steps(recorded)
    assert results[0].get("detached") == recorded.get("detached")
