"""Starts, answers and follows the runs that are tasks."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from a2a.types import Task, TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent
from a2a.utils.constants import TERMINAL_TASK_STATES

import skillpin
from skillpin.state import Question
from skillpin_plugins.a2a.outgoing import task_of, update_of
from skillpin_plugins.a2a.served_files import file_parts
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.files import files_of
from skillpin_plugins.server.runs import POLL_SECONDS, EventQueue, ServedRuns
from skillpin_plugins.server.service import RefusalError, Service

Update = Task | TaskStatusUpdateEvent | TaskArtifactUpdateEvent

_LAST_STATES = (*TERMINAL_TASK_STATES, TaskState.TASK_STATE_INPUT_REQUIRED)  # Those that end a stream.
_WORKING = TaskStatus(state=TaskState.TASK_STATE_WORKING)


class Tasks:
    """The tasks of one server.

    Attributes:
        runs: Their runs. A task has the id of its run.
    """

    def __init__(self, service: Service) -> None:
        self.runs = ServedRuns(service, "a2a")
        self._service = service

    def task(self, run: skillpin.Run) -> Task:
        """Return a run as its caller sees it, but for the files of its result."""
        return task_of(run, partial(self._service.may_answer, run))

    async def whole_task(self, task_id: str, base_url: str) -> Task:
        """Return a task as it stands, with its files. `base_url` is the address by which the caller has come."""
        run = await self.live_run(task_id)
        task = self.task(run)
        if task.artifacts and files_of(run):
            task.artifacts[0].parts.extend(await asyncio.to_thread(file_parts, run, base_url))
        return task

    async def live_run(self, task_id: str) -> skillpin.Run:
        """Return the run of a task, after resuming it if it was cut off. Raise `RefusalError` if there is none."""
        run = await self.runs.keep_going(await self.runs.find(task_id))
        self.runs.relay_events(run)
        return run

    async def resume_interrupted(self) -> None:
        """Resume the tasks that the last server left unfinished."""
        for run in await self.runs.latest(sys.maxsize, "interrupted"):
            with suppress(RefusalError):  # The service has logged why.
                await self.live_run(run.id)

    async def start(self, task_id: str, tool: ExposedTool, inputs: dict[str, Any], caller: dict[str, Any]) -> None:
        """Start a task, and return once its run is in the journal, where it may have been already."""

        async def run_unless_known() -> skillpin.Run:  # The look is part of the launch: two callers make one run.
            try:
                return await self.runs.read(task_id)
            except RefusalError as error:
                if error.code != "unknown-run":
                    raise
            return await self._service.run(tool, inputs, {"via": "a2a", "skill": tool.name, **caller}, task_id)

        await self.runs.launch_once(task_id, run_unless_known).under_way()

    async def answer(self, run: skillpin.Run, question: Question, value: Any, delivery: str) -> None:
        """Answer a task's question, and return once its run is under way again. `delivery` stands for the message."""
        answer = partial(self._service.answer, run, question, value, delivery, key=delivery)
        await self.runs.launch_once(f"{run.id} {delivery}", answer).under_way()

    async def follow(self, task: Task, events: EventQueue, base_url: str) -> AsyncGenerator[Update]:
        """Yield the task and then what happens to it, until it has ended or has a question for the caller."""
        if task.status.state in _LAST_STATES:  # Many clients look for the outcome only among the updates.
            yield Task(id=task.id, context_id=task.context_id, metadata=task.metadata, status=_WORKING)
            for update in _catch_up(task, events):
                yield update
            return
        yield task
        while task.status.state not in _LAST_STATES:
            event = await _next_event(events)
            if event and event.type != "run":
                yield update_of(task, event)
                continue
            old_state = task.status.state
            task = await self.whole_task(task.id, base_url)
            if task.status.state != old_state:
                for update in _catch_up(task, events):
                    yield update


def _catch_up(task: Task, events: EventQueue) -> Iterator[Update]:
    """Yield the updates that bring a subscriber up to date: the queued events, the artifacts and the status."""
    while not events.empty():
        event = events.get_nowait()
        if event.type != "run":
            yield update_of(task, event)
    for artifact in task.artifacts:
        yield TaskArtifactUpdateEvent(task_id=task.id, context_id=task.context_id, artifact=artifact, last_chunk=True)
    yield TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=task.status)


async def _next_event(events: EventQueue) -> skillpin.Event | None:
    """Return the next event, or None when it is time to poll the journal."""
    with suppress(TimeoutError):
        async with asyncio.timeout(POLL_SECONDS):
            return await events.get()
    return None
