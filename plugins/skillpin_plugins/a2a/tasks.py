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
from skillpin_plugins.a2a.outgoing import task_of, update_of
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.service import RefusalError, Service

Json = dict[str, Any]
News = asyncio.Queue[skillpin.Event]
Update = Task | TaskStatusUpdateEvent | TaskArtifactUpdateEvent

_POLL = 0.5  # For what another process does to a run.
_BACKLOG = 1000  # A slow reader misses progress, but never the outcome.
_LAST_STATES = (*TERMINAL_TASK_STATES, TaskState.TASK_STATE_INPUT_REQUIRED)
_WORKING = TaskStatus(state=TaskState.TASK_STATE_WORKING)
_LOG = logging.getLogger("skillpin.serve")


class Tasks:
    """Holds nothing about a task but for as long as it is being taken up or listened to."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._project = service.project
        self._beginning: dict[str, asyncio.Future[None]] = {}
        self._listeners: dict[str, set[News]] = {}

    def task(self, run: skillpin.Run) -> Task:
        return task_of(run, self._service.may_answer)

    async def run(self, task_id: str) -> skillpin.Run:
        """The run of a task, set going again if it was cut off. Raises `TaskNotFoundError`."""
        run = await self.stored(task_id)
        if not _is_stranded(run):
            return run
        try:
            await self._take_up(task_id, lambda: self._service.track(self._project.resume(task_id)))
        except RefusalError as error:
            if error.code not in ("run-busy", "run-cancelled", "busy"):
                raise
        return await self.stored(task_id)

    async def stored(self, task_id: str) -> skillpin.Run:
        """Any other run is as good as unknown."""
        offers, run = await self._service.tools(), self._find(task_id)
        if not run or not _is_task(run, offers):
            raise TaskNotFoundError
        return run

    async def latest(self, limit: int, status: str | None = None) -> list[skillpin.Run]:
        """The tasks among so many runs, newest first, without their data."""
        runs = await asyncio.to_thread(self._project.runs, limit, status=status)
        offers = await self._service.tools()
        return [run for run in runs if _is_task(run, offers)]

    async def revive(self) -> None:
        """Go on with the tasks that the last server left unfinished."""
        for run in await self.latest(sys.maxsize, "interrupted"):
            with suppress(RefusalError, TaskNotFoundError):  # The service has logged why.
                await self.run(run.id)

    async def start(self, task_id: str, offer: ExposedTool, inputs: Json, caller: Json) -> None:
        """Returns once the run is in the journal, where it may have been already."""
        if not self._find(task_id):
            caller = {"via": "a2a", "skill": offer.name, **caller}
            await self._take_up(task_id, lambda: self._service.run(offer, inputs, caller, task_id))

    async def answer(self, task_id: str, question: Json, value: Any, by: str) -> None:
        await self._take_up(task_id, lambda: self._service.answer(task_id, question, value, by), f"{task_id} {by}")

    @contextmanager
    def listening(self, task_id: str) -> Iterator[News]:
        news: News = asyncio.Queue(_BACKLOG)
        self._listeners.setdefault(task_id, set()).add(news)
        try:
            yield news
        finally:
            self._listeners[task_id].discard(news)
            if not self._listeners[task_id]:
                del self._listeners[task_id]

    async def follow(self, task: Task, news: News) -> AsyncGenerator[Update]:
        """The task and then what happens to it, until it has ended or has a question for the caller."""
        if task.status.state in _LAST_STATES:  # Many clients look for the outcome only among the updates.
            yield Task(id=task.id, context_id=task.context_id, metadata=task.metadata, status=_WORKING)
            for update in _updates_to(task, news):
                yield update
            return
        yield task
        while task.status.state not in _LAST_STATES:
            if (event := await _next(news)) and event.type != "run":
                yield update_of(task, event)
                continue
            before, task = task, self.task(await self.run(task.id))
            if task.status.state != before.status.state:
                for update in _updates_to(task, news):
                    yield update

    async def _take_up(self, task_id: str, work: Callable[[], Awaitable[skillpin.Run]], key: str = "") -> None:
        """Have `work` drive a run, and return once that has begun. Those who ask for the same meanwhile wait too."""
        key, loop = key or task_id, asyncio.get_running_loop()

        def hear(event: skillpin.Event) -> None:
            if event.type == "run" and not begun.done():
                begun.set_result(None)
            if event.type != "question":
                for news in self._listeners.get(task_id, ()):
                    with suppress(asyncio.QueueFull):
                        news.put_nowait(event)

        def tell(event: skillpin.Event) -> None:
            if event.run_id == task_id and (event.type == "run" or task_id in self._listeners):
                with suppress(RuntimeError):  # An abandoned step may outlive the loop.
                    loop.call_soon_threadsafe(hear, event)

        async def drive() -> None:
            try:
                with self._project.following(tell):
                    await work()
            except Exception as error:
                if not begun.done():
                    begun.set_exception(error)
                elif not isinstance(error, RefusalError):
                    _LOG.exception("The task %s broke off.", task_id)
            if not begun.done():
                begun.set_result(None)

        if key not in self._beginning:
            begun = self._beginning[key] = loop.create_future()
            begun.add_done_callback(lambda _: self._beginning.pop(key))
            self._service.spawn(drive())
        await asyncio.shield(self._beginning[key])

    def _find(self, task_id: str) -> skillpin.Run | None:
        with suppress(skillpin.CheckError):
            return self._project.get_run(task_id, whole=False)
        return None


def _updates_to(task: Task, news: News) -> Iterator[Update]:
    """What brings a listener up to date with the task."""
    while not news.empty():
        if (event := news.get_nowait()).type != "run":
            yield update_of(task, event)
    for artifact in task.artifacts:
        yield TaskArtifactUpdateEvent(task_id=task.id, context_id=task.context_id, artifact=artifact, last_chunk=True)
    yield TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=task.status)


async def _next(news: News) -> skillpin.Event | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_POLL):
            return await news.get()
    return None


def _is_task(run: skillpin.Run, offers: Mapping[str, ExposedTool]) -> bool:
    return bool(run.caller and run.caller.get("via") == "a2a" and run.caller.get("skill") in offers)


def _is_stranded(run: skillpin.Run) -> bool:
    return run.status == "interrupted" or (run.status == "paused" and not run.questions)
