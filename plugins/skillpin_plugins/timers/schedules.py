"""Starts a run for each tick of each schedule.

Every worker tries, and the run's id lets only one succeed. The journal also keeps the latest tick that has a run, as
the position of a reader. That outlasts `gc`, and tells a new schedule from one whose workers were down.
"""

import asyncio
import time
from datetime import UTC, datetime

import skillpin
from skillpin_plugins.sdk.background import Background
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.schedules import LOG, ScheduledFlows, Timetable, log_outcome, log_start, run_tick

TOPIC = "skillpin.schedules"
_REFRESH_SECONDS = 0.2
_MAX_NAP = 1  # Seconds. The event loop's clock does not follow the wall clock when that is set, or after a suspend.
_RETRY_SECONDS = 5


async def follow_schedules(project: skillpin.Project, *, drain: Drain) -> None:
    """Follow the schedules of the project's flows, through reloads, until this is cancelled."""
    if project.settings.get("engine", {}).get("temporal"):  # It has schedules of its own.
        return
    scheduled = ScheduledFlows(project)
    followers: dict[Timetable, asyncio.Task[None]] = {}
    can_tell_new = False  # At the start, and while a flow is broken, only the journal knows whether a schedule is new.
    async with Background() as background:
        while True:
            await scheduled.refresh()
            for timetable in followers.keys() - scheduled.flows.keys():
                followers.pop(timetable).cancel()
            for timetable in scheduled.flows.keys() - followers.keys():
                follower = _Follower(project, scheduled, timetable, background, drain)
                followers[timetable] = background.spawn(follower.follow(is_new=can_tell_new))
            can_tell_new = scheduled.is_complete
            await background.sleep(_REFRESH_SECONDS)


class _Follower:
    """Follows one schedule."""

    def __init__(
        self,
        project: skillpin.Project,
        scheduled: ScheduledFlows,
        timetable: Timetable,
        background: Background,
        drain: Drain,
    ) -> None:
        self._project = project
        self._scheduled = scheduled
        self._timetable = timetable
        self._background = background
        self._drain = drain
        self._position: int | None = None  # In seconds since 1970. No tick up to it is still to run.

    async def follow(self, *, is_new: bool) -> None:
        """Start the runs of the ticks as they come. A tick that is refused is tried again, until it is missed."""
        since = int(time.time())
        logged_cause = ""
        while not self._drain.has_begun:
            try:
                if self._position is None:
                    await self._begin(since, is_new=is_new)
                await self._wait_for_tick()
                await self._start_due_runs()
                logged_cause = ""
            except skillpin.SkillpinError as error:
                if str(error) != logged_cause:
                    logged_cause = str(error)
                    LOG.warning("%s cannot start on its schedule, and keeps trying: %s", self._timetable.flow, error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _begin(self, since: int, *, is_new: bool) -> None:
        stored = None if is_new else await self._stored_position()
        if stored is None:
            await self._advance(since)
        else:
            self._position = stored
        log_start(self._timetable)

    async def _wait_for_tick(self) -> None:
        tick = next(self._timetable.schedule.ticks(self._after())).timestamp()
        while tick > time.time():
            await asyncio.sleep(min(tick - time.time(), _MAX_NAP))

    async def _start_due_runs(self) -> None:
        now = datetime.now(UTC)
        await self._scheduled.refresh()  # So that the tick runs what was saved just before it.
        flow = self._scheduled.flows.get(self._timetable)
        if not flow:  # This task is about to be cancelled.
            await asyncio.sleep(_REFRESH_SECONDS)
            return
        self._position = max(self._position or 0, await self._stored_position() or 0)
        due = self._timetable.due(self._after(), now)
        first = next(self._timetable.schedule.ticks(self._after()))
        if due and first.timestamp() < due[0].timestamp():
            LOG.warning("%s has missed ticks since %s. Only the latest runs.", self._timetable.flow, first.isoformat())
        for tick in due:
            if self._drain.has_begun:
                return
            with self._drain.hold():
                await self._start_run(flow, tick)
                await self._advance(int(tick.timestamp()))

    async def _start_run(self, flow: skillpin.Flow, tick: datetime) -> None:
        """Return once the tick has a run, whoever has started it. Raises `SkillpinError`."""
        loop = asyncio.get_running_loop()
        is_recorded = asyncio.Event()

        def on_event(event: skillpin.Event) -> None:
            if event.type == "run":
                loop.call_soon_threadsafe(is_recorded.set)

        refusals: list[skillpin.SkillpinError] = []

        async def run() -> None:
            try:
                with self._project.following(on_event):
                    log_outcome(LOG, await run_tick(self._project, self._timetable, flow, tick))
            except skillpin.SkillpinError as error:
                if is_recorded.is_set():
                    LOG.warning("Run %s was interrupted: %s", self._timetable.run_id(tick), error)
                refusals.append(error)
            is_recorded.set()

        self._background.spawn(run())
        await is_recorded.wait()
        if refusals:
            raise refusals[0]

    def _after(self) -> datetime:
        assert self._position is not None
        return datetime.fromtimestamp(self._position, UTC)

    async def _stored_position(self) -> int | None:
        return await asyncio.to_thread(self._project.topics.position, TOPIC, self._timetable.key)

    async def _advance(self, position: int) -> None:
        await asyncio.to_thread(self._project.topics.acknowledge, TOPIC, self._timetable.key, position)
        self._position = position
