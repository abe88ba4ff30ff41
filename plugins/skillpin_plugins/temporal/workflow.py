"""The workflow of a run. What it does must replay: a change to the order of its activities needs `workflow.patched`."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

import skillpin
from skillpin_plugins.temporal.cluster import QUERY, SIGNAL, WORKFLOW
from skillpin_plugins.temporal.values import Reply

Json = dict[str, Any]

ACTIVITY = "skillpin.attempt"
AWAITS = "awaits"
# What the workflows of this thread's worker give their events to.
OBSERVE: ContextVar[Callable[[skillpin.Event], object] | None] = ContextVar("skillpin_observe", default=None)
# When a run continues in a new workflow. Each is a fifth of Temporal's limit on a history.
_MAX_EVENTS = 10_000
_MAX_BYTES = 10_000_000
# The types of failure with which the SDK reports that an activity was stopped, and not that it went wrong.
_STOPPED = ("CancelledError", "WorkerShutdown", "ActivityPause", "ActivityReset", "NotFoundError")


@workflow.defn(name=WORKFLOW, sandboxed=False)
class Run:
    """Hosts a run's `WorkflowDriver`, and makes an activity of each attempt."""

    @workflow.init
    def __init__(self, bundle: Json, heartbeat: float) -> None:
        self._heartbeat = timedelta(seconds=heartbeat)
        self._driver = skillpin.WorkflowDriver(
            bundle,
            workflow.time,
            workflow.random().random,
            self._attempt,
            observe=OBSERVE.get(),
            is_replaying=workflow.unsafe.is_replaying,
        )

    @workflow.run
    async def run(self, bundle: Json, heartbeat: float) -> Json:
        """Drive the run to its end, or continue it in a new workflow once the history is long."""
        driving = asyncio.create_task(self._driver.run())
        stopping = asyncio.create_task(self._stop_when_history_is_long())
        while not driving.done():
            try:
                await asyncio.shield(driving)
            except asyncio.CancelledError:
                if driving.cancelling():  # Every task is cancelled, since the worker drops the workflow from its cache.
                    raise
                self._driver.signal({"cancel": True})  # From Temporal's own command or web page.
        stopping.cancel()
        result = driving.result()
        if not result:
            workflow.continue_as_new(args=[self._driver.checkpoint(), heartbeat])
        return result

    @workflow.signal(name=SIGNAL)
    def signal(self, message: Json) -> None:
        """Pass a message to the driver."""
        self._driver.signal(message)

    @workflow.query(name=QUERY)
    def changes(self, cursor: str | None) -> Json:
        """Return what has changed in the run."""
        return Reply(self._driver.changes(cursor))

    @workflow.query(name=AWAITS)
    def awaits(self, ticket: str) -> bool:
        """Return whether a detached attempt is still wanted."""
        return self._driver.awaits(ticket)

    async def _stop_when_history_is_long(self) -> None:
        info = workflow.info()
        await workflow.wait_condition(
            lambda: is_long(info.get_current_history_length(), info.get_current_history_size())
        )
        self._driver.drain()
        await workflow.wait_condition(lambda: self._driver.is_idle)
        self._driver.stop()

    async def _attempt(self, request: Json) -> Json | None:
        """Run an attempt as an activity, and return its reply. Return None if its worker was lost."""
        try:
            reply: Json = await workflow.execute_activity(
                ACTIVITY,
                request,
                # The worker keeps the step's own time, so that waiting in the queue does not count.
                start_to_close_timeout=timedelta(days=3650),
                heartbeat_timeout=self._heartbeat,
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        except ActivityError as error:
            task = asyncio.current_task()
            if isinstance(error.cause, CancelledError) and task and task.cancelling():
                raise asyncio.CancelledError from None
            is_lost = not isinstance(error.cause, ApplicationError) or error.cause.type in _STOPPED
            if not is_lost and workflow.patched("fail-with-the-cause"):
                raise skillpin.SkillError(root_cause(error), "engine-error", retry=False) from None
            await asyncio.sleep(1)  # Whatever failed it may fail the next one too.
            return None
        return reply


def is_long(events: int, size: int) -> bool:
    """Return whether a history of so many events and bytes is to continue in a new workflow."""
    return events > _MAX_EVENTS or size > _MAX_BYTES


def root_cause(error: BaseException) -> str:
    """Say why a worker that is alive could not take a request, or hand in its reply."""
    while error.__cause__:
        error = error.__cause__
    return f"the attempt could not be carried through Temporal: {getattr(error, 'message', error)}"
