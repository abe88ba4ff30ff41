"""Keeps a Temporal schedule for each flow that has one, and starts the runs of its ticks.

Each schedule has a task queue of its own, which only the workers that have it serve. So workers of two versions never
fight: each creates what it has and is missing, none changes a schedule, and one goes only when nobody serves it.
"""

import asyncio
import json
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleState,
)
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

import skillpin
from skillpin_plugins.sdk.background import Background
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.schedules import GRACE, LOG, ScheduledFlows, Timetable, log_outcome, log_start, run_tick
from skillpin_plugins.temporal.calendars import spec_of
from skillpin_plugins.temporal.cluster import Cluster
from skillpin_plugins.temporal.ticks import ACTIVITY, WORKFLOW, Tick

_REFRESH_SECONDS = 0.2
_RECONCILE_SECONDS = 30
_UNSERVED = timedelta(minutes=2)  # A worker's poll lasts about a minute.
_HEARTBEAT_SECONDS = 2


async def keep_schedules(project: skillpin.Project, drain: Drain) -> None:
    """Keep Temporal's schedules in step with the project's flows, and serve them, until a drain or a cancel.

    A tick that this cuts off goes to another worker.
    """
    async with Background() as background:
        await _Keeper(project, background).run(drain)


class _Keeper:
    """One worker's part in the schedules of its task queue."""

    def __init__(self, project: skillpin.Project, background: Background) -> None:
        self._project = project
        self._background = background
        self._cluster = Cluster(project, project.settings["engine"]["temporal"])
        self._prefix = f"{self._cluster.queue}/schedules/"  # Of a schedule's id, which also names its task queue.
        self._scheduled = ScheduledFlows(project)
        self._stops: dict[Timetable, asyncio.Event] = {}  # For each schedule that is being served.
        self._has_had_flows = False
        self._logged: set[str] = set()

    async def run(self, drain: Drain) -> None:
        """Reconcile after each change of the schedules, and now and then."""
        reconciled: set[Timetable] = set()
        next_time = 0.0
        while not drain.has_begun:
            await self._scheduled.refresh()
            wanted = set(self._scheduled.flows)
            if wanted != reconciled or time.monotonic() >= next_time:
                try:
                    async with self._cluster.client() as client:
                        await self._reconcile(client, wanted)
                except skillpin.CheckError as error:
                    self._warn_once(f"Cannot keep the schedules on Temporal, and keeps trying: {error}")
                reconciled = wanted
                next_time = time.monotonic() + _RECONCILE_SECONDS
            await self._background.sleep(_REFRESH_SECONDS)

    async def _reconcile(self, client: Client, wanted: set[Timetable]) -> None:
        for timetable in self._stops.keys() - wanted:
            self._stops.pop(timetable).set()
        for timetable in wanted - self._stops.keys():
            self._stops[timetable] = asyncio.Event()
            self._background.spawn(self._serve(client, timetable, self._stops[timetable]))
            log_start(timetable)

        existing = {each.id async for each in await client.list_schedules() if each.id.startswith(self._prefix)}
        by_id = {self._prefix + timetable.key: timetable for timetable in wanted}
        for schedule_id in by_id.keys() - existing:
            await _create(client, schedule_id, by_id[schedule_id])
        # A worker that only makes attempts has no flows, and so cannot tell what has been removed.
        self._has_had_flows = self._has_had_flows or bool(self._project.flows())
        if self._scheduled.is_complete and self._has_had_flows:
            for schedule_id in existing - by_id.keys():
                await _delete_if_unserved(client, schedule_id)

    async def _serve(self, client: Client, timetable: Timetable, stop: asyncio.Event) -> None:
        @activity.defn(name=ACTIVITY)
        async def start(seconds: float) -> str:
            starting = asyncio.create_task(self._start_run(timetable, datetime.fromtimestamp(seconds, UTC)))
            try:
                while not starting.done():
                    activity.heartbeat()
                    await asyncio.wait([starting], timeout=_HEARTBEAT_SECONDS)
                return starting.result()
            finally:
                starting.cancel()

        queue = self._prefix + timetable.key
        # With no cache, no tick waits for a worker that has gone.
        async with Worker(client, task_queue=queue, workflows=[Tick], activities=[start], max_cached_workflows=0):
            await stop.wait()

    async def _start_run(self, timetable: Timetable, tick: datetime) -> str:
        """Start the run for a time at which Temporal's schedule has fired, if that is a tick and was not missed."""
        ticks = timetable.schedule.ticks(tick - timedelta(seconds=1))
        if next(ticks).timestamp() != tick.timestamp():
            return "no tick"
        now = datetime.now(UTC)
        if now > tick + GRACE and next(ticks) <= now:
            LOG.warning("%s has missed the tick at %s. Only the latest runs.", timetable.flow, tick.isoformat())
            return "missed"

        await self._scheduled.refresh()  # So that the tick runs what was saved just before it.
        flow = self._scheduled.flows.get(timetable)
        if not flow:
            raise ApplicationError("this worker no longer has the schedule")
        try:
            log_outcome(LOG, await run_tick(self._project, timetable, flow, tick))
        except skillpin.SkillpinError as error:
            self._warn_once(f"{timetable.flow} cannot start on its schedule, and keeps trying: {error}")
            raise ApplicationError(self._project.mask(str(error))) from None
        return timetable.run_id(tick)

    def _warn_once(self, message: str) -> None:
        if message not in self._logged:
            self._logged.add(message)
            LOG.warning("%s", message)


async def _create(client: Client, schedule_id: str, timetable: Timetable) -> None:
    schedule = Schedule(
        action=ScheduleActionStartWorkflow(WORKFLOW, id=schedule_id, task_queue=schedule_id),
        spec=await asyncio.to_thread(spec_of, timetable.schedule, datetime.now(UTC)),
        policy=SchedulePolicy(overlap=ScheduleOverlapPolicy.ALLOW_ALL),
        state=ScheduleState(note=f'Starts {timetable.flow} at "{timetable.schedule.expression}". Workers keep it.'),
    )
    with suppress(ScheduleAlreadyRunningError):  # Another worker was first, or the list was not yet up to date.
        await client.create_schedule(schedule_id, schedule)


async def _delete_if_unserved(client: Client, schedule_id: str) -> None:
    """Delete a schedule that no worker has had for a while, with the ticks that wait for one."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=schedule_id),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    pollers = (await client.workflow_service.describe_task_queue(request)).pollers
    handle = client.get_schedule_handle(schedule_id)
    try:
        signs = [
            (await handle.describe()).info.created_at,
            *(each.last_access_time.ToDatetime(UTC) for each in pollers),
        ]
        if max(signs) > datetime.now(UTC) - _UNSERVED:
            return
        await handle.delete()
        async for tick in client.list_workflows(
            f"TaskQueue = {json.dumps(schedule_id)} AND ExecutionStatus = 'Running'"
        ):
            await client.get_workflow_handle(tick.id).terminate(reason="Its schedule was removed.")
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:  # Otherwise another worker is at it.
            raise
    else:
        LOG.info("The schedule %s is deleted, since no worker has it any more.", schedule_id)
