"""The activity that makes an attempt.

A workflow cannot continue as new while it has activities. So once its history is long, each of them returns a ticket
at once, and its attempt goes on here, detached. That keeps in touch with the run by signals and queries.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import activity
from temporalio.client import Client, WorkflowQueryFailedError
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

import skillpin
from skillpin_plugins.temporal import workflow
from skillpin_plugins.temporal.cluster import SIGNAL

Json = dict[str, Any]

HEARTBEAT_INTERVAL = 1  # Seconds. A cancel reaches an activity with the reply to a heartbeat.
_RPC_TIMEOUT = timedelta(seconds=3)
_LOG = logging.getLogger("skillpin.worker")

_Result = TypeVar("_Result")


class Attempts:
    """The attempts of one worker. Use it on Temporal's event loop. The skills run on `skill_loop`."""

    def __init__(
        self, project: skillpin.Project, client: Client, skill_loop: asyncio.AbstractEventLoop, concurrency: int
    ) -> None:
        self._project = project
        self._client = client
        self._skill_loop = skill_loop
        self._slots = asyncio.Semaphore(concurrency)  # Temporal's own limit does not count the detached attempts.
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_cancelled = False
        self._looks: dict[str, asyncio.Task[bool]] = {}  # At the length of a history, by the workflow's run id.

    @activity.defn(name=workflow.ACTIVITY)
    async def attempt(self, request: Json) -> Json:
        """Make an attempt, and send heartbeats until it has a reply or is detached."""
        info = activity.info()
        assert info.heartbeat_timeout
        link = _Link(self._client, info.workflow_id or "", info.workflow_run_id, info.heartbeat_timeout.total_seconds())
        reply = self._spawn(self._make(request, link))
        look = None
        try:
            while True:
                await asyncio.wait([reply], timeout=link.interval)
                if reply.cancelled():  # As a `CancelledError`, the SDK would log it with a traceback.
                    benign = ApplicationErrorCategory.BENIGN
                    raise ApplicationError("the worker is stopping", type="WorkerShutdown", category=benign)
                if reply.done():
                    return reply.result()
                activity.heartbeat(*link.progress)
                if look and look.done() and look.result():
                    break
                if request.get("may_detach") and (not look or look.done()):
                    look = self._look_at_history(link)
        except BaseException:
            reply.cancel()
            raise
        link.run_id = None
        self._spawn(link.see_through(reply))
        return {"detached": link.ticket, "timeout": link.timeout}

    async def finished(self) -> None:
        """Wait until no attempt is left, detached or not."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    def cancel(self) -> None:
        """Cut off every attempt. To its run, the worker is then lost."""
        self._is_cancelled = True
        for task in self._tasks:
            task.cancel()

    async def _make(self, request: Json, link: "_Link") -> Json:
        temporal_loop = asyncio.get_running_loop()

        async def report(message: Json) -> None:
            await _run_on(temporal_loop, link.signal(message))

        async with self._slots:
            return await _run_on(self._skill_loop, self._project.attempt(request, report, on_progress=link.note))

    def _look_at_history(self, link: "_Link") -> asyncio.Task[bool]:
        """Find out whether a history is long, without holding up the heartbeats. A workflow's attempts share a look."""
        run_id = link.run_id or ""
        if run_id not in self._looks:
            self._looks[run_id] = asyncio.create_task(link.is_history_long())
            asyncio.get_running_loop().call_later(HEARTBEAT_INTERVAL, self._looks.pop, run_id)
        return self._looks[run_id]

    def _spawn(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Task[_Result]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if self._is_cancelled:
            task.cancel()
        return task


class _Link:
    """How one attempt reaches its workflow.

    Attributes:
        run_id: Temporal's id of the workflow's run. None stands for whichever is the latest.
        timeout: Seconds of silence after which the attempt counts as lost.
        progress: The skill's latest reports.
    """

    def __init__(self, client: Client, workflow_id: str, run_id: str | None, timeout: float) -> None:
        self.run_id = run_id
        self.timeout = timeout
        self.interval = min(HEARTBEAT_INTERVAL, timeout / 3)
        self.ticket = secrets.token_hex(8)
        self.progress: list[Json] = []
        self._client = client
        self._workflow_id = workflow_id

    def note(self, progress: list[Json]) -> None:
        """Keep the latest reports for the next heartbeat. Any thread may call this."""
        self.progress = progress

    async def signal(self, message: Json) -> None:
        """Durably send a message to the driver."""
        run_id = self.run_id
        try:
            await self._client.get_workflow_handle(self._workflow_id, run_id=run_id).signal(SIGNAL, message)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND or run_id == self.run_id:
                raise
            await self.signal(message)  # The attempt was detached meanwhile, and its workflow has continued.

    async def is_history_long(self) -> bool:
        """Return whether the workflow waits to continue as new. The server answers this without a worker."""
        handle = self._client.get_workflow_handle(self._workflow_id, run_id=self.run_id)
        try:
            info = (await handle.describe(rpc_timeout=_RPC_TIMEOUT)).raw_info
        except RPCError:
            return False
        return not info.HasField("close_time") and workflow.is_long(info.history_length, info.history_size_bytes)

    async def see_through(self, reply: asyncio.Task[Json]) -> None:
        """Send signs of life, and then the reply. Cancel the attempt if the run no longer wants it."""
        unwanted = asyncio.create_task(self._until_unwanted())
        try:
            while not reply.done() and not unwanted.done():
                await self._send({"progress": self.progress})
                await asyncio.wait([reply, unwanted], timeout=self.timeout / 3, return_when=asyncio.FIRST_COMPLETED)
            if reply.done() and not reply.cancelled():
                await self._send_reply(reply)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # Otherwise the run has ended.
                _LOG.warning("An attempt of %s has lost touch with Temporal: %s", self._workflow_id, error)
        finally:
            unwanted.cancel()
            reply.cancel()

    async def _send_reply(self, reply: asyncio.Task[Json]) -> None:
        try:
            await self._send({"reply": reply.result()})
        except RPCError:
            raise
        except Exception as error:
            await self._send({"failure": workflow.root_cause(error)})

    async def _send(self, news: Json) -> None:
        await self.signal({"ticket": self.ticket, **news})

    async def _until_unwanted(self) -> None:
        """Return once the driver does not wait for the ticket. At first it may not have seen it yet."""
        handle = self._client.get_workflow_handle(self._workflow_id)
        known_from = time.monotonic() + self.timeout
        while True:
            await asyncio.sleep(HEARTBEAT_INTERVAL)
            with suppress(RPCError, WorkflowQueryFailedError):
                if await handle.query(workflow.AWAITS, self.ticket, rpc_timeout=_RPC_TIMEOUT):
                    known_from = 0
                elif time.monotonic() > known_from:
                    return


def _run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, _Result]) -> asyncio.Future[_Result]:
    """Start a coroutine on another thread's event loop, and return a future of this one."""
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))
