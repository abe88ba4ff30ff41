"""The workflow of a run. What it does must replay: a change to the order of its activities needs `workflow.patched`."""

import asyncio
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

import skillpin
from skillpin_plugins.temporal.cluster import WORKFLOW

Json = dict[str, Any]

ACTIVITY = "skillpin.attempt"
# A fifth of Temporal's limits on a history.
_MOST_EVENTS = 10_000
_MOST_BYTES = 10_000_000
# The types of failure with which the SDK reports that an activity was stopped, and not that it went wrong.
_STOPPED = ("CancelledError", "WorkerShutdown", "ActivityPause", "ActivityReset", "NotFoundError")


@workflow.defn(name=WORKFLOW, sandboxed=False)
class Run:
    @workflow.init
    def __init__(self, bundle: Json, heartbeat: float) -> None:
        self._heartbeat = timedelta(seconds=heartbeat)
        self._conductor = skillpin.Conductor(bundle, workflow.time, workflow.random().random, self._attempt)

    @workflow.run
    async def run(self, bundle: Json, heartbeat: float) -> Json:
        conducting, winding = asyncio.create_task(self._conductor.run()), asyncio.create_task(self._wind_up())
        while not conducting.done():
            try:
                await asyncio.shield(conducting)
            except asyncio.CancelledError:  # From Temporal's own command or page.
                self.hear({"cancel": True})
        winding.cancel()
        return conducting.result() or workflow.continue_as_new(args=[self._conductor.hand_over(), heartbeat])

    async def _wind_up(self) -> None:
        info = workflow.info()
        await workflow.wait_condition(
            lambda: info.get_current_history_length() > _MOST_EVENTS or info.get_current_history_size() > _MOST_BYTES
        )
        self._conductor.shut()
        await workflow.wait_condition(lambda: self._conductor.is_quiet)
        self._conductor.stop()

    @workflow.signal
    def hear(self, message: Json) -> None:
        self._conductor.hear(message)

    @workflow.query
    def changes(self, cursor: str | None) -> Json:
        return self._conductor.changes(cursor)

    async def _attempt(self, request: Json) -> Json | None:
        try:
            return await workflow.execute_activity(  # type: ignore[no-any-return]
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
                raise skillpin.SkillError(_root_cause(error), "engine-error", retry=False) from None
            await asyncio.sleep(1)  # Whatever failed it may fail the next one too.
            return None


def _root_cause(error: BaseException) -> str:
    """Say why a worker that is alive could not take a request, or hand in its reply."""
    while error.__cause__:
        error = error.__cause__
    return f"the attempt could not be carried through Temporal: {getattr(error, 'message', error)}"
