"""Starts, answers and follows the runs that are tasks. The journal is their only store."""

import asyncio
import logging
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from a2a.types import Task, TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent
from a2a.utils.constants import TERMINAL_TASK_STATES
from a2a.utils.errors import TaskNotFoundError

import skillpin
from skillpin.state import Question
from skillpin_plugins.a2a.outgoing import task_of, update_of
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.service import RefusalError, Service

EventQueue = asyncio.Queue[skillpin.Event]
Update = Task | TaskStatusUpdateEvent | TaskArtifactUpdateEvent

_POLL_SECONDS = 0.5  # For what another process does to a run.
_MAX_QUEUED_EVENTS = 1000  # A slow reader misses progress, but never the outcome.
_LAST_STATES = (*TERMINAL_TASK_STATES, TaskState.TASK_STATE_INPUT_REQUIRED)  # Those that end a stream.
_WORKING = TaskStatus(state=TaskState.TASK_STATE_WORKING)
_LOG = logging.getLogger("skillpin.serve")


class Tasks:
    """The tasks of one server. It holds nothing about a task, except while that is being launched or subscribed to."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._project = service.project
        self._launching: dict[str, asyncio.Future[None]] = {}
        self._subscribers: dict[str, set[EventQueue]] = {}

    def task(self, run: skillpin.Run) -> Task:
        """Return a run as its caller sees it."""
        return task_of(run, self._service.may_answer)

    async def live_run(self, task_id: str) -> skillpin.Run:
        """Return the run of a task, after resuming it if it was cut off. Raise `TaskNotFoundError` if there is none."""
        run = await self.stored_run(task_id)
        if not _needs_resume(run):
            return run
        try:
            await self._launch(task_id, lambda: self._service.track(self._project.resume(task_id)))
        except RefusalError as error:
            if error.code not in ("run-busy", "run-cancelled", "busy"):
                raise
        return await self.stored_run(task_id)

    async def stored_run(self, task_id: str) -> skillpin.Run:
        """Return the run of a task as the journal has it. Any other run is refused with `TaskNotFoundError` too."""
        tools = await self._service.tools()
        run = await self._find(task_id)
        if not run or not _is_task(run, tools):
            raise TaskNotFoundError
        return run

    async def latest_runs(self, limit: int, status: str | None = None) -> list[skillpin.Run]:
        """Return the tasks among the latest `limit` runs, newest first, without their data."""
        runs = await asyncio.to_thread(self._project.runs, limit, status=status)
        tools = await self._service.tools()
        return [run for run in runs if _is_task(run, tools)]

    async def resume_interrupted(self) -> None:
        """Resume the tasks that the last server left unfinished."""
        for run in await self.latest_runs(sys.maxsize, "interrupted"):
            with suppress(RefusalError, TaskNotFoundError):  # The service has logged why.
                await self.live_run(run.id)

    async def start(self, task_id: str, tool: ExposedTool, inputs: dict[str, Any], caller: dict[str, Any]) -> None:
        """Start a task, and return once its run is in the journal, where it may have been already."""

        async def run_unless_known() -> None:  # The look is part of the launch, so that two callers make one run.
            if not await self._find(task_id):
                await self._service.run(tool, inputs, {"via": "a2a", "skill": tool.name, **caller}, task_id)

        await self._launch(task_id, run_unless_known)

    async def answer(self, task_id: str, question: Question, value: Any, by: str) -> None:
        """Answer a task's question, and return once its run is under way again."""
        await self._launch(task_id, lambda: self._service.answer(task_id, question, value, by), key=f"{task_id} {by}")

    @contextmanager
    def subscribe(self, task_id: str) -> Iterator[EventQueue]:
        """Give a queue that receives the events of a task, which need not exist yet."""
        events: EventQueue = asyncio.Queue(_MAX_QUEUED_EVENTS)
        self._subscribers.setdefault(task_id, set()).add(events)
        try:
            yield events
        finally:
            self._subscribers[task_id].discard(events)
            if not self._subscribers[task_id]:
                del self._subscribers[task_id]

    async def follow(self, task: Task, events: EventQueue) -> AsyncGenerator[Update]:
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
            task = self.task(await self.live_run(task.id))
            if task.status.state != old_state:
                for update in _catch_up(task, events):
                    yield update

    async def _launch(self, task_id: str, work: Callable[[], Awaitable[object]], *, key: str = "") -> None:
        """Have `work` drive a run in the background, and return once the run is under way.

        A second call with the same `key`, which is by default the task's id, meanwhile only waits for the first.
        """
        key = key or task_id
        loop = asyncio.get_running_loop()

        def publish(event: skillpin.Event) -> None:
            if event.type == "run" and not started.done():
                started.set_result(None)
            if event.type != "question":
                for events in self._subscribers.get(task_id, ()):
                    with suppress(asyncio.QueueFull):
                        events.put_nowait(event)

        def on_event(event: skillpin.Event) -> None:
            if event.run_id == task_id and (event.type == "run" or task_id in self._subscribers):
                with suppress(RuntimeError):  # An abandoned step may outlive the loop.
                    loop.call_soon_threadsafe(publish, event)

        async def drive() -> None:
            try:
                with self._project.following(on_event):
                    await work()
            except Exception as error:
                if not started.done():
                    started.set_exception(error)
                elif not isinstance(error, RefusalError):
                    _LOG.exception("The task %s broke off.", task_id)
            if not started.done():
                started.set_result(None)

        if key not in self._launching:
            started = self._launching[key] = loop.create_future()
            started.add_done_callback(lambda _: self._launching.pop(key))
            self._service.spawn(drive())
        await asyncio.shield(self._launching[key])

    async def _find(self, task_id: str) -> skillpin.Run | None:
        with suppress(skillpin.CheckError):
            return await asyncio.to_thread(self._project.get_run, task_id, whole=False)
        return None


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
        async with asyncio.timeout(_POLL_SECONDS):
            return await events.get()
    return None


def _is_task(run: skillpin.Run, tools: Mapping[str, ExposedTool]) -> bool:
    """Return whether a run was started over A2A, for a tool that is still exposed."""
    return bool(run.caller and run.caller.get("via") == "a2a" and run.caller.get("skill") in tools)


def _needs_resume(run: skillpin.Run) -> bool:
    return run.status == "interrupted" or (run.status == "paused" and not run.questions)
